"""Evaluating layers while a model loads: on meta tensors for shapes, and on constants within a budget."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ovtorch.graph.evaluate import EvaluationError, evaluate
from ovtorch.graph.query import GraphView
from ovtorch.ir import limits
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node
from ovtorch.ops.base import Kind, signature

_MOST_CALLS = 10_000
_SMALL_RUN = 1 << 18  # elements, on which a real kernel is as quick as a meta one
_MULTIPLYING = ("CTCLoss", "Einsum", "Inverse", "LRN", "ScaledDotProductAttention", "STFT")
_FREE_ELEMENTS = 1 << 10  # up to this size work isn't charged, so shape arithmetic is always computed


@dataclass(frozen=True)
class MetaRun:
    """What an op did on meta tensors."""

    outputs: Sequence[Tensor] | None  # None if it failed
    largest: int  # the elements of the largest tensor that it touched


class MetaRunner:
    """Serves one model, bodies included, and keeps count of the work that its file may still ask for."""

    def __init__(self) -> None:
        self._budget = limits.FOLDED_IN_ALL
        self._runs: dict[Hashable, MetaRun] = {}

    def run(self, view: GraphView, node: Node, samples: Sequence[Tensor]) -> MetaRun:
        """Blocks repeat, and meta kernels are slow, so each distinct call runs once."""
        takes = signature(view.op_class(node))
        outlines = [(x.shape, x.dtype, takes.host(i) and tuple(x.reshape(-1).tolist())) for i, x in enumerate(samples)]
        key = view.registry.prototype(node), *outlines
        if key not in self._runs:
            # torch's meta kernels are Python code, and the first of them takes as long to import as torch itself.
            is_small = _most_elements(view, node, samples) <= _SMALL_RUN
            real = _run(view, node, samples, "cpu") if is_small else None
            self._runs[key] = real if real and real.outputs else _run(view, node, samples, "meta")
        return self._runs[key]

    def affords(self, node: Node, largest: int) -> bool:
        """Whether a layer may be computed now. If so, it is charged to the budget."""
        if largest <= _FREE_ELEMENTS:
            return True
        # The work of windows, recurrences and some others can be the product of the sizes of their tensors.
        multiplies = node.type in _MULTIPLYING or not {"strides", "hidden_size"}.isdisjoint(node.attrs)
        cost = largest ** max(len(node.inputs), 2) // _FREE_ELEMENTS if multiplies else largest
        return largest <= limits.FOLDED_AT_ONCE and self._charge(cost)

    def confirm_fault(self, view: GraphView, node: Node, samples: Sequence[Tensor], failed: MetaRun) -> None:
        """Repeat a failed run on real tensors. That refuses a faulty layer, and lets one without a meta kernel pass."""
        op_class, largest = view.op_class(node), float(failed.largest)
        for port, x in enumerate(samples):
            if signature(op_class).host(port) and op_class.kind is Kind.OPAQUE:  # it may allocate these sizes unchecked
                largest = max(largest, math.prod(max(abs(float(n)), 1) for n in x.reshape(-1).tolist()))
        if largest <= limits.TRIED_AT_ONCE and self._charge(int(largest)):
            evaluate_or_refuse(view, node, [torch.zeros_like(x, device="cpu") if x.is_meta else x for x in samples])

    def _charge(self, cost: int) -> bool:
        if affordable := cost <= self._budget:
            self._budget -= cost
        return affordable


def _run(view: GraphView, node: Node, samples: Sequence[Tensor], device: str) -> MetaRun:
    takes = signature(view.op_class(node))
    operands = [
        x if takes.host(port) else meta(x.shape, x.dtype) if device == "meta" else _ones(x)
        for port, x in enumerate(samples)
    ]
    meter = _Meter(max(map(torch.numel, samples), default=0))
    try:
        with meter:
            results = evaluate(view, node, operands, meta=device == "meta")
        outputs = [meta(result.shape, result.dtype) for result in results[: len(node.outputs)]]
    except (IRError, AttributeError):  # a faulty layer, no meta kernel, unsuitable sizes, or no tensor
        outputs = None
    return MetaRun(outputs, meter.largest)


def _ones(like: Tensor) -> Tensor:
    return torch.ones(like.shape, dtype=like.dtype, device="cpu")  # `ones_like` of a meta tensor would import SymPy


def _most_elements(view: GraphView, node: Node, samples: Sequence[Tensor]) -> float:
    """A bound on the elements that a layer's op touches, whatever the file declares. Infinity if none is known."""
    op = view.registry.prototype(node)
    shapes = [[max(size, 1) for size in reversed(x.shape)] for x in samples]
    if not (view.is_standard(node) and op.pure):
        return math.inf
    if op.kind in (Kind.ELEMENTWISE, Kind.BROADCAST, Kind.REDUCTION):
        return math.prod(map(max, zip_longest(*shapes, fillvalue=1)))
    if node.type in ("MaxPool", "AvgPool"):
        window = (*op.attrs.kernel, *op.attrs.pads_begin, *op.attrs.pads_end, *getattr(op.attrs, "dilations", ()))
        return math.prod(shapes[0]) * math.prod(1 + abs(number) for number in window)
    sizes = list(map(math.prod, shapes))
    if node.type in ("Concat", "MVN", "Softmax"):
        return sum(sizes)
    if node.type == "MatMul" and min(map(len, shapes)) >= 2:
        depth = shapes[0][op.attrs.transpose_a]
        return max(*sizes, math.prod(sizes) // depth // min(depth, 16))  # 16 products cost as much as an element
    if node.type == "Convolution" and len(shapes[0]) == len(shapes[1]) == len(op.attrs.strides) + 2:
        (batch, channels, *pixels), (_, _, *kernel) = (shape[::-1] for shape in shapes[:2])
        axes = zip(pixels, op.attrs.spans(kernel), op.attrs.pads_begin, op.attrs.pads_end, strict=True)
        padded = batch * math.prod(sum(map(abs, lengths)) for lengths in axes)
        return max(sizes[1], padded * channels, padded * sizes[1] // 16)
    if node.type == "Range" and sizes == [1, 1, 1] and all(x.numel() and not x.is_meta for x in samples):
        start, stop, step = map(float, samples)
        return abs(stop - start) + 2 if abs(step) >= 1 else math.inf
    if node.type == "Gather" and shapes[0] and len(samples) == 3 and samples[2].numel() == 1 and not samples[2].is_meta:
        return max(sizes[0], sizes[0] // shapes[0][~int(samples[2]) % len(shapes[0])] * sizes[1])
    if node.type == "ScaledDotProductAttention" and len(samples) in (3, 4, 5) and min(map(len, shapes[:3])) >= 3:
        batch = math.prod(map(max, zip_longest(*(shape[2:] for shape in shapes[:4]), fillvalue=1)))
        return batch * max(size for shape in shapes[:4] for size in shape[:2] or [1]) ** 2
    return math.inf


class _Meter(TorchFunctionMode):
    """Notes the largest tensor that an op makes, and stops an op that loops over a huge axis."""

    def __init__(self, largest: int) -> None:
        super().__init__()
        self.largest, self.calls = largest, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        parts = args[0].size(*args[1:] or [kwargs.get("dim", 0)]) if func is Tensor.unbind else 1
        self.calls += parts
        if self.calls > _MOST_CALLS:
            self.largest = max(self.largest, limits.TRIED_AT_ONCE + 1)
            raise RuntimeError("this op takes too many steps to be tried")
        result = func(*args, **kwargs)
        if isinstance(result, Tensor):
            self.largest = max(self.largest, result.numel())
        return result


def evaluate_or_refuse(view: GraphView, node: Node, operands: Sequence[Tensor]) -> list[Tensor]:
    try:
        return evaluate(view, node, operands)
    except EvaluationError as error:
        if isinstance(error.__cause__, IRError):  # the op has named the cause and the remedy
            raise error.__cause__ from None
        raise IRError(
            f"it {error} If you passed shapes= or inputs=, check them; otherwise convert the model again."
        ) from error.__cause__


def meta(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    try:
        return torch.empty(shape, dtype=dtype, device="meta")
    except RuntimeError:
        raise IRError(f"no tensor can have the shape {list(shape)}. Convert the model again.") from None
