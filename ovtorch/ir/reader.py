"""XML to Graph."""

import os
import re
from dataclasses import replace
from io import BufferedIOBase

import torch
from lxml import etree

from ovtorch.ir.constant import Constant, FileConstant, TensorConstant
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.graph import Body, Element, Graph, Node, Port, PortLink, Value
from ovtorch.ir.opsets import resolve
from ovtorch.ir.packing import byte_count
from ovtorch.ir.types import ElementType, parse_bounds

Xml = etree._Element

PORT_MAPS = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}
_INTERPRETED = {"data", "input", "output", "back_edges", *PORT_MAPS, *PORT_MAPS.values()}
_DAMAGED = "The file is damaged: download or convert it again."


def parse(xml: bytes, weights: BufferedIOBase) -> Graph:
    """The graph of an IR. Its constants read from `weights` on demand, so keep that open while they are in use."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        net = etree.fromstring(xml, parser)
    except etree.XMLSyntaxError as error:
        raise IRError(f"the XML breaks at line {error.lineno} ({error.msg!r}). {_DAMAGED}") from None
    if net.tag != "net":
        raise IRError(f"its root element is {net.tag!r}, not 'net', so it is no OpenVINO IR. Pass the model's .xml.")
    version = _integer(net, "version")
    if version not in (10, 11):
        raise IRError(
            f"this is IR v{version}; ovtorch reads v10 and v11, as OpenVINO does. "
            "Convert the original model again with `ovc`, or download a newer release of it."
        )
    graph = _read_graph(net, version, weights)
    graph.name = net.get("name", "")
    graph.net_attrs = _attributes(net, but=("name", "version"))
    for block in net.iterfind("pre-process"):
        _subtract_means(graph, block, weights)
    return graph


def _read_graph(xml: Xml, version: int, weights: BufferedIOBase) -> Graph:
    graph = Graph(version=version, extras=_extras(xml, but={"layers", "edges", "pre-process"}))
    layers = {}
    for layer in xml.iterfind("layers/layer"):
        with located(f"layer {layer.get('name', '')!r} (line {layer.sourceline})"):
            node = _read_layer(layer, version, weights)
            if node.id in layers:
                raise IRError(f"its id {node.id} is also that of {graph.nodes[node.id].label}. {_DAMAGED}")
        graph.nodes[node.id], layers[node.id] = node, layer
    _connect(graph, layers, xml)
    return graph


def _read_layer(layer: Xml, version: int, weights: BufferedIOBase) -> Node:
    spelling = _required(layer, "type"), _required(layer, "version")
    data, output_names = layer.find("data"), layer.get("output_names")
    node = Node(
        _integer(layer, "id"),
        layer.get("name", ""),
        *resolve(*spelling),
        spelling,
        attrs={} if data is None else _attributes(data),
        outputs=[_read_port(port) for port in layer.iterfind("output/port")],
        output_names=None if output_names is None else _split_names(output_names),
        layer_attrs=_attributes(layer, but=("id", "name", "type", "version", "output_names")),
        extras=_extras(layer, but=_INTERPRETED),
        input_extras={
            index: extras
            for index, port in enumerate(layer.iterfind("input/port"))
            if (extras := _extras(port, but={"dim"}))
        },
    )
    if node.type in ("Parameter", "Constant"):
        if data is None or len(node.outputs) != 1:
            raise IRError(f"it needs a <data> element and one output. {_DAMAGED}")
        element_type, bounds = (
            ElementType.parse(_required(data, "element_type")),
            parse_bounds(_required(data, "shape")),
        )
        node.outputs[0] = replace(node.outputs[0], element_type=element_type, shape=tuple(b.size for b in bounds or ()))
        if node.type == "Constant":
            if bounds is None or None in node.outputs[0].shape:
                raise IRError(f"a constant cannot have the shape {data.get('shape')!r}. {_DAMAGED}")
            node.constant = _read_constant(data, element_type, tuple(axis.low for axis in bounds), weights)
    for tag in PORT_MAPS:
        if (body := layer.find(tag)) is not None:
            node.bodies[tag] = _read_body(layer, body, _read_graph(body, version, weights))
    return node


def _read_port(port: Xml) -> Port:
    sizes = [(dim.text or "").strip() for dim in port.iterfind("dim")]
    return Port(
        ElementType.parse(port.get("precision", "dynamic")),
        tuple(int(size) if re.fullmatch("[0-9]{1,18}", size) else None for size in sizes),
        _split_names(port.get("names", "")),
        _extras(port, but={"dim"}),
    )


def _read_constant(xml: Xml, element_type: ElementType, shape: tuple[int, ...], weights: BufferedIOBase) -> Constant:
    offset, size = _integer(xml, "offset"), _integer(xml, "size")
    needed = size if element_type is ElementType.string else byte_count(element_type, shape)
    if element_type is ElementType.dynamic or min(offset, size) < 0 or size < needed:
        raise IRError(f"{size} bytes at offset {offset} cannot hold {element_type.name}{list(shape)}. {_DAMAGED}")
    if needed and offset + needed > (available := weights.seek(0, os.SEEK_END)):
        raise IRError(
            f"its data ends at byte {offset + needed}, but the weights file has {available} bytes. "
            "Use the complete .bin that was saved with this .xml."
        )
    return FileConstant(element_type, shape, weights, offset if needed else 0, needed)


def _connect(graph: Graph, layers: dict[int, Xml], xml: Xml) -> None:
    inputs, outputs = (_port_indices(layers, side) for side in ("input", "output"))
    sources: dict[tuple[int, int], Value] = {}
    for edge in xml.iterfind("edges/edge"):
        ends = []
        for end, ports in (("from", outputs), ("to", inputs)):
            layer_id, port_id = _integer(edge, f"{end}-layer"), _integer(edge, f"{end}-port")
            if (layer_id, port_id) not in ports:
                missing = (
                    f"port {port_id} of {graph.nodes[layer_id].label}" if layer_id in layers else f"layer {layer_id}"
                )
                raise IRError(f"the edge at line {edge.sourceline} names {missing}, which does not exist. {_DAMAGED}")
            ends.append((layer_id, ports[layer_id, port_id]))
        if sources.setdefault(ends[1], Value(*ends[0])) != ends[0]:
            raise IRError(f"two edges end at one input of {graph.nodes[ends[1][0]].label}. {_DAMAGED}")
    for (layer_id, port_id), index in inputs.items():
        if (layer_id, index) not in sources:
            raise IRError(f"no edge leads to input port {port_id} of {graph.nodes[layer_id].label}. {_DAMAGED}")
        graph.nodes[layer_id].inputs.append(sources[layer_id, index])
    for node in graph:
        expected = {"Result": 1, "Parameter": 0, "Constant": 0}.get(node.type, len(node.inputs))
        if len(node.inputs) != expected:
            raise IRError(f"{node.label} has {len(node.inputs)} inputs instead of {expected}. {_DAMAGED}")


def _port_indices(layers: dict[int, Xml], side: str) -> dict[tuple[int, int], int]:
    """A port's index is its position; its id is only a label for edges."""
    indices: dict[tuple[int, int], int] = {}
    for layer_id, layer in layers.items():
        for index, port in enumerate(layer.iterfind(f"{side}/port")):
            if indices.setdefault((layer_id, _integer(port, "id")), index) != index:
                raise IRError(f"the {side} port at line {port.sourceline} repeats an id. {_DAMAGED}")
    return indices


def _read_body(layer: Xml, body: Xml, graph: Graph) -> Body:
    def inner(xml: Xml, attribute: str, layer_type: str) -> int:
        node = graph.nodes.get(_integer(xml, attribute))
        if node is None or node.type != layer_type:
            raise IRError(f"{attribute} at line {xml.sourceline} names no {layer_type} of the body. {_DAMAGED}")
        return node.id

    def link(xml: Xml, layer_type: str) -> PortLink:
        outer = _integer(xml, "external_port_id")
        slicing = {key: _integer(xml, key) for key in ("axis", "start", "end", "stride", "part_size") if xml.get(key)}
        return PortLink(
            outer if outer >= 0 else None,
            inner(xml, "internal_layer_id", layer_type),
            purpose=xml.get("purpose", "").lower(),
            **slicing,
        )

    port_map = PORT_MAPS[body.tag]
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


def _subtract_means(graph: Graph, block: Xml, weights: BufferedIOBase) -> None:
    """Turn a legacy <pre-process> block into the Subtract that it stands for."""
    name = block.get("reference-layer-name", "").strip()
    source = next((node for node in graph.parameters if name in ("", node.name)), None)
    channels = sorted(block.iterfind("channel[mean]"), key=lambda channel: _integer(channel, "id", default="0"))
    if not channels:
        return
    if source is None or source.outputs[0].shape[1:2] != (len(channels),):
        raise IRError(f"<pre-process> gives {len(channels)} means, which fit no input {name!r}. {_DAMAGED}")
    port = source.outputs[0]
    plane = tuple(size or 1 for size in port.shape[2:])
    stored = ElementType.parse(block.get("mean-precision", port.element_type.name))
    try:
        means = [
            _read_constant(mean, stored, plane, weights).values()
            if mean.get("value") is None
            else torch.full([1] * len(plane), float(_required(mean, "value")))
            for channel in channels
            for mean in channel.findall("mean")[:1]
        ]
    except ValueError:
        raise IRError(f"a mean in <pre-process> is no number. {_DAMAGED}") from None
    stacked = TensorConstant.of(torch.stack(torch.broadcast_tensors(*means)), port.element_type)
    inputs = [Value(source.id), graph.add_constant(f"{source.name}/mean", stacked)]
    outputs = [Port(port.element_type, port.shape)]
    centred = graph.add(("Subtract", "v1"), f"{source.name}/centred", inputs, {"auto_broadcast": "numpy"}, outputs)
    graph.redirect({Value(source.id): Value(centred.id)}, keep=[centred])


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name)


def _attributes(xml: Xml, but: tuple[str, ...] = ()) -> dict[str, str]:
    return {str(key): str(value) for key, value in xml.attrib.items() if key not in but}


def _extras(xml: Xml, but: set[str] | None = None) -> tuple[Element, ...]:
    return tuple(
        Element(
            child.tag,
            _attributes(child),
            _extras(child),
            child.text if (child.text or "").strip() and child.text else "",
        )
        for child in xml
        if isinstance(child.tag, str) and child.tag not in (but or ())
    )


def _required(xml: Xml, name: str, default: str | None = None) -> str:
    text = xml.get(name, default)
    if text is None:
        raise IRError(f"<{xml.tag}> at line {xml.sourceline} lacks the attribute {name!r}. {_DAMAGED}")
    return text


def _integer(xml: Xml, name: str, default: str | None = None) -> int:
    text = _required(xml, name, default)
    try:
        return int(text)
    except ValueError:
        raise IRError(f"{name}={text!r} at line {xml.sourceline} is no integer. {_DAMAGED}") from None
