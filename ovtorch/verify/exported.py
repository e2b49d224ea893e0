"""Writing a model as .pt2 or .onnx, and comparing what that file computes with the model."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.data.other_sizes import at_other_sizes
from ovtorch.exporting.diagnose import ExportError, convert_or_suggest_cut
from ovtorch.exporting.onnx import keep_outputs, open_session, require_onnx, run_session, to_onnx
from ovtorch.exporting.pt2 import example_tensors, input_sizes, save_program, trace
from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Value
from ovtorch.kernels.devices import without_tf32
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.nn.dry_run import as_list
from ovtorch.nn.module import IRModule
from ovtorch.verify.comparison import Comparison
from ovtorch.verify.metrics import Tolerance
from ovtorch.verify.outputs import OutputComparer, OutputResult
from ovtorch.verify.runners import ExportedRunner, ModuleRunner
from ovtorch.verify.traces import with_inner_outputs
from ovtorch.verify.verdict import decide


@dataclass(frozen=True)
class Trial:
    """The file against the model, on one call."""

    shapes: list[list[int]]
    outputs: list[OutputResult]  # empty if the file refused the call
    refusal: str | None = None


@dataclass(frozen=True)
class Exported:
    """What was written. A dynamic size is a name, or an expression on such names."""

    inputs: dict[str, list[int | str]]
    trials: list[Trial]  # the example, then other sizes, then those that the file refused
    ok: bool  # a file that refuses some sizes is narrower than the model, but not wrong
    error: str | None  # why there was nothing to compare


@dataclass(frozen=True)
class _Written:
    inputs: dict[str, list[int | str]]
    run: Callable[[Sequence[Tensor]], list[Any]]  # raises ExportError


def require_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise IRError(f"cannot export to {str(path)!r}: give a path that ends in .pt2 or .onnx, or in .py for code.")
    if path.suffix.lower() == ".onnx":
        require_onnx()


def export_file(model: IRModule, path: Path, example_inputs: Any, tolerance: Tolerance) -> Exported:
    """Write `path` in the format of its suffix. If that fails, an earlier file stays as it was."""
    require_format(path)
    values, suffix = example_tensors(model, example_inputs), path.suffix.lower()
    sidecars = [f"{path.name}.data"] if suffix == ".onnx" else []
    with replacing(path, *sidecars) as draft, without_tf32():
        return convert_or_suggest_cut(partial(_write_and_try, _WRITERS[suffix], draft, tolerance), model, values)


def _write_and_try(
    write: Callable[..., _Written], path: Path, tolerance: Tolerance, model: IRModule, values: Sequence[Tensor]
) -> Exported:
    @cache
    def exposed() -> tuple[ExportedRunner, list[Value]]:
        variant, inner = with_inner_outputs(model)
        return ExportedRunner(variant, write(variant, values, Path(folder, path.name)).run), inner

    with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
        # Rounding tips some quantizer, so the verdict will ask for inner tensors. One export then serves both files.
        if write is _write_onnx and any(isinstance(module, ActivationQuantizer) for module in model.modules()):
            exposed()
            keep_outputs(Path(folder, path.name), len(model.outputs), path)
            written = _open_onnx(model, values, path)
        else:
            written = write(model, values, path)
        runner, steps, refused = ExportedRunner(model, written.run, exposed), [values], []
        for inputs in at_other_sizes(model, values):
            try:
                runner.run([inputs])
                steps.append(inputs)
            except ExportError as error:
                refused.append(Trial(_shapes(inputs), [], error.problem))
        subject, comparer = ModuleRunner(model, model.inputs), OutputComparer(model, tolerance)
        verdict = decide(Comparison(model, subject, runner, steps, comparer, Path(folder)))
    trials = [Trial(_shapes(inputs), results) for inputs, results in zip(steps, verdict.table, strict=True)]
    return Exported(written.inputs, [*trials, *refused], verdict.ok, verdict.error)


def _shapes(inputs: Sequence[Tensor]) -> list[list[int]]:
    return [list(value.shape) for value in inputs]


def _write_pt2(model: IRModule, values: Sequence[Tensor], path: Path) -> _Written:
    program = trace(model, values)
    try:
        save_program(program, model, path)
        with path.open("rb") as saved:
            module = torch.export.load(saved).module()
    except Exception as error:
        raise ExportError.from_failure(error, model, "torch.export") from error

    def run(inputs: Sequence[Tensor]) -> list[Any]:
        try:
            return as_list(module(*inputs))
        except (RuntimeError, AssertionError, IndexError) as error:
            raise ExportError.from_failure(error, model, "the program") from error

    sizes = [[int(str(size)) if str(size).isdigit() else str(size) for size in shape] for shape in input_sizes(program)]
    return _Written({spec.name: shape for spec, shape in zip(model.inputs, sizes, strict=True)}, run)


def _write_onnx(model: IRModule, values: Sequence[Tensor], path: Path) -> _Written:
    to_onnx(model, values).save(path)  # weights beyond protobuf's limit go to a .data file
    return _open_onnx(model, values, path)


def _open_onnx(model: IRModule, values: Sequence[Tensor], path: Path) -> _Written:
    session = open_session(path, model, values)
    return _Written({port.name: port.shape for port in session.get_inputs()}, partial(run_session, session))


_WRITERS = {".pt2": _write_pt2, ".onnx": _write_onnx}
