"""Training data in its usual forms, as batches of inputs and targets."""

from collections.abc import Callable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ovtorch.ir.errors import IRError
from ovtorch.kernels.devices import dtype_on
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Task
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.reading import ReadingAhead

TARGET_KEYS = ("y", "labels", "label", "targets", "target")
_FEW = 4
_FORMS = "Pass a Dataset or DataLoader of (inputs, target) pairs, or tensors as (inputs, targets)."


class Batch(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    target: Any

    @classmethod
    def of(cls, batch: Any, model: nn.Module) -> "Batch":
        """From `(inputs, target)`, `(input, ..., target)`, or a mapping that holds the target among the inputs."""
        if isinstance(batch, Mapping):
            outputs = [spec.name for spec in model.outputs] if isinstance(model, IRModule) else []
            keys = [key for key in outputs if key in batch] or [key for key in TARGET_KEYS if key in batch][:1]
            if not keys:
                raise IRError(f"the data has the keys {list(batch)}, and no target. Put the target under 'labels'.")
            target = {key: batch[key] for key in keys} if keys[0] in outputs else batch[keys[0]]
            return cls((), {key: value for key, value in batch.items() if key not in keys}, target)
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise IRError(f"the data has no targets. {_FORMS}")
        *inputs, target = batch
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return cls((), dict(inputs[0]), target)
        return cls(tuple(inputs[0] if len(inputs) == 1 and isinstance(inputs[0], tuple | list) else inputs), {}, target)

    @property
    def rows(self) -> int:
        return len(pytree.tree_leaves((self.args, self.kwargs))[0])

    def first_rows(self, count: int) -> "Batch":
        """The inputs of so many examples. If there are fewer, the last is repeated."""
        picks = torch.arange(count).clamp(max=self.rows - 1)
        return pytree.tree_map_only(Tensor, lambda x: x[picks], self._replace(target=None))

    def few_examples(self) -> "Batch":
        """For a trial. The targets must have a row for each example, as those of tasks do."""
        return pytree.tree_map_only(Tensor, lambda x: x[:_FEW], self)

    def to(self, device: torch.device) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            # Only a copy to an accelerator is safe to leave running.
            return tensor.to(dtype_on(device, tensor.dtype)).to(device, non_blocking=device.type != "cpu")

        return pytree.tree_map_only(Tensor, move, self)


class Rows(Dataset[Any]):
    """Tensors of one length, in tuples and mappings. A batch is one indexing of each, so mapped arrays stay on disk."""

    def __init__(self, data: Any) -> None:
        arrays, self._structure = pytree.tree_flatten(_with_plain_dicts(data))
        self.arrays = [array.detach() if isinstance(array, Tensor) else np.asanyarray(array) for array in arrays]
        if any(isinstance(array, np.ndarray) and array.dtype.kind not in "biuf" for array in self.arrays):
            raise IRError("the data holds something other than numbers. Turn text and class names into ids.")
        lengths = [len(array) if array.ndim else None for array in self.arrays]
        if None in lengths:
            raise IRError(f"the data holds single numbers. Make one tensor of each list. {_FORMS}")
        if len(set(lengths)) != 1:
            raise IRError(f"the tensors have {lengths} rows. Give each one row for every example.")

    def __len__(self) -> int:
        return len(self.arrays[0])

    def whole(self) -> Any:
        return pytree.tree_unflatten(self.arrays, self._structure)

    def __getitems__(self, indices: list[int]) -> Any:
        return pytree.tree_unflatten([torch.as_tensor(array[indices]) for array in self.arrays], self._structure)


def _with_plain_dicts(data: Any) -> Any:
    """Tokenizers and `numpy.load` return mappings of their own."""
    return pytree.tree_map(lambda leaf: dict(leaf) if isinstance(leaf, Mapping) else leaf, data)


def _unchanged(batch: Any) -> Any:
    return batch


def as_loader(
    data: Any, batch_size: int, *, shuffle: bool, num_workers: int = 0, collate_fn: Callable[..., Any] | None = None
) -> DataLoader[Any]:
    """A DataLoader is used as it is."""
    is_tensors = isinstance(data, tuple | Mapping) or (
        isinstance(data, list) and bool(data) and isinstance(data[-1], Tensor | np.ndarray)
    )
    source = Rows(data) if is_tensors else data
    if isinstance(source, Tensor | np.ndarray | str) or not isinstance(source, Sized | Dataset):
        raise IRError(f"cannot train on a {type(data).__name__}. {_FORMS}")
    try:
        length = len(source)  # type: ignore[arg-type]
    except TypeError:
        raise IRError("the data has no length, which the schedule needs. Give its dataset a __len__.") from None
    if not length:
        raise IRError("the data is empty. Check its path and any filter on it.")
    if collate_fn and isinstance(source, DataLoader | Rows | Examples):
        raise IRError("collate_fn= is for a Dataset or a list of examples. Leave it out, or pass one of those.")
    if isinstance(source, DataLoader):
        return source
    kind: Any = DataLoader
    if isinstance(source, Examples):
        kind = ReadingAhead if source.reads_whole_files and not num_workers else DataLoader
        collate_fn = source.collate
        batch_size = 1 if source.image_sizes is not None and not source.patch else batch_size
        batch_size = batch_size if shuffle else source.fitting(batch_size)
        if shuffle and (sampler := source.tasks[0].batch_sampler(source.values_of(), batch_size)):
            return kind(source, batch_sampler=sampler, num_workers=num_workers, collate_fn=collate_fn)
    return kind(
        source,
        batch_size,
        shuffle=shuffle and not isinstance(source, IterableDataset),
        num_workers=0 if is_tensors else num_workers,
        collate_fn=_unchanged if is_tensors else collate_fn,
    )


def with_batches_of(task: Task, loader: DataLoader[Any], model: nn.Module) -> DataLoader[Any]:
    """Tensors tell their task only once they are being read. It may then want other batches."""
    if not isinstance(rows := loader.dataset, Rows):
        return loader
    target = pytree.tree_leaves(Batch.of(rows.whole(), model).target)[0]
    sampler = task.batch_sampler(target, loader.batch_size or 1)
    return DataLoader(rows, batch_sampler=sampler, collate_fn=_unchanged) if sampler else loader
