"""A model as one list of statements, whose arguments are the modules and tensors themselves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.build.block import Block
from ovtorch.build.casting import Castable
from ovtorch.build.codegen import Member, Statement, evaluate
from ovtorch.build.flow import Flow
from ovtorch.build.layout import is_ours, is_plain
from ovtorch.build.module import IRModule
from ovtorch.build.steps import NO_CASTS, Var, exchange, leaves
from ovtorch.ops.base import Op

Values = dict[Var, Any]


class Flat(Flow):
    """Blocks are inlined, and what depends on weights alone is computed.

    Attributes:
        examples: what each variable was for the example inputs; tensors are on the meta device.
    """

    def __init__(self, model: IRModule, values: Sequence[Any]) -> None:
        self.inputs = [replace(var) for var in model._program.inputs]
        self.device, self.dtype = model._anchor.device, model._anchor.dtype
        statements: list[Statement] = []
        results = [_as_variable(result, statements) for result in _inline(model, self.inputs, statements)]
        super().__init__(statements, results)
        known = dict(zip(self.inputs, values, strict=True))
        self.examples = {var: _outline(value) for var, value in known.items()}
        for statement in stepping(statements, known):
            execute(statement, known)
            self.examples |= {var: _outline(known[var]) for var in statement.outputs}


def callee(statement: Statement | None) -> Any:
    """The module that a statement calls, if its class says all that it does."""
    module = statement.args[0] if statement and statement.args else None
    return module if isinstance(module, nn.Module) and is_plain(module) else None


def execute(statement: Statement, known: Values) -> None:
    args = exchange(statement.args, lambda arg: known[arg] if isinstance(arg, Var) else arg)
    value = evaluate(statement.template, args)
    known.update(zip(statement.outputs, value if statement.unpacks else [value], strict=False))


def stepping(statements: Sequence[Statement], known: Values) -> Iterator[Statement]:
    """The statements in turn. After each, the values that no later one reads are dropped from `known`."""
    uses = Counter(var for statement in statements for var in statement.reads)
    for statement in statements:
        yield statement
        uses.subtract(statement.reads)
        for var in statement.reads:
            if not uses[var]:
                known.pop(var, None)


def _inline(block: Block, args: list[Any], statements: list[Statement]) -> list[Any]:
    known = dict(zip(block._program.inputs, args, strict=True))

    def resolve(arg: Any) -> Any:
        if isinstance(arg, Member):
            return reduce(getattr, arg.path, block)
        return known[arg] if isinstance(arg, Var) else arg

    def cast(name: str, arg: Any) -> Any:
        """A cast is a statement of its own, so that those of constants are folded."""
        is_tensor = isinstance(arg, Tensor) or (isinstance(arg, Var) and not arg.host)
        if not (name and is_tensor) or block._dtype == torch.float32:
            return arg
        return _emit(Statement("_0(_1)", [getattr(caster, name), arg], [Var()]), statements)[0]

    caster = Castable().to(block._dtype)
    for original in block._program.statements:
        casts = ("",) * bool(original.callee) + original.casts.operands
        pairs = zip_longest(exchange(original.args, resolve), casts, fillvalue="")
        args = [exchange([arg], partial(cast, name))[0] for arg, name in pairs]
        module = args[0] if original.callee else None
        if isinstance(module, Block) and is_ours(module):
            outputs = _inline(module, args[1:], statements)
        else:
            outputs = [Var(var.hint, var.host) for var in original.outputs]
            outputs = _emit(replace(original, args=args, outputs=outputs, callee=None, casts=NO_CASTS), statements)
        known.update(zip(original.outputs, map(partial(cast, original.casts.result), outputs), strict=True))
    return [known[var] for var in block._program.results]


def _emit(statement: Statement, statements: list[Statement]) -> list[Any]:
    """The statement's outputs: their values if it is constant, and else variables."""
    if _is_constant(statement):
        execute(statement, folded := dict[Var, Any]())
        return list(folded.values())
    statements.append(statement)
    return statement.outputs


def _is_constant(statement: Statement) -> bool:
    if statement.reads or any(node.bodies for node in statement.nodes):
        return False
    modules = [arg for arg in leaves(statement.args) if isinstance(arg, nn.Module)]
    return all(is_plain(module) and (not isinstance(module, Op) or module.pure) for module in modules)


def _as_variable(result: Any, statements: list[Statement]) -> Var:
    if isinstance(result, Var):
        return result
    statements.append(Statement("_0", [result], [Var()]))
    return statements[-1].outputs[0]


def _outline(value: Any) -> Any:
    return torch.empty_like(value, device="meta") if isinstance(value, Tensor) else value
