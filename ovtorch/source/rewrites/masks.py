"""Attention masks. `transformers` builds them index by index, and converters keep every step of that."""

import operator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.pattern import Match, Pattern, anything, apply, captures, through
from ovtorch.program.nodes import Call, Var, call
from ovtorch.source.parts import rank_of, shape_of, values_of
from ovtorch.source.rewrites.flow import Flow, Rules

simplify_masks = Rules()
drop_expansions = Rules()

mask, length, width = captures("mask length width")


def _viewed(pattern: Pattern) -> Pattern:
    views = (Tensor.unsqueeze, Tensor.reshape, Tensor.flatten, Tensor.int, Tensor.long)
    return through(pattern, lambda flow, node: node.target in views)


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


true = anything.where(lambda _, arg: (values := values_of(arg)) is not None and not values.ndim and bool(values))


@simplify_masks.rule(apply(operator.and_, true, mask))
def _and_true(flow: Flow, found: Match, out: Var) -> Any:
    return found["mask"] if out.dtype == torch.bool else None


always = apply(operator.ge, _counted(anything), 0)


@drop_expansions.rule(apply(Tensor.expand, apply(operator.and_, always, mask), ...))
def _every_query(flow: Flow, found: Match, out: Var) -> Any:
    """`positions >= 0` only spreads a mask over the queries, which the expansion does too."""
    each = found.nodes[-1]
    keeps_sizes = any(size == -1 for size in each.args[1:])
    return None if keeps_sizes else replace(each, args=(found["mask"], *each.args[1:]))


expanded = apply(Tensor.expand, mask, ...)


@drop_expansions.rule(apply(torch.where, expanded, anything, anything))
def _expanded_condition(flow: Flow, found: Match, out: Var) -> Any:
    if rank_of(found["mask"]) != rank_of(out) or not _is_only_broadcast(flow, out):
        return None
    return replace(found.nodes[-1], args=(found["mask"], *found.nodes[-1].args[1:]))


@drop_expansions.rule(apply(F.scaled_dot_product_attention, anything, anything, anything, expanded))
def _expanded_mask(flow: Flow, found: Match, out: Var) -> Any:
    each: Call = found.nodes[-1]
    return replace(each, args=(*each.args[:3], found["mask"])) if rank_of(found["mask"]) == rank_of(out) else None


@drop_expansions.rule(apply(F.scaled_dot_product_attention, anything, anything, anything, always))
def _no_mask(flow: Flow, found: Match, out: Var) -> Any:
    return replace(found.nodes[-1], args=found.nodes[-1].args[:3])


def _is_only_broadcast(flow: Flow, var: Var) -> bool:
    """Whether attention is all that reads it, and as its mask."""
    return var not in flow.results and all(
        each.target is F.scaled_dot_product_attention and each.args[3:] == (var,) and each.reads.count(var) == 1
        for each in flow.readers[var]
    )
