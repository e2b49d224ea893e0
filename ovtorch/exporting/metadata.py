"""What a program needs to know to feed an exported model and to read its answers."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ovtorch.data.image_format import ImageFormat
from ovtorch.graph.model_info import section_of
from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule


def exported_metadata(model: IRModule) -> dict[str, str]:
    """The IR's model_info, under keys such as "model_info labels" as Model API reads them, and the image formats."""
    entries = dict(_flattened("model_info", section_of(model.metadata, "model_info")))
    images = {}
    for spec in model.inputs:
        with suppress(IRError):  # the file's settings don't fit this input, which is then no image
            if image := ImageFormat.of(model, spec):
                images[spec.name] = image.describe()
    return entries | {"ovtorch images": json.dumps(images)} if images else entries


def _flattened(path: str, tree: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flattened(f"{path} {key}", value)
        else:
            yield f"{path} {key}", str(value)
