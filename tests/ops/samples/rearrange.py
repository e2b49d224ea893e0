from math import prod

from tests.ops.records import Case, const, record


@record("Pad", differentiable=True)
def pad(draw):
    data, mode = draw.array(draw.shape(1, 5), draw.dtype()), draw.choice("constant", "edge", "reflect", "symmetric")
    begin, end = [], []
    for size in data.shape:
        most = {"reflect": size - 1, "symmetric": size}.get(mode, 3) * draw.bool(0.7)
        before, after = (draw.int(1 - size if draw.version == "v12" else 0, most) for _ in "ab")
        begin.append(before)
        end.append(max(after, 1 - size - before))
    # The plugin may ignore a value that is no constant.
    value = draw.maybe(const(draw.array([], data.dtype))) if mode == "constant" else None
    dtype = draw.index_dtype()
    return Case(data, draw.either(begin, dtype), draw.either(end, dtype), value, pad_mode=mode)


@record("ShuffleChannels", differentiable=True)
def shuffle_channels(draw):
    shape, group = draw.shape(1, 5, high=3), draw.int(1, 3)
    axis = draw.axis(len(shape))
    shape[axis] *= group
    return Case(draw.array(shape, draw.dtype()), axis=axis, group=group)


@record("SpaceToBatch", "BatchToSpace", differentiable=True)
def batch_blocks(draw):
    # Where an axis is shorter than its block, the plugin may put data in place of the padding. `evaluate` is right
    # there, but only takes ranks 4 and 5.
    oracle = draw.choice("cpu", "evaluate")
    shape = draw.shape(2, 5, low=2, high=3) if oracle == "cpu" else draw.shape(4, 5, high=3)
    blocks = [1] + [draw.int(1, 3) for _ in shape[1:]]
    whole = [size * block for size, block in zip(shape, blocks, strict=True)]
    margins = [(size - (block if oracle == "cpu" else 1)) // 2 for size, block in zip(whole, blocks, strict=True)][1:]
    begin = [0] + [draw.int(0, most) for most in margins]
    end = [0] + [draw.int(0, most) for most in margins]
    if draw.op_type == "SpaceToBatch":
        shape = [size - low - high for size, low, high in zip(whole, begin, end, strict=True)]
    else:
        shape[0] *= prod(blocks)
    return Case(draw.array(shape, draw.dtype()), const(blocks), const(begin), const(end), oracle=oracle)


@record("SpaceToDepth", "DepthToSpace", differentiable=True)
def depth_blocks(draw):
    (batch, channels, *space), block = draw.shape(3, 5, high=3), draw.int(1, 3)
    if draw.op_type == "SpaceToDepth":
        shape = [batch, channels, *(size * block for size in space)]
    else:
        shape = [batch, channels * block ** len(space), *space]
    return Case(draw.array(shape, draw.dtype()), block_size=block, mode=draw.choice("blocks_first", "depth_first"))
