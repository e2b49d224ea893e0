"""The keys and values that a decoder keeps from call to call."""

import operator
from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.graph.pattern import anything, apply, match, near
from ovtorch.program.nodes import Call, Program, Var, call, identity
from ovtorch.source.parts import Part, rank_of
from ovtorch.source.rewrites.flow import Flow, tidied
from ovtorch.source.templates import Assign, KVCache, ReadValue

_TOKEN_INPUTS = ("input_ids", "inputs_embeds", "decoder_input_ids")

token_axis = near(2, 0) | -2
beam = anything.named("beam").where(lambda _, arg: isinstance(arg, Var) and rank_of(arg) == 1)
stored = apply(ReadValue, apply(Tensor.expand, anything, anything, anything, 0, anything))
past = apply(operator.getitem, stored, beam)
stored_again = apply(Assign, apply(torch.cat, anything.named("parts"), token_axis))


def count_past_in_mask(program: Program, mask: int | None) -> Program:
    """Converters count the earlier tokens in the first layer's cache, which sets that layer apart from the others.

    `mask` is the position of the input that must cover both the earlier and the new tokens, if there is one.
    """
    tokens = next((var for var in program.inputs if var.hint in _TOKEN_INPUTS), None)
    if mask is None or tokens is None:
        return program
    flow, count = (
        Flow(program),
        call(operator.sub, call(Tensor.size, program.inputs[mask], 1), call(Tensor.size, tokens, 1)),
    )
    for each in flow:
        if match(apply(Tensor.size, past | stored, token_axis), flow, each):
            flow.replace([each], count)
    return tidied(replace(program, calls=tuple(flow)))


def name_caches(program: Program) -> Program:
    """A variable that is only read, reordered, extended and stored again is a `KVCache`."""
    flow = Flow(program)
    uses = Counter(each.target.owner for each in flow if isinstance(each.target, Part))
    for each in flow:
        found = match(stored_again, flow, each)
        if found and uses[each.target.owner] == 2 and (cached := _as_cache(flow, each.target.owner, *found["parts"])):
            flow.replace([found.nodes[0]], cached)
            flow.replace([each], call(identity, each.args[0]))
    return tidied(replace(program, calls=tuple(flow)))


def _as_cache(flow: Flow, variable: Part, old: Var, *new: Var) -> Call | None:
    found = match(past, flow, flow.makers[old]) if old in flow.makers and len(new) == 1 else None
    if not (found and found.nodes[1].target.owner is variable and all(map(flow.is_read_once, found.nodes[1:]))):
        return None
    variable.held = KVCache(variable.held.read.variable_id)
    return call(variable, *new, found["beam"])
