"""A program as the straight-line Python that a block runs, which frees each value after its last use."""

import ast
import builtins
import hashlib
import keyword
import linecache
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count
from typing import Any

from ovtorch.ir.graph import Node
from ovtorch.program.expressions import NAMESPACES, SPECIAL_FORMS, SYNTAX, Expressions
from ovtorch.program.identifiers import identifier
from ovtorch.program.nodes import Call, Member, Program, Var, call, identity

FILE_PREFIX = "<ovtorch"
TAP = Member(("_tap",))

_RESERVED = {"self", *NAMESPACES, *keyword.kwlist, *dir(builtins)}
_PLAIN = ("x", "y", "z", "u", "v", "w")
_VAGUE = ("data", "hidden_state", "hidden_states", "last_hidden_state", "out", "output", *_PLAIN)
_NESTING_WIDTH = 88


@dataclass(frozen=True, eq=False)
class Source:
    """The code of one `forward`."""

    text: str
    layers: list[Sequence[Node]]  # the IR layers on each line
    helpers: tuple[Callable[..., Any], ...]  # the functions of ours that it calls by name

    def compile(self) -> Callable[..., Any]:
        """Equal blocks get the same function, so `torch.compile` traces it once."""
        return _compile(self.text, self.helpers)


def print_program(program: Program, *, tapped: bool = False) -> Source:
    """If `tapped`, each IR tensor passes through `self._tap(index, tensor)`, by its place among the calls' outputs."""
    return _Printer(program, tapped).print()


@lru_cache(maxsize=1024)
def _compile(text: str, helpers: tuple[Callable[..., Any], ...]) -> Callable[..., Any]:
    filename = f"{FILE_PREFIX} {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)  # for tracebacks
    # It has no `__name__`, or torch.compile would look for the helpers in the module of that name.
    namespace: dict[str, Any] = {**NAMESPACES, **{each.__name__: each for each in helpers}}
    exec(compile(text, filename, "exec"), namespace)
    return namespace["forward"]


@dataclass(eq=False, slots=True)
class _Line:
    value: ast.expr
    outputs: Sequence[Var]
    reads: list[Var]
    width: int = 0
    unpacks: bool = False
    calls_module: bool = False
    nodes: Sequence[Node] = ()


class _Printer(Expressions):
    def __init__(self, program: Program, tapped: bool) -> None:
        super().__init__(indexed=program.indexed)
        self.program, self.tapped = program, tapped
        self.live: set[str] = set()
        self.numbers = count(10)

    def print(self) -> Source:
        *lines, returned = self._lines()
        last_use = {var: line for line in (*lines, returned) for var in line.reads}
        arguments = [self._name(var) for var in self.program.inputs]
        text: list[tuple[str, Sequence[Node]]] = [(f"def forward({', '.join(['self', *arguments])}):", ())]
        given = set(self.program.inputs)
        for line in lines:
            dying = [var for var in dict.fromkeys(line.reads) if last_use[var] is line]
            self.live.difference_update(self.values[var].id for var in dying)
            heirs = [self.values[var].id for var in dying if not var.host]
            targets = [self._name(var, heirs) if var in last_use else "_" for var in line.outputs]
            text.append((_assignment(targets, ast.unparse(line.value), line.unpacks), line.nodes))
            freed = [self.values[var].id for var in dying if not var.host and var not in given]
            freed = [name for name in freed if name not in targets]
            if freed and (line is not lines[-1] or returned.calls_module):
                text.append((f"del {', '.join(freed)}", ()))
        value = ast.unparse(returned.value)
        text.append((f"return {value[1:-1] if len(self.program.results) > 1 else value}", returned.nodes))
        code = "\n    ".join(code for code, _ in text) + "\n"
        return Source(code, [nodes for _, nodes in text], tuple(self.helpers.values()))

    def _lines(self) -> list[_Line]:
        """One line for each call, except that a value used once, right away, is nested into its use."""
        results = self.program.results
        calls = [*self.program.calls, call(identity, results if self.program.returns_tuple else results[0])]
        uses = Counter(var for each in calls for var in each.reads)
        lines: list[_Line] = []
        taps = count()
        for each in calls:
            lines.append(self._line(each, lines, {} if self.tapped else uses))
            for output, index in zip(each.outputs, taps, strict=False):
                if self.tapped and output.source:
                    lines.append(_Line(self.call(call(TAP, index, output)), [output], [output]))
        return lines

    def _line(self, each: Call, lines: list[_Line], uses: Mapping[Var, int]) -> _Line:
        """The lines that it takes in are removed from the end of `lines`."""
        nested: dict[Var, _Line] = {}
        reads, width, calls_module = each.reads, _width(each), isinstance(each.target, Member)
        is_returned = each.target is identity and isinstance(each.args[0], Var)
        for var in reversed(reads):
            if lines and (last := lines[-1]).outputs == (var,) and uses.get(var) == 1 and not last.unpacks:
                # A line calls one module at most.
                if (width + last.width > _NESTING_WIDTH or (last.calls_module and calls_module)) and not is_returned:
                    break
                nested[var], width = lines.pop(), width + last.width - _width(var)
                calls_module |= last.calls_module
        self.values |= {var: line.value for var, line in nested.items()}
        value = self.call(each)
        if each.unpacks and each.nodes and len(each.outputs) > 1 and not each.nodes[-1].type.endswith("Split"):
            value = ast.Subscript(value, ast.Slice(upper=ast.Constant(len(each.outputs))))  # an op may give more
        reads = [inner for var in reads for inner in (nested[var].reads if var in nested else [var])]
        nodes = [*each.nodes, *(node for line in nested.values() for node in line.nodes)]
        return _Line(value, each.outputs, reads, width, each.unpacks, calls_module, nodes)

    def _name(self, var: Var, heirs: Sequence[str] = ()) -> str:
        """A name that no live variable has. Taking over the name of one that has just died also frees its value."""
        node = self.values.setdefault(var, ast.Name(""))
        if not node.id:
            is_input = var.source is not None and var.source[0].type == "Parameter"
            stem = identifier(var.hint) if var.hint and (is_input or var.hint not in _VAGUE) else ""
            stem = f"{stem}_" if stem in _RESERVED or stem in self.helpers else "" if stem.isdigit() else stem
            choices = (
                [stem, *(f"{stem}_{n}" for n in range(2, 10))] if stem else [*sorted(set(heirs) & set(_PLAIN)), *_PLAIN]
            )
            fresh = (f"{stem or 'x'}_{number}" for number in self.numbers)
            node.id = next(name for name in chain(choices, fresh) if name not in self.live)
        self.live.add(node.id)
        return node.id


def _assignment(targets: list[str], value: str, unpacks: bool) -> str:
    if unpacks and targets:
        return f"{targets[0]} = {value}[0]" if len(targets) == 1 else f"{', '.join(targets)} = {value}"
    return f"{targets[0]} = {value}" if targets and targets != ["_"] else value


def _width(arg: Any) -> int:
    """About how many characters an argument takes."""
    match arg:
        case Var():
            return len(arg.hint) or 1
        case Member():
            return 4 + sum(len(part) + 1 for part in arg.path)
        case Call() if isinstance(arg.target, Member):
            return _width(arg.target) + _width(arg.args)
        case Call():
            is_syntax = arg.target in SYNTAX or arg.target in SPECIAL_FORMS
            return _width(arg.args) + (0 if is_syntax else len(arg.target.__name__)) + 14 * len(arg.kwargs)
        case list() | tuple():
            return sum(_width(item) + 2 for item in arg)
        case slice():
            return 1 + sum(_width(bound) for bound in (arg.start, arg.stop, arg.step) if bound is not None)
    return len(str(arg))
