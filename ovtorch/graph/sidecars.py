"""What the files beside an IR say about it, taken into its rt_info so that it travels with the model, and back."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ovtorch.graph.model_info import (
    OWN_SECTION,
    SPELLING,
    as_label,
    labels_in,
    read_metadata,
    record_in,
    section_of,
    with_entries,
    with_record,
)
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Graph

IMAGE_PROCESSOR, ULTRALYTICS, IMAGE_FORMAT = "image_processor", "ultralytics", "image_format"  # keys of the record
HEADS = "heads"  # likewise: the task of each tuned output, by its name
CONFIG, METADATA = "config.json", "metadata.yaml"  # transformers' and Ultralytics'
PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"  # the latter may hold the former
_LARGEST_JSON, _LARGEST_YAML = 2**24, 2**20
_UNREADABLE = (OSError, ValueError, RecursionError, yaml.YAMLError)


def with_sidecars(graph: Graph, folder: Path) -> Graph:
    """`graph` with the preprocessing and labels that transformers or Ultralytics left in `folder`."""
    metadata = read_metadata(graph)
    if section_of(metadata, OWN_SECTION).keys() & {IMAGE_PROCESSOR, ULTRALYTICS, IMAGE_FORMAT}:
        return graph  # it brings its own, and may have been saved into the folder of another model
    record, names = {}, None
    with suppress(*_UNREADABLE):  # other programs use these two file names too
        names = _class_names(_read(folder / CONFIG, json.loads, _LARGEST_JSON).get("id2label"))
        sizes = {size for node in graph.results for size in graph.port(node.inputs[0]).shape[1:]}
        names = names if sizes & {len(names), len(names) + 1} and names[:1] != ["LABEL_0"] else None
    if any(len(node.outputs[0].shape) == 4 for node in graph.parameters):
        if export := ultralytics_export(folder):
            sides = [side for side in export["imgsz"] if isinstance(side, int)]
            record[ULTRALYTICS] = json.dumps({"task": export["task"], "imgsz": sides})
            names = _class_names(export.get("names"))
        if processor := _image_processor(folder):
            record[IMAGE_PROCESSOR] = json.dumps(processor)
    if names and not labels_in(metadata):
        graph = with_entries(graph, "model_info", {"labels": " ".join(names)})
    return with_record(graph, record) if record else graph


def recorded(metadata: Mapping[str, Any], key: str) -> dict[str, Any]:
    """The JSON object that ovtorch's record holds under `key`, or an empty one."""
    try:
        return dict(json.loads(record_in(metadata).get(key, "{}")))
    except (json.JSONDecodeError, TypeError) as error:
        raise IRError(f"the rt_info entry ovtorch/{key} is damaged: {gist(error)}. Remove it from the .xml.") from None


def transformers_config(folder: Path) -> Mapping[str, Any]:
    """What config.json holds, or nothing if it is another program's."""
    with suppress(*_UNREADABLE):
        config = _read(folder / CONFIG, json.loads, _LARGEST_JSON)
        if config.keys() & {"model_type", "architectures", "id2label", "transformers_version"}:
            return config
    return {}


def ultralytics_export(folder: Path) -> Mapping[str, Any]:
    """What metadata.yaml holds, or nothing if it is another program's."""
    with suppress(*_UNREADABLE):
        export = _read(folder / METADATA, yaml.safe_load, _LARGEST_YAML)
        if isinstance(export.get("task"), str) and isinstance(export.get("imgsz"), list):
            return export
    return {}


def updated_sidecars(graph: Graph, folder: Path | None) -> dict[str, str | None]:
    """New text for those files in `folder` that no longer describe `graph`, or that it needs and `folder` lacks.

    None is for a file that can't describe it, and would mislead.
    """
    config, export = (transformers_config(folder), ultralytics_export(folder)) if folder else ({}, {})
    texts = _updated_processor(graph, folder) if folder else {}
    if config and (new := _updated_config(graph, config)) != config:
        texts[CONFIG] = _as_json(new)
    if (new := _updated_export(graph, export)) != export:
        texts[METADATA] = yaml.safe_dump(new, sort_keys=False, allow_unicode=True)
    return texts


def _updated_processor(graph: Graph, folder: Path) -> dict[str, str | None]:
    """Only a tuned file states how it takes images."""
    metadata, old = read_metadata(graph), _image_processor(folder)
    if not (old and record_in(metadata).keys() >= {IMAGE_FORMAT, IMAGE_PROCESSOR}):
        return {}
    if (new := recorded(metadata, IMAGE_PROCESSOR)) == old:
        return {}
    texts = {PREPROCESSOR: _as_json(new) if new else None} if (folder / PREPROCESSOR).is_file() else {}
    with suppress(*_UNREADABLE):
        whole = dict(_read(folder / PROCESSOR, json.loads, _LARGEST_JSON))
        if whole.pop(IMAGE_PROCESSOR, None):
            texts[PROCESSOR] = _as_json(whole | ({IMAGE_PROCESSOR: new} if new else {}))
    return texts


def _as_json(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


def _updated_config(graph: Graph, config: Mapping[str, Any]) -> dict[str, Any]:
    ports = (graph.port(result.inputs[0]) for result in graph.results)
    shape = next((port.shape for port in ports if "logits" in port.names), ())
    classifies = any(word in str(config.get("architectures")) for word in ("Classification", "Segmentation"))
    count = shape[1 if len(shape) == 4 else -1] if shape and classifies else None
    names = _new_names(graph, config.get("id2label", ["LABEL_0", "LABEL_1"]), count, "LABEL_")  # transformers' default
    if not names:
        return dict(config)
    return {
        **config,
        **{key: len(names) for key in ("num_labels", "_num_labels") if key in config},
        "id2label": {str(index): name for index, name in enumerate(names)},
        "label2id": {name: index for index, name in enumerate(names)},
    }


def _updated_export(graph: Graph, export: Mapping[str, Any]) -> dict[str, Any]:
    new = {**export, **recorded(read_metadata(graph), ULTRALYTICS)}
    if not new:
        return new
    shape = graph.port(graph.results[0].inputs[0]).shape
    geometry = {"classify": 0, "detect": 4, "pose": 4 + math.prod(new.get("kpt_shape", [0]))}.get(new.get("task", ""))
    channels = shape[1] if shape[1:] and shape[2:] != (6,) and not new.get("end2end") else None  # else, rows of boxes
    count = channels - geometry if isinstance(channels, int) and geometry is not None else None
    if names := _new_names(graph, new.get("names"), count, "class"):
        new["names"] = dict(enumerate(names))
    if new.get("kpt_names") == export.get("kpt_names") and (names or new.get("kpt_shape") != export.get("kpt_shape")):
        new.pop("kpt_names", None)  # a list for each class
    return new


def _new_names(graph: Graph, old: object, count: object, prefix: str) -> list[str]:
    """The names of the graph's classes, or none if `old` has them. `count` classes without names get numbers."""
    metadata = read_metadata(graph)
    labels = labels_in(metadata) or [f"{prefix}{index}" for index in range(count if isinstance(count, int) else 0)]
    if labels == _class_names(old):
        return []
    # rt_info has underscores for spaces, so the true spelling is looked up.
    known = old.values() if isinstance(old, dict) else old if isinstance(old, list) else ()
    spelling = {as_label(name): str(name) for name in known} | recorded(metadata, SPELLING)
    return [spelling.get(label, label) for label in labels]


def _image_processor(folder: Path) -> Mapping[str, Any]:
    try:
        config = _read(folder / PREPROCESSOR, json.loads, _LARGEST_JSON)
        config = config or section_of(_read(folder / PROCESSOR, json.loads, _LARGEST_JSON), IMAGE_PROCESSOR)
    except _UNREADABLE as error:  # which matters only once an image is to be read
        return {"unreadable": error.strerror if isinstance(error, OSError) else gist(error)}
    return config if config.keys() & {"image_processor_type", "image_mean", "size", "do_rescale"} else {}


def _read(path: Path, parse: Callable[[bytes], Any], limit: int) -> Mapping[str, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > limit:
        raise ValueError(f"it has more than {limit:,} bytes")
    if not isinstance(content := parse(path.read_bytes()), dict):
        raise ValueError("it holds no mapping")
    return content


def _class_names(names: object) -> list[str]:
    """From a list or a mapping of indices, or none if they aren't one name for each index."""
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    by_index = {str(index): as_label(name) for index, name in pairs if isinstance(name, str | int | float)}
    found = [by_index.get(str(index), "") for index in range(len(by_index))]
    return found if all(name and name.isprintable() for name in found) else []
