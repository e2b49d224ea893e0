"""Writing a model's edited metadata back into its rt_info."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from os import PathLike
from typing import Any

from ovtorch.graph.model_info import as_label, as_rt_info, as_tree, read_metadata
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Element, Graph

_TAG = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def with_metadata(graph: Graph, metadata: Mapping[str, Any]) -> Graph:
    """`graph` with this as its metadata. Unchanged entries keep their XML. The two graphs share their layers."""
    old, new = read_metadata(graph), _as_text(metadata, "metadata")
    if not isinstance(new, dict):
        raise IRError(f"the model's metadata must be a dict, not a {type(metadata).__name__}.")
    if not (changed := [key for key in old | new if old.get(key) != new.get(key)]):
        return graph
    sections = list(graph.extras)
    if not any(section.tag == "rt_info" for section in sections):
        sections.append(as_rt_info(sections))
    extras = []
    for section in sections:
        if section.tag in ("rt_info", "meta_data"):
            entries = as_tree(section) | {key: new.get(key) if section.tag == "rt_info" else None for key in changed}
            extras.append(_with_entries(section, {key: value for key, value in entries.items() if value is not None}))
        elif section.tag not in changed:
            extras.append(section)
    return replace(graph, extras=tuple(extras))


def _with_entries(parent: Element, entries: Mapping[str, Any]) -> Element:
    present, old = {child.attrs.get("name", child.tag): child for child in parent.children}, as_tree(parent)
    children = []
    for key, value in entries.items():
        # OpenVINO's own spelling for a key that is no XML tag.
        empty = Element(key) if _TAG.fullmatch(key) else Element("info", {"name": key})
        if old.get(key) == value:
            children.append(present[key])
        elif isinstance(value, dict):
            children.append(_with_entries(present[key] if isinstance(old.get(key), dict) else empty, value))
        else:
            children.append(replace(empty, attrs=empty.attrs | {"value": value}))
    return replace(parent, children=tuple(children))


def _as_text(value: Any, where: str) -> Any:
    """Nested dicts of strings, without empty entries. A list has spaces between its items, as OpenVINO writes it."""
    if isinstance(value, Mapping):
        kept = {
            key: each for key, each in value.items() if each is not None and not (isinstance(each, dict) and not each)
        }
        return {_as_text(str(key), where): _as_text(each, f"{where}[{key!r}]") for key, each in kept.items()}
    if isinstance(value, list | tuple):
        return " ".join(as_label(_as_text(each, where)) for each in value)
    if not isinstance(value, str | Number | PathLike) or _NOT_IN_XML.search(str(value)):
        raise IRError(f"{where} holds {value!r}, which an IR cannot store. Use text, numbers, lists or dicts.")
    return str(value)
