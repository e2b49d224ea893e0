import numpy as np

from tests.ops.records import NUMBERS, Case, const, record


def with_ties(draw, shape, dtype):
    return draw.floats(shape) if draw.for_gradients else draw.ints(shape, 0, 3, dtype)


def index_type(draw):
    return draw.choice("i32", "i64")


@record("TopK", differentiable=True)
def top_k(draw):
    shape, oracle = draw.shape(1, 3, high=8), draw.choice("cpu", "evaluate")
    # Only `evaluate` promises an order for ties.
    data = draw.floats(shape) if oracle == "cpu" else with_ties(draw, shape, draw.dtype(("float32", "int32", "int64")))
    axis = draw.axis(data.ndim)
    attributes = {
        "mode": draw.choice("max", "min"),
        "sort": draw.choice("value", "index"),
        "index_element_type": "i32" if draw.version == "v1" else index_type(draw),
    }
    if draw.version == "v11":
        attributes["stable"] = draw.bool()
    return Case(data, const(draw.int(1, shape[axis])), axis=axis, oracle=oracle, **attributes)


@record("NonZero")
def non_zero(draw):
    return Case(draw.ints(draw.shape(0), 0, 1, draw.dtype()), output_type=index_type(draw))


@record("Unique", differentiable=True)
def unique(draw):
    data = with_ties(draw, draw.shape(1, 3), draw.dtype(("float32", "float16", "int32", "int64")))
    types = {"index_element_type": index_type(draw), "count_element_type": index_type(draw)}
    return Case(data, draw.maybe(const(draw.axis(data.ndim))), sorted=draw.bool(), **types)


@record("CumSum", differentiable=True)
def cum_sum(draw):
    data = draw.array(draw.shape(), draw.dtype(("float32", "float64", "int32", "int64", "int8", "uint8")))
    return Case(data, draw.either(draw.axis(data.ndim), draw.index_dtype()), exclusive=draw.bool(), reverse=draw.bool())


@record("Bucketize")
def bucketize(draw):
    dtypes = [draw.dtype(("float32", "int32", "int64")) for _ in "ab"]
    boundaries = np.sort(draw.sample(range(-9, 10), draw.int(1, 6))).astype(dtypes[0])
    data = draw.ints(draw.shape(), -9, 9, dtypes[1])
    return Case(data, draw.either(boundaries), with_right_bound=draw.bool(), output_type=index_type(draw))


@record("SearchSorted")
def search_sorted(draw):
    batch, dtype = draw.shape(0, 2), draw.dtype(NUMBERS)
    sequence = np.sort(with_ties(draw, [*batch, draw.int(1, 6)], dtype))
    values = draw.ints([*(batch or draw.shape(0, 2)), draw.int(1, 4)], 0, 4, dtype)
    return Case(sequence, values, right_mode=draw.bool(), output_type=index_type(draw))


@record("Histc")
def histc(draw):
    low, high = draw.choice((0.0, 0.0), (2.0, 2.0), (-1.0, 1.5), (-3.0, 7.0))
    data = draw.array(draw.shape(0, 3), draw.dtype(NUMBERS))
    return Case(data, bins=draw.int(1, 10), min=low, max=high, preserve_input_type=draw.bool())
