"""Constants of under 8 bits that an earlier OpenVINO packed in another way.

The layouts changed with no new IR version, and each release reads only its own. So such a constant becomes one of a
wider type that all releases lay out alike: what is saved then runs in the old release and in the new one.
"""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ovtorch.ir.constant import Constant, FileConstant, PackedConstant
from ovtorch.ir.errors import DAMAGED, IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.packing import encode
from ovtorch.ir.types import ElementType

Release = tuple[int, int]

PACKING = "ovtorch_packing"
"""An attribute of <net>: the release whose layouts our writer used. It is set where rt_info would mislead."""

# For each type, the first release with today's layout, and the type that an older constant becomes.
_CHANGES = {
    ElementType.i4: ((2023, 2), ElementType.i8),
    ElementType.u4: ((2023, 2), ElementType.u8),
    ElementType.u2: ((2025, 3), ElementType.u4),
    ElementType.u3: ((2026, 5), ElementType.u4),
    ElementType.u6: ((2026, 5), ElementType.u8),
}
_CURRENT = max(since for since, _ in _CHANGES.values())
# These kept the low bits of a group's values in two bytes, and their high bits in a third.
_SPLIT = (ElementType.u3, ElementType.u6)


@dataclass(frozen=True, eq=False)
class _WidenedConstant(Constant):
    source: Constant  # its bytes have the old layout

    def raw(self) -> Tensor:
        stored, data = self.source.element_type, self.source.raw().numpy()
        if stored in _SPLIT:
            groups, high_bits = data.reshape(-1, 3), stored.bits // 3
            codes = _fields(groups[:, :2], 2 * high_bits) | _fields(groups[:, 2], high_bits) << 2 * high_bits
        else:
            codes = _fields(data, stored.bits)
        values = torch.from_numpy(codes[: self.numel])
        return encode((values << 4).view(torch.int8) >> 4 if stored is ElementType.i4 else values, self.element_type)

    def in_memory(self) -> Constant:
        return PackedConstant(self.element_type, self.shape, self.raw())


def widen_old_constants(graph: Graph, written_by: str = "") -> None:
    """Finish reading a graph. `written_by` is the version of the OpenVINO that wrote it, if the caller knows that."""
    release, widened = _release(written_by) or _recorded_release(graph), set()
    for each in graph.with_bodies():
        if not (old := [node for node in each if _has_old_layout(node, release)]):
            continue
        readers = each.consumers()
        for node in old:
            widened.add(node.outputs[0].element_type.name)
            if other := next((reader for reader, _ in readers[Value(node.id)] if reader.type != "Convert"), None):
                raise IRError(
                    f"{other.label} reads {node.label} in the layout of an older OpenVINO, and takes no other type. "
                    "Convert or compress the original model again with a current OpenVINO."
                )
            _widen(node)
    if widened:
        warnings.warn(
            f"An older OpenVINO packed this model's {' and '.join(sorted(widened))} constants in a layout that newer "
            "ones misread. They are loaded in a wider type, so what ovtorch.save writes runs in both.",
            stacklevel=2,
        )


def packing_attributes(graph: Graph) -> dict[str, str]:
    """What a writer adds to <net>, so that the constants in today's layouts are not taken for old ones."""
    release = _recorded_release(graph)
    types = {node.constant.element_type for node in graph.walk() if node.constant} & _CHANGES.keys()
    misleads = any(release < _CHANGES[each][0] if release else each in _SPLIT for each in types)
    return {PACKING: "{}.{}".format(*_CURRENT)} if misleads else {}


def _has_old_layout(node: Node, release: Release | None) -> bool:
    constant = node.constant
    if not isinstance(constant, FileConstant) or constant.element_type not in _CHANGES or not constant.numel:
        return False
    if release:
        return release < _CHANGES[constant.element_type][0]
    if constant.element_type not in _SPLIT:  # the converters of the time of the old layouts all left a record
        return False
    if _split_size(constant) != constant.size:  # the old layout filled up its last group, so the size tells
        return int(node.attrs["size"]) == _split_size(constant)
    raise IRError(
        f"{node.label} holds {constant.element_type.name} values, whose layout changed in OpenVINO 2026.5, and the "
        "file doesn't say which release wrote it. Say so by adding that release to the <net> element of the .xml, as "
        f'in {PACKING}="2026.0" or {PACKING}="2026.5".'
    )


def _widen(node: Node) -> None:
    source = node.constant
    assert isinstance(source, FileConstant)
    if source.element_type in _SPLIT:
        source = replace(source, size=_split_size(source))
        if int(node.attrs["size"]) < source.size:
            raise IRError(f"{node.label} has too few bytes for the layout of the OpenVINO that wrote it. {DAMAGED}")
    wider = _CHANGES[source.element_type][1]
    node.constant = _WidenedConstant(wider, source.shape, source)
    node.attrs["element_type"], node.outputs[0] = wider.name, replace(node.outputs[0], element_type=wider)


def _split_size(constant: Constant) -> int:
    return (constant.numel * constant.element_type.bits + 23) // 24 * 3


def _fields(data: np.ndarray, bits: int) -> np.ndarray:
    """The numbers of `bits` bits in these bytes, with the highest bits of each byte first."""
    return (data.reshape(-1, 1) >> np.arange(8 - bits, -1, -bits, dtype=np.uint8) & 2**bits - 1).reshape(-1)


def _recorded_release(graph: Graph) -> Release | None:
    """The release that last saved the file, which only recent ones record, or else the one that converted it."""
    sections = (section for section in graph.extras if section.tag in ("rt_info", "meta_data"))
    entries = {entry.attrs.get("name", entry.tag): entry for section in sections for entry in section.children}
    saved, converted, by_model_optimizer = (
        _release(entries[key].attrs.get("value", "")) if key in entries else None
        for key in ("OpenVINO Runtime", "Runtime_version", "MO_version")
    )
    converted = converted or by_model_optimizer
    if converted and "nncf" in entries and any(e.tag == "weight_compression" for e in entries["nncf"].children):
        converted = max(converted, _CHANGES[ElementType.u4][0])  # NNCF's 4-bit compression needs that release
    return _release(graph.net_attrs.get(PACKING, "")) or saved or converted


def _release(version: str) -> Release | None:
    match = re.match(r"(20\d\d)\.(\d{1,2})", version)
    return (int(match[1]), int(match[2])) if match else None
