"""Finding the chains of layers that turn a Const of codes into a float weight."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ovtorch.build.quantized.quantizers import Rounding
from ovtorch.build.quantized.weights import RangedCodes, RoundedFloats, ScaledCodes, WeightQuantizer
from ovtorch.ir import limits
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.packing import CODEBOOKS
from ovtorch.ir.types import ElementType
from ovtorch.ops.base import Kind
from ovtorch.ops.registry import Registry, is_builtin

QUANTIZERS = ("FakeQuantize", "FakeConvert")
RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_LONGEST_VIEW = 8  # layers; without a bound, a long chain of casts would take quadratic time
_DEEPEST_SCALE = 2  # scales that are quantized with scales that are quantized
_NO_CODES = (ElementType.boolean, ElementType.f8e8m0)


@dataclass(frozen=True)
class Part:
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
class Chain:
    """A quantized weight as the file computes it."""

    trunk: tuple[Node, ...]  # from the layer that gives the floats back to the Const of codes
    shape: tuple[int, ...]
    form: Callable[..., WeightQuantizer]
    parts: dict[str, Part]
    gives_f16: bool = False

    @property
    def codes(self) -> Node:
        return self.trunk[-1]

    def quantizer(self) -> WeightQuantizer:
        """The weight, packed."""
        stored = self.codes.constant
        assert stored is not None
        part_types = {name: part.stored.element_type for name, part in self.parts.items()}
        quantizer = self.form(stored.element_type, self.shape, part_types)
        for name, part in self.parts.items():
            quantizer.register_buffer(name, part.load(), persistent=part.const is not None)
        quantizer.gives_f16 = self.gives_f16
        quantizer.hold(stored.raw().clone())
        return quantizer


class Finder:
    """What can be told about one graph's quantization from its constants."""

    def __init__(self, graph: Graph, registry: Registry) -> None:
        self.graph, self.registry, self.readers = graph, registry, graph.consumers()
        self.order = graph.in_order()
        self.constant: set[int] = set()
        self._depth = 0
        for node in self.order:
            if node.constant or (node.inputs and all(value.node in self.constant for value in node.inputs)):
                self.constant.add(node.id)

    def weights(self) -> list[list[Chain]]:
        """For each quantized weight, the equal chains that compute it: one, unless a tied weight is decoded twice."""
        by_codes: defaultdict[Node, list[Chain]] = defaultdict(list)
        inside: set[Node] = set()
        for node in reversed(self.order):
            if node.id in self.constant and node not in inside and (chain := self._chain(node)):
                inside.update(chain.trunk)
                by_codes[chain.codes].insert(0, replace(chain, gives_f16=self._is_folded_to_f16(node)))
        return [chains for chains in by_codes.values() if self._is_whole(chains)]

    def is_a(self, node: Node, *types: str) -> bool:
        """Whether a layer is of one of these types, and computed in the usual way."""
        if node.type not in types or len(node.outputs) != 1 or not is_builtin(self.registry.classes[node.key]):
            return False
        return getattr(self.attrs(node), "auto_broadcast", "") != "pdpd"

    def attrs(self, node: Node) -> Any:
        return self.registry.create(node).attrs

    def converts_to_float(self, node: Node) -> bool:
        return self.is_a(node, "Convert") and (target := self.attrs(node).destination_type).is_float and target.bits > 8

    def part(self, value: Value) -> Part | None:
        """A Const seen through casts and reshapes, or a scale that is quantized itself."""
        path, shape = self.source(value)
        if shape is None:
            return None
        if path[-1].constant:
            return Part(path[-1].constant, shape, path[-1])
        if path[-1].id not in self.constant or self._depth == _DEEPEST_SCALE:
            return None
        self._depth += 1
        chain = self._chain(path[-1])
        self._depth -= 1
        return Part(TensorConstant.of(chain.quantizer()()), shape) if chain else None

    def ranges(self, node: Node) -> dict[str, Part] | None:
        """The inputs of a FakeQuantize or FakeConvert after its data, if they are constants."""
        names = Rounding.of(self.attrs(node)).part_names
        parts = {name: part for name, v in zip(names, node.inputs[1:], strict=False) if (part := self.part(v))}
        try:
            together = math.prod(torch.broadcast_shapes(*(part.shape for part in parts.values())))
        except RuntimeError:
            return None
        modest = together <= max([limits.FOLDED_AT_ONCE, *(math.prod(part.shape) for part in parts.values())])
        return parts if modest and len(parts) == len(node.inputs) - 1 else None

    def source(self, value: Value) -> tuple[list[Node], tuple[int, ...] | None]:
        """The layers from `value` back through casts to float and reshapes, and its shape if that is certain."""
        path = [self.graph.producer(value)]
        while len(path) < _LONGEST_VIEW and (self.converts_to_float(path[-1]) or self.is_a(path[-1], *RESHAPES)):
            path.append(self.graph.producer(path[-1].inputs[0]))
        stored = path[-1].constant
        own: Any = stored.shape if stored else path[-1].outputs[0].shape
        shape: Any = self.graph.port(value).shape if any(node.type in RESHAPES for node in path) else own
        certain = None not in (*own, *shape) and math.prod(shape) == math.prod(own) > 0
        return path, shape if certain else None

    def _chain(self, node: Node) -> Chain | None:
        if self.is_a(node, *QUANTIZERS):
            return self._rounded(node)
        if self.is_a(node, "Multiply"):
            scaled = (self._apply(node, self._shifted(a), "scale", b) for a, b in (node.inputs, node.inputs[::-1]))
            return next(filter(None, scaled), None)
        chain = self._codes(Value(node.id)) if self.converts_to_float(node) else None
        stored = chain.codes.constant if chain else None
        return chain if stored and stored.element_type.is_float else None  # f8 needs no scale

    def _rounded(self, node: Node) -> Chain | None:
        (path, shape), parts = self.source(node.inputs[0]), self.ranges(node)
        stored = path[-1].constant
        if not (stored and shape and parts and all(_broadcasts(part.shape, shape) for part in parts.values())):
            return None
        element_type, rounding = stored.element_type, Rounding.of(self.attrs(node))
        if element_type.is_float and element_type.bits in (16, 32):
            return Chain((node, *path), shape, partial(RoundedFloats, rounding=rounding), parts)
        if _is_code(element_type) and not element_type.is_float and node.type == "FakeQuantize":
            return Chain((node, *path), shape, partial(RangedCodes, rounding=rounding), parts)
        return None

    def _shifted(self, value: Value) -> Chain | None:
        node = self.graph.producer(value)
        if self.is_a(node, "Subtract"):
            return self._apply(node, self._codes(node.inputs[0]), "zero_point", node.inputs[1])
        return self._codes(value)

    def _apply(self, node: Node, chain: Chain | None, name: str, operand: Value) -> Chain | None:
        part = self.part(operand) if chain else None
        if not (chain and part and _broadcasts(part.shape, chain.shape)):
            return None
        return replace(chain, trunk=(node, *chain.trunk), parts=chain.parts | {name: part})

    def _codes(self, value: Value) -> Chain | None:
        path, shape = self.source(value)
        stored = path[-1].constant
        if not shape:
            return None
        if stored and _is_code(stored.element_type) and any(node.type == "Convert" for node in path):
            table = CODEBOOKS.get(stored.element_type)
            parts = {"codebook": Part(TensorConstant.of(torch.tensor(table)), (len(table),))} if table else {}
            return Chain(tuple(path), shape, ScaledCodes, parts)
        return self._looked_up(path, shape) if self.is_a(path[-1], "Gather") else None

    def _looked_up(self, path: list[Node], shape: tuple[int, ...]) -> Chain | None:
        """Codes that index a codebook in the file."""
        table, indices, _ = path[-1].inputs
        path = [*path, self.graph.producer(indices)]
        if self.is_a(path[-1], "Convert") and self.attrs(path[-1]).destination_type.bits >= 8:
            path.append(self.graph.producer(path[-1].inputs[0]))
        codebook, stored = self.part(table), path[-1].constant
        if not (codebook and stored and _is_code(stored.element_type) and stored.element_type.dtype == torch.uint8):
            return None
        fits = (
            len(codebook.shape) == 1 and int(stored.values().max()) < codebook.shape[0] <= 2**stored.element_type.bits
        )
        return Chain(tuple(path), shape, ScaledCodes, {"codebook": codebook}) if fits else None

    def _is_folded_to_f16(self, node: Node) -> bool:
        """The runtime decodes in f32, but rounds the f16 weights of all convolutions except the pointwise ones."""
        port = node.outputs[0]
        pointwise = all(size == 1 for size in port.shape[2:])
        return port.element_type is ElementType.f16 and any(
            self._is_folded_to_f16(reader)
            if reader.type in RESHAPES
            else "Convolution" in reader.type and not (reader.type == "Convolution" and pointwise)
            for reader, _ in self.readers[Value(node.id)]
        )

    def _is_whole(self, chains: list[Chain]) -> bool:
        """Whether the codes mean one weight and nothing else, so that they can be written anew."""
        trunks = {node for chain in chains for node in chain.trunk}
        inner = [node for chain in chains for node in chain.trunk[1:]]
        if any(reader not in trunks for node in inner for reader, _ in self.readers[Value(node.id)]):
            return False
        if len({self._signature(chain) for chain in chains}) > 1:
            return False
        return not any(self._goes_on(chain.trunk[0]) for chain in chains)

    def _signature(self, chain: Chain) -> tuple[Any, ...]:
        root = chain.trunk[0]
        parts = ((name, part.const, part.shape) for name, part in chain.parts.items())
        return root.type, root.attrs.get("levels"), chain.shape, *parts

    def _goes_on(self, node: Node) -> bool:
        """Whether more arithmetic with constants follows, so that this is only the start of an unknown pattern."""
        for reader, _ in self.readers[Value(node.id)]:
            if reader.id not in self.constant or reader.type in ("ShapeOf", "Result"):
                continue
            kind = self.registry.classes[reader.key].kind
            passes = kind is Kind.MOVEMENT or self.converts_to_float(reader)
            if self._goes_on(reader) if passes else kind in (Kind.BROADCAST, Kind.ELEMENTWISE):
                return True
        return False


def _is_code(element_type: ElementType) -> bool:
    return 0 < element_type.bits <= 8 and element_type not in _NO_CODES


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))
