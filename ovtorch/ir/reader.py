"""XML to Graph."""

import re
from dataclasses import replace
from io import BufferedIOBase

import torch

from ovtorch.ir import limits
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.document import Xml, attributes, integer, parse_net, required
from ovtorch.ir.errors import DAMAGED, IRError, located
from ovtorch.ir.graph import Body, Element, Graph, Node, Port, PortLink, Value
from ovtorch.ir.opsets import resolve, respell
from ovtorch.ir.types import ElementType, parse_bounds
from ovtorch.ir.weights import FINGERPRINT, WeightsFile

PORT_MAPS = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}
_INTERPRETED = {"data", "input", "output", "back_edges", *PORT_MAPS, *PORT_MAPS.values()}


def parse(xml: bytes, file: BufferedIOBase | None, name: str = "", *, chosen: bool = False) -> Graph:
    """The graph of an IR. Its constants read from `file` on demand, so keep that open while they are in use.

    `name` is that of the weights file, for messages, and `chosen` tells that the user named it.
    """
    net, weights = parse_net(xml), WeightsFile(file, name)
    version = integer(net, "version")
    if version not in (10, 11):
        raise IRError(
            f"this is IR v{version}; ovtorch reads v10 and v11, as OpenVINO does. "
            "Convert the original model again with `ovc`, or download a newer release of it."
        )
    graph = _read_graph(net, version, weights)
    graph.name = net.get("name", "")
    graph.net_attrs = attributes(net, but=("name", "version", FINGERPRINT))
    weights.require_data()
    if (block := net.find("pre-process")) is not None:
        _subtract_means(graph, block, weights)
    weights.require_match(net.get(FINGERPRINT), chosen=chosen)
    return graph


def _read_graph(xml: Xml, version: int, weights: WeightsFile) -> Graph:
    graph = Graph(version=version, extras=_extras(xml, but={"layers", "edges", "pre-process"}))
    layers = {}
    for layer in xml.iterfind("layers/layer"):
        with located(f"layer {layer.get('name', '')!r} (line {layer.sourceline})"):
            node = _read_layer(layer, version, weights)
            if node.id in layers:
                raise IRError(f"its id {node.id} is also that of {graph.nodes[node.id].label}. {DAMAGED}")
        graph.nodes[node.id], layers[node.id] = node, layer
    _connect(graph, layers, xml)
    graph.in_order()  # refuses a cycle
    return graph


def _read_layer(layer: Xml, version: int, weights: WeightsFile) -> Node:
    spelling = respell(required(layer, "type"), required(layer, "version"))
    data, output_names = layer.find("data"), layer.get("output_names")
    node = Node(
        integer(layer, "id"),
        layer.get("name", ""),
        *resolve(*spelling),
        spelling,
        attrs={} if data is None else attributes(data),
        outputs=[_read_port(port) for port in layer.iterfind("output/port")],
        output_names=None if output_names is None else _split_names(output_names),
        layer_attrs=attributes(layer, but=("id", "name", "type", "version", "output_names")),
        extras=_extras(layer, but=_INTERPRETED),
        input_extras={
            index: extras
            for index, port in enumerate(layer.iterfind("input/port"))
            if (extras := _extras(port, but={"dim"}))
        },
    )
    if node.type == "Result":
        node.outputs.clear()
    if node.type in ("Parameter", "Constant"):
        if data is None or len(node.outputs) != 1:
            raise IRError(f"it needs a <data> element and one output. {DAMAGED}")
        element_type, bounds = (
            ElementType.parse(required(data, "element_type")),
            parse_bounds(required(data, "shape")),
        )
        node.outputs[0] = replace(node.outputs[0], element_type=element_type, shape=tuple(b.size for b in bounds or ()))
        if node.type == "Constant":
            if bounds is None or None in node.outputs[0].shape:
                raise IRError(f"a constant cannot have the shape {data.get('shape')!r}. {DAMAGED}")
            node.constant = _read_constant(data, element_type, tuple(axis.low for axis in bounds), weights)
    for tag in PORT_MAPS:
        if (body := layer.find(tag)) is not None:
            depth = 1 + sum(1 for _ in body.iterancestors(*PORT_MAPS))
            limits.require_within(depth, limits.BODY_DEPTH, "levels of bodies")
            node.bodies[tag] = _read_body(layer, body, _read_graph(body, version, weights))
    return node


def _read_port(port: Xml) -> Port:
    sizes = [(dim.text or "").strip() for dim in port.iterfind("dim")]
    limits.require_within(len(sizes), limits.RANK, "axes in one shape")
    return Port(
        ElementType.parse(port.get("precision", "dynamic")),
        tuple(int(size) if re.fullmatch("[0-9]{1,18}", size) else None for size in sizes),
        _split_names(port.get("names", "")),
        _extras(port, but={"dim"}),
    )


def _read_constant(xml: Xml, element_type: ElementType, shape: tuple[int, ...], weights: WeightsFile) -> Constant:
    return weights.constant(element_type, shape, integer(xml, "offset"), integer(xml, "size"))


def _connect(graph: Graph, layers: dict[int, Xml], xml: Xml) -> None:
    inputs = _port_indices(layers, "input")
    outputs = _port_indices({key: layer for key, layer in layers.items() if graph.nodes[key].outputs}, "output")
    sources: dict[tuple[int, int], Value] = {}
    for edge in xml.iterfind("edges/edge"):
        ends = []
        for end, ports in (("from", outputs), ("to", inputs)):
            layer_id, port_id = integer(edge, f"{end}-layer"), integer(edge, f"{end}-port")
            if (layer_id, port_id) not in ports:
                missing = (
                    f"port {port_id} of {graph.nodes[layer_id].label}" if layer_id in layers else f"layer {layer_id}"
                )
                raise IRError(f"the edge at line {edge.sourceline} names {missing}, which does not exist. {DAMAGED}")
            ends.append((layer_id, ports[layer_id, port_id]))
        if sources.setdefault(ends[1], Value(*ends[0])) != ends[0]:
            raise IRError(f"two edges end at one input of {graph.nodes[ends[1][0]].label}. {DAMAGED}")
    for (layer_id, port_id), index in inputs.items():
        if (layer_id, index) not in sources:
            raise IRError(f"no edge leads to input port {port_id} of {graph.nodes[layer_id].label}. {DAMAGED}")
        graph.nodes[layer_id].inputs.append(sources[layer_id, index])
    for node in graph:
        expected = {"Result": 1, "Parameter": 0, "Constant": 0}.get(node.type, len(node.inputs))
        if len(node.inputs) != expected:
            raise IRError(f"{node.label} has {len(node.inputs)} inputs instead of {expected}. {DAMAGED}")


def _port_indices(layers: dict[int, Xml], side: str) -> dict[tuple[int, int], int]:
    """A port's index is its position; its id is only a label for edges."""
    indices: dict[tuple[int, int], int] = {}
    for layer_id, layer in layers.items():
        for index, port in enumerate(layer.iterfind(f"{side}/port")):
            if indices.setdefault((layer_id, integer(port, "id")), index) != index:
                raise IRError(f"the {side} port at line {port.sourceline} repeats an id. {DAMAGED}")
    return indices


def _read_body(layer: Xml, body: Xml, graph: Graph) -> Body:
    def inner(xml: Xml, attribute: str, layer_type: str) -> int:
        node = graph.nodes.get(integer(xml, attribute))
        if node is None or node.type != layer_type:
            raise IRError(f"{attribute} at line {xml.sourceline} names no {layer_type} of the body. {DAMAGED}")
        return node.id

    def link(xml: Xml, layer_type: str) -> PortLink:
        outer = integer(xml, "external_port_id")
        if layer_type == "Parameter" and outer >= input_count:
            raise IRError(f"the port map names input {outer} at line {xml.sourceline}, which does not exist. {DAMAGED}")
        slicing = {key: integer(xml, key) for key in ("axis", "start", "end", "stride", "part_size") if xml.get(key)}
        return PortLink(
            outer if outer >= 0 else None,
            inner(xml, "internal_layer_id", layer_type),
            purpose=xml.get("purpose", "").lower(),
            **slicing,
        )

    port_map, input_count = PORT_MAPS[body.tag], len(layer.findall("input/port"))
    outputs = [link(xml, "Result") for xml in layer.iterfind(f"{port_map}/output")]
    # Only the order of the outputs' port ids counts.
    order = {outer: index for index, outer in enumerate(sorted({o.outer for o in outputs if o.outer is not None}))}
    return Body(
        graph,
        tuple(link(xml, "Parameter") for xml in layer.iterfind(f"{port_map}/input")),
        tuple(output if output.outer is None else replace(output, outer=order[output.outer]) for output in outputs),
        tuple(
            (inner(edge, "from-layer", "Result"), inner(edge, "to-layer", "Parameter"))
            for edge in layer.iterfind("back_edges/edge")
        ),
    )


def _subtract_means(graph: Graph, block: Xml, weights: WeightsFile) -> None:
    """Turn a legacy <pre-process> block into the Subtract that it stands for."""
    name = block.get("reference-layer-name", "").strip()
    source = next((node for node in graph.parameters if name in ("", node.name)), None)
    channels = sorted(block.iterfind("channel[mean]"), key=lambda channel: integer(channel, "id", default="0"))
    if not channels:
        return
    if source is None or source.outputs[0].shape[1:2] != (len(channels),):
        raise IRError(f"<pre-process> gives {len(channels)} means, which fit no input {name!r}. {DAMAGED}")
    port = source.outputs[0]
    plane = tuple(size or 1 for size in port.shape[2:])
    stored = ElementType.parse(block.get("mean-precision", port.element_type.name))
    if port.element_type.bits < 8 or stored.bits < 8:
        raise IRError(f"<pre-process> cannot subtract {stored.name} from {port.element_type.name}. {DAMAGED}")
    means = [_read_mean(channel.findall("mean")[0], stored, plane, weights) for channel in channels]
    if len({mean.shape for mean in means}) > 1:
        raise IRError(f"<pre-process> mixes mean values with mean images. {DAMAGED}")
    stacked = TensorConstant.of(torch.stack(means), port.element_type)
    inputs = [Value(source.id), graph.add_constant(f"{source.name}/mean", stacked)]
    outputs = [Port(port.element_type, port.shape)]
    centred = graph.add(("Subtract", "v1"), f"{source.name}/centred", inputs, {"auto_broadcast": "numpy"}, outputs)
    graph.redirect({Value(source.id): Value(centred.id)}, keep=[centred])


def _read_mean(xml: Xml, stored: ElementType, plane: tuple[int, ...], weights: WeightsFile) -> torch.Tensor:
    if (text := xml.get("value")) is None:
        image = _read_constant(xml, stored, plane, weights)
        weights.require_data()
        return image.values()
    try:
        return torch.tensor(float(text), dtype=torch.float64).reshape([1] * len(plane))
    except ValueError:
        raise IRError(f"the mean {text!r} in <pre-process> is no number. {DAMAGED}") from None


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name)


def _extras(xml: Xml, but: set[str] | None = None) -> tuple[Element, ...]:
    return tuple(
        Element(
            child.tag,
            attributes(child),
            _extras(child),
            child.text if (child.text or "").strip() and child.text else "",
        )
        for child in xml
        if isinstance(child.tag, str) and child.tag not in (but or ())
    )
