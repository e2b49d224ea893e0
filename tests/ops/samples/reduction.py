from tests.ops.records import FLOATS, Case, const, record


def reduce(draw, data):
    axes = draw.choice(draw.axes(data.ndim), draw.axes(data.ndim), draw.axis(data.ndim), [])
    return Case(data, const(axes, draw.index_dtype()), keep_dims=draw.bool())


@record("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", differentiable=True)
def arithmetic(draw):
    return reduce(draw, draw.array(draw.shape(1, 5, high=3), draw.dtype((*FLOATS, "int32", "int64"))))


@record("ReduceProd", differentiable=True)
def product(draw):
    return reduce(draw, draw.array(draw.shape(1, 2, high=3), draw.dtype((*FLOATS, "int32"))).clip(-3, 3))


@record("ReduceLogicalAnd", "ReduceLogicalOr")
def logical(draw):
    return reduce(draw, draw.array(draw.shape(high=2), "bool"))
