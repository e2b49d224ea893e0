"""A forward as text. What flows through the layers is `x`; any other value is named for what it is."""

import ast
import builtins
import keyword
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

from ovtorch.program.identifiers import identifier, snake_case
from ovtorch.program.nodes import Call, Member, Path, Program, Var, call
from ovtorch.source.parts import Loop
from ovtorch.source.printing.expressions import FileExpressions
from ovtorch.source.printing.lines import Lines, is_one_of_several

_LONG_LIFE = 5  # layers; a value that waits for more than these gets a name of its own
_LONG_FORWARD = 24  # lines; from here on, blank lines mark where branches have joined
_PLAIN = ("x", "y", "z")
_VAGUE = {
    *_PLAIN,
    "data",
    "hidden",
    "hidden_state",
    "hidden_states",
    "input_tensor",
    "last_hidden_state",
    "out",
    "output",
}
_RESERVED = {*keyword.kwlist, *dir(builtins), "self"} - {"input"}


class Forward:
    """If `is_public`, callers know its inputs and outputs by their names."""

    def __init__(self, program: Program, light: frozenset[Path], printer: FileExpressions, *, is_public: bool) -> None:
        self.program, self.printer, self.is_public = program, printer, is_public
        for var in (*program.inputs, *(output for each in program.calls for output in each.outputs)):
            printer.values[var] = ast.Name(_telling(var) or "x")  # to measure lines by
        for each in program.calls:  # the file's global names are settled before variables get theirs
            self._width(each)
        self.layout = Lines(program, light, self._width)
        self.lines = self.layout.lines
        self.last_use = {var: number for number, line in enumerate(self.lines) for var in line.reads}
        self.live: dict[Var, str] = {}
        self.features: set[Var] = set()  # what layers work on, unlike masks, positions and sizes

    def text(self) -> Iterator[str]:
        yield f"def forward({', '.join(['self', *self._inputs()])}):"
        start = 0  # of the paragraph
        for number, line in enumerate(self.lines[:-1]):
            branches = len(self.features.intersection(self.live))
            yield from (f"    {text}" for text in self._statement(number, line))
            is_join = len(self.features.intersection(self.live)) < branches
            if is_join and number - start >= 2 and len(self.lines) >= _LONG_FORWARD:
                start = number + 1
                yield ""
        value = self.printer.text(self.lines[-1])
        yield f"    return {value[1:-1] if len(self.program.results) > 1 else value}"

    def _width(self, arg: Call | Var) -> int:
        return 0 if isinstance(arg, Call) and isinstance(arg.target, Loop) else len(self.printer.text(arg))

    def _statement(self, number: int, line: Call) -> Iterator[str]:
        if any(self.layout.layers(line)) or self.features.intersection(line.reads):
            self.features.update(var for var in line.outputs if _may_be_feature(var))
        dying = [var for var in dict.fromkeys(line.reads) if self.last_use[var] == number]
        if isinstance(line.target, Loop):
            yield from self._loop(line, dying)
            return
        value, freed = self.printer.text(line), {var: self.live.pop(var) for var in dying}
        targets = [
            self._name(var, self._wishes(var, number, freed)) if var in self.last_use else "_" for var in line.outputs
        ]
        if line.unpacks and isinstance(line.target, Member) and line.nodes:  # an op may give more than is wanted
            value += "[0]" if len(targets) == 1 else "" if _gives_all(line) else f"[:{len(targets)}]"
        yield f"{', '.join(targets)} = {value}" if {*targets} - {"_"} else value

    def _loop(self, line: Call, dying: list[Var]) -> Iterator[str]:
        loop, args = line.target, [self.live[arg] for arg in line.args]
        if (carried := line.args[loop.carried]) in dying:
            del self.live[carried]
        name = self._name(line.outputs[0], [args[loop.carried], *_PLAIN])
        if name != args[loop.carried]:
            yield f"{name} = {args[loop.carried]}"
        args[loop.carried], stem = name, loop.path[-1].removesuffix("s")
        layer, layers = self._free([stem if stem in ("block", "stage") else "layer"]), Member(loop.path)
        sliced = call(operator.getitem, layers, slice(loop.start, loop.stop))
        yield f"for {layer} in {self.printer.text(sliced if loop.start or loop.stop else layers)}:"
        yield f"    {name} = {layer}({', '.join(args)})"
        self.live = {var: name for var, name in self.live.items() if var not in dying}

    # Names.

    def _inputs(self) -> Iterator[str]:
        candidates = [var for var in self.program.inputs if _may_be_feature(var)]
        self.features.update(var for var in candidates if var is candidates[0] or not _telling(var))
        for var in self.program.inputs:
            readers = [each.target for each in self.program.calls if var in each.reads]
            if self.is_public or var.hint == "weight":
                yield self._name(var, [var.hint or "x"])
            elif var in candidates[:1]:
                yield self._name(var, ["x"])
            elif var in self.features:
                yield self._name(var, ["residual"] if readers == [operator.add] else _PLAIN)
            else:
                yield self._name(var, [_telling(var) or "y"])

    def _wishes(self, var: Var, number: int, freed: dict[Var, str]) -> list[str]:
        """The names that suit a value, the best first. `freed` has those of the values that end on its line."""
        is_feature, line, reader = var in self.features, self.lines[number], self.lines[self.last_use[var]]
        kin = [each for each in freed if (each in self.features) == is_feature and not each.host]
        heirs = [
            freed[each] for each in kin if not (is_feature and each in self.program.inputs) or freed[each] in _PLAIN
        ]
        is_result, hint = self.program.returns_tuple and var in self.program.results, _telling(var)
        if is_result and self.is_public and var.hint:
            return [var.hint]
        if not is_feature:
            return [hint or next(iter(heirs), "y")]
        own, life = hint or self._after_layer(line), self.last_use[var] - number
        stands_beside_x = "x" in self.live.values() and (life > 1 or len(reader.reads) > 2)
        later = (each for each in self.lines[number + 1 : number + life] if any(self.layout.layers(each)))
        if len([*islice(later, _LONG_LIFE + 1)]) > _LONG_LIFE and (own or life > 2 * _LONG_LIFE):
            return [own or "skip"]
        if own and is_one_of_several(var, reader):
            return [own]
        if hint and (is_result or line.unpacks or stands_beside_x):
            return [hint]
        return [*sorted({*heirs} & {*_PLAIN}), "x", *(heirs if len(kin) == 1 else ()), "y", "z", own or "features"]

    def _after_layer(self, line: Call) -> str:
        """The name of the layer on a line, if that says more than its type."""
        path = next(self.layout.layers(line), Member(())).path
        if not path or re.fullmatch(r"[a-z_]+_\d+|conv|linear|\D{1,2}\d*|\D+\d{3}.*", path[-1]):
            return ""
        return f"x{'_'.join(filter(str.isdigit, path))}" if path[-1].isdigit() else snake_case(path[-1])

    def _name(self, var: Var, wishes: Sequence[str]) -> str:
        name = self.live[var] = self._free(wishes)
        self.printer.values[var] = ast.Name(name)
        return name

    def _free(self, wishes: Sequence[str]) -> str:
        names = [name if (name := identifier(wish)).isidentifier() else "x" for wish in wishes]
        names = [
            f"{name}_" if name in _RESERVED or name in self.printer.library.names.taken else name for name in names
        ]
        stem, live = names[-1] + ("_" if names[-1][-1].isdigit() else ""), set(self.live.values())
        return next(name for name in chain(names, (f"{stem}{n}" for n in count(2))) if name not in live)


def _telling(var: Var) -> str:
    return "" if var.hint in _VAGUE else var.hint


def _may_be_feature(var: Var) -> bool:
    is_float = not var.host and (not var.dtype or var.dtype.is_floating_point)
    return is_float and not var.hint.endswith("mask") and var.hint not in ("cos", "sin")


def _gives_all(line: Call) -> bool:
    return line.nodes[-1].type in ("Split", "VariadicSplit", "TopK")
