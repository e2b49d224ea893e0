"""Geometry of boxes. A box is (x1, y1, x2, y2) along the last axis, unless a function says otherwise.

An `offset` of 1 selects the convention that counts pixels, in which a box from 0 to 9 is 10 wide.
"""

import math

import torch
from torch import Tensor

_TINY = torch.finfo(torch.float32).tiny


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def extent(boxes: Tensor, offset: float = 0) -> Tensor:
    """Widths and heights."""
    return boxes[..., 2:] - boxes[..., :2] + offset


def apply_deltas(boxes: Tensor, deltas: Tensor, offset: float = 0, max_log_growth: float = math.inf) -> Tensor:
    """Boxes moved and resized by (dx, dy, log dw, log dh), all relative to their sizes."""
    sizes = extent(boxes, offset)
    centres = deltas[..., :2] * sizes + (boxes[..., :2] + sizes / 2)
    return corners(centres, deltas[..., 2:].clamp(max=max_log_growth).exp() * sizes)


def shrink(boxes: Tensor, offset: float) -> Tensor:
    """Boxes whose far corner names the last pixel inside instead of the first outside."""
    return boxes - boxes.new_tensor([0, 0, offset, offset])


def pad_rows(rows: Tensor, count: int, end_marker: bool = False) -> Tensor:
    """`rows` followed by zeros, up to `count` rows. With `end_marker`, the first unused row starts with -1."""
    padding = rows.new_zeros(count - rows.shape[0], *rows.shape[1:])
    if end_marker:
        padding[:1, 0] = -1
    return torch.cat([rows, padding])


def clip(boxes: Tensor, limits: Tensor) -> Tensor:
    """Boxes cut to the area from the origin to `limits`, which is (x, y)."""
    return boxes.minimum(limits.tile(2)).clamp(min=0)


def grid_shifts(height: int, width: int, step_y: float, step_x: float, start: float, like: Tensor) -> Tensor:
    """What moves a box to each cell of a feature map: (x, y, x, y) in a tensor of [height, width, 1, 4]."""
    rows, columns = (torch.arange(size, dtype=like.dtype, device=like.device) + start for size in (height, width))
    x, y = torch.meshgrid(columns * step_x, rows * step_y, indexing="xy")
    return torch.stack([x, y, x, y], -1).unsqueeze(2)


def iou(first: Tensor, second: Tensor, offset: float = 0) -> Tensor:
    """Intersection over union of broadcast boxes, without gradients. The coordinates lie along the FIRST axis."""
    (left, top, right, bottom), (other_left, other_top, other_right, other_bottom) = first.unbind(), second.unbind()
    scratch = left.maximum(other_left)  # reused, since this runs on millions of pairs
    width = right.minimum(other_right).sub_(scratch)
    height = bottom.minimum(other_bottom).sub_(torch.maximum(top, other_top, out=scratch))
    for length in (width, height):
        if offset:  # boxes with any gap between them share nothing, even where the offset would bridge it
            torch.threshold_(length, -_TINY, -offset).add_(offset)
        else:
            length.relu_()
    sizes = (box[2:] - box[:2] + offset if offset else box[2:] - box[:2] for box in (first, second))
    area, other_area = (torch.mul(*size.unbind()).clamp_(min=_TINY) for size in sizes)
    intersection = width.mul_(height)
    return intersection.div_(torch.add(area, other_area, out=scratch).sub_(intersection))


def rotated_iou(first: Tensor, second: Tensor) -> Tensor:
    """Like `iou`, for boxes given as (centre x, centre y, width, height, angle)."""
    reach = (first[2].hypot(first[3]) + second[2].hypot(second[3])) / 2
    near = (first[0] - second[0]).square() + (first[1] - second[1]).square() < reach.square()
    pairs = near.nonzero(as_tuple=True)
    first, second = (torch.stack([row.expand_as(near)[pairs] for row in boxes]) for boxes in (first, second))
    intersection, areas = _rotated_intersection(first, second), (first[2] * first[3], second[2] * second[3])
    ratio = (intersection / (areas[0] + areas[1] - intersection)).where(areas[0].minimum(areas[1]) > 0, 0)
    return torch.zeros_like(reach).index_put_(pairs, ratio)


def rotate(x: Tensor, y: Tensor, angle: Tensor) -> Tensor:
    """Points turned about the origin from the x axis towards the y axis, as x and y along a new first axis."""
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos])


def _rotated_intersection(first: Tensor, second: Tensor) -> Tensor:
    """Seen from the second box, clamping the outline of the first to it gives the outline of their intersection."""
    signs = first.new_tensor([[-1, 1, 1, -1], [-1, -1, 1, 1]]).unsqueeze(-1)
    x, y = signs * first[2:4, None] / 2
    centre = rotate(first[0] - second[0], first[1] - second[1], -second[4])
    vertices = rotate(x, y, first[4] - second[4]) + centre[:, None]  # [xy, corner, pair]
    edges, half = vertices.roll(-1, 1) - vertices, second[2:4, None].abs() / 2
    # The clamped outline bends only where an edge enters or leaves the box's range on an axis.
    low, high = (((side - vertices) / edges).nan_to_num().clamp(0, 1) for side in (-half, half))
    enter, leave = low.minimum(high), low.maximum(high)
    middle = torch.stack([enter.amax(0), leave.amin(0)])
    bends = torch.stack([torch.zeros_like(enter[0]), enter.amin(0), middle.amin(0), middle.amax(0), leave.amax(0)], 1)
    half = half.unsqueeze(2)
    x, y = (vertices.unsqueeze(2) + bends * edges.unsqueeze(2)).clamp(-half, half).flatten(1, 2)
    return (x * y.roll(-1, 0) - y * x.roll(-1, 0)).sum(0).abs() / 2
