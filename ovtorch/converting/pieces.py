"""The IR layers that one of our modules stands for, as a small graph with the module's present values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.graph.edits.inline import cast
from ovtorch.graph.edits.storage import add_decompressed
from ovtorch.graph.edits.surgery import add_parameter
from ovtorch.ir.constant import Constant, PackedConstant, TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.opsets import OpKey
from ovtorch.ir.packing import CODEBOOKS, byte_count, pack
from ovtorch.ir.types import ElementType
from ovtorch.layers.quantizers import Rounding
from ovtorch.layers.weight_quantizers import RangedCodes, RoundedFloats, WeightQuantizer

_BROADCAST = {"auto_broadcast": "numpy"}


def port_of(tensor: Tensor) -> Port:
    """With all sizes open."""
    return Port(ElementType.of(tensor.dtype), (None,) * tensor.ndim)


def layer_piece(
    key: OpKey, name: str, attrs: Mapping[str, str], inputs: Sequence[Tensor], ports: Iterable[Port]
) -> tuple[Graph, Node]:
    """One layer, between Parameters and Results."""
    graph = Graph()
    node = graph.add(key, name, _parameters(graph, inputs), attrs, ports)
    return _returning(graph, node.values), node


def quantizer_piece(
    name: str, x: Tensor, rounding: Rounding, ranges: Mapping[str, Tensor], types: Mapping[str, ElementType]
) -> Graph:
    graph = Graph()
    (data,) = _parameters(graph, [x])
    ends = [_floats(graph, f"{name}/{part}", values, types[part]) for part, values in ranges.items()]
    return _returning(graph, [_rounded(graph, name, rounding, data, ends)])


def weight_piece(name: str, quantizer: WeightQuantizer, weight: Tensor | None) -> Graph:
    """The layers that decode a quantized weight. `weight` is the float one that is being trained, if any."""
    graph = Graph()
    value = add_quantized_weight(graph, name, quantizer, _codes(quantizer, weight))
    stored_shape = quantizer.weight_shape[::-1] if quantizer.transposed else quantizer.weight_shape
    if stored_shape != quantizer.shape:
        value = _moved(graph, ("Reshape", "v1"), value, stored_shape, stored_shape, special_zero="false")
    if quantizer.transposed:
        value = _moved(graph, ("Transpose", "v1"), value, (1, 0), quantizer.weight_shape)
    return _returning(graph, [value])


def add_quantized_weight(graph: Graph, name: str, quantizer: WeightQuantizer, codes: Constant) -> Value:
    """Add the layers that compute what `quantizer` does from these codes, in the forms that NNCF writes."""
    parts = {part: values.detach() for part, values in quantizer.parts().items()}
    types = {part: ElementType.of(dtype) for part, dtype in quantizer.part_dtypes.items()}
    if quantizer.element_type in CODEBOOKS:  # the element type implies the codebook
        del parts["codebook"]
    value, port = graph.add_constant(name, codes), Port(ElementType.f32, codes.shape)
    if isinstance(quantizer, RangedCodes | RoundedFloats):
        ends = [_floats(graph, f"{name}/{part}", values, types[part]) for part, values in parts.items()]
        value = (
            _floats_from(graph, value)
            if isinstance(quantizer, RoundedFloats)
            else cast(graph, value, port.element_type)
        )
        return _rounded(graph, f"{name}/fq_weights", quantizer.rounding, value, ends)
    # The runtime keeps weights compressed only if they are decoded in the type of their scales.
    port = replace(port, element_type=ElementType.f16) if types.get("scale") is ElementType.f16 else port

    def constant(part: str) -> Value:
        is_code = part == "zero_point" and quantizer.part_dtypes[part] == quantizer.code_dtype
        element_type = quantizer.element_type if is_code and _fits(parts[part], quantizer) else types[part]
        stored = graph.add_constant(f"{name}/{part}", TensorConstant.of(parts[part], element_type))
        return cast(graph, stored, port.element_type)

    if "codebook" in parts:
        indices, axis = cast(graph, value, ElementType.u8), _integers(graph, f"{name}/axis", 0)
        value = Value(
            graph.add(("Gather", "v8"), f"{name}/values", [constant("codebook"), indices, axis], {}, [port]).id
        )
    value = cast(graph, value, port.element_type)
    for part, op_type in (("zero_point", "Subtract"), ("scale", "Multiply")):
        if part in parts:
            value = Value(
                graph.add((op_type, "v1"), f"{name}/{op_type}", [value, constant(part)], _BROADCAST, [port]).id
            )
    return value


def _codes(quantizer: WeightQuantizer, weight: Tensor | None) -> Constant:
    element_type, shape = quantizer.element_type, quantizer.shape
    if weight is None:
        assert quantizer.codes is not None
        return PackedConstant(element_type, shape, quantizer.codes.contiguous().view(torch.uint8).reshape(-1))
    if isinstance(quantizer, RoundedFloats):
        return TensorConstant(element_type, shape, weight.detach().T if quantizer.transposed else weight.detach())
    codes = quantizer.requantized(weight.detach(), torch.zeros(byte_count(element_type, shape), dtype=torch.uint8))
    return PackedConstant(element_type, shape, pack(codes.reshape(-1), element_type.bits))


def _fits(values: Tensor, quantizer: WeightQuantizer) -> bool:
    low = -(2 ** (quantizer.bits - 1)) if quantizer.signed else 0
    return bool(((values >= low) & (values < low + 2**quantizer.bits)).all())


def _parameters(graph: Graph, inputs: Sequence[Tensor]) -> list[Value]:
    return [add_parameter(graph, ElementType.of(x.dtype), (None,) * x.ndim) for x in inputs]


def _returning(graph: Graph, values: Iterable[Value]) -> Graph:
    for value in values:
        graph.add(("Result", "v0"), "", [value], outputs=[])
    return graph


def _floats(graph: Graph, name: str, values: Tensor, element_type: ElementType) -> Value:
    return _floats_from(graph, graph.add_constant(name, TensorConstant.of(values.detach(), element_type)))


def _floats_from(graph: Graph, const: Value) -> Value:
    return const if graph.port(const).element_type is ElementType.f32 else add_decompressed(graph, const)


def _integers(graph: Graph, name: str, values: int | Sequence[int]) -> Value:
    return graph.add_constant(name, TensorConstant.of(torch.tensor(values, dtype=torch.int64)))


def _moved(graph: Graph, key: OpKey, value: Value, how: Sequence[int], shape: Sequence[int], **attrs: str) -> Value:
    name, port = f"{graph.producer(value).name}/{key[0]}", Port(graph.port(value).element_type, tuple(shape))
    return Value(graph.add(key, name, [value, _integers(graph, f"{name}/axes", how)], attrs, [port]).id)


def _rounded(graph: Graph, name: str, rounding: Rounding, data: Value, ends: Sequence[Value]) -> Value:
    if isinstance(rounding.target, int):
        key, attrs = ("FakeQuantize", "v0"), {"levels": str(rounding.target), **_BROADCAST}
    else:
        key, attrs = ("FakeConvert", "v13"), {"destination_type": rounding.target.name}
    return Value(graph.add(key, name, [data, *ends], attrs, [Port(ElementType.f32, graph.port(data).shape)]).id)
