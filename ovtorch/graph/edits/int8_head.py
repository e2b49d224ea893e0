"""A new head in the place of a quantized one. It trains as floats, and is quantized when the model is saved.

Only then are its ranges known: those of its random start would clip what it learns.
"""

import torch
from torch import Tensor

from ovtorch.graph.edits.surgery import add_floats
from ovtorch.graph.quantization import DequantMatcher
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import ElementType
from ovtorch.layers.weight_quantizers import RangedCodes, RoundedFloats, ScaledCodes
from ovtorch.ops.registry import Registry

_FORM = "ovtorch_int8"  # among the head's `layer_attrs`: the form of its old weights, and their largest code
_SCALED, _RANGED, _ROUNDED = "scaled", "ranged", "rounded"


def output_axis(layer: Node) -> int:
    """The axis of a layer's weights that has an entry for each output."""
    transposed = layer.attrs.get("transpose_b", "").strip().lower() in ("true", "1")
    return int(not transposed if layer.type == "MatMul" else layer.type.endswith("BackpropData"))


def remember_form(graph: Graph, registry: Registry, head: Node) -> None:
    """Note on `head` how its weights are quantized, if they are integers, before new ones take their place."""
    sources = graph.upstream([head.inputs[1].node])
    for first, *_ in DequantMatcher(graph, registry).weights():
        if first.codes.id not in sources:
            continue
        # Files keep to 7 bits where int8 kernels would overflow on CPUs without VNNI.
        match quantizer := first.quantizer():
            case ScaledCodes() if not quantizer.element_type.is_float:
                form = f"{_SCALED} {63 if quantizer.limits[0] == -64 else 127}"
            case RangedCodes() | RoundedFloats() if isinstance(levels := quantizer.rounding.target, int):
                kind = _RANGED if isinstance(quantizer, RangedCodes) else _ROUNDED
                form = f"{kind} {63 if levels in (127, 128) else 127}"
            case _:
                continue
        head.layer_attrs = head.layer_attrs | {_FORM: form}


def mark_for_int8(layer: Node, *, seven_bits: bool) -> None:
    """Note on any layer with float weights that it is to be saved as such a head is."""
    layer.layer_attrs = layer.layer_attrs | {_FORM: f"{_SCALED} {63 if seven_bits else 127}"}


def has_int8_heads(graph: Graph) -> bool:
    return any(_FORM in node.layer_attrs for node in graph)


def with_int8_heads(graph: Graph, *, as_floats: bool = False) -> Graph:
    """`graph` without those notes, and unless `as_floats`, with the heads in their noted forms."""
    if not has_int8_heads(graph):
        return graph
    graph = graph.copy()
    for head in [node for node in graph if _FORM in node.layer_attrs]:
        head.layer_attrs = dict(head.layer_attrs)
        kind, limit = head.layer_attrs.pop(_FORM).split()
        const = GraphView(graph).private_constant(head.inputs[1])
        if const and const.constant and not as_floats and (weight := const.constant.values().cpu()).isfinite().all():
            head.inputs[1] = _quantized(graph, head, const.name, weight.float(), kind, int(limit))
    graph.prune()
    return graph


def _quantized(graph: Graph, head: Node, name: str, weight: Tensor, kind: str, limit: int) -> Value:
    """Layers that give `weight` in symmetric steps, from `-limit` to `limit` for each output."""
    element_type = graph.port(head.inputs[1]).element_type
    port, dtype = Port(element_type, tuple(weight.shape)), element_type.dtype
    largest = weight.abs().amax([axis for axis in range(weight.ndim) if axis != output_axis(head)], keepdim=True)
    scale = (largest / limit).clamp_min(torch.finfo(dtype).tiny).to(dtype).float()

    def floats(part: str, values: Tensor) -> Value:
        return add_floats(graph, f"{name}/{part}", values, element_type)

    if kind == _ROUNDED:
        value, input_high = add_floats(graph, name, weight, element_type), scale * limit
    else:
        codes = (weight / scale).round().clamp(-limit, limit).to(torch.int8)
        stored = graph.add_constant(name, TensorConstant.of(codes, ElementType.i8))
        cast = graph.add(
            ("Convert", "v0"), f"{name}/convert", [stored], {"destination_type": element_type.name}, [port]
        )
        value, input_high = Value(cast.id), torch.full_like(scale, limit)
    attrs = {"auto_broadcast": "numpy"}
    if kind == _SCALED:
        return Value(graph.add(("Multiply", "v1"), f"{name}/scaled", [value, floats("scale", scale)], attrs, [port]).id)
    ends = {"input_low": -input_high, "input_high": input_high}
    ends |= {"output_low": -scale * limit, "output_high": scale * limit}
    inputs, attrs = [value, *map(floats, ends, ends.values())], attrs | {"levels": str(2 * limit + 1)}
    return Value(graph.add(("FakeQuantize", "v0"), f"{name}/quantized", inputs, attrs, [port]).id)
