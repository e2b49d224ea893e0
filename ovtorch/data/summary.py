"""What there is to know about a file before feeding it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.resampling import WITH_LOW_PASS
from ovtorch.graph.interface import TensorSpec
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.quantization_summary import count_weights, describe_quantization


def summarize(model: IRModule) -> dict[str, Any]:
    """The fields of `ovtorch info --json`, but for the task. The model may be on the meta device."""
    graph = blueprint_of(model).graph
    formats = {spec.name: ImageFormat.of(model, spec) for spec in model.inputs}
    return {
        "name": graph.name,
        "ir_version": graph.version,
        "layers": sum(1 for _ in graph.walk()),
        "weights": count_weights(model),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "stateful": any(node.type == "ReadValue" for node in graph.walk()),
        "detector": (detector := blueprint_of(model).detector) and detector.describe(),
        "inputs": [_record(spec) for spec in model.inputs],
        "outputs": [_record(spec) for spec in model.outputs],
        "images": {name: image.describe() for name, image in formats.items() if image},
        "quantization": describe_quantization(model),
        "ops": dict(Counter(node.type for node in graph.walk()).most_common()),
        "metadata": model.metadata,
    }


def image_lines(image: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A described `ImageFormat` in words, with where each setting comes from."""

    def source(*names: str) -> str:
        words = {
            "file": "from the file",
            "option": "as given",
            "assumed": "assumed",
            "measured": "settled on your data",
        }
        origins = {name: image["sources"][name] for name in names}
        said = ", ".join(dict.fromkeys(words[origin] for origin in origins.values()))
        flags = ", ".join(f"--{name}" for name, origin in origins.items() if origin == "assumed")
        return f"({said}; change with {flags})" if flags else f"({said})"

    lines = [
        ("image size", f"{'x'.join(map(str, image['size'] or ['any']))} {source('size')}"),
        ("resizing", f"{_resizing(image)} {source('resize')}"),
        ("layout", f"{image['layout']} {source('layout')}"),
        ("colour", f"{image['color']} {source('color')}"),
        ("scaling", f"{_formula('pixel', image) or 'none: pixels from 0 to 255'} {source('mean', 'scale')}"),
    ]
    if image["clip"]:
        lines.append(("levels", "pixels are first clipped to {:g} to {:g}".format(*image["clip"])))
    if image["percentiles"]:
        lines.append(
            ("levels", "percentiles {:g} to {:g} are first spread over 0 to 255".format(*image["percentiles"]))
        )
    if image["client_color"] == "RGB":
        lines.append(("Model API", "is to be handed RGB images, not OpenCV's BGR"))
    if inside := image["in_graph"]:
        steps = filter(None, [_formula("input", inside), "channels reversed" if inside["reverses_channels"] else ""])
        lines.append(("in the graph", f"{', '.join(steps)} (the model does this itself)"))
    return lines


def _resizing(image: Mapping[str, Any]) -> str:
    if not (image["size"] or image["edges"]):
        return "none"
    words = [image["resize"]]
    if image["edges"] and not image["size"]:
        words = [f"shortest edge to {image['edges'][0]}"]
    if image["crop_fraction"] not in (None, 1):
        words.append(f"keeping the central {image['crop_fraction']:.1%}")
    if image["resize"] in ("pad", "letterbox"):
        words.append(f"filled with {image['pad_value']:g}")
    if image["only_crops"]:
        return "crop, without resizing"
    smooths = image["resizer"] in WITH_LOW_PASS and image["interpolation"] != "nearest"
    return ", ".join([*words, f"{image['interpolation']} with a low-pass" if smooths else image["interpolation"]])


def _formula(variable: str, settings: Mapping[str, Sequence[float]]) -> str:
    mean, scale = (", ".join(f"{number:g}" for number in settings[name]) for name in ("mean", "scale"))
    mean, scale = (f"[{text}]" if "," in text else text for text in (mean, scale))
    if mean == "0":
        return "" if scale == "1" else f"{variable} / {scale}"
    return f"{variable} - {mean}" if scale == "1" else f"({variable} - {mean}) / {scale}"


def _record(spec: TensorSpec) -> dict[str, Any]:
    return vars(spec) | {"dtype": str(spec.dtype or "any").removeprefix("torch.")}
