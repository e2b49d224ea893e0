from math import prod

import numpy as np

from tests.ops.records import Case, const, record

WORDS = ("", "a", "two words", "naïve", "日本語", "'quoted'\n")


@record("ReverseSequence", differentiable=True)
def reverse_sequence(draw):
    data = draw.array(draw.shape(2, 4), draw.dtype())
    batch_axis, seq_axis = draw.axes(data.ndim, 2)
    lengths = draw.ints([data.shape[batch_axis]], 1, data.shape[seq_axis], draw.index_dtype())
    return Case(data, draw.either(lengths), batch_axis=batch_axis, seq_axis=seq_axis)


@record("GatherTree")
def gather_tree(draw):
    steps, batch, width = shape = draw.int(1, 9), draw.int(1, 3), draw.int(1, 4)
    dtype = draw.dtype(("int32", "float32"))
    tokens, parents = draw.ints(shape, 0, 15, dtype), draw.ints(shape, 0, width - 1, dtype)
    return Case(tokens, parents, draw.ints([batch], 1, steps + 1, dtype), draw.either(draw.ints([], 0, 15, dtype)))


@record("SegmentMax", differentiable=True)
def segment_max(draw):
    data = draw.array(draw.shape(1, 3, high=6), draw.dtype(("float32", "int32", "int8", "uint8")))
    segments = np.sort(draw.ints([len(data)], 0, 4, draw.index_dtype()))
    count = draw.maybe(const(draw.int(1, 6), segments.dtype))
    return Case(data, draw.either(segments), count, fill_mode=draw.choice("zero", "lowest"))


@record("SparseFillEmptyRows", differentiable=True)
def sparse_fill_empty_rows(draw):
    shape, dtype = draw.shape(2, 2, high=5), draw.index_dtype()
    places = draw.sample(range(prod(shape)), draw.int(1, min(prod(shape), 4)))
    indices = np.stack(np.unravel_index(places, shape), -1).astype(dtype)
    values = draw.array([len(places)], draw.dtype(("float32", "int32", "int64")))
    return Case(values, draw.either(shape, dtype), draw.either(indices), draw.array([], values.dtype))


def words(draw):
    return draw.rng.choice(np.array(WORDS, dtype=object), draw.shape(1, 2))


@record("StringTensorUnpack")
def string_tensor_unpack(draw):
    return Case(words(draw))


@record("StringTensorPack")
def string_tensor_pack(draw):
    strings, dtype = words(draw), draw.index_dtype()
    encoded = [text.encode() + b"-" * draw.int(0, 1) for text in strings.flat]  # with gaps that belong to no string
    begins = np.cumsum([0, *map(len, encoded[:-1])]).reshape(strings.shape)
    ends = begins + np.reshape([len(text.encode()) for text in strings.flat], strings.shape)
    return Case(begins.astype(dtype), ends.astype(dtype), np.frombuffer(b"".join(encoded) + b"-", np.uint8))
