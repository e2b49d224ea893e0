"""Calls that run as one kernel.

A block keeps its program unfused, and only its code is written from the fused one. So every IR tensor is there again
when it is tapped, and a layer that was given a module for hooks matches no pattern.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.pattern import Match, Pattern, anything, apply, captures, find, near, number
from ovtorch.kernels.eager import attention
from ovtorch.program.nodes import Call, Program, Var, call
from ovtorch.program.rewriter import Rewriter

Fusion = Callable[[Match], Call | None]
_FUSIONS: list[tuple[Pattern, Fusion]] = []


def fused(program: Program) -> Program:
    rewriter = Rewriter(program.calls, program.results)
    fuse(rewriter)
    return replace(program, calls=tuple(rewriter)) if rewriter.replaced else program


def fuse(rewriter: Rewriter) -> None:
    kinds = {kind for pattern, _ in _FUSIONS for kind in pattern.first_kinds}
    if not any(rewriter.is_a(each, *kinds) for each in rewriter):  # as in most blocks
        return
    for last in rewriter:
        for found, new in _candidates(rewriter, last):
            inner = {output for each in found.nodes for output in each.outputs}
            if not any(var.host or var in inner for var in new.reads):  # kernels take tensors that outlive the fusion
                rewriter.replace(found.nodes, new)
                break


def _candidates(rewriter: Rewriter, last: Call) -> Iterator[tuple[Match, Call]]:
    for pattern, rule in _FUSIONS:
        for found in find(pattern, rewriter, last, exclusive=True):
            if new := rule(found):
                yield found, new


def fusion(pattern: Pattern) -> Callable[[Fusion], Fusion]:
    """Register a function that gives the call to replace a match of `pattern`, or None to leave it."""

    def register(rule: Fusion) -> Fusion:
        _FUSIONS.append((pattern, rule))
        return rule

    return register


def _times(pattern: Pattern, factor: float) -> Pattern:
    return pattern * near(factor, 1e-7) | pattern / near(1 / factor, 1e-7)


x, query, key, value = captures("x query key value")
gate = 1 + apply(Tensor.erf, _times(x, math.sqrt(0.5)))


@fusion(_times(x * gate, 0.5) | _times(x, 0.5) * gate | x * _times(gate, 0.5))
def _gelu(found: Match) -> Call:
    return call(F.gelu, found["x"])


_BIASES = ("first_bias", "second_bias", "third_bias")
tensor = anything.where(lambda _, arg: not isinstance(arg, int | float))
transposed_key = apply(getattr, key, anything.where(lambda _, name: name == "mT"))
product = query @ (transposed_key | anything.named("columns"))
scores = product * number("scale") | product / number("divisor") | product
for _bias in _BIASES:
    scores = scores | scores + tensor.named(_bias)


@fusion(apply(Tensor.softmax, scores, -1) @ value)
def _attention(found: Match) -> Call | None:
    if found.captured.get("divisor") == 0:
        return None
    keys: Var | Call = found["key"] if "key" in found else call(getattr, found["columns"], "mT")
    scale = found.captured.get("scale", 1.0) / found.captured.get("divisor", 1.0)
    biases = [found[name] for name in _BIASES if name in found]
    return call(attention, found["query"], keys, found["value"], scale, *biases)
