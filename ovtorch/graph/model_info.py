"""A model's rt_info, and its section model_info, where OpenVINO's tools keep a model's labels and image format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Element, Graph


def read_metadata(graph: Graph) -> dict[str, Any]:
    """The model's rt_info as nested dicts of strings. Older files keep theirs in other sections."""
    metadata: dict[str, Any] = {}
    for section in graph.extras:
        if section.tag in ("rt_info", "meta_data"):
            metadata |= _tree(section)
        elif section.tag == "quantization_parameters":
            metadata[section.tag] = _tree(section)
    return metadata


def _tree(element: Element) -> dict[str, Any]:
    return {
        child.attrs.get("name", child.tag): _tree(child) if child.children else child.attrs.get("value", child.text)
        for child in element.children
    }


def labels_in(metadata: Mapping[str, Any]) -> list[str]:
    info = metadata.get("model_info")
    return str(info.get("labels", "")).split() if isinstance(info, Mapping) else []


def set_labels(graph: Graph, labels: Sequence[str] | None) -> None:
    """They are stored with spaces between them, and so with none inside."""
    if labels is None and not labels_in(read_metadata(graph)):
        return
    text = " ".join("_".join(str(label).split()) or "_" for label in labels or ())
    if not text.isprintable():
        raise IRError(f"labels= holds control characters, which an IR cannot store: {list(labels or ())!r}.")
    set_model_info(graph, "label_ids", None)
    set_model_info(graph, "labels", text or None)


def set_model_info(graph: Graph, key: str, value: str | None) -> None:
    """None removes the entry."""
    root, entry = Element("net", children=graph.extras), None if value is None else Element(key, {"value": value})
    graph.extras = _with_entry(root, ("rt_info", "model_info", key), entry).children


def _with_entry(parent: Element, path: tuple[str, ...], entry: Element | None) -> Element:
    matches = [child for child in parent.children if child.attrs.get("name", child.tag) == path[0]]
    if path[1:]:
        entry = _with_entry(matches[0] if matches else Element(path[0]), path[1:], entry)
        entry = entry if entry.children else None
    others = [child for child in parent.children if child not in matches]
    return replace(parent, children=(*others, *filter(None, [entry])))
