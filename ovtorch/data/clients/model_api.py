"""OpenVINO Model API, which runs the files of Geti and OTX by the entries of their model_info."""

import re
from collections.abc import Mapping
from typing import Any

from ovtorch.data.images import LEVELS_PER_STEP
from ovtorch.data.normalization import color_order_of
from ovtorch.data.resampling import WITH_LOW_PASS
from ovtorch.ir.errors import IRError

RESIZE_TYPES = {"standard": "stretch", "crop": "crop", "fit_to_window": "pad", "fit_to_window_letterbox": "letterbox"}
_INTERPOLATIONS = ("linear", "cubic", "nearest")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_FULL_RANGE = {"u8": 255.0, "u16": 65535.0, "i16": 32767.0, "f32": 1.0}
_LETTERBOX = {"resize_type": "fit_to_window_letterbox"}
_YOLO = _LETTERBOX | {"pad_value": "114", "scale_values": "255", "reverse_input_channels": "True"}
_DEFAULTS = {"resize_type": "standard", "reverse_input_channels": "", "scale_values": "1"}
_DEFAULTS_BY_TYPE = {
    "yolo": _LETTERBOX,
    "yolov4": _LETTERBOX,
    "yolov3-onnx": _LETTERBOX,
    "yolov5": _YOLO,
    "yolov8": _YOLO,
    "yolo11": _YOLO,
    "yolo-seg": _YOLO | {"reverse_input_channels": ""},
}
_INTENSITY_NUMBERS = (
    "max_value", "min_value", "scale_factor", "window_center", "window_width", "percentile_low", "percentile_high",
)  # fmt: skip


def is_true(text: object) -> bool:
    return str(text).lower() in ("true", "yes", "1")


def numbers(text: object) -> tuple[float, ...]:
    return tuple(map(float, _NUMBER.findall(text))) if isinstance(text, str) else ()


def describes_images(info: Mapping[str, Any]) -> bool:
    """Whether the file was set up for Model API. A model_type that stands alone may be no more than a label."""
    return "model_type" in info and bool(image_entries(info) or str(info["model_type"]).lower() in _DEFAULTS_BY_TYPE)


def with_defaults(info: Mapping[str, Any]) -> dict[str, Any]:
    """With what Model API takes for the entries that are missing, which depends on the model_type."""
    return _DEFAULTS | _DEFAULTS_BY_TYPE.get(str(info["model_type"]).lower(), {}) | dict(info)


def geometry(info: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if resize := RESIZE_TYPES.get(str(info.get("resize_type"))):
        settings |= {"resize": resize, "resizer": "model_api", "interpolation": "linear", "crop_fraction": None}
    if (mode := str(info.get("interpolation_mode")).lower()) in _INTERPOLATIONS and resize != "crop":
        settings["interpolation"] = mode  # its crop is always linear
    if pad := numbers(info.get("pad_value")):
        settings["pad_value"] = pad[0] / _levels_per_step(info.get("input_dtype"))
    size = (*numbers(info.get("orig_height")), *numbers(info.get("orig_width")))
    if len(size) == 2 and min(size) >= 1:
        settings["size"] = tuple(map(int, size))
    return settings


def colors(info: Mapping[str, Any], mean_in_graph: tuple[float, ...], graph_reverses: bool) -> dict[str, Any]:
    """Model API is meant to be handed BGR. OTX hands it RGB, which shows in an unreversed mean in that order."""
    if is_true(info.get("intensity_repeat_channels")):
        return {"color": "gray"}
    if "reverse_input_channels" not in info:
        return {}
    reverses = is_true(info["reverse_input_channels"])
    order = color_order_of(numbers(info.get("mean_values"))) or color_order_of(mean_in_graph)
    if order and info["reverse_input_channels"] and not (reverses or graph_reverses):
        handed = order
    else:
        handed = "RGB" if "otx_version" in info and order is None else "BGR"
    swaps = reverses and not graph_reverses and not is_true(info.get("embedded_processing"))
    return {"client_color": handed, "color": handed[::-1] if swaps else handed}


def values(info: Mapping[str, Any], *, has_fixed_size: bool) -> dict[str, Any]:
    """The mean and scale for pixels from 0 to 255, with the linear part of the intensity mode folded in."""
    mean, scale = numbers(info.get("mean_values")), numbers(info.get("scale_values"))
    mode, dtype = info.get("intensity_mode", "none"), str(info.get("input_dtype", "u8"))
    if not (mean or scale) and mode == "none" and dtype == "u8":
        return {}
    given = {name: found[0] for name in _INTENSITY_NUMBERS if (found := numbers(info.get(f"intensity_{name}")))}
    step, settings = _levels_per_step(dtype), dict[str, Any](client_dtype=dtype)
    low, span = 0.0, 1.0  # the mode maps the raw values from `low` to `low + span` onto 0 to 1
    if mode == "scale_to_unit":
        span = given.get("max_value", _FULL_RANGE.get(dtype, 255.0))
        if dtype == "f32" and span == 1:  # float images from 0 to 1 are loaded as 0 to 255
            step, settings["client_dtype"] = 1 / 255, "unit"
    elif mode == "window" and {"window_center", "window_width"} <= given.keys():
        low, span = given["window_center"] - given["window_width"] / 2, given["window_width"]
        settings["clip"] = (low / step, (low + span) / step)
    elif mode == "range_scale" and (factor := given.get("scale_factor", 1.0)) > 0:
        low = given.get("min_value", 0.0) / factor
        span = given.get("max_value", 1e9) / factor - low
        settings["clip"] = (low / step, (low + span) / step)
    elif mode == "percentile":
        if not has_fixed_size:  # at a fixed size it puts its preprocessing into the graph, and leaves this mode out
            settings["percentiles"] = (given.get("percentile_low", 1.0), given.get("percentile_high", 99.0))
            span = 255 * step
    elif mode not in ("none", "None", ""):
        raise IRError(f"the intensity_mode {mode!r} in the file's model_info is unknown or incomplete. Mend it there.")
    return settings | {
        "mean": tuple((low + each * span) / step for each in mean or (0.0,)),
        "scale": tuple(each * span / step for each in scale or (1.0,)),
    }


def embedded_values(info: Mapping[str, Any]) -> dict[str, Any]:
    """For a graph that holds its own preprocessing, and so takes an image's raw values."""
    found = values(info, has_fixed_size=True)
    dtype = found.get("client_dtype", "u8")
    return {"client_dtype": dtype, "mean": (0.0,), "scale": (1 / _levels_per_step(dtype),)}


def entries(image: Mapping[str, Any], info: Mapping[str, Any]) -> dict[str, str | None]:
    """The changes to `info` with which Model API feeds images in this described format. None removes an entry."""
    if is_true(info.get("embedded_processing")) and embedded_values(info).items() <= image.items():
        return {}  # it applies none of them, and they describe the graph
    step = _levels_per_step(image["client_dtype"])
    low, span = 0.0, 1 / step
    intensity: dict[str, Any] = dict.fromkeys(("mode", *_INTENSITY_NUMBERS))
    if image["clip"]:
        low, span = image["clip"][0], image["clip"][1] - image["clip"][0]
        intensity |= {"mode": "window", "window_center": (low + span / 2) * step, "window_width": span * step}
    elif image["percentiles"]:
        span = 255.0
        intensity |= dict(zip(("percentile_low", "percentile_high"), image["percentiles"], strict=True))
        intensity["mode"] = "percentile"
    is_grey = image["color"] == "gray"
    interpolation = image["interpolation"] if image["interpolation"] in _INTERPOLATIONS else "linear"
    height, width = image["size"] or (None, None)
    found = {f"intensity_{name}": value for name, value in intensity.items()} | {
        "intensity_repeat_channels": True if is_grey and image["channels"] == 3 else None,
        "input_dtype": {"u8": None, "unit": "f32"}.get(image["client_dtype"], image["client_dtype"]),
        "embedded_processing": None,
        "mean_values": " ".join(f"{(each - low) / span:.9g}" for each in image["mean"]),
        "scale_values": " ".join(f"{each / span:.9g}" for each in image["scale"]),
        "reverse_input_channels": not is_grey and image["color"] != image["client_color"],
        "resize_type": next(name for name, resize in RESIZE_TYPES.items() if resize == image["resize"]),
        "interpolation_mode": interpolation.upper(),
        "pad_value": round(image["pad_value"] * step),
        "orig_height": height,
        "orig_width": width,
    }
    return {key: None if value is None else str(value) for key, value in found.items()}


def cannot_feed(image: Mapping[str, Any], info: Mapping[str, Any], *, has_fixed_size: bool) -> str | None:
    """Why Model API can't feed this described format, and what to do about it. `info` is that of the original file."""
    if image["channels"] == 1:
        return "Model API runs no model with one input channel. Feed this one through the runtime itself."
    if image["percentiles"] and has_fixed_size:
        return "Model API applies percentiles only at an open size. Spread each image's levels yourself."
    is_changed = "option" in (image["sources"]["resize"], image["sources"]["size"])
    is_oblong = bool(image["size"]) and len(set(image["size"])) > 1
    limits = {
        "doesn't resize for an input of open size": not has_fixed_size and (image["size"] or image["edges"]),
        "resizes without a low-pass": image["resizer"] in WITH_LOW_PASS and image["interpolation"] != "nearest",
        "can't keep a central share of the image": image["crop_fraction"] not in (None, 1) or image["only_crops"],
        "leaves resizing to this file's own layers": is_true(info.get("embedded_processing")) and is_changed,
        "crops another piece": image["resize"] == "crop" and is_oblong and image["resizer"] != "model_api",
    }
    reason = next((reason for reason, applies in limits.items() if applies), None)
    return reason and f"Model API {reason}. Resize each image as `ovtorch info` describes before you hand it over."


def image_entries(info: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that decide how an image is fed."""
    starts = (
        "intensity_",
        "input_dtype",
        "embedded_",
        "mean_",
        "scale_",
        "reverse_",
        "resize_",
        "interpolation_",
        "pad_",
    )
    return {key: text for key, text in info.items() if key.startswith((*starts, "orig_"))}


def _levels_per_step(dtype: object) -> float:
    """How many of the raw levels that Model API is handed make one level from 0 to 255."""
    return {"u16": LEVELS_PER_STEP, "i16": LEVELS_PER_STEP, "unit": 1 / 255}.get(str(dtype), 1)
