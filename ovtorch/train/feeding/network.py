"""A model as tasks use it: any number of examples in, and the logits of each task out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.data.image_format import image_input
from ovtorch.data.tiling import Tiling
from ovtorch.graph.interface import main_input
from ovtorch.ir.errors import IRError
from ovtorch.nn.audit import has_own_layers
from ovtorch.nn.block import module_of
from ovtorch.nn.channels_last import training_channels_last
from ovtorch.nn.customization import is_plain
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.frozen import FrozenModule
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Logits, Tapped, Task
from ovtorch.tasks.endings import Ending
from ovtorch.tasks.head import Head, heads_of
from ovtorch.tasks.language.base import LanguageTask
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.optimizing import Findings, Optimizing


class Forward(NamedTuple):
    outputs: Any  # as the model returned them
    logits: list[Logits]  # for each task


class Network(nn.Module):
    """Runs a model on a batch, in parts if its batch size is fixed, and from a fresh state.

    Attributes:
        heads: one for each output. Where a module of the user's returns an IR's output as it is, this is the IR's head.
        tasks: may be set once `heads` are known.
    """

    def __init__(self, model: nn.Module, sample: Batch | None = None, tasks: Sequence[Task] = ()) -> None:
        """`sample` is needed unless `model` is an IRModule, or the task is one that calls the model itself."""
        super().__init__()
        self.model, self.tasks = model, tuple(tasks)
        self._loaded = loaded_in(model)
        self._batch_size = min(filter(None, map(fixed_batch, self._loaded)), default=None)
        self._tapped: defaultdict[int, dict[int, Tapped]] = defaultdict(dict)  # by output, and place among its taps
        self._owners: list[tuple[Head, IRModule | None]] = []
        self._caller = next((task for task in tasks if isinstance(task, LanguageTask)), None)
        if self._caller:
            self._owners = [(self._caller.head, None)]
        elif isinstance(model, IRModule) and (sample is None or has_own_layers(model)):
            self._owners = [(head, model) for head in heads_of(model)]
        elif sample:
            self._owners = self._trace_heads(sample)
        self._is_plain = is_plain(model)  # before it has any hooks of ours
        self._optimizing: Optimizing | None = None
        self._findings = Findings()
        self.heads = [head for head, _ in self._owners]

    def forward(self, batch: Batch) -> Forward:
        if self._caller:
            return Forward(logits := self._caller.run(self.model, batch.kwargs, batch.target), [logits])
        tiling = self.tasks[0].tiling if self.tasks and [x.ndim for x in batch.args] == [4] else None
        return self._in_tiles(batch.args[0], tiling) if tiling else self._in_parts(batch)

    def _in_tiles(self, images: Tensor, tiling: Tiling) -> Forward:
        assert isinstance(self.model, IRModule)
        head, axis = self.tasks[0].head, tiling.channel_axis

        def network(tiles: Tensor) -> Tensor:
            return self._in_parts(Batch((tiles.movedim(1, axis),), {}, None)).logits[0].movedim(head.class_axis, 1)

        logits = tiling.run(network, images.movedim(axis, 1), _sides(self.model, axis)).movedim(1, head.class_axis)
        return Forward(logits.sigmoid() if head.ending else logits, [logits])

    def _in_parts(self, batch: Batch) -> Forward:
        size, rows = self._batch_size, batch.rows
        if size in (None, rows):
            return self._call(batch.args, batch.kwargs, rows)
        parts = []
        for start in range(0, rows, size):
            picks = torch.arange(start, start + size).clamp(max=rows - 1)  # the last row fills up the last part
            args, kwargs = pytree.tree_map(lambda x, picks=picks: x[picks], (batch.args, batch.kwargs))
            parts.append(self._call(args, kwargs, size))
        return pytree.tree_map(partial(_joined, rows, size), *parts)

    def logits_of(self, outputs: Any) -> list[Tensor]:
        """For each head, as well as they follow from the outputs."""
        pairs = zip(self.heads, listed(outputs), strict=True)
        return [head.ending.from_output(output) if head.ending else output for head, output in pairs]

    @contextmanager
    def channels_last(self, *, calibrates: bool = False) -> Iterator[None]:
        """Inside the block, steps use the faster layout. Enter it before adding hooks, which must take any layout."""
        with ExitStack() as layouts:
            for module in self._loaded:
                layouts.enter_context(training_channels_last(module, blueprint_of(module).graph, calibrates=calibrates))
            yield

    @contextmanager
    def tapping(self) -> Iterator[None]:
        """Inside the block, logits are taken from inside the model. That may give an inline layer a module."""
        with ExitStack() as hooks:
            for task in self.tasks:
                head, owner = self._owners[task.head.index]
                if not owner:
                    continue
                for place, node_id in enumerate(task.taps(head)):
                    if layer := module_of(owner, blueprint_of(owner).graph.nodes[node_id]):
                        hooks.enter_context(layer.register_forward_hook(self._keeper(head.index, place)))
            yield

    def _keeper(self, index: int, place: int) -> Callable[..., None]:
        """A hook that is a plain function, so that the copy of a layer still reports here."""

        def keep(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            self._tapped[index][place] = Tapped(inputs, output)

        return keep

    @contextmanager
    def optimizing(self, examples: int) -> Iterator[None]:
        """Inside the block, which only infers, a frozen copy stands in for the model if so many examples repay it."""
        if isinstance(self.model, IRModule) and not isinstance(self.model, FrozenModule) and self._is_plain:
            self._optimizing = Optimizing(self.model, examples, self._findings)
        try:
            yield
        finally:
            self._optimizing = None

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], rows: int) -> Forward:
        feeders = self.tasks or [head.ending for head in self.heads if head.ending]
        args = _fed(self.model, feeders, args) if isinstance(self.model, IRModule) else args
        outputs, logits = self._optimizing(args, kwargs, rows) if self._optimizing else self.run(args, kwargs), []
        for task in self.tasks:
            index = task.head.index
            taps = [tap for _, tap in sorted(self._tapped.pop(index, {}).items())]
            logits.append(task.read_out(self.heads[index], listed(outputs)[index], taps, rows))
        return Forward(outputs, logits)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """One call of the model."""
        for module in self._loaded:
            module.reset_state()  # each example is a sequence of its own
        return self.model(*args, **kwargs)

    def _trace_heads(self, sample: Batch) -> list[tuple[Head, IRModule | None]]:
        inner: dict[tuple[int, torch.Size], tuple[Head, IRModule, Tensor]] = {}

        def note(module: Any, _: Any, outputs: Any) -> None:
            for head, output in zip(heads_of(module), as_list(outputs), strict=True):
                inner[output.data_ptr(), output.squeeze().shape] = head, module, output  # kept, so the address is too

        with ExitStack() as hooks, dry_run(self.model):
            for module in self._loaded:
                hooks.enter_context(module.register_forward_hook(note))
            first = sample.first_rows(self._batch_size) if self._batch_size else sample
            outputs = self.run(first.args, first.kwargs)
        names = list(outputs) if isinstance(outputs, Mapping) else range(len(listed(outputs)))
        owners: list[tuple[Head, IRModule | None]] = []
        for index, (name, output) in enumerate(zip(names, listed(outputs), strict=True)):
            shape = (None, *output.shape[1:]) if isinstance(output, Tensor) else ()
            if shape and (found := inner.get((output.data_ptr(), output.squeeze().shape))) and output._version == 0:
                shape = found[0].shape if found[0].ending and found[0].ending.is_decoder else shape
                owners.append(
                    (replace(found[0], index=index, names=(str(name), *found[0].names), shape=shape), found[1])
                )
            else:
                owners.append((Head(index, str(name), shape), None))
        return owners


def call_inputs(model: IRModule, tasks: Sequence[Task], args: tuple[Any, ...]) -> list[Tensor]:
    """What the model itself gets in the first call that a `Network` makes for these inputs."""
    if tiling := tasks[0].tiling:
        axis = tiling.channel_axis
        args = (tiling.first_tile(args[0].movedim(axis, 1), _sides(model, axis)).movedim(1, axis).contiguous(),)
    return list(_fed(model, tasks, args))


def _fed(model: IRModule, feeders: Sequence[Task | Ending], args: tuple[Any, ...]) -> tuple[Any, ...]:
    fed = (feeder.feed(args[0], model.inputs) for feeder in feeders if len(args) == 1 < len(model.inputs))
    return tuple(next(filter(None, fed), args))


def _sides(model: IRModule, channel_axis: int) -> list[int | None]:
    return [side for axis, side in enumerate(image_input(model).shape or ()) if axis not in (0, channel_axis)]


def loaded_in(model: nn.Module) -> list[IRModule]:
    return [module for module in model.modules() if isinstance(module, IRModule)]


def fixed_batch(model: IRModule) -> int | None:
    """The batch size that the main input is declared with, if any."""
    specs = [spec for spec in model.inputs if spec.shape]
    return (main_input(specs).shape or (None,))[0] if specs else None


def listed(outputs: Any) -> Sequence[Any]:
    if isinstance(outputs, Mapping):
        return list(outputs.values())
    return outputs if isinstance(outputs, tuple | list) else [outputs]


def _joined(rows: int, size: int, *parts: Any) -> Any:
    if not isinstance(parts[0], Tensor):
        return parts[0]
    whole = torch.cat([torch.atleast_1d(part) for part in parts])
    if len(whole) != size * len(parts) and rows % size:
        raise IRError(f"the model takes {size} examples at once. Give it a multiple of that, or load with any_batch.")
    return whole[:rows] if rows % size else whole
