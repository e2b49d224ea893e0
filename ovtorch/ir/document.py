"""Bytes to the XML tree of an IR, within the limits."""

from lxml import etree

from ovtorch.ir import limits
from ovtorch.ir.errors import DAMAGED, IRError
from ovtorch.ir.wrong_file_types import other_format

Xml = etree._Element

_TOO_DEEP = "elements nested more deeply"


def parse_net(xml: bytes) -> Xml:
    """The <net> element. No entity is expanded, and nothing but `xml` is read."""
    if len(xml) > limits.XML_BYTES:
        raise _impostor(xml) or limits.exceeded("more bytes of XML", limits.XML_BYTES)
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, remove_blank_text=True
    )
    try:
        net = etree.fromstring(xml, parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise limits.exceeded(_TOO_DEEP, limits.ELEMENT_DEPTH) from None
        broken = IRError(f"the XML breaks at line {error.lineno} ({error.msg!r}). {DAMAGED}")
        raise _impostor(xml) or broken from None
    if net.tag != "net":
        foreign = IRError(
            f"its root element is {net.tag!r}, not 'net', so it is no OpenVINO IR. Pass the model's .xml."
        )
        raise _impostor(xml) or foreign
    if (dtd := net.getroottree().docinfo.internalDTD) is not None and dtd.entities():  # type: ignore[union-attr]
        raise IRError("it declares XML entities, which no IR has and ovtorch does not expand. Remove its DOCTYPE.")
    limits.require_within(sum(1 for _ in net.iter("layer")), limits.LAYERS, "layers")
    if net.xpath(f"boolean({'*/' * limits.ELEMENT_DEPTH}self::*)"):
        raise limits.exceeded(_TOO_DEEP, limits.ELEMENT_DEPTH)
    return net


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


def _impostor(xml: bytes) -> IRError | None:
    verdict = other_format(xml)
    return IRError(f"this is no OpenVINO IR: it is {verdict}.") if verdict else None
