"""A model's rt_info, and its section model_info, where OpenVINO's tools keep a model's labels and image format."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Element, Graph

OWN_SECTION = "ovtorch"
SPELLING = "spelling"  # a key of that section
_FORMAT = 1
_OF_THE_CLASSES = (  # Model API would go on to answer by these
    "label_ids", "label_info", "path_to_labels", "multilabel", "hierarchical", "hierarchical_config",
    "hierarchical_postproc",
)  # fmt: skip


def read_metadata(graph: Graph) -> dict[str, Any]:
    """The model's rt_info as nested dicts of strings. Older files keep theirs in other sections."""
    metadata: dict[str, Any] = {}
    for section in graph.extras:
        if section.tag in ("rt_info", "meta_data"):
            metadata |= as_tree(section)
        elif section.tag == "quantization_parameters":
            metadata[section.tag] = as_tree(section)
    return metadata


def as_tree(element: Element) -> dict[str, Any]:
    return {
        child.attrs.get("name", child.tag): as_tree(child) if child.children else child.attrs.get("value", child.text)
        for child in element.children
    }


def section_of(metadata: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return section if isinstance(section := metadata.get(name), Mapping) else {}


def labels_in(metadata: Mapping[str, Any]) -> list[str]:
    return str(section_of(metadata, "model_info").get("labels", "")).split()


def with_classes(graph: Graph, labels: Sequence[str] | None) -> Graph:
    """`graph` with these labels, if any, and without all that described its old classes."""
    text = " ".join(map(as_label, labels or ()))
    if not text.isprintable():
        raise IRError(f"labels= holds control characters, which an IR cannot store: {list(labels or ())!r}.")
    graph = with_entries(graph, "model_info", dict.fromkeys(_OF_THE_CLASSES) | {"labels": text or None})
    return with_spelling(graph, labels or ())


def with_spelling(graph: Graph, names: Iterable[object]) -> Graph:
    """`graph` with a note of those names that `as_label` changes, for the files beside it that can hold them."""
    spaced = [str(name) for name in names if as_label(name) != str(name)]
    return with_record(graph, {SPELLING: json.dumps({as_label(name): name for name in spaced})}) if spaced else graph


def as_label(name: object) -> str:
    """Labels are stored with spaces between them, and so with none inside."""
    return "_".join(str(name).split()) or "_"


def with_entries(graph: Graph, section: str, entries: Mapping[str, str | None]) -> Graph:
    """`graph` with these entries in a section of its rt_info. None removes one. The two graphs share their layers."""
    present = section_of(read_metadata(graph), section)
    changes = {key: text for key, text in entries.items() if text != present.get(key)}
    if not changes:
        return graph
    root = Element("net", children=graph.extras)
    if not any(element.tag == "rt_info" for element in graph.extras):
        root = replace(root, children=(*graph.extras, as_rt_info(graph.extras)))
    for key, text in changes.items():
        root = _with_entry(root, ("rt_info", section, key), None if text is None else Element(key, {"value": text}))
    return replace(graph, extras=root.children)


def with_record(graph: Graph, entries: Mapping[str, str | None]) -> Graph:
    """`graph` with these entries in ovtorch's own section of its rt_info."""
    return with_entries(graph, OWN_SECTION, {"format": str(_FORMAT), **entries})


def record_in(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    """What ovtorch has noted about a model, and no other program needs."""
    record = section_of(metadata, OWN_SECTION)
    if str(record.get("format", _FORMAT)) != str(_FORMAT):
        raise IRError(f"a newer ovtorch described this model, in format {record['format']!r}. Upgrade ovtorch.")
    return record


def looks_like_imagenet(graph: Graph) -> bool:
    """Whether the model tells 1,000 classes apart, or did before it was edited. Its image format is guessed by that."""
    recorded = record_in(read_metadata(graph)).get("imagenet")
    return graph.port(graph.results[0].inputs[0]).shape[1:] == (1000,) if recorded is None else recorded == "True"


def with_assumptions_of(before: Graph, after: Graph) -> Graph:
    """`after`, an edit of `before`, such that the same image format is assumed for it."""
    was = looks_like_imagenet(before)
    return after if was == looks_like_imagenet(after) else with_record(after, {"imagenet": str(was)})


def as_rt_info(sections: Iterable[Element]) -> Element:
    """An older file's converter record as rt_info. The runtime reads the original only while there is no rt_info."""
    children: list[Element] = []
    for section in sections:
        if section.tag == "meta_data":
            renamed = {"cli_parameters": "conversion_parameters"}
            children += [replace(child, tag=renamed.get(child.tag, child.tag)) for child in section.children]
        elif section.tag == "quantization_parameters":
            entries = (Element(each.tag, {"value": each.text}) if each.text else each for each in section.children)
            children.append(Element("optimization", children=tuple(entries)))
    return Element("rt_info", children=tuple(children))


def _with_entry(parent: Element, path: tuple[str, ...], entry: Element | None) -> Element:
    matches = [child for child in parent.children if child.attrs.get("name", child.tag) == path[0]]
    if path[1:]:
        entry = _with_entry(matches[0] if matches else Element(path[0]), path[1:], entry)
        entry = entry if entry.children else None
    others = [child for child in parent.children if child not in matches]
    return replace(parent, children=(*others, *filter(None, [entry])))
