"""Straight-line Python for one block.

Code is assembled as a syntax tree from our own templates, validated identifiers and literals, so no text from a file
can become code.
"""

import ast
import builtins
import hashlib
import keyword
import linecache
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count
from typing import Any

import torch

from ovtorch.build.names import identifier
from ovtorch.build.sizes import f32
from ovtorch.build.steps import NO_CASTS, Casts, Path, Var, leaves
from ovtorch.ir.graph import Node
from ovtorch.kernels.eager import attention

_GLOBALS = {"torch": torch, "F": torch.nn.functional, "math": math, "f32": f32, "attention": attention}
_RESERVED = {"self", *_GLOBALS, *keyword.kwlist, *dir(builtins)}
_PLAIN = ("x", "y", "z", "u", "v", "w")
_VAGUE = ("data", "hidden_state", "hidden_states", "last_hidden_state", "out", "output", *_PLAIN)
_NESTING_WIDTH = 88


@dataclass(frozen=True)
class Member:
    """A submodule or tensor, by its path from the block."""

    path: Path


@dataclass(frozen=True, eq=False)
class Statement:
    """`outputs = template`, in which `_0`, `_1`, ... stand for `args`: variables, members, literals and lists."""

    template: str
    args: list[Any]
    outputs: list[Var]
    unpacks: bool = False
    nodes: tuple[Node, ...] = ()
    callee: Member | None = None  # the module that it calls
    casts: Casts = NO_CASTS

    @classmethod
    def call(
        cls, callee: Member, args: list[Any], outputs: list[Var], unpacks: bool, nodes: tuple[Node, ...] = ()
    ) -> "Statement":
        places = ", ".join(f"_{index + 1}" for index in range(len(args)))
        return cls(f"_0({places})", [callee, *args], outputs, unpacks, nodes, callee)

    @property
    def reads(self) -> list[Var]:
        return [arg for arg in leaves(self.args) if isinstance(arg, Var)]


@dataclass(frozen=True, eq=False)
class Program:
    """One forward as plain data. It never changes, so copies of a model share it."""

    inputs: list[Var]
    statements: list[Statement]
    results: list[Var]
    returns_tuple: bool
    indexed: bool = False  # the block offers its numbered children as `self[0]`

    def with_casts(self) -> "Program":
        """The program for a model that is cast or under autocast. It is this one if no step needs a cast."""
        templates = [each.casts.apply(each.template, first=int(bool(each.callee))) for each in self.statements]
        pairs = list(zip(self.statements, templates, strict=True))
        if all(each.template == template for each, template in pairs):
            return self
        return replace(self, statements=[replace(each, template=template) for each, template in pairs])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        return self


@dataclass(eq=False)
class _Line:
    value: ast.expr
    outputs: list[Var]
    reads: list[Var]
    width: int
    unpacks: bool = False
    calls: bool = False
    nodes: list[Node] = field(default_factory=list)


def generate(program: Program, *, tapped: bool = False) -> tuple[str, list[list[Node]]]:
    """The source of `forward`, and the IR layers on each of its lines.

    If `tapped`, each IR tensor passes through `self._tap(index, tensor)`, by its place among the statements' outputs.
    """
    return _Writer(program, tapped).write()


@lru_cache(maxsize=1024)
def compile_forward(source: str) -> Callable[..., Any]:
    filename = f"<ovtorch {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    namespace: dict[str, Any] = {"__name__": __name__, **_GLOBALS}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["forward"]


def evaluate(template: str, args: Sequence[Any]) -> Any:
    """The value of one statement's expression."""
    return _compile_template(template, len(args))(*args)


@lru_cache(maxsize=1024)
def _compile_template(template: str, arity: int) -> Callable[..., Any]:
    return eval(f"lambda {', '.join(f'_{index}' for index in range(arity))}: {template}", dict(_GLOBALS))


class _Writer:
    def __init__(self, program: Program, tapped: bool) -> None:
        self.program, self.tapped = program, tapped
        self.names: dict[Var, ast.Name] = {}  # filled in once the lines, and so the lifetimes, are settled
        self.live: set[str] = set()
        self.numbers = count(10)

    def write(self) -> tuple[str, list[list[Node]]]:
        lines = self._lines()
        last_use = {var: line for line in lines for var in line.reads}
        arguments = [self._name(var) for var in self.program.inputs]
        text = [f"def forward({', '.join(['self', *arguments])}):"]
        layers: list[list[Node]] = [[]]
        given = set(self.program.inputs)
        for line in lines[:-1]:
            dying = [var for var in dict.fromkeys(line.reads) if last_use[var] is line]
            self.live.difference_update(self.names[var].id for var in dying)
            heirs = [self.names[var].id for var in dying if not var.host]
            targets = [self._name(var, heirs) if var in last_use else "_" for var in line.outputs]
            value = ast.unparse(line.value)
            if line.unpacks and targets:
                text.append(f"{targets[0]} = {value}[0]" if len(targets) == 1 else f"{', '.join(targets)} = {value}")
            else:
                text.append(f"{targets[0]} = {value}" if targets and targets != ["_"] else value)
            layers.append(line.nodes)
            freed = [self.names[var].id for var in dying if not var.host and var not in given]
            if (freed := [name for name in freed if name not in targets]) and (
                line is not lines[-2] or lines[-1].calls
            ):
                text.append(f"del {', '.join(freed)}")
                layers.append([])
        value = ast.unparse(lines[-1].value)
        text.append(f"return {value[1:-1] if self.program.returns_tuple and len(self.program.results) > 1 else value}")
        return "\n    ".join(text) + "\n", [*layers, lines[-1].nodes]

    def _lines(self) -> list[_Line]:
        """One line for each statement, except that a value used once, right away, is nested into its use."""
        program = self.program
        places = "".join(f"_{index}, " for index in range(len(program.results)))
        returned = Statement(f"({places})" if program.returns_tuple else "_0", list(program.results), [])
        statements = [*program.statements, returned]
        uses = Counter(var for statement in statements for var in _occurrences(statement))
        lines: list[_Line] = []
        taps = 0
        for statement in statements:
            reads = _occurrences(statement)
            nested: dict[Var, _Line] = {}
            width = len(statement.template) + sum(map(_width, leaves(statement.args)))
            for var in [] if self.tapped else reversed(reads):
                last = lines[-1] if lines else None
                if last and last.outputs == [var] and uses[var] == 1 and not last.unpacks:
                    # Layers stay on lines of their own, unless the value is returned or merely rearranged.
                    too_busy = last.calls and (statement.callee or any(line.calls for line in nested.values()))
                    if (width + last.width > _NESTING_WIDTH or too_busy) and statement.template != "_0":
                        break
                    nested[var], width = lines.pop(), width + last.width - _width(var)
            value = self._substitute(statement, nested)
            if statement.unpacks and statement.nodes and len(statement.outputs) > 1:
                value = self._trim(value, statement)
            lines.append(
                _Line(
                    value,
                    statement.outputs,
                    [inner for var in reads for inner in (nested[var].reads if var in nested else [var])],
                    width,
                    statement.unpacks,
                    statement.callee is not None or any(line.calls for line in nested.values()),
                    [*statement.nodes, *(node for line in nested.values() for node in line.nodes)],
                )
            )
            for output in statement.outputs:
                if self.tapped and output.source:
                    tap = self._substitute(Statement("self._tap(_0, _1)", [taps, output], []), {})
                    lines.append(_Line(tap, [output], [output], 0))
                taps += 1
        return lines

    def _trim(self, value: ast.expr, statement: Statement) -> ast.expr:
        """A file may list fewer outputs than the op gives."""
        if statement.nodes[-1].type in ("Split", "VariadicSplit"):
            return value
        return ast.Subscript(value, ast.Slice(upper=ast.Constant(len(statement.outputs))))

    def _substitute(self, statement: Statement, nested: dict[Var, _Line]) -> ast.expr:
        tree = ast.parse(statement.template, mode="eval").body
        return _Filler(lambda index: self._expression(statement.args[index], nested)).visit(tree)

    def _expression(self, arg: Any, nested: dict[Var, _Line]) -> ast.expr:
        if isinstance(arg, Var):
            return nested[arg].value if arg in nested else self.names.setdefault(arg, ast.Name(""))
        if isinstance(arg, list):
            return ast.List([self._expression(item, nested) for item in arg])
        if isinstance(arg, Member):
            owner: ast.expr = ast.Name("self")
            for depth, part in enumerate(arg.path):
                if not part.isdigit():
                    owner = ast.Attribute(owner, part)
                elif depth or self.program.indexed:
                    owner = ast.Subscript(owner, ast.Constant(int(part)))
                else:
                    owner = ast.Call(ast.Name("getattr"), [owner, ast.Constant(part)], [])
            return owner
        if isinstance(arg, float) and not math.isfinite(arg):
            return ast.Call(ast.Name("float"), [ast.Constant(repr(arg))], [])
        negative = arg is not None and math.copysign(1, arg) < 0
        return ast.UnaryOp(ast.USub(), ast.Constant(-arg)) if negative else ast.Constant(arg)

    def _name(self, var: Var, heirs: Sequence[str] = ()) -> str:
        """A name that no live variable has. Taking over the name of one that has just died also frees its value."""
        node = self.names.setdefault(var, ast.Name(""))
        if not node.id:
            is_input = var.source is not None and var.source[0].type == "Parameter"
            stem = identifier(var.hint) if var.hint and (is_input or var.hint not in _VAGUE) else ""
            stem = f"{stem}_" if stem in _RESERVED else "" if stem.isdigit() else stem
            choices = (
                [stem, *(f"{stem}_{n}" for n in range(2, 10))] if stem else [*sorted(set(heirs) & set(_PLAIN)), *_PLAIN]
            )
            fresh = (f"{stem or 'x'}_{number}" for number in self.numbers)
            node.id = next(name for name in chain(choices, fresh) if name not in self.live)
        self.live.add(node.id)
        return node.id


class _Filler(ast.NodeTransformer):
    def __init__(self, fill: Callable[[int], ast.expr]) -> None:
        self.fill = fill

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.fill(int(node.id[1:])) if node.id.startswith("_") else node


@lru_cache(maxsize=4096)
def _place_order(template: str) -> list[int]:
    names = [node for node in ast.walk(ast.parse(template)) if isinstance(node, ast.Name) and node.id.startswith("_")]
    return [int(name.id[1:]) for name in sorted(names, key=lambda name: name.col_offset)]


def _occurrences(statement: Statement) -> list[Var]:
    args = [statement.args[index] for index in _place_order(statement.template)]
    return [arg for arg in leaves(args) if isinstance(arg, Var)]


def _width(arg: Any) -> int:
    if isinstance(arg, Member):
        return 3 + sum(len(part) + 1 for part in arg.path)
    return len(arg.hint) if isinstance(arg, Var) else len(str(arg))
