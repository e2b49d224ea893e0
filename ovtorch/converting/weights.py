"""The converter gives weights in f32. This stores them as their source did: in 16 bits, or as 8-bit codes."""

from collections import Counter
from collections.abc import Collection, Iterator

import torch
from torch import Tensor, nn

from ovtorch.converting.pieces import add_quantized_weight
from ovtorch.graph.edits.head import heads_before
from ovtorch.graph.edits.int8_head import mark_for_int8, output_axis
from ovtorch.graph.edits.storage import compress
from ovtorch.graph.query import GraphView
from ovtorch.graph.roles import Role, assign_roles, weighted_layers
from ovtorch.ir.baseline import baseline_of
from ovtorch.ir.constant import Constant, ModuleOwnedConstant, TensorConstant
from ovtorch.ir.graph import Graph, Node
from ovtorch.ir.types import ElementType
from ovtorch.layers.weight_quantizers import ScaledCodes
from ovtorch.lower.naming.paths import layer_path
from ovtorch.nn.contents import join
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.ops.registry import Registry

_OFF_GRID = 2e-4  # of a step; f32 arithmetic moves a decoded weight by less
_GLANCE = 32  # columns that rule out most scales


def with_source_storage(
    graph: Graph, model: nn.Module, source: IRModule | None, registry: Registry, kept: Collection[Constant]
) -> tuple[Graph, list[str]]:
    """The new graph, and the paths of the layers that will be rounded to 8 bits. The constants in `kept` stay."""
    graph = graph.copy()
    floats = [
        node
        for node, role in assign_roles(graph, registry).items()
        if role is Role.PARAMETER and node.constant not in kept and node.outputs[0].element_type is ElementType.f32
    ]
    for node in floats:
        node.constant = TensorConstant(ElementType.f32, _values(node).shape, _values(node), is_weight=True)
    if source is None:
        return graph, []
    to_round = _quantize_again(graph, GraphView(graph, registry), set(floats), model, source)
    if (element_type := _usual_type(source)) is ElementType.f32:
        return graph, to_round
    # The converter folds factors into weights. Unless training has left the file's values anyway, that stays exact.
    is_untrained = all(_is_exact(x, element_type) for x in model.parameters() if x.ndim > 1 and x.is_floating_point())
    narrow = [node for node in floats if not is_untrained or _is_exact(_values(node), element_type)]
    for node in narrow:
        values = _values(node)
        node.constant = TensorConstant(ElementType.f32, values.shape, values, _baseline(values, source), is_weight=True)
    return compress(graph, element_type, only={node.constant for node in narrow if node.constant}), to_round


def _values(const: Node) -> Tensor:
    assert const.constant is not None
    return const.constant.values()


def _is_exact(values: Tensor, element_type: ElementType) -> bool:
    return torch.equal(values, values.to(element_type.dtype).to(values.dtype))


def _float_weights(source: IRModule) -> Iterator[tuple[ModuleOwnedConstant, bool]]:
    """Each with whether its layer holds it transposed."""
    for node, binding in blueprint_of(source).bindings.items():
        if isinstance(stored := node.constant, ModuleOwnedConstant) and binding.role is Role.PARAMETER:
            yield stored, binding.transposed


def _usual_type(source: IRModule) -> ElementType:
    sizes: Counter[ElementType] = Counter()
    for stored, _ in _float_weights(source):
        sizes[stored.element_type] += stored.numel
    usual = max(sizes, key=sizes.__getitem__, default=ElementType.f32)
    return usual if usual in (ElementType.f16, ElementType.bf16) else ElementType.f32


def _baseline(values: Tensor, source: IRModule) -> Tensor | None:
    """Where the training of a weight began: at the nearest of the source's weights. Any other is far away."""
    ours = {False: baseline_of(values, ElementType.f16)}
    ours[True] = baseline_of(values.T, ElementType.f16) if values.ndim == 2 else ours[False]
    # Moved so that it lies as far from the weight in our layout as it does in the file's.
    gaps = [
        stored.sample.cpu() - ours[transposed]
        for stored, transposed in _float_weights(source)
        if stored.numel == values.numel() and stored.sample.shape == ours[transposed].shape
    ]
    return ours[False] + min(gaps, key=lambda gap: float(gap.norm())) if gaps else None


def _quantize_again(
    graph: Graph, view: GraphView, floats: Collection[Node], model: nn.Module, source: IRModule
) -> list[str]:
    """A new layer that holds a slice of a quantized weight gets its codes back, which changes no value.

    Any other in the place of a quantized layer is marked to get 8-bit weights, but for the heads, which cost little.
    Returns the paths of those.
    """
    if not (keys := [key for each in blueprint_of(source).bindings.values() if each.quantizer for key in each.keys]):
        return []
    places, to_round = _vacated(model, source, keys), []
    heads = heads_before(graph, [result.inputs[0] for result in graph.results])
    for layer in weighted_layers(view):
        const = view.private_constant(layer.inputs[1])
        if const is None or const not in floats or layer.type == "GroupConvolutionBackpropData":
            continue
        axes = (0, 1) if layer.type == "GroupConvolution" else (output_axis(layer),)
        if found := _codes_in(_values(const), axes):
            layer.inputs[1] = add_quantized_weight(graph, const.name, *found)
        elif layer not in heads and f"{_path_of(view, layer)}.".startswith(places):
            to_round.append(_path_of(view, layer))
            mark_for_int8(layer, seven_bits=_keeps_to_seven_bits(source))
    graph.prune()
    return to_round


def _vacated(model: nn.Module, source: IRModule, keys: list[str]) -> tuple[str, ...]:
    """The paths, with a dot at the end, that held these weights. One that still does has only gained an adapter."""
    modules = dict(model.named_modules())
    home = next((path for path, module in modules.items() if module is source), "")
    held = [f"{path}." for path, module in modules.items() if "quantizer" in module._modules]
    places = (f"{join(home, key.rpartition('.')[0])}." for key in keys)
    return tuple(place for place in places if not any(path.startswith(place) for path in held))


def _path_of(view: GraphView, layer: Node) -> str:
    """The converter renames a layer into which it folds another, but not the bias behind it."""
    return ".".join(layer_path(layer.name) or layer_path((view.sole_reader(layer) or layer).name) or ())


def _keeps_to_seven_bits(source: IRModule) -> bool:
    """As files do whose int8 kernels would overflow on CPUs without VNNI."""
    return any(isinstance(each, ScaledCodes) and each.limits[0] == -64 for each in source.modules())


def _codes_in(weight: Tensor, axes: tuple[int, ...]) -> tuple[ScaledCodes, Constant] | None:
    """Codes of 8 bits with a scale for each index of these axes, if some give exactly this weight."""
    front = tuple(range(len(axes)))
    if weight.ndim <= len(axes) or not weight.numel():
        return None
    moved = weight.movedim(axes, front)
    rows = moved.flatten(0, len(axes) - 1).flatten(1).double()
    largest = rows.abs().amax(1, keepdim=True)
    scales = (largest == 0).double()
    for top in range(1, 256):  # the code of a row's largest weight
        pending = (scales == 0).flatten().nonzero().flatten()
        for columns in (_GLANCE, None):
            steps = rows[pending, :columns] * (top / largest[pending])
            pending = pending[(steps - steps.round()).abs().amax(1) < _OFF_GRID]
        scales[pending] = largest[pending] / top
        if scales.all():
            break
    else:
        return None
    codes, nearest = (rows / scales).round(), scales.float()
    parts = {"scale": nearest}
    for direction in (0, torch.inf):  # the division may have missed the file's scale by one bit
        neighbour = nearest.nextafter(torch.tensor(direction))
        parts["scale"] = neighbour.where((codes.float() * neighbour == rows).all(1, keepdim=True), parts["scale"])
    is_signed = codes.min() >= -128 and codes.max() <= 127
    if not is_signed:
        parts["zero_point"] = (-codes.amin(1, keepdim=True)).clamp(min=0).to(torch.uint8)
        if (codes := codes + parts["zero_point"]).max() > 255:
            return None
    element_type = ElementType.i8 if is_signed else ElementType.u8
    quantizer = ScaledCodes(element_type, tuple(weight.shape), {k: ElementType.of(x.dtype) for k, x in parts.items()})
    for name, part in parts.items():
        setattr(quantizer, name, part.reshape([size if axis in axes else 1 for axis, size in enumerate(weight.shape)]))
    return quantizer, TensorConstant.of(codes.reshape(moved.shape).movedim(front, axes), element_type)
