"""What there is to know about a file before feeding it."""

from collections import Counter
from typing import Any

from ovtorch.build.interface import TensorSpec
from ovtorch.build.loading import load
from ovtorch.feed.images import ImageFormat
from ovtorch.ir.files import PathLike


def summarize(path: PathLike) -> dict[str, Any]:
    """The fields of `ovtorch info --json`."""
    model = load(path, device="meta")
    graph = model._blueprint.graph
    formats = {spec.name: ImageFormat.of(model, spec) for spec in model.inputs}
    return {
        "name": graph.name,
        "ir_version": graph.version,
        "layers": sum(1 for _ in graph.walk()),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "stateful": any(node.type == "ReadValue" for node in graph.walk()),
        "inputs": [_record(spec) for spec in model.inputs],
        "outputs": [_record(spec) for spec in model.outputs],
        "images": {name: image.describe() for name, image in formats.items() if image},
        "ops": dict(Counter(node.type for node in graph.walk()).most_common()),
        "metadata": model.metadata,
    }


def _record(spec: TensorSpec) -> dict[str, Any]:
    return vars(spec) | {"dtype": str(spec.dtype or "any").removeprefix("torch.")}
