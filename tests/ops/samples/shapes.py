from math import prod

import numpy as np

from tests.ops.records import Case, const, record


def any_array(draw, min_rank=1, max_rank=4):
    """Of any dtype, and now and then empty."""
    return draw.array(draw.shape(min_rank, max_rank, low=0 if draw.bool(0.1) else 1), draw.dtype())


@record("Identity", differentiable=True)
def identity(draw):
    return Case(any_array(draw, 0))


@record("ShapeOf")
def shape_of(draw):
    return Case(any_array(draw), **({"output_type": draw.choice("i32", "i64")} if draw.version == "v3" else {}))


@record("Reshape", differentiable=True)
def reshape(draw):
    data, special_zero = any_array(draw, 0), draw.bool()
    kept = draw.int(0, data.ndim) if special_zero else 0
    rest = draw.sample([*data.shape[kept:], 1], data.ndim - kept + 1)
    cut = draw.int(1, len(rest))
    rest = [prod(rest[:cut]), *rest[cut:]]
    if 0 in rest:
        return Case(data, const(rest + list(data.shape[:kept])), special_zero=False)
    if draw.bool():
        rest[draw.axis(len(rest))] = -1
    return Case(data, draw.either([0] * kept + rest, draw.index_dtype()), special_zero=special_zero)


@record("Squeeze", differentiable=True)
def squeeze(draw):
    shape = draw.shape(high=3)
    axes = draw.axes(len(shape))
    for axis in axes[draw.int(0, 1) :]:
        shape[axis] = 1
    attributes = {"allow_axis_skip": draw.bool()} if draw.version == "v15" else {}
    return Case(draw.array(shape, draw.dtype()), draw.choice(const(axes), const(axes), const([]), None), **attributes)


@record("Unsqueeze", differentiable=True)
def unsqueeze(draw):
    data, count = any_array(draw, 0, 3), draw.int(1, 3)
    axes = draw.axes(data.ndim + count, count)
    return Case(data, const(axes[0] if count == 1 and draw.bool() else axes, draw.index_dtype()))


@record("Transpose", differentiable=True)
def transpose(draw):
    data = any_array(draw, 1, 5)
    return Case(data, const([] if draw.bool(0.25) else draw.sample(range(data.ndim), data.ndim), draw.index_dtype()))


@record("Broadcast", differentiable=True)
def broadcast(draw):
    target = draw.shape()
    mode = draw.choice("numpy", "explicit", *(["bidirectional"] if draw.version == "v3" else []))
    if mode == "explicit":
        axes = sorted(draw.sample(range(len(target))))
        data = draw.array([target[axis] for axis in axes], draw.dtype())
        return Case(data, const(target), const(axes), mode=mode)
    data = draw.array([draw.choice(1, size) for size in target[draw.int(0, len(target)) :]], draw.dtype())
    if mode == "bidirectional":
        target = [draw.choice(1, size) for size in target[draw.int(0, len(target) - 1) :]]
    return Case(data, draw.either(target, draw.index_dtype()), mode=mode)


@record("Tile", differentiable=True)
def tile(draw):
    return Case(draw.array(draw.shape(1, 3), draw.dtype()), draw.either(draw.shape(high=3), draw.index_dtype()))


@record("Concat", differentiable=True)
def concat(draw):
    shape, dtype = np.array(draw.shape()), draw.dtype()
    axis, parts = draw.axis(len(shape)), []
    for index in range(draw.choice(1, 2, 3, 12)):
        shape[axis] = draw.int(0 if index else 1, 3)
        parts.append(draw.array(shape, dtype))
    return Case(parts[0], *map(draw.either, parts[1:]), axis=axis)
