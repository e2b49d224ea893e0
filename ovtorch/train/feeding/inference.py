"""A network for scoring and predicting: in PyTorch with whole batches, or in the OpenVINO runtime."""

import copy
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import find_bin, find_xml
from ovtorch.nn.customization import is_plain
from ovtorch.nn.introspection import admit
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import free_batch
from ovtorch.saving import save
from ovtorch.tasks.base import Task
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.network import Network, fixed_batch
from ovtorch.verify.runners import RuntimeRunner
from ovtorch.verify.runtime import Runtime, RuntimeFailure

# As applications run a file, int8 kernels included, but without bf16, so that scores don't depend on the CPU.
RUNTIME_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}
_LEAST_FREED_ROWS = 8  # freeing the batch size costs several calls


class _RuntimeNetwork(Network):
    def __init__(self, model: IRModule, runner: RuntimeRunner) -> None:
        super().__init__(model)
        self.runner = runner

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        model: Any = self.model
        values = [x.to(spec.dtype) for x, spec in zip(admit(model, kwargs or args), model.inputs, strict=True)]
        outputs = run_in(self.runner, values)
        return outputs if outputs[1:] else outputs[0]


def run_in(runner: RuntimeRunner, inputs: list[Any]) -> list[Any]:
    try:
        return [output.value for output in runner.run([inputs])[0]]
    except RuntimeFailure as error:
        raise IRError(f"{error} `ovtorch check` may show why.") from None


@contextmanager
def in_runtime(model: nn.Module, source: nn.Module | PathLike) -> Iterator[Network]:
    """`source` is the file that `model` was loaded from, or a module to be saved."""
    with tempfile.TemporaryDirectory(prefix="ovtorch-") as folder, Runtime() as runtime:
        runtime.start()
        if isinstance(source, nn.Module):
            save(source, xml := Path(folder, "model.xml"))
            model = load(xml)
        else:
            xml = find_xml(source)
        assert isinstance(model, IRModule)
        yield _RuntimeNetwork(
            model, RuntimeRunner(runtime, xml, find_bin(xml), model.inputs, "", "CPU", RUNTIME_SETTINGS)
        )


def for_batches(model: nn.Module, rows: int) -> nn.Module:
    """`model`, or a copy that takes so many rows in one call. Where there is none, a `Network` calls it in parts."""
    if isinstance(model, IRModule) and (fixed_batch(model) or rows) < rows >= _LEAST_FREED_ROWS and is_plain(model):
        with suppress(IRError):
            return free_batch(model).eval()
    return model


@contextmanager
def with_logits(model: nn.Module, rows: int, tasks: Sequence[Task], sample: Batch | None = None) -> Iterator[Network]:
    """A network for batches of so many rows, whose logits are good for a loss. It leaves no trace in `model`."""
    ready = for_batches(model, rows)
    if not any(task.loses_logits for task in tasks):
        yield Network(ready, sample, tasks)
        return
    network = Network(copy.deepcopy(model) if ready is model else ready, sample, tasks)  # a tap may add a module
    with network.tapping():
        yield network


def device_of(model: nn.Module) -> torch.device:
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), torch.device("cpu"))
