from tests.ops.records import FLOATS, Case, const, record


def data(draw, min_rank=1):
    return draw.floats(draw.shape(min_rank), -4, 4, draw.dtype(FLOATS))


@record("Elu", differentiable=True)
def elu(draw):
    return Case(data(draw), alpha=draw.float(-1, 2))


@record("Selu", "HardSigmoid", differentiable=True)
def with_two_numbers(draw):
    x, shape = data(draw), [1] if draw.op_type == "Selu" else []
    first, second = (draw.floats(shape, 0.1, 1.5, x.dtype) for _ in range(2))
    return Case(x, const(first), const(second))


@record("Gelu", differentiable=True)
def gelu(draw):
    return Case(data(draw), **({"approximation_mode": draw.choice("erf", "tanh")} if draw.version == "v7" else {}))


@record("Swish", differentiable=True)
def swish(draw):
    x = data(draw)
    return Case(x, draw.maybe(const(draw.floats([], dtype=x.dtype))))


@record("PRelu", differentiable=True)
def prelu(draw):
    x = data(draw)
    partial = [draw.choice(size, 1) for size in x.shape]
    shape = draw.choice([1], x.shape[1:2] or [1], x.shape[-1:], partial, partial[1:] or [1])
    return Case(x, draw.either(draw.floats(shape, dtype=x.dtype)))


@record("Softmax", "LogSoftmax", differentiable=True)
def softmax(draw):
    x = data(draw)
    return Case(x, axis=draw.int(0, x.ndim - 1) if draw.version == "v1" else draw.axis(x.ndim))
