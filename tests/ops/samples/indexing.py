from math import prod

import numpy as np

from tests.ops.records import NUMBERS, Case, const, record


def from_either_end(draw, indices, sizes):
    return (indices - np.asarray(sizes) * draw.ints(indices.shape, 0, 1)).astype(draw.index_dtype())


@record("Gather", differentiable=True)
def gather(draw):
    shape = draw.shape()
    axis = draw.int(0, len(shape) - 1)
    batch_dims, size = 0 if draw.version == "v1" else draw.int(0, axis), shape[axis]
    shape[0] += batch_dims > 0  # the plugin crashes on some batches of one
    data = draw.array(shape, draw.dtype())
    shape = [*data.shape[:batch_dims], *draw.shape(0, 2, high=3)]
    beyond = data.ndim > 1  # in a vector of integers, the plugin reads past the end
    low, high = (-size - beyond, size - 1 + beyond) if draw.version == "v8" else (0, size - 1)
    if 0 < batch_dims < len(shape):
        batch_dims = draw.signed(batch_dims, len(shape))
    attributes = {} if draw.version == "v1" else {"batch_dims": batch_dims}
    indices = draw.ints(shape, low, high, draw.index_dtype())
    return Case(data, draw.either(indices), const(draw.signed(axis, data.ndim)), **attributes)


@record("GatherND", differentiable=True)
def gather_nd(draw):
    data = draw.array(draw.shape(1, 5), draw.dtype())
    batch_dims = draw.int(0, data.ndim - 1)
    sizes = np.array(data.shape[batch_dims : draw.int(batch_dims + 1, data.ndim)])
    indices = draw.ints([*data.shape[:batch_dims], *draw.shape(0, 2), len(sizes)], 0, sizes - 1)
    return Case(data, draw.either(from_either_end(draw, indices, sizes)), batch_dims=batch_dims)


@record("GatherElements", differentiable=True)
def gather_elements(draw):
    data = draw.array(draw.shape(), draw.dtype())
    axis, shape = draw.axis(data.ndim), list(data.shape)
    size, shape[axis] = shape[axis], draw.int(1, 5)
    return Case(data, draw.either(draw.ints(shape, -size, size - 1, draw.index_dtype())), axis=axis)


@record("ScatterUpdate", differentiable=True)
def scatter_update(draw):
    shape, index_shape = draw.shape(), draw.shape(0, 2, high=2)
    axis = draw.int(0, len(shape) - 1)
    shape[axis] += prod(index_shape) - 1
    data = draw.array(shape, draw.dtype())
    indices = np.reshape(draw.sample(range(shape[axis]), prod(index_shape)), index_shape).astype(draw.index_dtype())
    updates = draw.array(shape[:axis] + index_shape + shape[axis + 1 :], data.dtype)
    expected = data.copy()
    expected[(*[slice(None)] * axis, indices)] = updates
    oracle = None if index_shape else lambda case: [expected]  # the plugin refuses a scalar index
    return Case(data, draw.either(indices), updates, const(draw.signed(axis, len(shape))), oracle=oracle)


def reducible_dtype(draw, reduction):
    """Where 8-bit arithmetic would overflow, the plugin is no oracle."""
    return draw.dtype() if reduction in ("none", "min", "max") else draw.dtype(("float32", "int32", "int64"))


@record("ScatterNDUpdate", differentiable=True)
def scatter_nd_update(draw):
    attributes = {"reduction": draw.choice("none", "sum", "sub", "prod", "min", "max")} if draw.version == "v15" else {}
    reduction = attributes.get("reduction", "none")
    data = draw.array(draw.shape(), reducible_dtype(draw, reduction))
    sizes = data.shape[: draw.int(1, data.ndim)]
    if reduction == "none":  # which of two updates wins is undefined
        rows = np.reshape(draw.sample(range(prod(sizes))), draw.choice([-1], [1, -1]))
    else:
        rows = draw.ints(draw.shape(0, 2, high=2), 0, prod(sizes) - 1)
    indices = from_either_end(draw, np.stack(np.unravel_index(rows, sizes), -1), sizes)
    updates = draw.array(rows.shape + data.shape[len(sizes) :], data.dtype)
    return Case(data, draw.either(indices), updates, **attributes)


@record("ScatterElementsUpdate", differentiable=True)
def scatter_elements_update(draw):
    reduction = draw.choice("none", "sum", "prod", "min", "max", "mean") if draw.version == "v12" else "none"
    data = draw.array(draw.shape(), draw.dtype(NUMBERS) if reduction == "none" else reducible_dtype(draw, reduction))
    axis, shape = draw.axis(data.ndim), [draw.int(1, size) for size in data.shape]
    size = data.shape[axis]
    if reduction == "none":
        orders = draw.floats(data.shape).argsort(axis)
        indices = orders[tuple(slice(count) for count in shape)]
    else:
        shape[axis] = draw.int(1, 5)
        indices = draw.ints(shape, 0, size - 1)
    if draw.version == "v3":
        return Case(data, draw.either(indices), draw.array(shape, data.dtype), const(axis))
    indices, updates = draw.either(from_either_end(draw, indices, size)), draw.array(shape, data.dtype)
    oracle = "evaluate" if reduction == "mean" else "cpu"  # the plugin truncates a mean of integers
    return Case(data, indices, updates, const(axis), reduction=reduction, use_init_val=draw.bool(), oracle=oracle)
