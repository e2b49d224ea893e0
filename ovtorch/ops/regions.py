"""Ops that pool a fixed number of bins from each region of interest."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ovtorch.kernels.boxes import extent
from ovtorch.kernels.regions import align, bilinear_taps, bin_grid, by_region, inside, pool_windows, weighted_sum
from ovtorch.ops.base import Op
from ovtorch.ops.normalization import at_least_f32
from ovtorch.ops.registry import register_op


@dataclass(frozen=True)
class _AlignAttributes:
    pooled_h: int
    pooled_w: int
    sampling_ratio: int
    spatial_scale: float

    def __post_init__(self) -> None:
        if min(self.pooled_h, self.pooled_w) < 1 or self.sampling_ratio < 0:
            raise ValueError("pooled_h and pooled_w must be positive, and sampling_ratio must not be negative")


@register_op("ROIAlign", versions=("v3", "v9"))
class ROIAlign(Op):
    @dataclass(frozen=True)
    class Attributes(_AlignAttributes):
        mode: Literal["avg", "max"]
        aligned_mode: Literal["asymmetric", "half_pixel_for_nn", "half_pixel"] = "asymmetric"

    def forward(self, features: Tensor, rois: Tensor, images: Tensor) -> Tensor:
        attrs, bins = self.attrs, (self.attrs.pooled_h, self.attrs.pooled_w)
        if features.is_meta:
            return features.new_empty(rois.shape[0], features.shape[1], *bins)
        before, after = 0.5 * (attrs.aligned_mode == "half_pixel"), 0.5 * (attrs.aligned_mode != "asymmetric")
        boxes = (at_least_f32(rois) + before) * attrs.spatial_scale - after
        size = extent(boxes).clamp(min=1) if attrs.aligned_mode == "asymmetric" else extent(boxes)
        pooled = align(features, images.clamp(min=0), boxes.T[:2], size.T, bins, attrs.sampling_ratio, attrs.mode)
        return _until_end(pooled, images)


@register_op("ROIAlignRotated", versions="v15")
class ROIAlignRotated(Op):
    @dataclass(frozen=True)
    class Attributes(_AlignAttributes):
        clockwise_mode: bool = True

    def forward(self, features: Tensor, rois: Tensor, images: Tensor) -> Tensor:
        attrs, bins = self.attrs, (self.attrs.pooled_h, self.attrs.pooled_w)
        if features.is_meta:
            return features.new_empty(rois.shape[0], features.shape[1], *bins)
        centre, size, angle = at_least_f32(rois).T.split(2)
        pose = torch.cat([centre * attrs.spatial_scale - 0.5, angle if attrs.clockwise_mode else -angle])
        size = size * attrs.spatial_scale
        return align(features, images, -size / 2, size, bins, attrs.sampling_ratio, pose=pose)


@register_op("ExperimentalDetectronROIFeatureExtractor", versions="v6")
class ExperimentalDetectronROIFeatureExtractor(Op):
    """ROI align on the level of a feature pyramid that suits each region's size."""

    @dataclass(frozen=True)
    class Attributes:
        output_size: int
        sampling_ratio: int
        pyramid_scales: tuple[int, ...]
        aligned: bool = False

    def forward(self, rois: Tensor, *pyramid: Tensor) -> tuple[Tensor, Tensor]:
        attrs, bins = self.attrs, (self.attrs.output_size,) * 2
        pooled = pyramid[0].new_zeros(rois.shape[0], pyramid[0].shape[1], *bins)
        if rois.is_meta:
            return pooled, rois
        areas = extent(at_least_f32(rois.detach())).prod(1)
        levels = ((areas.sqrt() / 224 + 1e-6).log2() + 2).floor().clamp(0, len(pyramid) - 1)  # 224 pixels: level 2
        for level, features in enumerate(pyramid):
            members = ((levels == level) & (areas > 0)).nonzero()[:, 0]
            boxes = at_least_f32(rois[members]) * (1 / attrs.pyramid_scales[level]) - 0.5 * attrs.aligned
            images, size = torch.zeros_like(members), extent(boxes).clamp(min=1)
            aligned = align(features, images, boxes.T[:2], size.T, bins, max(attrs.sampling_ratio, 0))
            pooled[members] = aligned.to(pooled.dtype)
        return pooled, rois


@register_op("ROIPooling", versions="v0")
class ROIPooling(Op):
    @dataclass(frozen=True)
    class Attributes:
        pooled_h: int
        pooled_w: int
        spatial_scale: float
        method: Literal["max", "bilinear"] = "max"

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        attrs, bins = self.attrs, (self.attrs.pooled_h, self.attrs.pooled_w)
        if features.is_meta:
            return features.new_empty(rois.shape[0], features.shape[1], *bins)
        (images, start, end), shape = _unpack(rois), (rois.shape[0], *bins)
        if attrs.method == "max":
            start, end = _round(start * attrs.spatial_scale), _round(end * attrs.spatial_scale)
            step, grid = (end - start + 1).clamp(min=1) / _pair(bins, start), bin_grid(*bins, start)
            first, last = start + (grid * step).floor(), start + ((grid + 1) * step).ceil()
            pooled = pool_windows(features, images.expand(shape), first, last, "max")
        else:
            points = _crop_points(features, start, end, bins)
            indices, weights = bilinear_taps(features, images, points, inside(features, points, margin=0))
            pooled = weighted_sum(features, indices.flatten(0, 2), weights.flatten(0, 2))
        return _until_end(by_region(pooled, shape), rois[:, 0])


@dataclass(frozen=True)
class _PositionAttributes:
    output_dim: int
    spatial_scale: float
    group_size: int = 1
    spatial_bins_x: int = 1
    spatial_bins_y: int = 1


@register_op("PSROIPooling", versions="v0")
class PSROIPooling(Op):
    """Position-sensitive pooling: each part of a region reads channels of its own."""

    @dataclass(frozen=True)
    class Attributes(_PositionAttributes):
        mode: Literal["average", "bilinear"] = "average"

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        attrs, bins = self.attrs, (self.attrs.group_size,) * 2
        if features.is_meta:
            return features.new_empty(rois.shape[0], attrs.output_dim, *bins)
        pool = self._average if attrs.mode == "average" else self._bilinear
        return _until_end(by_region(pool(features, *_unpack(rois)), (rois.shape[0], *bins)), rois[:, 0])

    def _average(self, features: Tensor, images: Tensor, start: Tensor, end: Tensor) -> Tensor:
        side, scale = self.attrs.group_size, self.attrs.spatial_scale
        start, grid = _round(start) * scale, bin_grid(side, side, start)
        step = (_round(end + 1) * scale - start).clamp(min=0.1) / side
        first, last = (grid * step + start).floor(), ((grid + 1) * step + start).ceil()
        return pool_windows(*_map_per_bin(features, images, side), first, last, "mean")

    def _bilinear(self, features: Tensor, images: Tensor, start: Tensor, end: Tensor) -> Tensor:
        attrs, parts = self.attrs, (self.attrs.spatial_bins_y, self.attrs.spatial_bins_x)
        start, count, grid = start * attrs.spatial_scale, parts[0] * parts[1], bin_grid(*parts, start)
        step = (end * attrs.spatial_scale - start) / _pair(parts, start)
        first, last = ((start + edge * step).reshape(2, -1, 1, 1) for edge in (grid, grid + 1))
        points = _crop_points(features, first, last, (attrs.group_size,) * 2).unflatten(1, (-1, count)).movedim(2, -1)
        maps = images[..., None] * count + torch.arange(count, device=images.device)
        features = features.unflatten(1, (count, -1)).flatten(0, 1)
        taps = bilinear_taps(features, maps, points, inside(features, points, margin=0))
        return weighted_sum(features, *(tap.reshape(-1, 4 * count) for tap in taps)) / count


@register_op("DeformablePSROIPooling", versions="v1")
class DeformablePSROIPooling(Op):
    @dataclass(frozen=True)
    class Attributes(_PositionAttributes):
        mode: Literal["bilinear_deformable"] = "bilinear_deformable"
        trans_std: float = 1.0
        part_size: int = 1

    def forward(self, features: Tensor, rois: Tensor, offsets: Tensor | None = None) -> Tensor:
        attrs, side, classes = self.attrs, self.attrs.group_size, 1 if offsets is None else offsets.shape[1] // 2
        if features.is_meta:
            return features.new_empty(rois.shape[0], attrs.output_dim, side, side)
        images, start, end = _unpack(rois)
        start = _round(start) * attrs.spatial_scale - 0.5
        size = ((_round(end) + 1) * attrs.spatial_scale - 0.5 - start).clamp(min=0.1)
        origin = (bin_grid(side, side, start) * (size / side) + start).unsqueeze(2)  # [xy, region, class, row, column]
        if offsets is not None:
            part = torch.arange(side, device=offsets.device) * attrs.part_size // side
            shifts = offsets.unflatten(1, (classes, 2)).movedim(2, 0)[..., part[:, None], part]
            origin = origin + shifts * attrs.trans_std * size.unsqueeze(2)
        parts = (attrs.spatial_bins_y, attrs.spatial_bins_x)
        within = (bin_grid(*parts, start) * (size / side / _pair(parts, start))).flatten(2)
        points = origin[..., None] + within[:, :, None, None, None]

        images = images[:, None] * classes + torch.arange(classes, device=images.device)[:, None, None]
        features, maps = _map_per_bin(features.unflatten(1, (classes, -1)).flatten(0, 1), images, side)
        valid = inside(features, points, margin=0.5).to(points.dtype)
        taps = bilinear_taps(features, maps[..., None], points, valid / valid.sum(-1, keepdim=True).clamp(min=1))
        pooled = weighted_sum(features, *(tap.reshape(-1, 4 * parts[0] * parts[1]) for tap in taps))
        pooled = by_region(pooled, (rois.shape[0] * classes, side, side))
        return _until_end(pooled.reshape(rois.shape[0], attrs.output_dim, side, side), rois[:, 0])


def _unpack(rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The images and the two corners in rows of (image, x1, y1, x2, y2), shaped to broadcast over bins."""
    images, start, end = at_least_f32(rois).T[..., None, None].split([1, 2, 2])
    return images[0].long().clamp(min=0), start, end


def _until_end(pooled: Tensor, images: Tensor) -> Tensor:
    """Zeros from the first image of -1 on, with which Proposal ends its list."""
    ended = (images == -1).cumsum(0) > 0
    return pooled.masked_fill(ended[:, None, None, None], 0) if ended.any() else pooled


def _round(x: Tensor) -> Tensor:
    return (x + 0.5 * x.sign()).trunc()


def _pair(sizes: tuple[int, ...], like: Tensor) -> Tensor:
    """(height, width) as an (x, y) that broadcasts over regions and bins."""
    return like.new_tensor(sizes[::-1]).view(2, 1, 1, 1)


def _crop_points(features: Tensor, start: Tensor, end: Tensor, bins: tuple[int, ...]) -> Tensor:
    """Evenly spaced points from corner to corner of regions in [0, 1] coordinates; a lone point is in the middle."""
    gaps = _pair(bins, start) - 1
    fractions = (bin_grid(bins[0], bins[1], start) / gaps).where(gaps > 0, 0.5)
    return start.lerp(end, fractions) * (_pair(features.shape[2:], start) - 1)


def _map_per_bin(features: Tensor, images: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Features with each bin's channels as a map of their own, and the map for each image and bin."""
    features = features.unflatten(1, (-1, side * side)).transpose(1, 2).flatten(0, 1)
    return features, images * side * side + torch.arange(side * side, device=images.device).view(side, side)
