"""Bytes to the XML tree of an IR, within the limits."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from ovtorch.ir import limits
from ovtorch.ir.errors import DAMAGED, IRError
from ovtorch.ir.wrong_file_types import other_format

Xml = etree._Element

_CHUNK = 1 << 16


def parse_net(xml: bytes) -> Xml:
    """The <net> element. No entity is expanded, and nothing but `xml` is read."""
    if len(xml) > limits.XML_BYTES:
        raise _wrong_file_type(xml) or limits.exceeded("more bytes of XML", limits.XML_BYTES)
    try:
        net = _parse_within_limits(xml)
    except etree.XMLSyntaxError as error:
        broken = IRError(f"the XML breaks at line {error.lineno} ({error.msg!r}). {DAMAGED}")
        raise _wrong_file_type(xml) or broken from None
    if net.tag != "net":
        foreign = IRError(
            f"its root element is {net.tag!r}, not 'net', so it is no OpenVINO IR. Pass the model's .xml."
        )
        raise _wrong_file_type(xml) or foreign
    if (dtd := net.getroottree().docinfo.internalDTD) is not None and dtd.entities():  # type: ignore[attr-defined]
        raise IRError("it declares XML entities, which no IR has and ovtorch does not expand. Remove its DOCTYPE.")
    return net


def _parse_within_limits(xml: bytes) -> Xml:
    """Counts while it parses, so that an excess is refused before its tree fills the memory."""
    depth = layers = elements = attribute_count = 0
    for event, element in _events(xml):
        if event == "end":
            depth -= 1
            continue
        depth, elements, layers = depth + 1, elements + 1, layers + (element.tag == "layer")
        attribute_count += len(element.attrib)
        allowed = limits.ELEMENTS + limits.ELEMENTS_PER_LAYER * layers
        limits.require_within(layers, limits.LAYERS, "layers")
        if depth > limits.ELEMENT_DEPTH:
            raise limits.exceeded("elements nested more deeply", limits.ELEMENT_DEPTH)
        if elements > allowed:
            raise limits.exceeded(f"more XML elements than {layers:,} layers need", allowed)
        if attribute_count > (most := limits.ATTRIBUTES_PER_ELEMENT * allowed):
            raise limits.exceeded(f"more XML attributes than {layers:,} layers need", most)
    return element  # the root ends last


def _events(xml: bytes) -> Iterator[Any]:
    """Unlike `iterparse`, this gives the events before an error too. They may show an excess that caused it."""
    parser = etree.XMLPullParser(
        ("start", "end"),
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
    )
    try:
        for start in range(0, len(xml), _CHUNK):
            parser.feed(xml[start : start + _CHUNK])
            yield from parser.read_events()
        parser.close()
    except etree.XMLSyntaxError:
        yield from parser.read_events()
        raise
    yield from parser.read_events()


def attributes(xml: Xml, but: tuple[str, ...] = ()) -> dict[str, str]:
    limits.require_within(len(xml.attrib), limits.ATTRIBUTES, "attributes on one element")
    return {str(key): str(value) for key, value in xml.attrib.items() if key not in but}


def required(xml: Xml, name: str, default: str | None = None) -> str:
    text = xml.get(name, default)
    if text is None:
        raise IRError(f"<{xml.tag}> at line {xml.sourceline} lacks the attribute {name!r}. {DAMAGED}")
    return text


def integer(xml: Xml, name: str, default: str | None = None) -> int:
    text = required(xml, name, default)
    try:
        if abs(number := int(text)) < 2**63:
            return number
    except ValueError:
        pass
    raise IRError(f"{name}={text!r} at line {xml.sourceline} is no 64-bit integer. {DAMAGED}")


def _wrong_file_type(xml: bytes) -> IRError | None:
    description = other_format(xml)
    return IRError(f"this is no OpenVINO IR: it is {description}.") if description else None
