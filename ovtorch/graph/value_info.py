"""What is known about a value before any input is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.query import LITERAL_ELEMENTS
from ovtorch.graph.shape_exprs import Dim, ShapeValue
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.types import Shape
from ovtorch.ops.base import Kind, Op

Origin = int | tuple[Value, int] | None
"""What an axis' size provably equals: a number, an axis of a model input, or None if we can't tell."""
Extent = int | tuple[int, int]
"""An axis' size: a number if it is surely fixed, and else what it is in the two samples."""


@dataclass
class ValueInfo:
    """What is known about one tensor of a graph.

    Attributes:
        dtype: None for strings.
        samples: the tensor at two sample sizes of the dynamic axes, or just one if it is static, or none if even its
            rank is unknown. They are meta tensors, unless the value is small and follows from sizes alone.
        static: its shape is the same in every call.
        folded: its value, if that is the same in every call and depends on no weight.
        symbolic: its elements, if they are arithmetic on sizes.
        declared: dtype and shape come from the file's port, because the op could not run on meta tensors.
        origins: what the size of each axis equals, as far as that was traced.
    """

    dtype: torch.dtype | None
    samples: tuple[Tensor, ...] = ()
    static: bool = False
    folded: Tensor | None = None
    symbolic: ShapeValue | None = None
    declared: bool = False
    origins: tuple[Origin, ...] = ()

    @property
    def rank(self) -> int | None:
        return self.samples[0].ndim if self.samples else None

    @property
    def shape(self) -> Shape | None:
        """The sizes on which the samples agree. Unless the value is static, they are likely but not certain."""
        if not self.samples:
            return None
        return tuple(a if a == b else None for a, b in zip(self.samples[0].shape, self.samples[-1].shape, strict=True))

    @property
    def literal(self) -> list[Any] | None:
        """The elements, if the value is folded and small."""
        is_small = self.folded is not None and self.folded.numel() <= LITERAL_ELEMENTS
        return self.samples[0].reshape(-1).tolist() if is_small else None

    def origin(self, axis: int) -> Origin:
        return self.samples[0].shape[axis] if self.static else self.origins[axis] if self.origins else None

    def extents(self, declared: Shape) -> tuple[Extent, ...] | None:
        """Samples can agree by chance, so a size counts as fixed only if it was traced or is `declared` by the file."""
        if not self.samples:
            return None
        pairs = enumerate(zip(self.samples[0].shape, self.samples[-1].shape, strict=True))
        return tuple(a if a == b and a in (self.origin(i), *declared[i : i + 1]) else (a, b) for i, (a, b) in pairs)


def trace_origins(node: Node, op: Op, inputs: list[ValueInfo], rank: int) -> tuple[Origin, ...]:
    """Follow sizes through the ops of a transformer, whose converter takes shapes from any tensor that has them.

    Reading those sizes off the model's inputs instead keeps each block from depending on the inside of the first.
    """
    if any(info.rank is None for info in inputs):
        return ()
    origins = _origins(node, op, inputs, rank)
    return tuple(origins) if len(origins) == rank else ()


def _origins(node: Node, op: Op, inputs: list[ValueInfo], rank: int) -> Sequence[Origin]:
    first, *others = [[info.origin(axis) for axis in range(info.rank or 0)] for info in inputs]
    axes = inputs[-1].literal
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
    if node.type == "Range" and [info.literal for info in inputs[::2]] == [[0], [1]]:
        return [_origin_of(inputs[1])]
    if axes is None:
        return ()
    if op.kind is Kind.REDUCTION or (node.type == "Slice" and len(inputs) == 5):
        size = None if node.type == "Slice" else 1
        return [size if picked else first[axis] for axis, picked in enumerate(chosen)] if len(first) == rank else ()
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


def _origin_of(scalar: ValueInfo) -> Origin:
    element = scalar.symbolic.elements[0] if scalar.symbolic else None
    return element.origin if isinstance(element, Dim) else None
