"""What tells one run's model and data from another's, so that resuming can refuse the wrong ones."""

import zlib
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, IterableDataset

from ovtorch.ir.errors import IRError
from ovtorch.train.control import reseed
from ovtorch.train.feeding.batches import Rows
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.network import loaded_in

_SAMPLED = 32  # examples of a dataset whose inputs are compared


@dataclass(frozen=True)
class Identity:
    """Checksums. Checkpoints store them by field name."""

    frozen: dict[str, int]
    trained: dict[str, int]  # the starting values of what came from an IR
    data: list[list[int]]  # of the training data and the validation data

    @classmethod
    def of(cls, model: nn.Module, *loaders: DataLoader[Any] | None) -> "Identity":
        loaded = {id(parameter) for inner in loaded_in(model) for parameter in inner.parameters()}
        tensors = model.state_dict(keep_vars=True).items()
        frozen = {key: _checksum(x) for key, x in tensors if isinstance(x, Tensor) and not x.requires_grad}
        trained = {key: _checksum(x) for key, x in tensors if id(x) in loaded and x.requires_grad}
        return cls(frozen, trained, [_of_data(loader.dataset) if loader else [] for loader in loaders])

    def require_same(self, earlier: "Identity") -> None:
        changed = [key for key, checksum in self.trained.items() if earlier.trained.get(key) != checksum]
        changed = (
            changed if 2 * len(changed) > len(self.trained) else []
        )  # a new head starts from other values each time
        if changed := [key for key, checksum in self.frozen.items() if earlier.frozen.get(key) != checksum] or changed:
            raise IRError(
                f"the checkpoint is from another model: {changed[0]!r} had other values. "
                "Resume with the model that the earlier run started from, or use a new folder."
            )
        for name, ours, theirs in zip(("training", "validation"), self.data, earlier.data, strict=True):
            if ours != theirs:
                raise IRError(f"the checkpoint is from other {name} data. Resume with the same, or use a new folder.")


def _of_data(dataset: Any) -> list[int]:
    if isinstance(dataset, Rows):
        return [_checksum(array) for array in dataset.arrays]
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        return []
    sums = [len(dataset)]
    if isinstance(dataset, Examples):  # paths may differ, since a folder may have moved
        values = (value for task in range(len(dataset.tasks)) for value in dataset.values_of(task))
        sums.append(zlib.crc32(np.array([_checksum(x) for x in values if not isinstance(x, str)]).tobytes()))
    # What changes from one reading to the next is a dataset's own augmentation, and tells nothing.
    first, second = (_sampled(dataset, seed) for seed in (0, 1))
    return [*sums, *(a if a == b else 0 for a, b in zip(first, second, strict=False))]


def _sampled(dataset: Any, seed: int) -> list[int]:
    """A checksum for each part of an example, over a few of the examples."""
    reseed(torch.device("cpu"), seed)
    indices = np.unique(np.linspace(0, len(dataset) - 1, _SAMPLED).astype(int)).tolist()
    examples = [map(_checksum, pytree.tree_leaves(dataset[index])) for index in indices]
    return [zlib.crc32(np.array(part).tobytes()) for part in zip(*examples, strict=False)]


def _checksum(value: Any) -> int:
    if isinstance(value, Tensor):
        value = value.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    array = np.ascontiguousarray(value)
    return 0 if array.dtype.hasobject else zlib.crc32(array.reshape(-1).view(np.uint8).data)
