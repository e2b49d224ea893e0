"""Finding the layers that turn a Const of codes into a float weight."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.pattern import captures, find
from ovtorch.graph.query import QUANTIZERS, GraphView
from ovtorch.ir import limits
from ovtorch.ir.constant import Constant, FileConstant, TensorConstant
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.packing import CODEBOOKS, encode
from ovtorch.ir.types import ElementType
from ovtorch.layers.quantizers import Rounding
from ovtorch.layers.weight_quantizers import RangedCodes, RoundedFloats, ScaledCodes, WeightQuantizer
from ovtorch.ops.base import Kind

_codes, _zero_point, _scale = captures("codes zero_point scale")
_SCALED = (_codes - _zero_point | _codes) * _scale
_DEEPEST_SCALE = 2  # scales that are quantized with scales that are quantized
_NO_CODES = (ElementType.boolean, ElementType.f8e8m0)


@dataclass(frozen=True)
class QuantParam:
    """A scale, zero point, codebook or range."""

    stored: Constant
    shape: tuple[int, ...]
    const: Node | None = None  # the Const that it is saved to; None if it was computed, or others read it too

    def load(self) -> Tensor:
        """As small as in the file, in a dtype that torch can compute with."""
        element_type = self.stored.element_type
        narrow_float = element_type.is_float and element_type.bits == 8
        return self.stored.own_values().reshape(self.shape).to(torch.bfloat16 if narrow_float else element_type.dtype)


@dataclass(frozen=True)
class DequantPattern:
    """A quantized weight as the file computes it."""

    layers: tuple[Node, ...]  # from the layer that gives the floats back to the Const of codes
    shape: tuple[int, ...]
    form: Callable[..., WeightQuantizer]
    parts: dict[str, QuantParam]
    gives_f16: bool = False

    @property
    def codes(self) -> Node:
        return self.layers[-1]

    def quantizer(self) -> WeightQuantizer:
        """The weight, packed."""
        stored = self.codes.constant
        assert stored is not None
        part_types = {name: part.stored.element_type for name, part in self.parts.items()}
        quantizer = self.form(stored.element_type, self.shape, part_types)
        for name, part in self.parts.items():
            quantizer.register_buffer(name, part.load(), persistent=part.const is not None)
        quantizer.gives_f16 = self.gives_f16
        quantizer.hold(stored.raw() if isinstance(stored, FileConstant) else stored.raw().clone())
        return quantizer


@dataclass(frozen=True, eq=False)
class Dequantized(Constant):
    """The floats that a quantized weight stands for. They are decoded on demand."""

    pattern: DequantPattern

    def values(self) -> Tensor:
        return self.pattern.quantizer()().reshape(self.shape)

    def own_values(self) -> Tensor:
        return self.values()

    def raw(self) -> Tensor:
        return encode(self.values(), self.element_type)

    def in_memory(self) -> Constant:
        return TensorConstant(self.element_type, self.shape, self.values())


@dataclass(frozen=True, eq=False)
class Quantized(Dequantized):
    """The same, for a weight that the module is to keep quantized."""

    trainable: bool


class DequantMatcher(GraphView):
    """Recognises the quantized weights of one graph."""

    _depth = 0  # of the quantized scale that is being matched

    def weights(self) -> list[list[DequantPattern]]:
        """For each quantized weight, the equal patterns that compute it: one, unless a tied weight is decoded twice."""
        by_codes: defaultdict[Node, list[DequantPattern]] = defaultdict(list)
        inside: set[Node] = set()
        for node in reversed(self.order):
            if node.id in self.constant and node not in inside and (pattern := self._pattern_at(node)):
                inside.update(pattern.layers)
                by_codes[pattern.codes].insert(0, replace(pattern, gives_f16=self._is_folded_to_f16(node)))
        return [patterns for patterns in by_codes.values() if self._is_whole(patterns)]

    def param(self, value: Value) -> QuantParam | None:
        """A Const seen through casts and reshapes, or a scale that is quantized itself."""
        path, shape = self.source(value)
        if shape is None:
            return None
        if path[-1].constant:
            return QuantParam(path[-1].constant, shape, path[-1])
        if path[-1].id not in self.constant or self._depth == _DEEPEST_SCALE:
            return None
        self._depth += 1
        pattern = self._pattern_at(path[-1])
        self._depth -= 1
        return QuantParam(TensorConstant.of(pattern.quantizer()()), shape) if pattern else None

    def ranges(self, node: Node) -> dict[str, QuantParam] | None:
        """The inputs of a FakeQuantize or FakeConvert after its data, if they are constants."""
        names = Rounding.of(self.attrs(node)).part_names
        parts = {name: part for name, v in zip(names, node.inputs[1:], strict=False) if (part := self.param(v))}
        try:
            together = math.prod(torch.broadcast_shapes(*(part.shape for part in parts.values())))
        except RuntimeError:
            return None
        modest = together <= max([limits.FOLDED_AT_ONCE, *(math.prod(part.shape) for part in parts.values())])
        return parts if modest and len(parts) == len(node.inputs) - 1 else None

    def source(self, value: Value) -> tuple[list[Node], tuple[int, ...] | None]:
        """The layers from `value` back through casts to float and reshapes, and its shape if that is certain."""
        path = self.trace_back(value, self.is_float_cast, self.is_view)
        stored = path[-1].constant
        own: Any = stored.shape if stored else path[-1].outputs[0].shape
        shape: Any = self.graph.port(value).shape if any(map(self.is_view, path)) else own
        certain = None not in (*own, *shape) and math.prod(shape) == math.prod(own) > 0
        return path, shape if certain else None

    def _pattern_at(self, node: Node) -> DequantPattern | None:
        if len(node.outputs) != 1:
            return None
        if self.is_a(node, *QUANTIZERS):
            return self._rounded(node)
        if node.type == "Multiply":
            return self._scaled(node)
        pattern = self._codes(Value(node.id)) if self.is_float_cast(node) else None
        stored = pattern.codes.constant if pattern else None
        return pattern if stored and stored.element_type.is_float else None  # f8 needs no scale

    def _rounded(self, node: Node) -> DequantPattern | None:
        (path, shape), parts = self.source(node.inputs[0]), self.ranges(node)
        stored = path[-1].constant
        if not (stored and shape and parts and all(_broadcasts(part.shape, shape) for part in parts.values())):
            return None
        element_type, rounding = stored.element_type, Rounding.of(self.attrs(node))
        if element_type.is_float and element_type.bits in (16, 32):
            return DequantPattern((node, *path), shape, partial(RoundedFloats, rounding=rounding), parts)
        if _is_code(element_type) and not element_type.is_float and node.type == "FakeQuantize":
            return DequantPattern((node, *path), shape, partial(RangedCodes, rounding=rounding), parts)
        return None

    def _scaled(self, node: Node) -> DequantPattern | None:
        for found in find(_SCALED, self, node):
            if not (pattern := self._codes(found["codes"])):
                continue
            names = [name for name in ("zero_point", "scale") if name in found]
            parts = {name: part for name in names if (part := self.param(found[name]))}
            if len(parts) == len(names) and all(_broadcasts(part.shape, pattern.shape) for part in parts.values()):
                return replace(pattern, layers=(*reversed(found.nodes), *pattern.layers), parts=pattern.parts | parts)
        return None

    def _codes(self, value: Value) -> DequantPattern | None:
        path, shape = self.source(value)
        stored = path[-1].constant
        if not shape:
            return None
        if stored and _is_code(stored.element_type) and any(node.type == "Convert" for node in path):
            table = CODEBOOKS.get(stored.element_type)
            parts = {"codebook": QuantParam(TensorConstant.of(torch.tensor(table)), (len(table),))} if table else {}
            return DequantPattern(tuple(path), shape, ScaledCodes, parts)
        return self._looked_up(path, shape) if self.is_a(path[-1], "Gather") else None

    def _looked_up(self, path: list[Node], shape: tuple[int, ...]) -> DequantPattern | None:
        """Codes that index a codebook in the file."""
        table, indices, _ = path[-1].inputs
        path = [*path, self.producer(indices)]
        if self.is_a(path[-1], "Convert") and self.attrs(path[-1]).destination_type.bits >= 8:
            path.append(self.producer(path[-1].inputs[0]))
        codebook, stored = self.param(table), path[-1].constant
        if not (codebook and stored and _is_code(stored.element_type) and stored.element_type.dtype == torch.uint8):
            return None
        fits = (
            len(codebook.shape) == 1 and int(stored.values().max()) < codebook.shape[0] <= 2**stored.element_type.bits
        )
        return DequantPattern(tuple(path), shape, ScaledCodes, {"codebook": codebook}) if fits else None

    def _is_folded_to_f16(self, node: Node) -> bool:
        """The runtime decodes in f32, but rounds the scaled f16 weights of all convolutions except pointwise ones."""
        if node.type in QUANTIZERS:
            return False
        port = node.outputs[0]
        pointwise = all(size == 1 for size in port.shape[2:])
        return port.element_type is ElementType.f16 and any(
            self._is_folded_to_f16(reader)
            if self.is_view(reader)
            else "Convolution" in reader.type and not (reader.type == "Convolution" and pointwise)
            for reader, _ in self.readers[Value(node.id)]
        )

    def _is_whole(self, patterns: list[DequantPattern]) -> bool:
        """Whether the codes mean one weight and nothing else, so that they can be written anew."""
        members = {node for pattern in patterns for node in pattern.layers}
        inner = [node for pattern in patterns for node in pattern.layers[1:]]
        if any(reader not in members for node in inner for reader, _ in self.readers[Value(node.id)]):
            return False
        if len({self._signature(pattern) for pattern in patterns}) > 1:
            return False
        return not any(self._goes_on(pattern.layers[0]) for pattern in patterns)

    def _signature(self, pattern: DequantPattern) -> tuple[Any, ...]:
        root = pattern.layers[0]
        parts = ((name, part.const, part.shape) for name, part in pattern.parts.items())
        return root.type, root.attrs.get("levels"), pattern.shape, *parts

    def _goes_on(self, node: Node) -> bool:
        """Whether more arithmetic with constants follows, so that this is only the start of an unknown pattern."""
        for reader, _ in self.readers[Value(node.id)]:
            if reader.id not in self.constant or reader.type in ("ShapeOf", "Result"):
                continue
            kind = self.op_class(reader).kind
            passes = kind is Kind.MOVEMENT or self.is_float_cast(reader)
            if self._goes_on(reader) if passes else kind in (Kind.BROADCAST, Kind.ELEMENTWISE):
                return True
        return False


def _is_code(element_type: ElementType) -> bool:
    return 0 < element_type.bits <= 8 and element_type not in _NO_CODES


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))
