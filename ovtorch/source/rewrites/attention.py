"""Attention: its heads, its rotary embeddings and the call of its kernel."""

import operator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.pattern import Match, anything, apply, captures
from ovtorch.kernels.eager import attention
from ovtorch.ops.attention import masked_attention
from ovtorch.program.nodes import Call, Var, call, calls_in
from ovtorch.source.parts import Part, Size, dtype_of, shape_of, values_of
from ovtorch.source.rewrites.flow import Flow, Rules
from ovtorch.source.templates import apply_rotary, repeat_kv

name_attention = Rules()
shorten_attention = Rules()
name_rotations = Rules()
guard_gradients = Rules()

ATTENTION = (F.scaled_dot_product_attention, masked_attention)

x, halves, cos, sin = captures("x halves cos sin")


@name_attention.rule(apply(attention, ...))
def _fused(flow: Flow, found: Match, out: Var) -> Any:
    query, key, value, scale, *biases = found.nodes[-1].args
    while biases[1:]:
        biases[:2] = [call(operator.add, *biases[:2])]
    maker = flow.producer(key.args[0]) if isinstance(key, Call) else None  # the key is then `columns.mT`
    if maker and maker.target is Tensor.permute and maker.args[1:] == (0, 2, 3, 1):
        key = call(Tensor.transpose, maker.args[0], 1, 2)
    elif maker and maker.target is Tensor.transpose and maker.args[1:] == (2, 3):
        key = maker.args[0]
    return call(F.scaled_dot_product_attention, query, key, value, *biases, scale=scale)


@shorten_attention.rule(apply(F.scaled_dot_product_attention, x, ...))
def _defaults(flow: Flow, found: Match, out: Var) -> Any:
    each, shape = found.nodes[-1], shape_of(found["x"]) or (None,)
    scale, mask = each.kwargs.get("scale"), values_of(each.args[3]) if each.args[3:] else None
    is_usual = isinstance(scale, float) and isinstance(shape[-1], int) and _same_f32(scale, shape[-1] ** -0.5)
    hides_nothing = mask is not None and bool(mask.all() if mask.dtype == torch.bool else not mask.any())
    kwargs = {name: value for name, value in each.kwargs.items() if not (name == "scale" and is_usual)}
    return replace(each, args=each.args[:3] if hides_nothing else each.args, kwargs=kwargs)


def _same_f32(one: float, other: float) -> bool:
    return bool(torch.tensor(one, dtype=torch.float32) == torch.tensor(other, dtype=torch.float32))


@shorten_attention.rule(apply(Tensor.unflatten, x, 2, anything))
def _heads(flow: Flow, found: Match, out: Var) -> Any:
    is_moved = any(each.target is Tensor.transpose and each.args == (out, 1, 2) for each in calls_in(flow.readers[out]))
    match out.shape:
        case (_, _, int(heads), int()) if is_moved and flow.leads_to(
            out, F.scaled_dot_product_attention, operator.matmul
        ):
            label = "num_kv_heads" if _is_repeated(flow, out) else "num_heads"
            return call(Tensor.unflatten, found["x"], -1, (Size(heads, label), -1))
    return None


def _is_repeated(flow: Flow, var: Var) -> bool:
    return flow.leads_to(var, repeat_kv, until=(F.scaled_dot_product_attention, operator.matmul))


@name_rotations.rule(x * cos + apply(torch.cat, halves, -1) * sin)
def _rotation(flow: Flow, found: Match, out: Var) -> Any:
    size, makers = (shape_of(found["x"]) or [None])[-1], [flow.producer(half) for half in found["halves"]]
    if not (isinstance(size, int) and size % 2 == 0 and makers[0] and makers[0].target is operator.neg):
        return None
    makers[0] = flow.producer(makers[0].args[0])
    wanted = [(found["x"], (..., bounds)) for bounds in (slice(size // 2, None), slice(None, size // 2))]
    if [each and each.target is operator.getitem and each.args for each in makers] == wanted:
        return call(apply_rotary, found["x"], found["cos"], found["sin"])
    return None


@guard_gradients.rule(apply(F.scaled_dot_product_attention, anything, anything, anything, anything.named("mask")))
def _rows_without_keys(flow: Flow, found: Match, out: Var) -> Any:
    """Padding under a causal or sliding mask can hide all keys from a query, which misleads torch's backward."""
    mask = found["mask"]
    may_hide_a_row = dtype_of(mask) != torch.bool and not isinstance(mask, Part) and _differs_by_query(flow, mask)
    return replace(found.nodes[-1], target=masked_attention) if may_hide_a_row else None


def _differs_by_query(flow: Flow, arg: Any, steps: int = 6) -> bool:
    shape, maker = shape_of(arg), flow.producer(arg)
    if not (isinstance(arg, Var | Part) or (isinstance(arg, Call) and arg.reads)) or (shape and shape[-2:-1] == (1,)):
        return False
    if maker and maker.target in (torch.where, operator.add, operator.sub, operator.mul, Tensor.float) and steps:
        return any(_differs_by_query(flow, each, steps - 1) for each in maker.args)
    return True
