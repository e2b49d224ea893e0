"""`to_source`: a model as a Python file, which is run in a fresh process and compared before it replaces anything."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ovtorch.data.other_sizes import accepted_sizes, at_other_sizes, dynamic_axes
from ovtorch.data.synthetic import example_steps
from ovtorch.exporting.source import SourceFiles, is_exported, weights_of
from ovtorch.ir.atomic import PathLike, replacing
from ovtorch.ir.errors import IRError
from ovtorch.nn.introspection import admit, anchor_of, has_state
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import unwrap
from ovtorch.verify.exported import Exported, Trial
from ovtorch.verify.metrics import Tolerance, as_tensor
from ovtorch.verify.outputs import OutputComparer, Table, all_ok, worst
from ovtorch.verify.runners import ModuleRunner, Output, Results, dtype_name

_WORKER = Path(__file__).with_name("source_worker.py")


def to_source(model: nn.Module, path: PathLike, *, example_inputs: Any = None, overwrite: bool = False) -> None:
    """Write a model as a Python file that needs only torch and safetensors, with its weights in a file beside it.

    Args:
        model: what `ovtorch.load` returned, trained or not.
        path: the .py file. The weights go to the .safetensors file of the same name.
        example_inputs: those of one call, on which the file is compared with the model. Default: generated.
        overwrite: replace files that are not what an export would write, and so may hold someone's work.

    Raises:
        IRError: the model can't be written, or the file computes something else. Earlier files are then untouched.
    """
    export_source(unwrap(model), Path(path), example_inputs, Tolerance(), overwrite=overwrite)


def export_source(model: IRModule, path: Path, example: Any, tolerance: Tolerance, *, overwrite: bool) -> Exported:
    if path.suffix != ".py":
        raise IRError(f"cannot write source code to {str(path)!r}: give a path that ends in .py.")
    files = SourceFiles(model, literal=False)
    if not overwrite:
        _require_no_edits(model, path, files.text)
    steps = _steps(model, example)
    with replacing(path, weights_of(path).name) as draft:
        try:
            table = _write_and_compare(files, draft, steps, tolerance)
        except _Differs:  # the model needs what an op does in a corner case, and torch's function doesn't
            table = _write_and_compare(SourceFiles(model, literal=True), draft, steps, tolerance)
    inputs = {spec.name: ["?" if size is None else size for size in spec.shape or ()] for spec in model.inputs}
    trials = [Trial([list(x.shape) for x in step], results) for step, results in zip(steps, table, strict=True)]
    return Exported(inputs, trials, ok=True, error=None)


class _Differs(IRError):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"nothing was written, since the code {how}. If the model has hooks, parametrizations or patched methods, "
            "remove them. Otherwise report this as a bug in ovtorch."
        )


def _require_no_edits(model: IRModule, path: Path, text: str) -> None:
    remedy = "Choose another path, or pass --overwrite (overwrite=True) to replace it."
    if path.is_file():
        old = path.read_text(encoding="utf-8", errors="replace")
        if old != text and old != SourceFiles(model, literal=True).text:
            raise IRError(f"{str(path)!r} differs from what would be written, so it may hold your edits. {remedy}")
    if (weights := weights_of(path)).is_file() and not is_exported(weights):
        raise IRError(f"{str(weights)!r} was not written by an export, so it may hold your weights. {remedy}")


def _steps(model: IRModule, example: Any) -> list[list[Tensor]]:
    """Successive calls for a model with state, and for any other calls at several sizes."""
    if example is None:
        steps = [admit(model, step) for step in example_steps(model, count=3 if has_state(model) else 1)]
    else:
        steps = [admit(model, example if isinstance(example, tuple | list | dict) else [example])]
    if not has_state(model):
        steps += [*at_other_sizes(model, steps[0]), *_at_unequal_sizes(model, steps[0])]
    return [[x.detach().to(spec.dtype) for x, spec in zip(step, model.inputs, strict=True)] for step in steps]


def _at_unequal_sizes(model: IRModule, values: list[Tensor]) -> Iterator[list[Tensor]]:
    """With the last open axis of one input changed alone. Equal sizes would hide a width that is taken for a height."""
    axes = dynamic_axes(model, values)
    for index, own in enumerate(axes):
        if last := max(own, default=0):
            alone = [{last: own[last]} if other == index else {} for other in range(len(axes))]
            yield from islice(accepted_sizes(model, model, values, alone), 1)


def _write_and_compare(files: SourceFiles, path: Path, steps: list[list[Tensor]], tolerance: Tolerance) -> Table:
    model = files.model
    files.write(path)
    theirs = _run_file(model, path, steps)
    for kernels in (nullcontext(), _StockKernels()):
        with torch.random.fork_rng(devices=[]), kernels:
            torch.default_generator.manual_seed(0)
            ours = ModuleRunner(model, model.inputs).run(steps)
        if all_ok(table := OutputComparer(model, tolerance).compare(ours, theirs)):
            return table
    result = next(result for result in worst(table) if not result.ok)
    raise _Differs(f"gives another {result.name!r} than the model: {result.problem or f'off by {result.max_abs:.2g}'}")


class _StockKernels(TorchDispatchMode):
    """Our faster kernels step aside for any mode. They round otherwise, which a quantizer can turn into whole steps."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def _run_file(model: IRModule, path: Path, steps: list[list[Tensor]]) -> Results:
    device = str(anchor_of(model).device)
    with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder:
        job = {"steps": steps, "path": [*map(str, sys.path)], "threads": torch.get_num_threads(), "device": device}
        torch.save(job, job_path := Path(folder, "job.pt"))
        command = [sys.executable, "-P", "-B", str(_WORKER), str(path), str(job_path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise _Differs(f"failed with {(done.stderr.strip().splitlines() or [f'status {done.returncode}'])[-1]}")
        calls = torch.load(job_path)
    return [
        [
            Output(spec.name, spec.names, dtype_name(x), as_tensor(x))
            for spec, x in zip(model.outputs, call, strict=True)
        ]
        for call in calls
    ]
