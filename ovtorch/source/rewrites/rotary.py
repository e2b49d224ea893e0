"""Rotary position embeddings."""

import operator
from typing import Any

import torch

from ovtorch.graph.pattern import Match, apply, captures
from ovtorch.program.nodes import Var, call
from ovtorch.source.parts import shape_of
from ovtorch.source.rewrites.flow import Flow, Rules
from ovtorch.source.templates import apply_rotary

name_rotations = Rules()

x, halves, cos, sin = captures("x halves cos sin")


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
