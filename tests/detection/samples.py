"""Tiny YOLOs with random weights, decoded in other ways than ovtorch writes, and NumPy's reading of their outputs."""

from functools import partial
from pathlib import Path

import numpy as np
import openvino.opset13 as ops

from scripts.shapes import shapes, write_data
from tests.graphs import parameter, write
from tests.train.samples import conv, output

MODELS = Path(__file__).parents[2] / "models"
DETECTOR, SHAPES, SSD = MODELS / "detector", MODELS / "shapes" / "data.yaml", MODELS / "ssd.xml"


def floats(values):
    return ops.constant(np.asarray(values, np.float32))


def yolo(path, *, classes=3, bins=4, levels=2, keypoints=0, values=3, top=None, size=(32, 48), offset=0.5, **forms):
    """`joined` concatenates the branches of a level before the levels. `product` weighs the bins by a MatMul."""
    x = image = parameter([1, 3, *size], name="images")
    x = ops.relu(conv(x, 8, "stem", stride=2))
    widths, columns, grids = [4 * bins, classes, *([keypoints * values] if keypoints else [])], [], []
    for level in range(levels):
        x, stride = ops.relu(conv(x, 8, f"stage{level}", stride=2)), 4 << level
        maps = [conv(x, width, f"{name}{level}", 1) for width, name in zip(widths, ("box", "cls", "kpt"), strict=False)]
        maps = [ops.concat(maps, 1)] if forms.get("joined") else maps
        columns.append([ops.reshape(each, [1, each.shape[1], -1], False) for each in maps])
        rows, cells = np.mgrid[: size[0] // stride, : size[1] // stride].reshape(2, -1)
        grids.append(np.stack([cells + offset, rows + offset, np.full(len(rows), stride)]))
    tables = [ops.concat(list(each), 2) for each in zip(*columns, strict=True)]
    sides, scores, *points = ops.variadic_split(tables[0], 1, widths).outputs() if forms.get("joined") else tables
    centres, strides = np.split(np.concatenate(grids, 1)[None], [2], 1)
    if forms.get("product"):
        shares = ops.softmax(ops.transpose(ops.reshape(sides, [1, 4, bins, -1], False), [0, 1, 3, 2]), 3)
        sides = ops.matmul(shares, floats(np.arange(bins)), False, False)
    elif bins > 1:
        shares = ops.softmax(ops.transpose(ops.reshape(sides, [1, 4, bins, -1], False), [0, 2, 1, 3]), 1)
        steps = floats(np.arange(bins).reshape(1, -1, 1, 1))
        sides = ops.reshape(ops.convolution(shares, steps, [1, 1], [0, 0], [0, 0], [1, 1]), [1, 4, -1], False)
    near, far = ops.split(sides, 1, 2).outputs()
    low, high = ops.subtract(floats(centres), near), ops.add(floats(centres), far)
    box = [low, high] if top else [ops.divide(ops.add(low, high), floats(2)), ops.subtract(high, low)]
    parts = [ops.multiply(ops.concat(box, 1), floats(strides)), ops.sigmoid(scores)]
    if keypoints:
        each = ops.reshape(points[0], [1, keypoints, values, -1], False)
        xy, gain = ops.slice(each, [0], [2], [1], [2]), 2 if bins > 1 else 1
        xy = ops.add(ops.multiply(xy, floats(gain * strides)), floats((centres - (gain - 1) / 2) * strides))
        seen = [ops.sigmoid(ops.slice(each, [2], [3], [1], [2]))] if values == 3 else []
        parts.append(ops.reshape(ops.concat([xy, *seen], 2), [1, keypoints * values, -1], False))
    y = _listed(parts, top, classes, strides.size) if top else ops.concat(parts, 1)
    return write(path, output(y, "output0"), [image], compress=forms.get("compress", False))


def _listed(parts, top, classes, cells):
    scores, places = ops.topk(ops.reshape(parts[1], [1, -1], False), top, 1, "max", "value").outputs()
    cell, label = ops.floor_mod(places, np.int32(cells)), ops.convert(ops.divide(places, np.int32(cells)), "f32")
    boxes, *points = (
        ops.transpose(ops.gather(each, ops.squeeze(cell, 0), 2), [0, 2, 1]) for each in (parts[0], *parts[2:])
    )
    return ops.concat([boxes, ops.unsqueeze(scores, 2), ops.unsqueeze(label, 2), *points], 2)


def drawn(folder, names=("circle", "star"), size=(48, 32), flips=(), **counts):
    example = partial(shapes, names=names, size=size, radii=(0.16, 0.3))
    return write_data(folder, names, counts or {"train": 8, "val": 4}, example, flips)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)
