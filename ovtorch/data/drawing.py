"""Predictions drawn on pictures. Small pictures are enlarged, and text and marks grow with large ones."""

import colorsys
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LEAST_SIDE = 256  # of the longer one
_PAPER, _INK = (28, 28, 32), (245, 245, 245)
_MOST_LINES, _MOST_LEGEND_ENTRIES, _MOST_NUMBERED_POINTS = 4, 24, 21
_TINT = 0.5
_VOID = 255
_FIRST_COLORS = (
    *((0, 0, 0), (230, 60, 60), (50, 200, 90), (60, 120, 255), (255, 215, 40), (215, 70, 225), (40, 215, 225)),
    *((255, 140, 30), (140, 90, 230), (180, 235, 70), (255, 160, 195), (160, 105, 50)),
)


def captioned(picture: Image.Image, text: str) -> Image.Image:
    """`picture` above a strip with the text."""
    picture = _enlarged(picture)
    font, width = _font_for(picture), max(picture.width, _LEAST_SIDE)
    lines = _wrapped(_legible(text), font, width - font.size)
    framed, pen, places = _above_strip(picture, font, len(lines))
    for line, place in zip(lines, places, strict=True):
        pen.text(place, line, _INK, font, anchor="lm")
    return framed


def with_points(picture: Image.Image, points: Sequence[Sequence[float]]) -> Image.Image:
    """`points` are x and y in the picture's pixels. A few are numbered from 0, and many are drawn smaller."""
    drawn = _enlarged(picture)
    _draw_points(drawn, points, drawn.width / picture.width, _font_for(drawn))
    return drawn


def _draw_points(drawn: Image.Image, points: Sequence[Sequence[float]], zoom: float, font: Any) -> None:
    pen, are_few = ImageDraw.Draw(drawn), len(points) <= _MOST_NUMBERED_POINTS
    radius, rim = font.size * (0.3 if are_few else 0.2), max(round(font.size / 14), 1)
    for index, (x, y) in enumerate((x * zoom, y * zoom) for x, y in points):
        if abs(x) < 2 * drawn.width and abs(y) < 2 * drawn.height:  # and so no NaN
            color = class_color(index + 1 if are_few else 2)
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), color, "black", rim)
            if are_few:
                pen.text((x + 1.5 * radius, y), str(index), _INK, font, "lm", stroke_width=rim, stroke_fill="black")


def with_boxes(picture: Image.Image, boxes: Sequence[Mapping[str, Any]]) -> Image.Image:
    """Each has its `box`, `label` and `index`, and may have a `score` and `keypoints`. The first is drawn on top."""
    drawn = _enlarged(picture)
    pen, font, zoom = ImageDraw.Draw(drawn), _font_for(drawn), drawn.width / picture.width
    font = _font(max(round(0.7 * font.size), 11))
    for each in reversed(boxes):
        color, (x1, y1, x2, y2) = class_color(each["index"] + 1), (edge * zoom for edge in each["box"])
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=color, width=round(font.size / 6))
        text = _legible(each["label"] + (f" {each['score']:.0%}" if "score" in each else ""))
        text = _shortened(text, font, drawn.width)
        width, height = font.getlength(text) + 4, 1.25 * font.size
        left, top = max(min(x1, drawn.width - width), 0), max(y1 - height, 0)
        pen.rectangle((left, top, left + width, top + height), color)
        pen.text((left + 2, top + height / 2), text, "black", font, "lm")
    for points in filter(None, (each.get("keypoints") for each in boxes)):
        visible = [(x, y) if min(sureness, default=1) > 0.5 else (math.nan, 0) for x, y, *sureness in points]
        _draw_points(drawn, visible, zoom, font)
    return drawn


def with_mask(picture: Image.Image, mask: np.ndarray, labels: Sequence[str]) -> Image.Image:
    """`picture` tinted by class, above a legend. Class 0 and values without a label, such as 255, aren't tinted."""
    picture, counts = _enlarged(picture), np.bincount(mask.ravel())[: len(labels)]
    values = range(int(mask.max()) + 1)
    colors = [(*class_color(value), round(255 * _TINT) if 0 < value < len(labels) else 0) for value in values]
    tint = Image.fromarray(np.array(colors, np.uint8)[mask]).resize(picture.size, Image.Resampling.NEAREST)
    picture.paste(tint, mask=tint)
    largest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LEGEND_ENTRIES)]
    return _with_legend(
        picture, {i: f"{labels[i]} ({_share(counts[i] / mask.size)})" for i in sorted(largest.tolist())}
    )


def side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    joined = Image.new("RGB", (sum(each.width for each in pictures), max(each.height for each in pictures)), _PAPER)
    for index, picture in enumerate(pictures):
        joined.paste(picture, (sum(each.width for each in pictures[:index]), 0))
    return joined


def mask_image(mask: np.ndarray) -> Image.Image:
    """An image whose values are the class indices. Up to 256 classes, a palette shows them in their colours."""
    image = Image.fromarray(mask)
    if mask.dtype == np.uint8:
        image.putpalette([level for index in range(_VOID) for level in class_color(index)] + [255, 255, 255])
    return image


@cache
def class_color(index: int) -> tuple[int, ...]:
    if index < len(_FIRST_COLORS):
        return _FIRST_COLORS[index]
    hue = index * 0.618034 % 1  # steps of the golden ratio keep neighbours far apart
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, 0.9 - index % 3 / 5, 1 - index % 2 / 4))


def _enlarged(picture: Image.Image) -> Image.Image:
    """A copy, by a whole factor and without smoothing, so that it shows the pixels that the model got."""
    factor = math.ceil(_LEAST_SIDE / max(picture.size))
    return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)


def _with_legend(picture: Image.Image, entries: dict[int, str]) -> Image.Image:
    font = _font_for(picture)
    room, indent, gap = max(picture.width, _LEAST_SIDE) - font.size, 1.3 * font.size, font.size
    placed, row, left = [], 0, 0.0
    for index, entry in entries.items():
        text = _shortened(_legible(entry), font, room - indent)
        if left and left + indent + font.getlength(text) > room:
            row, left = row + 1, 0
        placed.append((index, text, row, left))
        left += indent + font.getlength(text) + gap
    framed, pen, places = _above_strip(picture, font, row + 1)
    for index, text, row, left in placed:
        x, y, half = places[row][0] + left, places[row][1], 0.45 * font.size
        box = (x, y - half, x + 2 * half, y + half)
        pen.rectangle(box, class_color(index) if index else None, None if index else _INK, max(font.size // 14, 1))
        pen.text((x + indent, y), text, _INK, font, anchor="lm")
    return framed


def _above_strip(picture: Image.Image, font: Any, rows: int) -> tuple[Image.Image, Any, list[tuple[float, float]]]:
    """The picture on a larger sheet, a pen for that, and where each row of text has the middle of its left end."""
    width, step, margin = max(picture.width, _LEAST_SIDE), 1.4 * font.size, 0.3 * font.size
    sheet = Image.new("RGB", (width, picture.height + math.ceil(rows * step + 2 * margin)), _PAPER)
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    places = [(font.size / 2, picture.height + margin + (row + 0.5) * step) for row in range(rows)]
    return sheet, ImageDraw.Draw(sheet), places


def _font_for(picture: Image.Image) -> Any:
    return _font(max(round(math.sqrt(picture.width * picture.height) / 32), 15))


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def _wrapped(text: str, font: Any, room: float) -> list[str]:
    lines: list[str] = []
    for word in text.split(" "):
        if lines and (len(lines) == _MOST_LINES or font.getlength(f"{lines[-1]} {word}") <= room):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [_shortened(line, font, room) for line in lines]


def _shortened(text: str, font: Any, room: float) -> str:
    """Cut in the middle, since the end often holds a score."""
    short, kept = text, min(len(text) // 2, 200)
    while kept > 1 and font.getlength(short) > room:
        kept -= 1
        short = f"{text[:kept]}…{text[-kept:]}"
    return short


def _legible(text: str) -> str:
    """Pillow's font has little more than ASCII. Other letters lose their accents, or are spelled by their code."""
    return "".join(map(_stand_in, unicodedata.normalize("NFC", text)))


@cache
def _stand_in(character: str) -> str:
    decomposed = unicodedata.normalize("NFKD", character)
    bare = "".join(each for each in decomposed if not unicodedata.combining(each))
    if latin := re.match(r"LATIN (\w+) (?:LETTER|LIGATURE) (?:DOTLESS )?(\w\w?)\b", unicodedata.name(character, "")):
        bare = latin[2] if latin[1] == "CAPITAL" else latin[2].lower()  # a stroke, as in ø, doesn't decompose
    found = (text for text in (character, bare, character.casefold()) if all(map(_has_glyph, text)))
    return next(found, ascii(character)[1:-1])


def _has_glyph(character: str) -> bool:
    font = _font(15)
    return character.isprintable() and bytes(font.getmask(character)) != bytes(font.getmask("\uffff"))


def _share(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"
