"""`export`: a model as a torch.export program."""

import copy
import inspect
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

import torch
from sympy import Unequality
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.export.exported_program import _convert_guards_to_code, _get_shape_env
from torch.fx.experimental import _config as symbolic_config

from ovtorch.data.other_sizes import at_other_sizes, dynamic_axes, has_small_sizes, widened
from ovtorch.data.synthetic import example_inputs as make_inputs
from ovtorch.exporting.diagnose import ExportError, convert_or_suggest_cut, refuse_state
from ovtorch.exporting.metadata import exported_metadata
from ovtorch.ir.errors import IRError
from ovtorch.kernels.devices import without_tf32
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.introspection import adapters_of, anchor_of, require_editable
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import unwrap
from ovtorch.program.identifiers import identifier


def export(model: nn.Module, example_inputs: Any = None) -> ExportedProgram:
    """Trace a model in eval mode into a program that runs without ovtorch. `torch.export.save` writes it as a .pt2.

    The program takes tensors in file order, and returns one tensor or a plain tuple. It keeps the IR's dynamic axes
    and their bounds, whatever the example's sizes; a warning names any axis that tracing had to fix. It holds none of
    the example's values: its `example_inputs` are zeros.

    Args:
        model: from `ovtorch.load`.
        example_inputs: a sequence in file order or a mapping by name. None makes inputs that suit the model.

    Raises:
        IRError: the model has state, or a layer that can't be traced. The message names it, and a cut that exports.
    """
    model = unwrap(model)
    require_editable(model)
    values = example_tensors(model, example_inputs)
    program = convert_or_suggest_cut(trace, model, values)
    for note in fixed_axes(model, values, program):
        warnings.warn(note, stacklevel=2)
    return program


def example_tensors(model: IRModule, given: Any) -> list[Tensor]:
    """The example as the tensors that an exported model takes. The model has run on them."""
    refuse_state(model)
    if text := [adapter.spec.name for adapter in adapters_of(model) if adapter.is_text]:
        raise IRError(
            f"the input {text[0]!r} takes strings, which can't be exported. "
            "Cut the model where it reads numbers, with inputs= or --inputs."
        )
    given = make_inputs(model) if given is None else given
    values = in_file_order(model.inputs, given if isinstance(given, tuple | list) else [given], {})
    tensors = []
    for adapter, value in zip(adapters_of(model), values, strict=True):
        tensor = adapter.admit(value, anchor_of(model)).detach()
        # Narrow floats are computed in f32, but the interface has the file's types.
        dtype = adapter.spec.dtype if anchor_of(model).dtype == torch.float32 else None
        # A copy: the tracer would take one tensor given twice for one input, and remember its strides.
        tensors.append(tensor.to(dtype or tensor.dtype).clone(memory_format=torch.contiguous_format))
    with dry_run(model):
        model(*tensors)
    return tensors


def trace(model: IRModule, values: Sequence[Tensor]) -> ExportedProgram:
    """The model as a program whose dynamic axes stay open where possible. Raises ExportError if torch fails."""
    if not has_small_sizes(model, values):
        return _trace_at(model, values)
    if wider := widened(model, values):
        with suppress(ExportError):
            if _run(program := _trace_at(model, wider), values) is not None:
                return program
    with suppress(ExportError):
        return _trace_at(model, values)
    return _trace_at(model, values, fix_small_sizes=True)  # a size of 1 may be there to be broadcast


def save_program(program: ExportedProgram, model: IRModule, path: Path) -> None:
    """Write a .pt2 that holds the model's labels and image format in its extra file metadata.json."""
    with _DeferringWriter(io.FileIO(path, "w")) as file:
        torch.export.save(program, file, extra_files={"metadata.json": json.dumps(exported_metadata(model))})
        if file.error:
            raise file.error


class _DeferringWriter(io.BufferedWriter):
    """Keeps an error for later. If torch's C++ writer meets one, as on a full disk, it aborts the process."""

    error: BaseException | None = None

    def write(self, data: Any) -> int:
        return self._attempt(super().write, data) or memoryview(data).nbytes

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._attempt(super().seek, offset, whence) or 0  # it flushes

    def _attempt(self, method: Callable[..., int], *args: Any) -> int | None:
        try:
            return None if self.error else method(*args)
        except (OSError, KeyboardInterrupt) as error:
            self.error = error
            return None


def input_sizes(program: ExportedProgram) -> list[torch.Size]:
    """Each size is an int or a SymInt."""
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    return [nodes[str(name)].meta["val"].shape for name in program.graph_signature.user_inputs]


def fixed_axes(model: IRModule, values: Sequence[Tensor], program: ExportedProgram) -> list[str]:
    """A sentence on each axis that is dynamic in the IR but not in the program."""
    return [
        f"axis {axis} of {spec.name!r} is dynamic in the IR, but the export takes only the size {sizes[axis]}."
        for spec, axes, sizes in zip(model.inputs, dynamic_axes(model, values), input_sizes(program), strict=True)
        for axis in axes
        if str(sizes[axis]).isdigit()
    ]


@contextmanager
def open_sequences() -> Iterator[None]:
    """As in torch's ONNX exporter, an LSTM or GRU isn't unrolled to learn its shapes, which would fix its length."""
    from torch.export._patches import register_gru_while_loop_decomposition, register_lstm_while_loop_decomposition

    with register_lstm_while_loop_decomposition(), register_gru_while_loop_decomposition():
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """torch remarks on its own deprecations and on packages that we don't use, and prints the graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _trace_at(model: IRModule, values: Sequence[Tensor], *, fix_small_sizes: bool = False) -> ExportedProgram:
    """Left to itself, torch would fix sizes of 0 and 1, and take every other dynamic size for 2 or more."""
    dims = [
        {axis: Dim.AUTO(min=bounds.low, max=bounds.high) for axis, bounds in axes.items()}
        for axes in dynamic_axes(model, values)
    ]
    any_size = symbolic_config.patch(backed_size_oblivious=not fix_small_sizes)  # type: ignore[attr-defined]
    with dry_run(model), quietly(), open_sequences(), any_size:
        try:
            view = _with_plain_interface(model)
            program = torch.export.export(view, tuple(values), dynamic_shapes=dims, strict=False)
        except Exception as error:
            raise ExportError.from_failure(error, model, "torch.export", tracing=True) from error
    # torch would save the user's data with the program. Without any example, it would not check sizes.
    program.example_inputs = tuple(map(torch.zeros_like, values)), {}
    _drop_layout_guards(program, model, values)
    return program


def _drop_layout_guards(program: ExportedProgram, model: IRModule, values: Sequence[Tensor]) -> None:
    """torch asks `size != 1` to work out strides, and then refuses that size. Allow it if the results are right."""
    shape_env, strict = _get_shape_env(program.graph_module), program._guards_code
    if shape_env is None:  # all sizes are fixed
        return
    recorded = shape_env.guards
    shape_env.guards = [guard for guard in recorded if not guard.expr.has(Unequality)]
    program._guards_code = _convert_guards_to_code(program.graph_module)
    shape_env.guards = recorded
    if len(program._guards_code) < len(strict) and not _is_right_at_other_sizes(program, model, values):
        program._guards_code = strict


def _is_right_at_other_sizes(program: ExportedProgram, model: IRModule, values: Sequence[Tensor]) -> bool:
    """Sizes that the program refuses don't count."""
    with without_tf32():
        for inputs in at_other_sizes(model, values):
            if (actual := _run(program, inputs)) is not None:
                with dry_run(model):
                    expected = as_list(model(*inputs))
                if not all(map(_is_close, actual, expected)):
                    return False
    return True


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    actual, expected = actual.cpu().double(), expected.cpu().double()
    return actual.shape == expected.shape and actual.allclose(expected, rtol=1e-3, atol=1e-5, equal_nan=True)


def _with_plain_interface(model: IRModule) -> nn.Module:
    """A view of the model with named arguments and a plain tuple. Unlike a wrapper, it keeps the `state_dict` keys."""
    view = copy.copy(model)

    def forward(*inputs: Tensor) -> Any:
        outputs = IRModule.forward(view, *inputs)
        return tuple(outputs) if isinstance(outputs, tuple) else outputs

    names: list[str] = []
    for spec in model.inputs:
        name = identifier(f"input {spec.name}" if identifier(spec.name).isdigit() else spec.name)
        while name in (*names, "self"):
            name += "_"
        names.append(name)
    arguments = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    forward.__signature__ = inspect.Signature(arguments)  # type: ignore[attr-defined]
    view.forward = forward  # type: ignore[method-assign]
    return view


def _run(program: ExportedProgram, values: Sequence[Tensor]) -> list[Tensor] | None:
    """None if the program refuses these inputs."""
    with suppress(RuntimeError, AssertionError, IndexError), torch.no_grad(), torch.random.fork_rng(devices=[]):
        return as_list(program.module()(*values))
    return None
