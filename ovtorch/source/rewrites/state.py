"""ReadValue and Assign layers as the two halves of one module."""

import operator
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.graph.pattern import anything, apply, match, near
from ovtorch.ir.types import parse_bounds
from ovtorch.ops import state as ops
from ovtorch.ops.indexing import Gather
from ovtorch.program.nodes import Call, Program, Var, call, identity
from ovtorch.source.parts import Part, module_of, rank_of
from ovtorch.source.rewrites.flow import Flow, tidied
from ovtorch.source.templates import Assign, KVCache, ReadValue, Variable

beam = anything.named("beam").where(lambda _, arg: isinstance(arg, Var) and rank_of(arg) == 1)
past = apply(ReadValue, ...) | apply(Gather, apply(ReadValue, ...), beam, 0)
empty_at_first = apply(
    operator.getitem, apply(ReadValue, apply(Tensor.expand, anything, anything, anything, 0, anything)), beam
)


def pair_state(program: Program) -> Program:
    variables: dict[str, Part] = {}

    def paired(each: Call) -> Call:
        if not isinstance(op := module_of(each), ops.StateOp):
            return each
        name = op.attrs.variable_id
        variable = variables.setdefault(name, Part((_attribute_for(name),), Variable(name)))
        half = "read" if isinstance(op, ops.ReadValue) else "assign"
        target = Part((half,), variable.held.get_submodule(half), owner=variable)
        return replace(each, target=target, args=each.args or (Part(("initial",), _zeros(op)),))

    return replace(program, calls=tuple(map(paired, program.calls)))


def _attribute_for(variable_id: str) -> str:
    """Optimum calls its variables `past_key_values.0.keypresent.0.key`."""
    return next((f"{kind}_cache" for kind in ("key", "value") if variable_id.endswith(f".{kind}")), "state")


def _zeros(op: ops.StateOp) -> torch.Tensor:
    shape = [axis.low for axis in parse_bounds(op.attrs.variable_shape) or ()]
    return torch.zeros(shape, dtype=op.attrs.variable_type.compute_dtype)


def without_past_size(program: Program, mask: Var, axis: int) -> Program:
    """For a decoder whose mask covers its cache: the earlier tokens are counted in the mask instead.

    Converters count them in the first layer's cache, which would set that layer apart from the others.
    """
    flow = Flow(program)
    tokens = next((var for var in program.inputs if var is not mask and (rank_of(var) or 0) > 1), None)
    for each in flow if tokens else ():
        found = match(apply(Tensor.size, past, axis), flow, each)
        if found and rank_of(found.nodes[-1].args[0]) == 4:
            flow.replace([each], call(operator.sub, call(Tensor.size, mask, 1), call(Tensor.size, tokens, 1)))
    return tidied(replace(program, calls=tuple(flow)))


def name_caches(program: Program) -> Program:
    flow = Flow(program)
    for assign in flow:
        if not (
            joined := match(apply(Assign, apply(torch.cat, anything.named("parts"), near(2, 0) | -2)), flow, assign)
        ):
            continue
        (old, *new), variable = joined["parts"], assign.target.owner
        found = old in flow.makers and match(empty_at_first, flow, flow.makers[old])
        if not (found and len(new) == 1 and all(map(flow.is_read_once, found.nodes[1:]))):
            continue
        if (
            found.nodes[1].target.owner is variable
            and sum(getattr(x.target, "owner", None) is variable for x in flow) == 2
        ):
            variable.held = KVCache(variable.held.read.variable_id)
            flow.replace([joined.nodes[0]], call(variable, new[0], found["beam"]))
            flow.replace([assign], call(identity, assign.args[0]))
    return tidied(replace(program, calls=tuple(flow)))
