"""Pooling over regions of feature maps, as bags of pixels that `embedding_bag` reduces for all channels at once.

Features are [maps, channels, height, width], points are (x, y) along the first axis, and results are [bins, channels].
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.kernels.boxes import rotate


def align(
    features: Tensor,
    maps: Tensor,
    start: Tensor,
    size: Tensor,
    bins: tuple[int, int],
    samples: int,
    mode: str = "avg",
    pose: Tensor | None = None,
) -> Tensor:
    """ROI align for regions with a `start` and a `size`, into [regions, channels, *bins].

    Each bin has `samples` points per axis, or about one per pixel for 0. A `pose` of (x, y, angle) for each region
    turns its points about the origin and then moves them.
    """
    shape = (start.shape[1], *bins)
    step = (size / size.new_tensor(bins[::-1])[:, None])[..., None, None].expand(2, *shape)
    origin = (start[..., None, None] + bin_grid(*bins, start) * step).flatten(1)
    step = step.flatten(1)
    counts = torch.full_like(step, samples, dtype=torch.long) if samples else step.ceil().long().clamp(min=0)
    owner, cells, lengths = _cells(counts)
    points = _at(origin, owner) + _at(step / counts.clamp(min=1), owner) * (cells + 0.5)
    region = owner // (bins[0] * bins[1])
    if pose is not None:
        points = rotate(points[0], points[1], pose[2, region]) + _at(pose[:2], region)
    indices, weights = bilinear_taps(features, maps[region], points, inside(features, points, margin=1))
    if mode == "max":
        values = weighted_sum(features, indices, weights)
        pooled = _reduce(values, torch.arange(len(values), device=values.device), lengths, "max").clamp(min=0)
    else:
        pooled = _reduce(_pixels(features), indices.flatten(), 4 * lengths, "sum", weights / lengths[owner, None])
    return by_region(pooled, shape)


def pool_windows(features: Tensor, maps: Tensor, start: Tensor, end: Tensor, mode: str) -> Tensor:
    """The "max" or "mean" of the pixels from `start` up to `end`, or zero where none lies in the map."""
    height, width = features.shape[2:]
    start, end = (edge.clamp(min=0).minimum(_sides(features, edge)).flatten(1).long() for edge in (start, end))
    owner, cells, lengths = _cells((end - start).clamp(min=0))
    first = (maps.flatten() * height + start[1]) * width + start[0]
    return _reduce(_pixels(features), first[owner] + cells[1] * width + cells[0], lengths, mode)


def bilinear_taps(features: Tensor, maps: Tensor, points: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The four pixels around each point, along a new last axis, and their weights times `scale`."""
    height, width = features.shape[2:]
    last = _sides(features, points) - 1
    points = points.nan_to_num().clamp(min=0).minimum(last)
    low = points.detach().floor()
    (left, top), (right, bottom), (across, down) = low.long(), (low + 1).minimum(last).long(), points - low
    top, bottom = (maps * height + top) * width, (maps * height + bottom) * width
    upper, lower = (1 - down) * scale, down * scale
    indices = torch.stack([top + left, top + right, bottom + left, bottom + right], -1)
    return indices, torch.stack([upper * (1 - across), upper * across, lower * (1 - across), lower * across], -1)


def weighted_sum(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """For [bins, taps] indices and weights."""
    return F.embedding_bag(indices, _pixels(features), mode="sum", per_sample_weights=weights.to(features.dtype))


def inside(features: Tensor, points: Tensor, margin: float) -> Tensor:
    """Whether points lie no further than `margin` beyond the centres of the outermost pixels."""
    x, y = (points >= -margin) & (points <= _sides(features, points) - 1 + margin)
    return x & y


def bin_grid(rows: int, columns: int, like: Tensor) -> Tensor:
    """The column and the row of each bin, as [2, 1, rows, columns]."""
    axes = (torch.arange(count, dtype=like.dtype, device=like.device) for count in (columns, rows))
    return torch.stack(torch.meshgrid(*axes, indexing="xy")).unsqueeze(1)


def by_region(pooled: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[bins, channels] as [regions, channels, rows, columns], for a shape of (regions, rows, columns)."""
    return pooled.unflatten(0, shape).movedim(3, 1).contiguous()


def _cells(counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All cells of grids with (columns, rows) = `counts`: each one's grid and (column, row), and the grids' sizes."""
    lengths = counts[0] * counts[1]
    owner = torch.repeat_interleave(lengths)
    position = torch.arange(len(owner), device=owner.device) - (lengths.cumsum(0) - lengths)[owner]
    columns = counts[0][owner]
    row = position // columns
    return owner, torch.stack([position - row * columns, row]), lengths


def _reduce(table: Tensor, indices: Tensor, lengths: Tensor, mode: str, weights: Tensor | None = None) -> Tensor:
    if mode == "max" and len(indices):
        return _largest(table, indices, lengths)
    weights = None if weights is None else weights.flatten().to(table.dtype)
    return F.embedding_bag(indices, table, lengths.cumsum(0) - lengths, mode=mode, per_sample_weights=weights)


def _largest(table: Tensor, indices: Tensor, lengths: Tensor) -> Tensor:
    """Bags of one length at a time, because embedding_bag's own maximum is not vectorised."""
    offsets, result = lengths.cumsum(0) - lengths, table.new_zeros(len(lengths), table.shape[1])
    for length in lengths[lengths > 0].unique().tolist():
        bags = (lengths == length).nonzero()
        members = indices[offsets[bags] + torch.arange(length, device=bags.device)]
        result[bags[:, 0]] = F.embedding(members, table).amax(1)
    return result


def _at(points: Tensor, indices: Tensor) -> Tensor:
    return points.gather(1, indices.expand(2, -1))


def _pixels(features: Tensor) -> Tensor:
    return features.movedim(1, 3).flatten(0, 2).contiguous()


def _sides(features: Tensor, points: Tensor) -> Tensor:
    return points.new_tensor([features.shape[3], features.shape[2]]).view(2, *[1] * (points.dim() - 1))
