"""The image processors of transformers, from their preprocessor_config.json and back."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ovtorch.data.resampling import PILLOW_FILTERS
from ovtorch.ir.errors import IRError, gist

# Older files give a size as one number. For these processors it is the shortest edge, and for the rest a square.
_BY_SHORTEST_EDGE = (
    "Bit", "ChineseCLIP", "CLIP", "ConditionalDetr", "ConvNext", "DeformableDetr", "Detr", "Levit", "MobileNetV1",
    "MobileNetV2", "MobileViT", "PoolFormer", "Yolos",
)  # fmt: skip
# What a processor does where its file is silent. Files that transformers writes today leave little out.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Beit": {"resample": 3},
    "Bit": {"resample": 3, "do_center_crop": True},
    "CLIP": {"resample": 3, "do_center_crop": True},
    "ConvNext": {"resample": 3, "crop_pct": 0.875},
    "DeiT": {"resample": 3, "do_center_crop": True},
    "EfficientNet": {"resample": 3, "include_top": True},
    "Levit": {"resample": 3, "do_center_crop": True},
    "MobileNetV1": {"do_center_crop": True},
    "MobileNetV2": {"do_center_crop": True},
    "MobileViT": {"resample": 3, "do_center_crop": True, "do_flip_channel_order": True, "do_normalize": False},
    "PoolFormer": {"resample": 3, "do_center_crop": True, "crop_pct": 0.9},
    "RTDetr": {"do_normalize": False},
    "Siglip": {"resample": 3},
    "Swin2SR": {"do_normalize": False, "do_resize": False},
}
_CONVNEXT_STRETCHES_FROM = 384


def settings(config: Mapping[str, Any]) -> dict[str, Any]:
    if not config:
        return {}
    family = _family(config)
    config = _DEFAULTS.get(family, {}) | {key: value for key, value in config.items() if value is not None}
    try:
        if "unreadable" in config:
            raise ValueError(config["unreadable"])
        filters = {int(code): name for name, code in PILLOW_FILTERS.items()}
        resampling = {"resizer": "transformers", "interpolation": filters[config.get("resample", 2)]}
        return {"layout": "NCHW"} | resampling | _values(config, family) | _geometry(config, family)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise IRError(
            f"cannot follow the preprocessor_config.json that came with the model ({gist(error)}). "
            "Mend or remove it, and load the model again."
        ) from None


def config_for(image: Mapping[str, Any], old: Mapping[str, Any]) -> Mapping[str, Any]:
    """For a processor that makes images in this format: `old` if it does, and nothing if no processor can."""
    if _agrees(stated := settings(old), image):
        return old
    size, resize = image["size"], image["resize"]
    cuts_oblong = (
        size and resize == "crop" and size[0] != size[1] and not (image["crop_fraction"] or image["only_crops"])
    )
    if not size or resize not in ("stretch", "crop") or cuts_oblong:
        return {}
    geometry = _geometry_entries(image)
    family = "CLIP" if resize == "crop" else "DeiT" if geometry["do_center_crop"] else "ViT"
    mean, std = ([value / 255 for value in _each_channel(image, name)] for name in ("mean", "scale"))
    values = {"rescale_factor": 1 / 255, "do_normalize": True, "image_mean": mean, "image_std": std}
    if image["color"] == "BGR":  # only MobileViT's reverses the channels, and it can't normalise
        if family != "CLIP" or any(mean) or len(set(std)) > 1:
            return {}
        family, values = "MobileViT", {"rescale_factor": 1 / image["scale"][0], "do_normalize": False}
    common = {"do_rescale": True, "resample": int(PILLOW_FILTERS.get(image["interpolation"], 2))} | geometry | values
    # One that only stretches keeps its class, which may also decode the model's outputs.
    only_stretches = stated.get("resize") == "stretch" and not stated.get("crop_fraction")
    may_stay = only_stretches and family == "ViT" and _family(old) not in _BY_SHORTEST_EDGE
    if may_stay and _agrees(settings(own := {**old, **common}), image):
        return own
    return common | {"image_processor_type": f"{family}ImageProcessor"}


def _geometry_entries(image: Mapping[str, Any]) -> dict[str, Any]:
    size, fraction = dict(zip(("height", "width"), image["size"], strict=True)), image["crop_fraction"] or 1
    resized = {name: round(side / fraction) for name, side in size.items()}
    resized = {"shortest_edge": max(resized.values())} if image["resize"] == "crop" else resized
    crop = {"do_center_crop": True, "crop_size": size} if resized != size else {"do_center_crop": False}
    return {"do_resize": not image["only_crops"], "size": resized} | crop


def _agrees(stated: Mapping[str, Any], image: Mapping[str, Any]) -> bool:
    """Whether a processor with these settings makes the tensors of this format, up to rounding."""
    stated = {"channels": image["channels"], "crop_fraction": None, "only_crops": False, **stated}
    if "mean" not in stated or image["color"] not in (stated["color"], "gray"):
        return False
    numbers = ([*_each_channel(each, "mean"), *_each_channel(each, "scale")] for each in (stated, image))
    if not all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(*numbers, strict=False)):
        return False
    if not (stated.get("size") and image["size"]):
        return stated.get("size") == image["size"]
    return stated["resize"] == image["resize"] and _geometry_entries(stated) == _geometry_entries(image)


def _each_channel(image: Mapping[str, Any], name: str) -> list[float]:
    return (list(image[name]) * image["channels"])[: image["channels"]]


def _family(config: Mapping[str, Any]) -> str:
    name = config.get("image_processor_type") or config.get("feature_extractor_type")
    return re.sub("(ImageProcessor|FeatureExtractor).*", "", str(name))


def _values(config: Mapping[str, Any], family: str) -> dict[str, Any]:
    flips = config.get("do_flip_channel_order", False)
    color = {"color": "BGR" if flips else "RGB"}
    mean, std = _floats(0), _floats(1)
    if config.get("do_normalize", True):
        if family != "ViT" and not {"image_mean", "image_std"} <= config.keys():
            return color
        mean, std = (_floats(config.get(key, 0.5)) for key in ("image_mean", "image_std"))
    if config.get("include_top"):  # EfficientNet's then divides by the deviation once more
        std = tuple(a * b for a, b in zip(std * 3, _floats(config["image_std"]), strict=False))
    step = float(config.get("rescale_factor", 1 / 255)) if config.get("do_rescale", True) else 1.0
    offset = 1.0 if config.get("rescale_offset") and config.get("do_rescale", True) else 0.0
    return color | {"mean": tuple((each + offset) / step for each in mean), "scale": tuple(each / step for each in std)}


def _geometry(config: Mapping[str, Any], family: str) -> dict[str, Any]:
    size = config.get("size") if config.get("do_resize", True) else None
    if isinstance(size, int) and family in _BY_SHORTEST_EDGE:
        size = {"shortest_edge": size, "longest_edge": config.get("max_size")}
    crop = _sides(config.get("crop_size")) if config.get("do_center_crop") else None
    share = {"Levit": 0.875, "PoolFormer": config.get("crop_pct")}.get(family) or 1
    if isinstance(size, dict) and size.get("shortest_edge"):
        edge = _side(size["shortest_edge"])
        if family == "ConvNext":
            if edge >= _CONVNEXT_STRETCHES_FROM:
                return {"size": (edge, edge), "resize": "stretch"}
            crop, share = (edge, edge), config["crop_pct"]
        if crop is None:
            return {"edges": (edge, size.get("longest_edge") and _side(size["longest_edge"]))}
        return {"size": crop, "resize": "crop", "crop_fraction": max(crop) / int(edge / share)}
    if (sides := _sides(size)) is None:
        return {"size": crop, "resize": "crop", "only_crops": True} if crop else {}
    if crop and family == "PoolFormer":
        return {"size": crop, "resize": "crop", "crop_fraction": max(crop) / int(max(sides) / share)}
    return {"size": crop or sides, "resize": "stretch", "crop_fraction": crop[0] / sides[0] if crop else None}


def _sides(size: Any) -> tuple[int, int] | None:
    if isinstance(size, dict):
        return (_side(size["height"]), _side(size["width"])) if size.get("height") else None
    if isinstance(size, list):
        return _side(size[0]), _side(size[1])
    return None if size is None else (_side(size), _side(size))


def _side(value: Any) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{value!r} is no size")
    return value


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(map(float, values if isinstance(values, list) else [values]))
