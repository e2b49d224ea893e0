"""The runtime can't run QSAPrepare or SparseAttentionIndexer, so their oracles are the spec, a sequence at a time."""

import numpy as np

from tests.ops.records import Case, const, record


def attended(case):
    """The spec, for the forms that the plugin lacks."""
    query, key, value, blocks, counts, *optional = case.values
    (batch, heads, queries, width), size = query.shape, case.attributes["key_block_size"]
    defaults = [np.full(batch, key.shape[2]), width**-0.5, np.full(heads, -np.inf)]
    lengths, scale, sinks = optional + defaults[len(optional) :]
    result = np.zeros([batch, heads, queries, value.shape[-1]], "float32")
    for n, head, row in np.ndindex(batch, heads, queries):
        selection = n, head * blocks.shape[1] // heads, row // case.attributes["query_block_size"]
        seen = [token for token in range(lengths[n]) if token // size in blocks[selection][: counts[selection]]]
        if case.attributes["causal"]:
            end = max(lengths[n] - (queries - 1 - row), 0)
            seen += range(end - end % size, end)
        if seen:
            keys, values = (x[n, head * x.shape[1] // heads, -lengths[n] :][seen] for x in (key, value))
            weights = np.exp(keys @ query[n, head, row] * scale)
            result[n, head, row] = weights @ values / (weights.sum() + np.exp(sinks[head]))
    return [result]


@record("SparseAttention", differentiable=True)
def sparse_attention(draw):
    batch, size, causal, queries = draw.int(1, 2), draw.int(1, 3), draw.bool(), draw.int(1, 5)
    keys, key_heads, width = queries + draw.int(0, 5), draw.int(1, 2), draw.int(1, 4)
    heads, query_block = key_heads * draw.int(1, 2), 1 if causal else draw.int(1, 3)
    optional = draw.int(0, 3)
    lengths = draw.ints([batch], 1 if optional else keys, keys, "int32")
    counts = np.zeros([batch, draw.choice(1, key_heads, heads), -(-queries // query_block)], "int32")
    blocks = np.full([*counts.shape, 3], -1, "int32")
    for n, head, row in np.ndindex(counts.shape):
        available = max(lengths[n] - queries + row + 1, 0) // size if causal else -(-lengths[n] // size)
        chosen = draw.rng.permutation(available)[: draw.int(0, 3)]
        blocks[n, head, row, : len(chosen)], counts[n, head, row] = chosen, len(chosen)
    return Case(
        draw.floats([batch, heads, queries, width]),
        draw.floats([batch, key_heads, keys, width]),
        draw.floats([batch, key_heads, keys, draw.int(1, 4)]),
        blocks,
        counts,
        *[lengths, const(draw.float(0.2, 1.5)), draw.floats([heads])][:optional],
        key_block_size=size,
        query_block_size=query_block,
        causal=causal,
        oracle="cpu" if query_block == 1 and optional < 2 else attended,
    )


def best_blocks(case):
    query, block_keys, lengths, *weights = case.values
    size, selections = case.attributes["key_block_size"], case.attributes["num_selection_heads"]
    batch, _, queries, _ = query.shape
    blocks = np.full([batch, selections, queries, case.attributes["token_budget"] // size], -1, "int32")
    for n, selection, row in np.ndindex(blocks.shape[:3]):
        seen = max(np.resize(lengths, batch)[n] - (queries - 1 - row), 0)
        by_head = (query[n, :, row] @ block_keys[n].T).clip(0) * (weights[0][n, row, :, None] if weights else 1)
        scores = np.split(by_head, selections)[selection].sum(0)
        best = sorted(range(seen // size), key=(-scores).__getitem__)[: blocks.shape[-1]]
        blocks[n, selection, row, : len(best)] = best
    return [blocks, (blocks >= 0).sum(-1, dtype="int32")]


@record("SparseAttentionIndexer", oracle=best_blocks)
def indexer(draw):
    batch, size, queries, selections = draw.int(1, 3), draw.int(1, 3), draw.int(1, 5), draw.int(1, 2)
    heads, lengths = selections * draw.int(1, 2), draw.ints([draw.choice(batch, 1)], 1, 12, "int32")

    def whole(*shape):  # exact sums, and ties between blocks
        return draw.ints(shape, -2, 2, "float32")

    return Case(
        whole(batch, heads, queries, 3),
        whole(batch, lengths.max() // size, 3),
        lengths,
        draw.maybe(whole(batch, queries, heads)),
        key_block_size=size,
        token_budget=size * draw.int(1, 4),
        num_selection_heads=selections,
    )


def block_key(keys, rotation, weight, epsilon):
    key = np.mean(keys, axis=0)
    if weight.size:
        key = weight * key / np.sqrt(np.mean(key**2) + epsilon)
    cos, sin = np.split(rotation, 2)
    turned = np.roll(key[: len(cos)], len(cos) // 2) * np.repeat([-1, 1], len(cos) // 2)
    key[: len(cos)] = key[: len(cos)] * cos + turned * sin
    return key


def prepared(case):
    """Takes the tokens one by one, as a decoder would."""
    keys, past_blocks, lengths, cos, sin, weight, past_keys, past_rotation = case.values
    (batch, count, width), size = keys.shape, case.attributes["key_block_size"]
    rotations = np.concatenate([cos, sin], axis=-1) if cos.size else np.zeros([1, count, 0])
    rotations = np.broadcast_to(rotations, [batch, *rotations.shape[1:]])
    blocks = np.zeros([batch, lengths.max() // size, width], "float32")
    waiting, first_rotation = np.zeros_like(past_keys), np.zeros([batch, rotations.shape[-1]], "float32")
    for n, length in enumerate(np.resize(lengths, batch)):
        done, filled = divmod(max(length - count, 0), size)
        blocks[n, :done] = past_blocks[n, :done]
        block, rotation = list(past_keys[n, :filled]), past_rotation[n] if cos.size else first_rotation[n]
        for row in range(max(count - length, 0), count):
            block, rotation = [*block, keys[n, row]], rotation if block else rotations[n, row]
            if len(block) == size:
                blocks[n, done] = block_key(block, rotation, weight, case.attributes["epsilon"])
                block, done = [], done + 1
        if block:
            waiting[n, : len(block)], first_rotation[n] = block, rotation
    return [blocks, waiting, first_rotation]


@record("QSAPrepare", oracle=prepared, differentiable=True)
def prepare(draw):
    batch, count, size, width = draw.int(1, 3), draw.int(1, 7), draw.int(2, 4), draw.int(4, 5)
    lengths, rotated = draw.ints([draw.choice(batch, 1)], 1, count + 8, "int32"), draw.choice(0, 2, 4)
    nothing, tables = const([], "float32"), draw.choice(batch, 1)
    return Case(
        draw.floats([batch, count, width]),
        draw.floats([batch, max(lengths.max() - count, 0) // size, width]),
        lengths,
        *(draw.floats([tables, count, rotated]) if rotated else nothing for _ in range(2)),
        draw.choice(draw.floats([width]), nothing),
        draw.floats([batch, size - 1, width]),
        draw.floats([batch, 2 * rotated]) if rotated else nothing,
        key_block_size=size,
        epsilon=draw.choice(1e-6, 0.1),
    )
