import numpy as np

from tests.ops.records import Case, const, record


def bounds(draw, size):
    """Start, stop and step, also backwards and far past either end."""
    start, stop = (draw.choice(2**31 - 1, -(2**31)) if draw.bool(0.1) else draw.int(-size - 2, size + 2) for _ in "ab")
    step = draw.choice(1, 1, 2, 3, -1, -2)
    if range(size)[start:stop:step] or (draw.bool(0.15) and not draw.for_gradients):
        return start, stop, step
    return bounds(draw, size)


def slice_inputs(draw, data):
    """Start, stop, step and perhaps axes, and the same as a NumPy index."""
    axes, dtype, index = draw.maybe(draw.axes(data.ndim)), draw.index_dtype(), [slice(None)] * data.ndim
    chosen = {axis: bounds(draw, data.shape[axis]) for axis in axes or range(draw.int(1, data.ndim))}
    for axis, (start, stop, step) in chosen.items():
        index[axis] = slice(max(start, -data.shape[axis]), stop, step)
    columns = [draw.either(column, dtype) for column in zip(*chosen.values(), strict=True)]
    return [*columns, axes and const(axes, dtype)], tuple(index)


@record("Slice", differentiable=True)
def slice_(draw):
    data = draw.array(draw.shape(high=6), draw.dtype())
    return Case(data, *slice_inputs(draw, data)[0])


@record("SliceScatter", differentiable=True)
def slice_scatter(draw):
    data = draw.array(draw.shape(high=6), draw.dtype())
    inputs, index = slice_inputs(draw, data)
    updates = draw.array(data[index].shape, data.dtype)
    expected = data.copy()
    expected[index] = updates
    # The plugin crashes or misplaces updates on empty slices, bounds outside 0..size and steps other than 1.
    plain = all(
        part == slice(None) or (part.step == 1 and 0 <= part.start < part.stop <= size)
        for part, size in zip(index, data.shape, strict=True)
    )
    return Case(data, updates, *inputs, oracle=None if plain else lambda case: [expected])


@record("StridedSlice", differentiable=True)
def strided_slice(draw):
    kinds = [draw.choice("slice", "slice", "slice", "new_axis", "shrink_axis") for _ in range(draw.int(1, 4))]
    if draw.bool(0.4):
        kinds.insert(draw.int(0, len(kinds)), "ellipsis")
    shape, entries = [], []
    for kind in kinds:
        size = draw.int(1, 5)
        shape += {"new_axis": [], "ellipsis": draw.shape(0, 2, high=2)}.get(kind, [size])
        place = draw.axis(size)
        entries.append(bounds(draw, size) if kind == "slice" else (place, place + 1, 1))
    if not shape or ("ellipsis" not in kinds and draw.bool()):
        shape.append(2)
    masks = {f"{name}_mask": [int(kind == name) for kind in kinds] for name in ("new_axis", "shrink_axis", "ellipsis")}
    masks |= {f"{name}_mask": [int(kind == "slice" and draw.bool(0.3)) for kind in kinds] for name in ("begin", "end")}
    begin, end, strides = (const(column) for column in zip(*entries, strict=True))
    # The plugin misplaces elements when it both adds and removes axes.
    oracle = "evaluate" if {"new_axis", "shrink_axis"} <= set(kinds) else draw.choice("cpu", "evaluate")
    return Case(draw.array(shape, draw.dtype()), begin, end, strides, oracle=oracle, **masks)


@record("Split", differentiable=True)
def split(draw):
    shape, count = draw.shape(), draw.int(1, 4)
    axis = draw.axis(len(shape))
    shape[axis] *= count
    return Case(draw.array(shape, draw.dtype()), const(axis), num_splits=count)


@record("VariadicSplit", differentiable=True)
def variadic_split(draw):
    shape, lengths = draw.shape(), [*draw.shape(0, 3, low=0), draw.int(1, 3)]
    axis = draw.axis(len(shape))
    shape[axis] = sum(lengths)
    if draw.bool():
        lengths[draw.axis(len(lengths))] = -1
    return Case(draw.array(shape, draw.dtype()), const(draw.choice(axis, [axis])), const(lengths, draw.index_dtype()))


@record("Reverse", differentiable=True)
def reverse(draw):
    data = draw.array(draw.shape(), draw.dtype())
    if draw.bool():
        return Case(data, const(draw.array([data.ndim], np.bool_)), mode="mask")
    return Case(data, const(draw.sample(range(data.ndim))), mode="index")


@record("Roll", differentiable=True)
def roll(draw):
    data = draw.array(draw.shape(), draw.dtype())
    axes = [draw.axis(data.ndim) for _ in range(draw.int(1, 3))]
    return Case(data, draw.either(draw.ints([len(axes)], -7, 7)), draw.either(axes))
