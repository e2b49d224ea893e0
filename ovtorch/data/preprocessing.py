"""What a file tells about the pixels that it expects, and what is assumed where it is silent.

Two kinds of metadata look alike and mean the opposite. A converter's parameters (`mean_values`, `scale_values`,
`reverse_input_channels`) record what it built into the graph, so the model takes plain BGR pixels. The same keys
under `model_info` tell the application what to do to such pixels first.
"""

from collections.abc import Mapping
from typing import Any

import torch

from ovtorch.data.clients import model_api, transformers, ultralytics
from ovtorch.data.clients.model_api import is_true, numbers
from ovtorch.data.images import LEVELS_PER_STEP
from ovtorch.data.normalization import IMAGENET_MEAN, IMAGENET_STD, Normalization, color_order_of, is_for_plain_pixels
from ovtorch.graph.detectors.heads import Yolo
from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.model_info import looks_like_imagenet, section_of
from ovtorch.graph.sidecars import IMAGE_FORMAT, IMAGE_PROCESSOR, ULTRALYTICS, recorded
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule

PLAIN_PIXELS = {"mean": (0.0,), "scale": (1.0,)}
UNIT_RANGE = {"mean": (0.0,), "scale": (255.0,)}
_NOTHING = Normalization((0.0,), (1.0,), False)


def stated_settings(
    model: IRModule, spec: TensorSpec, channels: int, in_graph: Normalization | None, *, has_fixed_size: bool
) -> dict[str, Any]:
    """The settings of an `ImageFormat` that follow from the file. Each source overrides those before it."""
    metadata, inside = model.metadata, in_graph or _NOTHING
    info = section_of(metadata, "model_info")
    converter = {**section_of(metadata, "cli_parameters"), **section_of(metadata, "conversion_parameters")}
    is_early = _is_from_first_release(metadata)

    def by_model_api(entries: Mapping[str, Any]) -> dict[str, Any]:
        found = model_api.geometry(entries) | model_api.colors(entries, inside.mean, inside.reverses_channels)
        return found | model_api.values(entries, has_fixed_size=has_fixed_size)

    settings: dict[str, Any] = {}
    if is_true(converter.get("reverse_input_channels")) or inside.reverses_channels:
        settings["color"] = "BGR"
    elif order := color_order_of(inside.mean):
        settings["color"] = order
    if is_early:
        read_then = ("mean_values", "scale_values", "resize_type", "orig_height", "orig_width")
        swaps = is_true(info["reverse_input_channels"]) and not is_true(info.get("embedded_processing"))
        color = "RGB" if swaps and not inside.reverses_channels else "BGR"
        settings |= by_model_api({key: info.get(key) for key in read_then}) | {"color": color, "resizer": "pillow"}
    else:
        beside = transformers.settings(recorded(metadata, IMAGE_PROCESSOR))
        beside |= ultralytics.settings(recorded(metadata, ULTRALYTICS), info, model.outputs)
        if settings.get("color") == "BGR":  # the graph was changed after those were written
            beside.pop("color", None)
        is_for_model_api = (
            model_api.describes_images(info) and channels == 3 and not beside
        )  # it can't run a grey model
        settings |= beside | by_model_api(model_api.with_defaults(info) if is_for_model_api else info)

    if is_true(info.get("embedded_processing")) and not is_early:
        return _for_embedded_processing(settings, info, has_fixed_size)
    is_built_in = (
        is_true(info.get("embedded_processing"))
        or spec.dtype == torch.uint8
        or inside.takes_plain_pixels
        or any(numbers(converter.get(key)) for key in ("mean_values", "scale_values", "scale"))
    )
    if is_built_in and ("mean" not in settings or is_for_plain_pixels(settings["mean"], settings["scale"])):
        settings |= PLAIN_PIXELS
    if spec.dtype == torch.uint16 and "client_dtype" not in settings:
        settings |= {"mean": (0.0,), "scale": (1 / LEVELS_PER_STEP,), "client_dtype": "u16"}
    return settings


def assumed_settings(model: IRModule, channels: int, in_graph: Normalization | None) -> dict[str, Any]:
    """The custom of the file's tools: a YOLO's, plain BGR pixels for Model API and Model Optimizer, else RGB to 1."""
    metadata, graph = model.metadata, blueprint_of(model).graph
    if isinstance(blueprint_of(model).detector, Yolo):
        return ultralytics.DETECTOR
    is_for_model_api = channels == 3 and "model_type" in section_of(metadata, "model_info")
    if is_for_model_api or "MO_version" in metadata or "cli_parameters" in metadata or graph.version == 10:
        return {"color": "BGR", **PLAIN_PIXELS, "resize": "stretch"}
    normalizes = in_graph is not None and (in_graph.mean, in_graph.scale) != (_NOTHING.mean, _NOTHING.scale)
    is_imagenet = channels == 3 and not normalizes and looks_like_imagenet(graph)
    scaling = {"mean": IMAGENET_MEAN, "scale": IMAGENET_STD} if is_imagenet else UNIT_RANGE
    return {"color": "RGB", **scaling, "resize": "stretch"}


def _for_embedded_processing(settings: dict[str, Any], info: Mapping[str, Any], has_fixed_size: bool) -> dict[str, Any]:
    """The graph resizes too. An image that is resized in the same way first passes through that, and fits a batch."""
    settings = settings | model_api.embedded_values(info) | {"clip": None, "percentiles": None}
    if has_fixed_size:
        return settings | {"resize": "stretch"} if "input_frame_height" in info else settings
    crops_again = settings.get("resize") == "crop" and len(set(settings.get("size", ()))) == 2
    return settings | {"size": None, "resize": "stretch"} if crops_again else settings


def _is_from_first_release(metadata: Mapping[str, Any]) -> bool:
    """Whether ovtorch 0.1 tuned the file. It left no record, and trained on Pillow's resizing whatever the client did.

    It wrote these entries in this order, where OpenVINO sorts them. Once sorted, they still lack a model_type.
    """
    info = section_of(metadata, "model_info")
    written = ("mean_values", "scale_values", "reverse_input_channels", "resize_type")
    if recorded(metadata, IMAGE_FORMAT) or not info.keys() >= set(written):
        return False
    is_its_spelling = info["reverse_input_channels"] in ("True", "False") and "." in str(info["scale_values"])
    is_its_order = " ".join(written) in " ".join(info)
    return is_its_spelling and (is_its_order or ("orig_height" in info and "model_type" not in info))
