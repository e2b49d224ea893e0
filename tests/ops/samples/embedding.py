import numpy as np

from tests.ops.records import Case, const, record


def lookup(draw, shape):
    """A table, indices of this shape, and their weights."""
    table = draw.array(draw.shape(2, 3), draw.dtype(("float32", "float32", "float16", "int32")))
    return table, draw.ints(shape, 0, len(table) - 1, draw.index_dtype()), draw.array(shape, table.dtype)


def reduction(draw):
    return {"reduction": draw.choice("sum", "mean")} if draw.version == "v15" else {}


@record("EmbeddingBagOffsets", "EmbeddingBagOffsetsSum", differentiable=True)
def offsets(draw):
    (table, indices, weights), attributes = lookup(draw, [draw.int(1, 6)]), reduction(draw)
    starts = np.sort(draw.ints([draw.int(1, 5)], 0, len(indices) - 1, indices.dtype))
    optional = [const(draw.int(-1, len(table) - 1), indices.dtype), weights]
    count = draw.int(0, 1 if attributes.get("reduction") == "mean" else 2)
    return Case(draw.either(table), indices, starts, *optional[:count], **attributes)


@record("EmbeddingBagPacked", "EmbeddingBagPackedSum", differentiable=True)
def packed(draw):
    (table, indices, weights), attributes = lookup(draw, draw.shape(2, 2)), reduction(draw)
    weights = None if attributes.get("reduction") == "mean" else draw.maybe(weights)
    return Case(draw.either(table), indices, weights, **attributes)


@record("EmbeddingSegmentsSum", differentiable=True)
def segments(draw):
    (table, indices, weights), count = lookup(draw, [draw.int(1, 6)]), draw.int(1, 5)
    ids = np.sort(draw.ints(indices.shape, 0, count - 1, indices.dtype))
    optional = [const(draw.int(0, len(table) - 1), indices.dtype), weights]
    return Case(draw.either(table), indices, ids, const(count, indices.dtype), *optional[: draw.int(0, 2)])
