"""Seeded damage to IRs, and what loading the result comes to."""

import copy
import random
import re
import signal
import traceback
import warnings
from pathlib import Path

from lxml import etree

import ovtorch
from ovtorch.ir.opsets import OPSETS, spell
from ovtorch.ir.types import ElementType

SAMPLES = sorted((Path(__file__).parents[1] / "models").glob("*.xml"))
SPELLINGS = [spell(op_type, version) for op_type, versions in OPSETS.items() for version in versions]
NUMBERS = [0, 1, 2, 3, 4, 7, -1, -2, -5, 64, 65, 4096, 10**6, 10**9, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
TEXTS = [
    *("", " ", "?", "...", "2..1", "1..", "nan", "inf", "-inf", "1e400", "0.5", "true", "false", "pdpd", "same_upper"),
    *(
        "²",
        "٣",
        "9" * 5000,
        "1," * 70,
        "0,0",
        "1,1,1,1,1,1",
        "\x9b2J\u202e",
        "a\nb",
        "{0}%s",
        "');exit(#",
        "self",
        "_1ж",
    ),
    *("__module.forward.0.training/aten::x/Add", "__module.0.0/a/b", "self.weight.bias", "/_modules/__class__/Conv"),
    *(
        "self.code",
        "__module.inputs/a/b",
        "__module.metadata.None/a/b",
        "self.0.1",
        "__module.__.é/a/b",
        "/",
        "a." * 99,
    ),
]


def alter_attribute(net, data, rng):
    element = rng.choice(net.xpath(rng.choice(["//data[@*]", "//data[@*][not(@offset)]", "//*[@*]"])) or [net])
    name = rng.choice(element.keys() or ["version"])
    text, number = element.get(name, ""), str(rng.choice(NUMBERS))
    if rng.random() < 0.15:
        element.attrib.pop(name, None)
    elif (numbers := list(re.finditer(r"-?\d+", text))) and rng.random() < 0.7:
        begin, end = rng.choice(numbers).span()
        element.set(name, text[:begin] + rng.choice([number, number, f"{number},1", ""]) + text[end:])
    else:
        element.set(name, rng.choice([number, rng.choice(TEXTS), rng.choice(net.xpath(f"//@{name}") or [""])]))


def rename(net, data, rng):
    for layer in rng.choices(net.xpath("//layer") or [net], k=rng.choice([1, 5, 20])):
        layer.set("name", rng.choice(TEXTS))
        for port in layer.iterfind("output/port"):
            port.set("names", rng.choice(TEXTS))


def retype(net, data, rng):
    element_type = rng.choice(list(ElementType))
    for found in rng.choices(net.xpath("//@*[contains(name(), '_type')] | //output/port/@precision") or [None], k=2):
        if found is not None:
            found.getparent().set(found.attrname, element_type.name)


def swap_op(net, data, rng):
    layer = rng.choice(net.xpath("//layer[input]") or [net])
    layer.attrib.update(dict(zip(("type", "version"), rng.choice(SPELLINGS), strict=True)))


def rewire(net, data, rng):
    for edge in rng.choices(net.xpath("//edges/edge"), k=1) if net.xpath("//edges/edge") else ():
        other = rng.choice(edge.getparent())
        edge.attrib.update({name: other.get(name, "") for name in ("from-layer", "from-port")})


def drop_input(net, data, rng):
    for edge in rng.choices(net.xpath("//edges/edge"), k=1) if net.xpath("//edges/edge") else ():
        ends = {"layer": edge.get("to-layer", ""), "port": edge.get("to-port", "")}
        for element in (*edge.xpath("../../layers/layer[@id=$layer]/input/port[@id=$port]", **ends), edge):
            element.getparent().remove(element)


def resize(net, data, rng):
    if dims := net.xpath("//output/port/dim"):
        rng.choice(dims).text = str(rng.choice(NUMBERS))
    for element in rng.choices(net.xpath("//layer[@type='Parameter']/data") or [net], k=1):
        sizes = element.get("shape", "").split(",")
        sizes[rng.randrange(len(sizes))] = rng.choice([str(rng.choice(NUMBERS)), "?", "1,1", "0"])
        element.set("shape", rng.choice([",".join(sizes)] * 5 + ["...", ""]))


def move_element(net, data, rng):
    element = rng.choice(net.xpath("/*//*[not(self::dim)]") or [etree.SubElement(net, "layers")])
    if rng.random() < 0.5:
        rng.choice([element.getparent(), rng.choice(net.xpath("//layer") or [net])]).append(copy.deepcopy(element))
    else:
        element.getparent().remove(element)


def alter_constant(net, data, rng):
    constants = [found for found in net.xpath("//data/@offset") if re.fullmatch("[0-9]{1,9}", found)]
    if constants := [found for found in constants if len(found.getparent().get("size", "")) < 3] or constants:
        found = rng.choice(constants)
        width = 8 if "64" in found.getparent().get("element_type", "") else 4
        start = int(found) + width * rng.choice([0, 0, 1, 2])
        number = rng.choice([*NUMBERS, 0x7FC00000, 0x7F800000, 0x4E6E6B28])  # also NaN, inf and 1e9 as f32
        data[start : start + width] = number.to_bytes(8, "little", signed=True)[:width][: max(len(data) - start, 0)]


MUTATIONS = [*[alter_attribute] * 3, *[alter_constant] * 2, rename, retype, swap_op, rewire, drop_input, resize]


def write_mutant(models, seed, path):
    """One of `models`, the smaller ones more often, with up to three changes."""
    rng = random.Random(seed)
    few = rng.sample(models, min(len(models), 10))
    (source,) = rng.choices(few, [1 / model.stat().st_size for model in few])
    net, data = etree.parse(source).getroot(), bytearray(source.with_suffix(".bin").read_bytes())
    for mutate in rng.choices([*MUTATIONS, move_element], k=rng.choice([1, 1, 2, 3])):
        mutate(net, data, rng)
    xml = bytearray(etree.tostring(net))
    if rng.random() < 0.04:
        damaged = rng.choice([xml, data])
        start = rng.randrange(len(damaged) + 1)
        damaged[start : rng.choice([start + 1, len(damaged)])] = rng.randbytes(1)
    path.write_bytes(xml)
    path.with_suffix(".bin").write_bytes(data)
    return path


class TooSlow(BaseException):
    pass


def _stop(*_):
    raise TooSlow


def attempt(path, seconds=10, **options):
    """ "model", "IRError" or the kind and place of a fault; and the message. The time allowed is processor time."""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with warnings.catch_warnings(action="ignore"):
            ovtorch.load(path, **options)
    except (Exception, TooSlow) as error:
        cause = error.__cause__ or error
        # A refusal for want of memory means that loading tried to allocate too much.
        starved = isinstance(cause, MemoryError) or "can't allocate memory" in str(cause)
        if isinstance(error, ovtorch.IRError) and not starved:
            return "IRError", str(error)
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if "/ovtorch/" in frame.filename]
        return f"{type(cause).__name__} in {Path(frames[-1].filename).name}:{frames[-1].lineno}", repr(cause)[:200]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "model", ""
