import numpy as np

from tests.ops.records import Case, const, record


@record("CTCGreedyDecoder")
def greedy_decoder(draw):
    steps, batch, classes = draw.int(1, 8), draw.int(1, 3), draw.int(2, 4)
    mask = (np.arange(steps)[:, None] < draw.ints([batch], 0, steps)).astype("float32")
    return Case(draw.floats([steps, batch, classes]), mask, ctc_merge_repeated=draw.bool())


@record("CTCGreedyDecoderSeqLen")
def greedy_decoder_with_lengths(draw):
    steps, batch, classes, dtype = draw.int(1, 8), draw.int(1, 3), draw.int(2, 4), draw.index_dtype()
    return Case(
        draw.floats([batch, steps, classes]),
        draw.ints([batch], 0, steps, dtype),
        draw.maybe(draw.either(draw.ints(draw.choice([], [1]), 0, classes - 1, dtype))),
        merge_repeated=draw.bool(),
        classes_index_type=draw.choice("i32", "i64"),
        sequence_length_type=draw.choice("i32", "i64"),
    )


@record("CTCLoss", differentiable=True)
def loss(draw):
    steps, batch, classes, dtype = draw.int(2, 8), draw.int(1, 3), draw.int(2, 5), draw.index_dtype()
    blank = draw.maybe(draw.int(0, classes - 1))
    labels = draw.ints([batch, steps], 0, classes - 2, dtype)
    lengths = draw.ints([batch], 2, steps, dtype)
    return Case(
        draw.floats([batch, steps, classes]),
        lengths,
        labels if blank is None else labels + (labels >= blank),
        draw.ints([batch], 1, lengths // 2, dtype),  # leaves room for a blank between repeated labels
        None if blank is None else const(blank, dtype),
        preprocess_collapse_repeated=draw.bool(),
        ctc_merge_repeated=draw.bool(),
        unique=draw.bool(0.3),
    )
