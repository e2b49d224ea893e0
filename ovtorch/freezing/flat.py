"""A model as one list of calls, whose targets and arguments are the modules and tensors themselves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.kernels.casts import Cast
from ovtorch.nn.block import Block
from ovtorch.nn.customization import has_plain_forward, is_plain
from ovtorch.nn.introspection import anchor_of, program_of
from ovtorch.nn.module import IRModule
from ovtorch.ops.base import Op
from ovtorch.program.nodes import NO_CASTS, Call, Member, Var, identity, map_leaves, starred
from ovtorch.program.rewriter import Rewriter

Values = dict[Var, Any]


class Flat(Rewriter):
    """Blocks are inlined, and what depends on weights alone is computed. In patterns, a module's class is a kind.

    Attributes:
        examples: what each variable was for the example inputs; tensors are on the meta device.
    """

    def __init__(self, model: IRModule, values: Sequence[Any]) -> None:
        self.arguments = [replace(var) for var in program_of(model)[0].inputs]
        self.device, self.dtype = anchor_of(model).device, anchor_of(model).dtype
        calls, results = inlined(model, self.arguments)
        super().__init__(calls, results)
        known = dict(zip(self.arguments, values, strict=True))
        self.examples = {var: _outline(value) for var, value in known.items()}
        for each in stepping(calls, known):
            execute(each, known)
            self.examples |= {var: _outline(known[var]) for var in each.outputs}

    def is_a(self, node: Call, *kinds: Any) -> bool:
        return super().is_a(node, *kinds) or (type(node.target) in kinds and is_plain(node.target))

    def example_of(self, arg: Any) -> Any:
        return evaluated(arg, self.examples)

    def attrs(self, node: Call) -> Any:
        return node.target.attrs if isinstance(node.target, Op) else super().attrs(node)


def callee(call: Call | None) -> Any:
    """The module that a call runs, if its class says all that it does."""
    return call.target if call and isinstance(call.target, nn.Module) and is_plain(call.target) else None


def execute(call: Call, known: Values) -> None:
    value = evaluated(call, known)
    known.update(zip(call.outputs, value if call.unpacks else [value], strict=False))


def stepping(calls: Sequence[Call], known: Values) -> Iterator[Call]:
    """The calls in turn. After each, the values that no later one reads are dropped from `known`."""
    uses = Counter(var for each in calls for var in each.reads)
    for each in calls:
        yield each
        uses.subtract(each.reads)
        for var in each.reads:
            if not uses[var]:
                known.pop(var, None)


def evaluated(arg: Any, known: Values) -> Any:
    match arg:
        case Var():
            return known[arg]
        case Call():
            return arg.target(*evaluated(arg.args, known), **arg.kwargs)
        case slice():
            return slice(*evaluated((arg.start, arg.stop, arg.step), known))
        case list() | tuple():
            items: list[Any] = []
            for item in arg:
                value = evaluated(item, known)
                items += value if isinstance(item, Call) and item.target is starred else [value]
            return items if isinstance(arg, list) else tuple(items)
    return arg


def inlined(block: Block, arguments: Sequence[Var]) -> tuple[list[Call], list[Var]]:
    """The calls of a block and of those in it, and its results."""
    calls: list[Call] = []
    return calls, [_as_variable(result, calls) for result in _inline(block, arguments, calls)]


def _inline(block: Block, args: Sequence[Any], calls: list[Call]) -> list[Any]:
    program, dtype = program_of(block)
    known = dict(zip(program.inputs, args, strict=True))

    def resolve(arg: Any) -> Any:
        if isinstance(arg, Member):
            return reduce(getattr, arg.path, block)
        return known[arg] if isinstance(arg, Var) else arg

    def apply(cast: Cast | None, arg: Any) -> Any:
        """A cast is a call of its own, so that those of constants are folded."""
        is_tensor = isinstance(arg, Tensor) or (isinstance(arg, Var) and not arg.host)
        if not (cast and is_tensor) or dtype == torch.float32:
            return arg
        return _emit(Call(cast, (arg, dtype), outputs=(Var(),)), calls)[0]

    for each in program.calls:
        target, pairs = resolve(each.target), zip_longest(map_leaves(each.args, resolve), each.casts.args)
        operands = tuple(map_leaves(arg, partial(apply, cast)) for arg, cast in pairs)
        if isinstance(target, Block) and has_plain_forward(target):
            outputs: Sequence[Any] = _inline(target, operands, calls)
        else:
            fresh = tuple(Var(var.hint, var.host) for var in each.outputs)
            outputs = _emit(replace(each, target=target, args=operands, outputs=fresh, casts=NO_CASTS), calls)
        known.update(zip(each.outputs, map(partial(apply, each.casts.result), outputs), strict=True))
    return [known[var] for var in program.results]


def _emit(call: Call, calls: list[Call]) -> Sequence[Any]:
    """The call's outputs: their values if it can be folded, and else variables."""
    if _can_fold(call):
        execute(call, folded := dict[Var, Any]())
        return list(folded.values())
    calls.append(call)
    return call.outputs


def _can_fold(call: Call) -> bool:
    if call.reads or any(node.bodies for node in call.nodes):
        return False
    return not isinstance(call.target, nn.Module) or (is_plain(call.target) and getattr(call.target, "pure", True))


def _as_variable(result: Any, calls: list[Call]) -> Var:
    if isinstance(result, Var):
        return result
    calls.append(Call(identity, (result,), outputs=(Var(),)))
    return calls[-1].outputs[0]


def _outline(value: Any) -> Any:
    return torch.empty_like(value, device="meta") if isinstance(value, Tensor) else value
