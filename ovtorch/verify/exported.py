"""Writing a model as .pt2 or .onnx, and comparing what that file computes with the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.data.other_sizes import at_other_sizes
from ovtorch.exporting.diagnose import ExportError, convert_or_suggest_cut
from ovtorch.exporting.onnx import onnxruntime_error, open_session, require_onnx, to_onnx
from ovtorch.exporting.pt2 import example_tensors, input_sizes, save_program, trace
from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError
from ovtorch.kernels.devices import without_tf32
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.module import IRModule
from ovtorch.verify.metrics import Difference, Tolerance, compare


@dataclass(frozen=True)
class Trial:
    """The file against the model, on one call."""

    shapes: list[list[int]]
    outputs: dict[str, Difference]  # empty if the file refused the call
    refusal: str | None = None


@dataclass(frozen=True)
class Exported:
    """What was written. A dynamic size is a name, or an expression on such names."""

    inputs: dict[str, list[int | str]]
    trials: list[Trial]  # the example first, then other sizes

    @property
    def ok(self) -> bool:
        """A file that refuses some sizes is narrower than the model, but not wrong."""
        return all(output.ok for trial in self.trials for output in trial.outputs.values())


@dataclass(frozen=True)
class _Written:
    inputs: dict[str, list[int | str]]
    run: Callable[[Sequence[Tensor]], list[Any]]  # raises ExportError


def require_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise IRError(f"cannot export to {str(path)!r}: give a path that ends in .pt2 or .onnx.")
    if path.suffix.lower() == ".onnx":
        require_onnx()


def export_file(model: IRModule, path: Path, example_inputs: Any, tolerance: Tolerance) -> Exported:
    """Write `path` in the format of its suffix. If that fails, an earlier file stays as it was."""
    require_format(path)
    values, suffix = example_tensors(model, example_inputs), path.suffix.lower()
    with replacing(path, *[f"{path.name}.data"] * (suffix == ".onnx")) as draft, without_tf32():
        return convert_or_suggest_cut(partial(_write_and_try, _WRITERS[suffix], draft, tolerance), model, values)


def _write_and_try(
    write: Callable[..., _Written], path: Path, tolerance: Tolerance, model: IRModule, values: Sequence[Tensor]
) -> Exported:
    written, trials = write(model, values, path), []
    for inputs in (values, *at_other_sizes(model, values)):
        shapes = [list(value.shape) for value in inputs]
        try:
            with dry_run(model):
                actual = written.run(inputs)
        except ExportError as error:
            if inputs is values:
                raise
            trials.append(Trial(shapes, {}, error.problem))
            continue
        with dry_run(model):
            rows = zip(model.outputs, actual, as_list(model(*inputs)), strict=True)
        trials.append(Trial(shapes, {spec.name: compare(ours, theirs, tolerance) for spec, ours, theirs in rows}))
    return Exported(written.inputs, trials)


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
    translated = to_onnx(model, values)
    translated.save(path)  # weights beyond protobuf's limit go to a .data file
    session = open_session(path, translated, model)
    inputs = {port.name: port.shape for port in session.get_inputs()}

    def run(tensors: Sequence[Tensor]) -> list[Any]:
        try:
            return session.run(None, {name: x.numpy(force=True) for name, x in zip(inputs, tensors, strict=True)})
        except Exception as error:
            raise onnxruntime_error(error, translated, model) from error

    return _Written(inputs, run)


_WRITERS = {".pt2": _write_pt2, ".onnx": _write_onnx}
