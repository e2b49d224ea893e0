"""What is known about a value before any input is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.build.sizes import Size, Sizes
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
    """Follow sizes through the ops of a transformer, whose converter takes shapes from any tensor that has them.

    Reading those sizes off the model's inputs instead keeps each block from depending on the inside of the first.
    """
    if any(fact.rank is None for fact in inputs):
        return ()
    origins = _origins(node, op, inputs, rank)
    return tuple(origins) if len(origins) == rank else ()


def _origins(node: Node, op: Op, inputs: list[Fact], rank: int) -> Sequence[Origin]:
    first, *others = [[fact.origin(axis) for axis in range(fact.rank or 0)] for fact in inputs]
    last = inputs[-1].known
    axes = None if last is None or last.numel() > 64 else last.reshape(-1).tolist()
    chosen = [axis in (axes or ()) or axis - rank in (axes or ()) for axis in range(rank)]
    if op.kind is Kind.ELEMENTWISE or node.type in ("Convert", "MVN", "Softmax", "FakeQuantize"):
        return first
    if op.kind is Kind.BROADCAST and getattr(op.attrs, "auto_broadcast", "") != "pdpd":
        return _broadcast([first, *others], rank)
    if node.type == "MatMul" and len(others[0]) == 2 and not op.attrs.transpose_a:
        return [*first[:-1], others[0][0 if op.attrs.transpose_b else 1]]
    if node.type == "ScaledDotProductAttention":  # the query's sizes, but for those that may broadcast
        return [*(size if isinstance(size, int) and size > 1 else None for size in first[:-1]), *others[1][-1:]]
    if node.type == "Concat":
        columns = zip(first, *others, strict=False)
        return [None if axis == op.attrs.axis % rank else column[0] for axis, column in enumerate(columns)]
    if node.type == "Range" and [fact.known is not None and fact.known.item() for fact in inputs[::2]] == [0, 1]:
        return [_origin_of(inputs[1])] if all(fact.known is not None for fact in inputs[::2]) else ()
    if axes is None:
        return ()
    if op.kind is Kind.REDUCTION or (node.type == "Slice" and len(inputs) == 5):
        size = None if node.type == "Slice" else 1
        return [size if picked else origin for picked, origin in zip(chosen, first, strict=False)] * (
            len(first) == rank
        )
    if node.type == "Gather" and axes == [0] and not op.attrs.batch_dims:
        return [*others[0], *first[1:]]
    if node.type == "Transpose":
        return [first[axis] for axis in axes]
    if node.type == "Unsqueeze":
        return [1 if picked else first.pop(0) for picked in chosen]
    if node.type == "Reshape" and op.attrs.special_zero:
        return [first[axis] if size == 0 else None if size < 0 else size for axis, size in enumerate(axes)]
    return ()


def _broadcast(operands: list[list[Origin]], rank: int) -> list[Origin]:
    columns = [{axes[axis] for axes in operands if -axis <= len(axes)} - {1} for axis in range(-rank, 0)]
    return [
        next((size for size in column if isinstance(size, int)), None) if len(column) > 1 else next(iter(column), 1)
        for column in columns
    ]


def _origin_of(scalar: Fact) -> Origin:
    element = scalar.sizes.elements[0] if scalar.sizes else None
    return element.origin if isinstance(element, Size) else None
