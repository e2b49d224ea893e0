"""Copies of a graph whose weights are rounded differently, to test whether rounding explains a difference."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from ovtorch.graph.quantization import DequantMatcher
from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.constant import Constant, PackedConstant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import ElementType

F16_MAX = torch.finfo(torch.float16).max
_AS_ROUNDING = 1 / 24  # moving this share of the values a step up, and as many down, has the variance of rounding


def constants_of(graph: Graph, *types: ElementType) -> list[tuple[Node, Constant]]:
    return [(node, node.constant) for node in graph.walk() if node.constant and node.constant.element_type in types]


def is_rounded_copy(narrow: Graph, wide: Graph) -> bool:
    """Whether each float constant of `narrow` is one of `wide` rounded to its type, and that changes at least one."""
    floats = (ElementType.f16, ElementType.bf16, ElementType.f32)
    sources, is_changed = constants_of(wide, *floats), False
    for kind in floats:
        wanted = {_digest(stored.values(), kind.dtype) for _, stored in constants_of(narrow, kind)}
        missing = set(wanted)
        for values in (stored.values() for _, stored in sources if wanted):
            if (digest := _digest(values, kind.dtype)) in wanted:
                missing.discard(digest)
                is_changed |= not torch.equal(values.to(kind.dtype).to(values.dtype), values)
        if missing:
            return False
    return is_changed


def rounded_like(wide: Graph, narrow: Graph) -> tuple[Graph, list[str]] | None:
    """`wide` with the weights rounded that `narrow` has in f16, and the names of those that overflow. None if none."""
    halves = {_digest(stored.values(), torch.float16) for _, stored in constants_of(narrow, ElementType.f16)}
    graph, is_changed, overflowing = wide.copy(), False, []
    for node, stored in constants_of(graph, ElementType.f32, ElementType.f16) if halves else ():
        values = stored.values()
        if not torch.equal(half := _to_f16(values), values) and _digest(half, torch.float16) in halves:
            node.constant, is_changed = _RoundedToF16(stored.element_type, stored.shape, stored), True
            if (values.abs() > F16_MAX).logical_and(values > -1e30).any():  # masks are hugely negative on purpose
                overflowing.append(node.name)
    return (graph, overflowing) if is_changed else None


@dataclass(frozen=True, eq=False)
class _RoundedToF16(Constant):
    """Rounds when it is written, so that no second copy of the weights is held."""

    source: Constant

    def raw(self) -> Tensor:
        return TensorConstant.of(_to_f16(self.source.values()), self.element_type).raw()


def _to_f16(values: Tensor) -> Tensor:
    return values.clamp(-F16_MAX, F16_MAX).half().float()


def _digest(values: Tensor, dtype: torch.dtype) -> bytes:
    """Equal for tensors that are equal in `dtype`, but for tiny values, which converters flush to zero."""
    limits = torch.finfo(dtype)
    rounded = values.clamp(limits.min, limits.max).to(dtype)
    return hashlib.sha256(rounded.where(rounded.abs() > limits.tiny, 0).float().numpy().tobytes()).digest()


def with_f16_noise(original: Graph) -> Graph:
    """A copy whose f16 weights have as much noise again as rounding gave them."""
    graph, generator = original.copy(), torch.Generator().manual_seed(0)
    for node, stored in constants_of(graph, ElementType.f16):
        if stored.numel > 1:
            values, chance = stored.values().half(), torch.rand(stored.shape, generator=generator)
            towards = torch.where(chance < 0.5, values * 2, values / 2).clamp(-F16_MAX, F16_MAX)
            moved = torch.where(torch.minimum(chance, 1 - chance) < _AS_ROUNDING, values.nextafter(towards), values)
            node.constant = TensorConstant(stored.element_type, stored.shape, moved)
    return graph


def is_quantized(graph: Graph | None) -> bool:
    return graph is not None and (any(node.type in QUANTIZERS for node in graph) or bool(_integer_codes(graph)))


def with_quantization_noise(original: Graph) -> Graph:
    """A copy that is about as far from `original` as its float source is: with noisy codes, and without quantizers."""
    graph, generator = original.copy(), torch.Generator().manual_seed(0)
    for node, stored in _integer_codes(graph):
        values, chance = stored.values(), torch.rand(stored.shape, generator=generator)
        up = (chance < _AS_ROUNDING) & (values < values.max())
        down = (chance > 1 - _AS_ROUNDING) & (values > values.min())
        moved = TensorConstant(stored.element_type, stored.shape, values + up.to(values.dtype) - down.to(values.dtype))
        node.constant = PackedConstant(stored.element_type, stored.shape, moved.raw())
    matcher = DequantMatcher(graph)
    for node in [node for node in matcher.order if node.type in QUANTIZERS and not _rescales(matcher, node)]:
        graph.redirect({Value(node.id): node.inputs[0]})
    return graph.pruned()


def _integer_codes(graph: Graph) -> list[tuple[Node, Constant]]:
    codes = [patterns[0].codes for part in graph.with_bodies() for patterns in DequantMatcher(part).weights()]
    return [(node, stored) for node in codes if (stored := node.constant) and not stored.element_type.is_float]


def _rescales(matcher: DequantMatcher, node: Node) -> bool:
    """Whether a FakeQuantize has another range for its output than for its input, and so does more than round."""
    ends = [end.load() for end in (matcher.ranges(node) or {}).values()]
    return node.type == "FakeQuantize" and bool(ends) and not bool((ends[1] == ends[3]).all())
