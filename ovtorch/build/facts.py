"""What is known about a value before any input is given."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.build.sizes import Sizes
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.types import Shape
from ovtorch.ops.base import Kind, Op

Origin = int | tuple[Value, int] | None
"""What an axis' size provably equals: a number, an axis of a model input, or None if we can't tell."""


@dataclass
class Fact:
    dtype: torch.dtype | None  # None for strings
    # The value for two trial sizes of the dynamic axes (one if it is static): meta tensors, unless it is small and
    # follows from sizes alone. Empty if even its rank is unknown.
    probes: tuple[Tensor, ...] = ()
    static: bool = False  # its shape is the same in every call
    known: Tensor | None = None  # its value is, and is no weight
    sizes: Sizes | None = None
    declared: bool = False  # taken from the file's port, since the op could not be tried
    origins: tuple[Origin, ...] = ()

    @property
    def rank(self) -> int | None:
        return self.probes[0].ndim if self.probes else None

    @property
    def shape(self) -> Shape | None:
        """The sizes on which the trials agree. Unless `static`, that is likely and no proof."""
        if not self.probes:
            return None
        return tuple(a if a == b else None for a, b in zip(self.probes[0].shape, self.probes[-1].shape, strict=True))

    def origin(self, axis: int) -> Origin:
        return self.probes[0].shape[axis] if self.static else self.origins[axis] if self.origins else None


def trace_origins(node: Node, op: Op, inputs: list[Fact], rank: int) -> tuple[Origin, ...]:
    """Follow sizes through the ops at the start of a transformer, whose converter takes shapes from any tensor.

    Reading those sizes off the model's inputs instead keeps masks and positions out of the first block.
    """
    if any(fact.rank is None for fact in inputs):
        return ()
    first, *others = [[fact.origin(axis) for axis in range(fact.rank or 0)] for fact in inputs]
    if op.kind is Kind.ELEMENTWISE or node.type in ("Convert", "MVN", "Softmax", "FakeQuantize"):
        return tuple(first) if len(first) == rank else ()
    if op.kind is Kind.BROADCAST and getattr(op.attrs, "auto_broadcast", "") != "pdpd":
        columns = [{axes[axis] for axes in (first, *others) if -axis <= len(axes)} - {1} for axis in range(-rank, 0)]
        return tuple(column.pop() if len(column) == 1 else None if column else 1 for column in columns)
    axes = None if inputs[-1].known is None else inputs[-1].known.reshape(-1).tolist()
    if op.kind is Kind.REDUCTION and axes is not None and len(first) == rank:
        return tuple(1 if axis in axes or axis - rank in axes else origin for axis, origin in enumerate(first))
    if node.type == "Gather" and axes == [0] and not op.attrs.batch_dims:
        return (*others[0], *first[1:])
    if node.type == "MatMul" and len(others[0]) == 2 and len(first) == rank and not op.attrs.transpose_a:
        return (*first[:-1], others[0][0 if op.attrs.transpose_b else 1])
    return ()
