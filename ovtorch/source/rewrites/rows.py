"""Tokens that are flattened into rows for layers that would take them as they are."""

import math
import operator
from dataclasses import replace

from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.graph.value_info import Extent
from ovtorch.program.nodes import Call, Program, Var, call, identity
from ovtorch.source.parts import are_told_apart, module_of, rank_of, shape_of
from ovtorch.source.rewrites.flow import Flow, tidied

_ROW_WISE = (operator.add, operator.sub, operator.mul, operator.truediv, F.gelu)
_ROW_WISE_LAYERS = (nn.Linear, nn.GELU, nn.ReLU, nn.SiLU, nn.Tanh)
_MOST_CALLS = 16


def keep_tokens(program: Program) -> Program:
    """`f(x.reshape(-1, dim)).reshape(batch, length, -1)` is `f(x)`."""
    flow = Flow(program)
    for last in flow:
        if last.target is Tensor.reshape and (rank_of(last.outputs[0]) or 0) > 2 and rank_of(last.args[0]) == 2:
            firsts = _flattenings(flow, last)
            for each in [*firsts, last] if firsts else ():
                flow.replace([each], call(identity, each.args[0]) if each is last else _tokens(each, last.outputs[0]))
    return tidied(replace(program, calls=tuple(flow)))


def _tokens(flattening: Call, restored: Var) -> Call:
    """Its input with the leading axes of `restored`, and any others merged."""
    x, rank = flattening.args[0], rank_of(restored) or 0
    return call(identity, x) if rank_of(x) == rank else call(Tensor.flatten, x, rank - 1)


def _flattenings(flow: Flow, last: Call) -> list[Call]:
    """The reshapes that `last` undoes. There are none unless only row-wise calls see the rows."""
    *leading, width = last.outputs[0].shape or (None,)
    between, firsts, pending = {last}, [], [flow.producer(last.args[0])]
    while pending and len(between) < _MOST_CALLS:
        if (each := pending.pop()) in between or each in firsts:
            continue
        if each and each.target is Tensor.reshape and _are_rows_of(each, leading):
            firsts.append(each)
        elif each and _is_row_wise(each):
            between.add(each)
            pending += map(flow.producer, each.reads)
        else:
            return []
    rows = [each.outputs[0] for each in (*firsts, *between) if each is not last]
    is_closed = not pending and all(var not in flow.results and between.issuperset(flow.readers[var]) for var in rows)
    return (
        firsts
        if is_closed and are_told_apart(last.outputs[0].shape or ()) and width == (shape_of(last.args[0]) or ())[-1]
        else []
    )


def _are_rows_of(flattening: Call, leading: list[Extent]) -> bool:
    before, after = shape_of(flattening.args[0]) or (), flattening.outputs[0].shape or ()
    merged = before[len(leading) :]
    if not (merged and len(after) == 2 and list(before[: len(leading)]) == leading):
        return False
    return after[1] == math.prod(size if isinstance(size, int) else 0 for size in merged)


def _is_row_wise(each: Call) -> bool:
    layer = module_of(each)
    is_norm = isinstance(layer, nn.LayerNorm | nn.RMSNorm) and len(layer.normalized_shape) == 1
    operands_are_rows = all(
        rank_of(arg) == 2 if isinstance(arg, Var) else isinstance(arg, int | float) for arg in each.args
    )
    return operands_are_rows and (is_norm or isinstance(layer, _ROW_WISE_LAYERS) or each.target in _ROW_WISE)
