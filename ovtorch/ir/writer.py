"""Graph to XML and weights."""

import hashlib
from collections.abc import Iterable, Mapping
from io import BufferedIOBase

from lxml import etree

from ovtorch.ir.constant import Constant
from ovtorch.ir.document import Xml
from ovtorch.ir.graph import Body, Element, Graph, Node, Port, PortLink
from ovtorch.ir.old_packing import packing_attributes
from ovtorch.ir.reader import PORT_MAPS
from ovtorch.ir.types import format_shape
from ovtorch.ir.weights import FINGERPRINT, fingerprint


def serialize(graph: Graph, weights: BufferedIOBase) -> bytes:
    """Write the constants to `weights`, one at a time, and return the XML that goes with them."""
    attrs = {"name": graph.name, "version": str(graph.version), **graph.net_attrs, **packing_attributes(graph)}
    net = etree.Element("net", attrs)
    _write_graph(net, graph, _WeightsWriter(weights))
    net.set(FINGERPRINT, fingerprint(weights))
    etree.indent(net, "\t")
    return etree.tostring(net, xml_declaration=True, encoding="UTF-8") + b"\n"


class _WeightsWriter:
    """Appends constants at aligned offsets, and stores identical bytes once."""

    def __init__(self, file: BufferedIOBase) -> None:
        self.file = file
        self.offsets: dict[bytes, int] = {}
        self.end = 0

    def store(self, constant: Constant) -> dict[str, str]:
        data = constant.raw().numpy().data
        alignment = max(constant.element_type.bits // 8, 1)
        digest = hashlib.sha256(data).digest()
        if digest not in self.offsets or self.offsets[digest] % alignment:
            self.end += self.file.write(bytes(-self.end % alignment))
            self.offsets[digest] = self.end
            self.end += self.file.write(data or b"\0")  # the runtime wants a byte even for an empty tensor
        return {
            "element_type": constant.element_type.name,
            "shape": format_shape(constant.shape),
            "offset": str(self.offsets[digest]),
            "size": str(len(data) or 1),
        }


def _write_graph(parent: Xml, graph: Graph, weights: _WeightsWriter) -> None:
    layers, edges = etree.SubElement(parent, "layers"), etree.SubElement(parent, "edges")
    for node in graph:
        _write_layer(layers, node, graph, weights)
        for index, value in enumerate(node.inputs):
            from_port = len(graph.producer(value).inputs) + value.port
            ends = {"from-layer": value.node, "from-port": from_port, "to-layer": node.id, "to-port": index}
            _add(edges, "edge", ends)
    _write_extras(parent, graph.extras)


def _write_layer(layers: Xml, node: Node, graph: Graph, weights: _WeightsWriter) -> None:
    layer_type, opset = node.spelling
    identity = {"id": node.id, "name": node.name, "type": layer_type, "version": opset}
    layer = _add(layers, "layer", {**identity, **node.layer_attrs})
    if node.output_names is not None:
        layer.set("output_names", _join_names(node.output_names))
    if attrs := node.attrs | (weights.store(node.constant) if node.constant else {}):
        etree.SubElement(layer, "data", attrs)
    _write_extras(layer, node.extras)
    if node.inputs:
        inputs = etree.SubElement(layer, "input")
        for index, source in enumerate(map(graph.port, node.inputs)):
            _write_port(inputs, index, Port(source.element_type, source.shape, (), node.input_extras.get(index, ())))
    if node.outputs:
        outputs = etree.SubElement(layer, "output")
        for index, port in enumerate(node.outputs, len(node.inputs)):
            _write_port(outputs, index, port)
    for tag, body in node.bodies.items():
        _write_wiring(layer, PORT_MAPS[tag], body, len(node.inputs))
        _write_graph(etree.SubElement(layer, tag), body.graph, weights)


def _write_port(parent: Xml, port_id: int, port: Port) -> None:
    xml = _add(parent, "port", {"id": port_id, "precision": port.element_type.precision})
    if port.names:
        xml.set("names", _join_names(port.names))
    for size in port.shape:
        etree.SubElement(xml, "dim").text = str(-1 if size is None else size)
    _write_extras(xml, port.extras)


def _write_wiring(layer: Xml, tag: str, body: Body, first_output_id: int) -> None:
    port_map = etree.SubElement(layer, tag)
    for link in body.inputs:
        _add(port_map, "input", _link_attributes(link, 0))
    for link in body.outputs:
        _add(port_map, "output", _link_attributes(link, first_output_id))
    if body.back_edges:
        back_edges = etree.SubElement(layer, "back_edges")
        for result, parameter in body.back_edges:
            _add(back_edges, "edge", {"from-layer": result, "to-layer": parameter})


def _link_attributes(link: PortLink, first_id: int) -> dict[str, object]:
    attrs: dict[str, object] = {
        "external_port_id": -1 if link.outer is None else first_id + link.outer,
        "internal_layer_id": link.inner,
    }
    if link.axis is not None:
        attrs |= {key: getattr(link, key) for key in ("axis", "start", "end", "stride", "part_size")}
    return attrs | {"purpose": link.purpose} if link.purpose else attrs


def _write_extras(parent: Xml, extras: Iterable[Element]) -> None:
    for extra in extras:
        xml = etree.SubElement(parent, extra.tag, extra.attrs)
        xml.text = extra.text or None
        _write_extras(xml, extra.children)


def _add(parent: Xml, tag: str, attrs: Mapping[str, object]) -> Xml:
    return etree.SubElement(parent, tag, {key: str(value) for key, value in attrs.items()})


def _join_names(names: Iterable[str]) -> str:
    return ",".join(name.replace(",", "\\,") for name in names)
