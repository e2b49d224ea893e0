"""Inline expressions that run as one kernel.

A block keeps its program unfused, and only its code is written from the fused one. So every IR tensor is there again
when it is tapped, and a layer that was given a module for hooks matches no pattern.
"""

import math
from dataclasses import replace
from typing import Any

from ovtorch.build.codegen import Program, Statement
from ovtorch.build.flow import Flow
from ovtorch.build.steps import Var

_ADD, _SCALINGS = "_0 + _1", ("_0 * _1", "_0 / _1")


def fused(program: Program) -> Program:
    if not any(statement.template in _RULES for statement in program.statements):
        return program
    flow = Flow(program.statements, program.results)
    fuse(flow)
    return replace(program, statements=list(flow))


def fuse(flow: Flow) -> None:
    for statement in flow:
        if rule := _RULES.get(statement.template):
            rule(flow, statement)


def _attention(flow: Flow, softmax: Statement) -> None:
    """A product, perhaps a scale, any biases, softmax and another product."""
    weighing = flow.sole_reader(softmax.outputs[0])
    if softmax.args[1] != -1 or not weighing or weighing.template != "_0 @ _1" or weighing.args[1] in softmax.outputs:
        return
    parts, biases, scale, scores = [softmax, weighing], list[Any](), 1.0, softmax.args[0]
    while (adding := flow.private_maker(scores, _ADD)) and not any(isinstance(arg, float) for arg in adding.args):
        parts.append(adding)
        scores, biases = adding.args[0], [adding.args[1], *biases]
    if (scaling := flow.private_maker(scores, *_SCALINGS)) and (factor := _factor(scaling)):
        parts.append(scaling)
        scores, scale = scaling.reads[0], factor
    if product := flow.private_maker(scores, "_0 @ _1", "_0 @ _1.mT"):
        key = "_1" if product.template.endswith(".mT") else "_1.mT"
        rest = "".join(f", _{index + 4}" for index in range(len(biases)))
        args = [*product.args, weighing.args[1], scale, *biases]
        if not any(isinstance(arg, Var) and arg.host for arg in args):
            flow.replace([product, *parts], f"attention(_0, {key}, _2, _3{rest})", args)


def _gelu(flow: Flow, erf: Statement) -> None:
    """x * (1 + erf(x / sqrt(2))) * 0.5, with the three factors in any order."""
    inner, shift = flow.private_maker(erf.args[0], *_SCALINGS), flow.sole_reader(erf.outputs[0])
    if not (inner and math.isclose(_factor(inner) or 0, 0.5**0.5, rel_tol=1e-7)):
        return
    if not (shift and shift.template == _ADD and any(isinstance(arg, float) and arg == 1 for arg in shift.args)):
        return
    x, parts, missing = inner.reads[0], [inner, erf, shift], {"x", "half"}
    while missing and (product := flow.sole_reader(value := parts[-1].outputs[0])) and product.template in _SCALINGS:
        other = product.args[product.args[0] is value] if product.template == "_0 * _1" else None
        halving = flow.private_maker(other, *_SCALINGS)
        if halving and _factor(halving) == 0.5 and halving.reads == [x]:
            found, parts = {"x", "half"}, [*parts, halving]
        else:
            found = {"x"} if other is x else {"half"} if _factor(product) == 0.5 else set()
        if not found or found - missing:
            return
        missing, parts = missing - found, [*parts, product]
    if not missing:
        flow.replace(parts, "F.gelu(_0)", [x])


def _factor(scaling: Statement) -> float | None:
    """The number by which a statement multiplies its one variable."""
    if len(scaling.reads) != 1 or scaling.reads[0].host:
        return None
    first, second = scaling.args
    if scaling.template == "_0 / _1":
        return 1 / second if isinstance(second, float) and second else None
    return next((arg for arg in (first, second) if isinstance(arg, float)), None)


_RULES = {"_0.softmax(_1)": _attention, "_0.erf()": _gelu}
