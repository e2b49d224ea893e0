"""What the files beside an IR say about it, taken into its rt_info so that it travels with the model."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ovtorch.graph.model_info import (
    OWN_SECTION,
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
_LARGEST_JSON, _LARGEST_YAML = 2**24, 2**20
_UNREADABLE = (OSError, ValueError, RecursionError, yaml.YAMLError)


def with_sidecars(graph: Graph, folder: Path) -> Graph:
    """`graph` with the preprocessing and labels that transformers or Ultralytics left in `folder`."""
    metadata = read_metadata(graph)
    if section_of(metadata, OWN_SECTION).keys() & {IMAGE_PROCESSOR, ULTRALYTICS, IMAGE_FORMAT}:
        return graph  # it brings its own, and may have been saved into the folder of another model
    record, names = {}, None
    with suppress(*_UNREADABLE):  # other programs use these two file names too
        names = _class_names(_read(folder / "config.json", json.loads, _LARGEST_JSON).get("id2label"))
        sizes = {size for node in graph.results for size in graph.port(node.inputs[0]).shape[1:]}
        names = names if sizes & {len(names), len(names) + 1} and names[:1] != ["LABEL_0"] else None
    if any(len(node.outputs[0].shape) == 4 for node in graph.parameters):
        with suppress(*_UNREADABLE):
            export = _read(folder / "metadata.yaml", yaml.safe_load, _LARGEST_YAML)
            if isinstance(task := export.get("task"), str) and isinstance(size := export.get("imgsz"), list):
                sides = [side for side in size if isinstance(side, int)]
                record[ULTRALYTICS] = json.dumps({"task": task, "imgsz": sides})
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


def _image_processor(folder: Path) -> Mapping[str, Any]:
    try:
        config = _read(folder / "preprocessor_config.json", json.loads, _LARGEST_JSON)
        config = config or section_of(
            _read(folder / "processor_config.json", json.loads, _LARGEST_JSON), IMAGE_PROCESSOR
        )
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
