import numpy as np

from tests.ops.records import Case, const, record


@record("ScaledDotProductAttention", differentiable=True)
def attention(draw):
    batch, (queries, keys, width, value_width) = draw.shape(1, 3, high=3), draw.shape(4, 4)
    shared = [draw.choice(size, size, 1) for size in batch]
    query, key = draw.floats([*batch, queries, width]), draw.floats([*shared, keys, width])
    value = draw.floats([*shared, keys, value_width])
    mask_batch = [draw.choice(size, 1) for size in batch[draw.int(0, len(batch)) :]]
    mask_shape = [*mask_batch, draw.choice(queries, 1), keys]
    visible = draw.array(mask_shape, "bool") | (np.arange(keys) == draw.int(0, keys - 1))
    mask = draw.choice(visible, draw.floats(mask_shape), const(0.0))
    optional = [mask, const(draw.float(0.1, 1.5)), draw.floats([*batch[:-1], batch[-1], 1, 1])]
    return Case(query, key, value, *optional[: draw.int(0, 3)], causal=draw.bool(0.3))
