"""A task's charts, cut down to what a page can show and laid out for its SVG."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.tasks.charts import Confusion, Plot

_MOST_CLASSES, _MOST_MISTAKES = 24, 10
_MOST_SERIES, _MOST_POINTS = 10, 3000
WIDTH, HEIGHT = 460, 300  # of a plot's area


class Cell(NamedTuple):
    row: int
    column: int
    examples: int
    share: float  # of the row's examples


@dataclass(frozen=True)
class Matrix:
    classes: int  # in all, of which `labels` may be only some
    labels: list[str]
    cells: list[Cell]
    mistakes: list[tuple[str, str, int]]  # the commonest: actual, predicted and how often


@dataclass(frozen=True)
class Drawing:
    """Coordinates are those of the plot's area, from its top left corner."""

    plot: Plot
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: dict[str, list[list[float]]]
    remark: str


def matrix_of(confusion: Confusion) -> Matrix:
    """Of many classes, those in the commonest mistakes are shown."""
    counts, labels = confusion.counts, confusion.labels
    pairs = counts.nonzero()
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    pairs = pairs[counts[pairs[:, 0], pairs[:, 1]].argsort(descending=True, stable=True)]
    kept = sorted(list(dict.fromkeys([*pairs.flatten().tolist(), *range(len(labels))]))[:_MOST_CLASSES])
    shown, totals = counts[kept][:, kept], counts[kept].sum(1)
    cells = [Cell(i, j, int(shown[i, j]), float(shown[i, j] / totals[i])) for i, j in shown.nonzero().tolist()]
    mistakes = [(labels[i], labels[j], int(counts[i, j])) for i, j in pairs[:_MOST_MISTAKES].tolist()]
    return Matrix(len(labels), [labels[index] for index in kept], cells, mistakes)


def drawing_of(plot: Plot) -> Drawing | None:
    """None if it has no finite point."""
    series = {
        name: torch.stack([x.double(), y.double()], 1) for name, (x, y) in list(plot.series.items())[:_MOST_SERIES]
    }
    series = {name: kept for name, points in series.items() if len(kept := points[points.isfinite().all(1)])}
    if not series:
        return None
    low, high = torch.cat(list(series.values())).aminmax(dim=0)
    if not plot.joined:  # so that the diagonal is one
        low, high = low.min().expand(2), high.max().expand(2)
    xs, ys = (_ticks(float(start), float(stop)) for start, stop in zip(low, high, strict=True))
    corner = low.new_tensor([xs[0], ys[-1]])
    gain = low.new_tensor([WIDTH / (xs[-1] - xs[0]), HEIGHT / (ys[0] - ys[-1])])
    thinned = {name: _thinned(points, _MOST_POINTS // len(series), plot.joined) for name, points in series.items()}
    count, total = (sum(map(len, each.values())) for each in (thinned, series))
    remarks = [f"The first {_MOST_SERIES} of {len(plot.series)} series."] if len(plot.series) > _MOST_SERIES else []
    remarks += [f"{count:,} of {total:,} points, with the largest errors."] if count < total and not plot.joined else []
    return Drawing(
        plot,
        [(round(WIDTH * index / (len(xs) - 1), 1), f"{tick:g}") for index, tick in enumerate(xs)],
        [(round(HEIGHT - HEIGHT * index / (len(ys) - 1), 1), f"{tick:g}") for index, tick in enumerate(ys)],
        {name: ((points - corner) * gain).round(decimals=1).tolist() for name, points in thinned.items()},
        " ".join(remarks),
    )


def _thinned(points: Tensor, most: int, joined: bool) -> Tensor:
    """Evenly along a curve, or from the smallest error to the largest, so that the ends stay."""
    if len(points) <= most:
        return points
    ordered = points if joined else points[(points[:, 0] - points[:, 1]).abs().argsort()]
    return ordered[torch.linspace(0, len(points) - 1, most, dtype=torch.float64).round().long()]


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    if math.isclose(low, high, rel_tol=1e-5, abs_tol=1e-30):
        low, high = (0, 1) if 0 <= low <= 1 else (low - abs(low) / 2, high + abs(high) / 2)
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * power for factor in (1, 2, 5, 10) if 6 * factor * power >= high - low)
    return [index * step for index in range(math.floor(low / step + 1e-4), math.ceil(high / step - 1e-4) + 1)]
