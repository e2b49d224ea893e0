import numpy as np

from tests.ops.records import Case, record


def range_shape(draw, shape):
    """Per tensor, per channel, or any shape that broadcasts to `shape`."""
    channel = draw.int(0, len(shape) - 1)
    per_channel = [size if axis == channel else 1 for axis, size in enumerate(shape)]
    return draw.choice([], [1], per_channel, per_channel[channel:], [draw.choice(1, size) for size in shape])


# The other gradients are straight-through estimates, which finite differences can't confirm.
@record("FakeQuantize", differentiable=(3, 4))
def fake_quantize(draw):
    shape, broadcast = draw.shape(1, 5), draw.choice("numpy", "numpy", "numpy", "none")
    inner, outer = (shape if broadcast == "none" else range_shape(draw, shape) for _ in range(2))
    low = draw.floats(inner, -2, 0.5)
    ranges = [low, low + draw.floats(inner, 0.5, 3), draw.floats(outer), draw.floats(outer)]
    return Case(
        draw.floats(shape, -3, 3),
        *(draw.either(np.asarray(end)) for end in ranges),
        levels=draw.choice(2, 3, 15, 16, 255, 256),
        auto_broadcast=broadcast,
    )


@record("FakeConvert")
def fake_convert(draw):
    shape = draw.shape()
    inner = range_shape(draw, shape)
    scale = np.asarray(draw.floats(inner, 0.5, 2) * np.float32(draw.choice(0.01, 1, -1, 300, 40000)))
    return Case(
        draw.floats(shape),
        draw.either(scale),
        draw.maybe(draw.either(draw.floats(inner))),
        destination_type=draw.choice("f8e4m3", "f8e5m2"),
    )
