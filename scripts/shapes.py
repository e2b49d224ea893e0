"""Pictures of shapes with known boxes and corners, and data sets of them in the YOLO format."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml
from PIL import Image, ImageDraw

Example = tuple[Image.Image, list[tuple[int, np.ndarray]]]
"""A picture, and for each object its class and the points of its outline in pixels."""

_SMOOTHING = 4  # pictures are drawn so many times as large
_RADII = (0.1, 0.24)  # as shares of the shorter side
_CORNERS = {"triangle": 3, "square": 4, "circle": 40}
_ARROW = np.array([[1, 0], [-0.8, 0.7], [-0.3, 0], [-0.8, -0.7]])  # tip, right wing, notch, left wing


def outline(name: str) -> np.ndarray:
    """Points within the unit circle."""
    if name == "arrow":
        return _ARROW
    count = _CORNERS.get(name, 10)
    angles, radii = np.arange(count) * 2 * math.pi / count, np.resize([1, 0.45] if name == "star" else [1], count)
    return np.stack([np.cos(angles), np.sin(angles)], 1) * radii[:, None]


def scatter(
    generator: np.random.Generator, size: tuple[int, int], most: int, radii: tuple[float, float] = _RADII
) -> list[tuple[np.ndarray, float]]:
    """The centres and radii of up to so many discs that hardly overlap, and now and then of none."""
    discs: list[tuple[np.ndarray, float]] = []
    for _ in range(generator.integers(1, most + 1) if generator.random() > 0.05 else 0):
        radius = generator.uniform(*radii) * min(size)
        centre = generator.uniform(radius, np.array(size) - radius)
        if all(np.hypot(*(centre - other)) > 0.9 * (radius + reach) for other, reach in discs):
            discs.append((centre, radius))
    return discs


def shapes(
    generator: np.random.Generator, names: Sequence[str], size: tuple[int, int], radii: tuple[float, float] = _RADII
) -> Example:
    """Bright shapes at any angle on a dark ground. `size` is the width and height."""
    picture = Image.new("RGB", [_SMOOTHING * side for side in size], tuple(generator.integers(20, 110, 3).tolist()))
    objects = []
    for centre, radius in scatter(generator, size, 4, radii):
        kind, angle = int(generator.integers(len(names))), generator.uniform(0, 2 * math.pi)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        points = outline(names[kind]) @ turn * radius + centre
        ImageDraw.Draw(picture).polygon((points * _SMOOTHING).tolist(), tuple(generator.integers(130, 256, 3).tolist()))
        objects.append((kind, points))
    return picture.reduce(_SMOOTHING), objects


def write_data(
    folder: Path,
    names: Sequence[str],
    counts: Mapping[str, int],
    example: Callable[[np.random.Generator], Example],
    flips: Sequence[int] = (),
    suffix: str = ".png",
) -> Path:
    """Returns the data.yaml. With `flips`, the points of the outlines are keypoints."""
    generator = np.random.default_rng(list(" ".join(names).encode()))
    for split, count in counts.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            picture, objects = example(generator)
            picture.save(folder / "images" / split / f"{split}{index}{suffix}", quality=95)
            lines = (_line(kind, points / picture.size, with_keypoints=bool(flips)) for kind, points in objects)
            (folder / "labels" / split / f"{split}{index}.txt").write_text("".join(lines))
    config = {split: f"images/{split}" for split in counts} | {"names": list(names)}
    config |= {"kpt_shape": [len(flips), 3], "flip_idx": list(flips)} if flips else {}
    (folder / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder / "data.yaml"


def _line(kind: int, points: np.ndarray, *, with_keypoints: bool) -> str:
    low, high = points.min(0), points.max(0)
    keypoints = "".join(f" {x:.4f} {y:.4f} 2" for x, y in points) if with_keypoints else ""
    return " ".join([str(kind), *(f"{number:.4f}" for number in (*(low + high) / 2, *high - low))]) + keypoints + "\n"
