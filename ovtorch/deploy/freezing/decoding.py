"""Rewrites that spare a decoder the copies of its cache: one to reorder it, one to repeat heads, one to store it."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from ovtorch.build.codegen import Statement
from ovtorch.deploy.freezing.flat import Flat, callee
from ovtorch.ops.attention import ScaledDotProductAttention
from ovtorch.ops.indexing import Gather
from ovtorch.ops.shapes import Broadcast
from ovtorch.ops.state import Assign, ReadValue, Variable


def simplify_decoding(flat: Flat) -> None:
    for rule in (_share_heads, _keep_beams, _store_uncopied):
        for statement in flat:
            rule(flat, statement)


def grouped_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
    if mask.is_floating_point():
        mask = mask.to(query.dtype)
    return F.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)


def reorder(gather: Callable[..., Tensor], cache: Tensor, beams: Tensor) -> Tensor:
    return cache if beams.is_cpu and beams.tolist() == list(range(len(cache))) else gather(cache, beams, 0)


def store(variable: Variable, value: Tensor) -> Tensor:
    variable.assigned = value
    return value


def _share_heads(flat: Flat, statement: Statement) -> None:
    attention = callee(statement)
    if type(attention) is not ScaledDotProductAttention or attention.attrs.causal or len(statement.args) not in (5, 6):
        return
    _, query, key, value, mask, *scale = statement.args
    keys, values = _repetition(flat, key), _repetition(flat, value)
    if not (keys and values) or not all(var in flat.examples and flat.examples[var].ndim == 4 for var in (query, mask)):
        return
    if flat.examples[query].size(1) == flat.examples[key].size(1) == flat.examples[value].size(1):
        args = [grouped_attention, query, keys[0].args[0], values[0].args[0], mask, *scale]
        flat.replace([*keys, *values, statement], statement.template, args)


def _repetition(flat: Flat, heads: object) -> list[Statement]:
    """The statements that make [batch, heads * n, length, width] from [batch, heads, length, width]."""
    merge = flat.private_maker(heads)
    if not (merge and merge.template.startswith("_0.reshape(") and merge.reads):
        return []
    repeat = flat.private_maker(merge.reads[0])
    spread = (
        flat.private_maker(repeat.args[1], "_0.unsqueeze(_1)") if repeat and type(callee(repeat)) is Broadcast else None
    )
    if not (repeat and spread and spread.args[1] == 2 and len(before := flat.examples[spread.args[0]].shape) == 4):
        return []
    after, times = flat.examples[merge.outputs[0]].shape, flat.examples[merge.reads[0]].size(2)
    return [spread, repeat, merge] if after == (before[0], before[1] * times, *before[2:]) else []


def _keep_beams(flat: Flat, statement: Statement) -> None:
    if type(callee(statement)) is Gather and not statement.args[0].attrs.batch_dims and statement.args[3] == 0:
        gather, cache, beams, _ = statement.args
        from_state = type(callee(flat.makers.get(cache))) is ReadValue
        if from_state and _is_never_returned(flat, statement):
            flat.replace([statement], "_0(_1, _2, _3)", [reorder, gather, cache, beams])


def _store_uncopied(flat: Flat, statement: Statement) -> None:
    maker = flat.makers.get(statement.args[1]) if type(callee(statement)) is Assign else None
    is_new = maker and maker.template == "torch.cat(_0, _1)" and _is_never_returned(flat, maker)
    if is_new and not any(flat.readers[var] or var in flat.results for var in statement.outputs):
        flat.replace([statement], "_0(_1, _2)", [store, statement.args[0].variable, statement.args[1]])


def _is_never_returned(flat: Flat, statement: Statement) -> bool:
    """Whether no output can share memory with what a statement makes."""
    (made,) = statement.outputs
    return made not in flat.results and all(
        reader.template.startswith(("torch.cat(", "_0.size("))
        or reader.args[0] is grouped_attention
        or type(callee(reader)) in (Assign, ScaledDotProductAttention)
        for reader in flat.readers[made]
    )
