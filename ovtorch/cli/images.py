"""The options that override what a file tells about its images."""

import math
import re
from typing import Annotated, Any

import typer

from ovtorch.ir.errors import IRError


def _option(description: str, metavar: str) -> Any:
    return typer.Option(
        help=description, metavar=metavar, rich_help_panel="Images (see `ovtorch info` for the defaults)"
    )


Size = Annotated[str | None, _option("The height and width, such as 224 or 224x320.", "HxW")]
Layout = Annotated[str | None, _option("The order of the input's axes.", "NCHW|NHWC")]
Color = Annotated[str | None, _option("The order of the channels.", "RGB|BGR")]
Mean = Annotated[str | None, _option("Subtracted from pixels of 0 to 255: one number, or one per channel.", "A,B,C")]
Scale = Annotated[str | None, _option("What the pixels are then divided by.", "A,B,C")]
Resize = Annotated[str | None, _option("How images get to that size: stretch, crop, pad or letterbox.", "HOW")]


def image_settings(
    size: str | None, layout: str | None, color: str | None, mean: str | None, scale: str | None, resize: str | None
) -> dict[str, Any]:
    return {
        "size": size and _size(size),
        "layout": layout and layout.upper(),
        "color": color and color.upper(),
        "mean": mean and _numbers("--mean", mean),
        "scale": scale and _numbers("--scale", scale),
        "resize": resize and resize.lower(),
    }


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX,]\s*([1-9]\d*)\s*)?", text)):
        raise IRError(f"--size takes a height and width such as 224x320, or one number for both, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise IRError(f"{option} takes one number or one for each channel, such as 127.5,127.5,127.5, not {text!r}.")
    return numbers
