"""Attention masks. `transformers` builds them index by index, and converters keep every step of that."""

import operator
from dataclasses import replace
from itertools import dropwhile, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.pattern import Match, Pattern, anything, apply, captures, through
from ovtorch.program.expressions import SYNTAX
from ovtorch.program.nodes import Call, Var, call, calls_in, leaves
from ovtorch.source.parts import dtype_of, rank_of, shape_of, values_of
from ovtorch.source.rewrites.flow import Flow, Rules

simplify_masks = Rules()
drop_expansions = Rules()
drop_leading_axes = Rules()

_VIEWS = (Tensor.unsqueeze, Tensor.reshape, Tensor.flatten, Tensor.int, Tensor.long)

mask, length, width = captures("mask length width")


def _viewed(pattern: Pattern) -> Pattern:
    return through(pattern, lambda flow, node: node.target in _VIEWS)


def _counted(count: Pattern) -> Pattern:
    return _viewed(apply(torch.arange, count))


flat_index = _counted(length).named("columns") + _counted(anything).named("rows") * width


@simplify_masks.rule(
    apply(Tensor.reshape, _viewed(apply(operator.getitem, apply(Tensor.reshape, mask, ...), flat_index)), ...)
)
def _padding(flow: Flow, found: Match, out: Var) -> Any:
    """`mask.flatten()[rows * width + columns]`, which is how `mask[rows, columns]` is converted."""
    match shape_of(found["mask"]), shape_of(found["rows"]), shape_of(found["columns"]), out.shape:
        case (batch, size), (rows, 1, 1, 1), (1, 1, 1, columns), (_, 1, 1, _) if (rows, columns) == (batch, size):
            whole = found["length"] is found["width"]
            return call(
                operator.getitem, found["mask"], (slice(None), None, None, slice(None if whole else found["length"]))
            )
    return None


def _is_all_true(flow: Flow, arg: Any) -> bool:
    return (values := values_of(arg)) is not None and bool(values.all())


all_true = anything.where(_is_all_true)


@simplify_masks.rule(apply(operator.and_, all_true.where(lambda _, arg: rank_of(arg) == 0), mask))
def _and_true(flow: Flow, found: Match, out: Var) -> Any:
    return found["mask"] if out.dtype == torch.bool else None


# What only gives a mask its full size, where attention would broadcast it anyway.

_SPREADING = (Tensor.expand, Tensor.bool, Tensor.unsqueeze, operator.getitem)
always = apply(operator.ge, _counted(anything), 0) | through(all_true, lambda flow, node: node.target in _SPREADING)


@drop_expansions.rule(apply(Tensor.expand, mask, ...))
def _expansion(flow: Flow, found: Match, out: Var) -> Any:
    return found["mask"] if rank_of(found["mask"]) == rank_of(out) and _is_only_broadcast(flow, out) else None


@drop_expansions.rule(apply(operator.and_, always, mask) | apply(operator.and_, mask, always))
def _and_always(flow: Flow, found: Match, out: Var) -> Any:
    return _expansion(flow, found, out) if out.dtype == torch.bool else None


@drop_expansions.rule(apply(F.scaled_dot_product_attention, anything, anything, anything, always.named("mask")))
def _no_mask(flow: Flow, found: Match, out: Var) -> Any:
    each = found.nodes[-1]
    return replace(each, args=each.args[:3]) if dtype_of(found["mask"]) == torch.bool else None


@drop_leading_axes.rule(apply(operator.getitem, mask, anything.named("index")))
def _leading_axes(flow: Flow, found: Match, out: Var) -> Any:
    """`positions[None, None, :, None]` broadcasts as `positions[:, None]` does."""
    if rank_of(found["mask"]) != 1 or not isinstance(found["index"], tuple) or not _is_only_broadcast(flow, out):
        return None
    index = tuple(dropwhile(lambda entry: entry is None, found["index"]))
    if index == found["index"]:
        return None
    return found["mask"] if index == (slice(None),) else call(operator.getitem, found["mask"], index)


_ELEMENTWISE = (*(x for x in SYNTAX if x is not operator.matmul), torch.where, Tensor.float, Tensor.bool, Tensor.abs)


def _is_only_broadcast(flow: Flow, var: Var, steps: int = 8) -> bool:
    """Whether it only goes, element by element, into calls that give it its full size anyway."""

    def only_broadcasts(each: Call) -> bool:
        if each.target is Tensor.expand:
            return each.args[0] is var and -1 not in each.args[1:] and each.reads.count(var) == 1
        if each.target is F.scaled_dot_product_attention:
            return _is_elementwise(each.args[3:], var) and var not in leaves(each.args[:3])
        if each.target is operator.add and any(_are_scores(flow, arg, each.outputs[0]) for arg in each.args):
            return _is_elementwise(each, var)
        return _is_elementwise(each, var) and steps > 0 and _is_only_broadcast(flow, each.outputs[0], steps - 1)

    return var not in flow.results and all(map(only_broadcasts, flow.readers[var]))


def _is_elementwise(arg: Any, var: Var) -> bool:
    return all(each.target in _ELEMENTWISE for each in calls_in(arg) if var in each.reads)


def _are_scores(flow: Flow, arg: Any, masked: Var) -> bool:
    """Whether it comes from a product of queries and keys, and has the size that it keeps under the mask."""
    makers = (flow.makers.get(var) for var in islice(flow.upstream(arg), 6))
    return shape_of(arg) == masked.shape is not None and any(x and x.target is operator.matmul for x in makers)
