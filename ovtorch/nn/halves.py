"""A model's forward in two steps, so that its last layer can run on a part of the features, or not at all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from ovtorch.nn.audit import member_at
from ovtorch.nn.block import Block
from ovtorch.nn.introspection import admit
from ovtorch.nn.module import IRModule
from ovtorch.program.fusions import fused
from ovtorch.program.nodes import Call, Member, Path, Program, Var, map_leaves
from ovtorch.program.printer import print_program

Forwards = tuple[Callable[..., Any], Callable[..., Any]]  # for a float32 model, and for one that is cast


@dataclass(frozen=True)
class Halves:
    """The body gives the features in the place of one output, and the head turns features into that output."""

    _body: Forwards
    _head: Forwards | None

    @property
    def has_head(self) -> bool:
        """False if the two can't be parted. The features are then the output itself."""
        return self._head is not None

    def body(
        self, model: IRModule, inputs: Mapping[str, Any], state: Mapping[str, Tensor]
    ) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
        """The outputs and the next state, both as from `state`. The model itself is left without any."""
        try:
            for name, variable in model._state.items():
                variable.value = state.get(name)
            outputs = self._body[not model._runs_in_f32()](model, *admit(model, inputs))
            model._require_own_dtype(outputs)
            return outputs, {name: variable.assigned for name, variable in model._state.items()}
        finally:
            for variable in model._state.values():
                variable.value = variable.assigned = None

    def head(self, model: IRModule, features: Tensor) -> Tensor:
        return self._head[not model._runs_in_f32()](model, features) if self._head else features


_HALVES: WeakKeyDictionary[Program, dict[tuple[Any, ...], Halves]] = WeakKeyDictionary()


def halves_of(model: IRModule, layer: str | None, output: int) -> Halves:
    """The model parted before the module at the path `layer`, with which the output of this index ends."""
    parts = layer.split(".") if layer else []
    above = {path: member_at(model, ".".join(path)) for path in accumulate((part,) for part in parts[:-1])}
    blocks: dict[Path, Program] = {path: block._program for path, block in above.items() if isinstance(block, Block)}
    known, key = _HALVES.setdefault(model._program, {}), (layer, output, *blocks.values())
    if key not in known:
        whole = replace(model._program, calls=tuple(_inlined(model._program, (), blocks)), returns_tuple=True)
        known[key] = _parted(whole, Member(tuple(parts)), output)
    return known[key]


def _inlined(program: Program, path: Path, blocks: Mapping[Path, Program]) -> list[Call]:
    """The calls of the block at `path` as the model would make them. A block and its caller share their variables."""

    def from_model(leaf: Any) -> Any:
        return Member(path + leaf.path) if isinstance(leaf, Member) else leaf

    calls: list[Call] = []
    for each in program.calls:
        target = from_model(each.target)
        if isinstance(target, Member) and target.path in blocks:
            calls += _inlined(blocks[target.path], target.path, blocks)
        else:
            calls.append(replace(each, target=target, args=map_leaves(each.args, from_model)))
    return calls


def _parted(whole: Program, layer: Member, output: int) -> Halves:
    ending: list[Call] = []
    made: set[Var] = set()
    for each in whole.calls:
        if each.target == layer or made.intersection(each.reads):
            ending.append(each)
            made.update(each.outputs)
    features = {var for each in ending for var in each.reads} - made
    if len(features) != 1 or made.intersection(whole.results) != {whole.results[output]}:
        return Halves(_compiled(whole), None)
    results = tuple(next(iter(features)) if var in made else var for var in whole.results)
    body = replace(whole, calls=tuple(each for each in whole.calls if each not in ending), results=results)
    head = Program(tuple(features), tuple(ending), (whole.results[output],), returns_tuple=False)
    return Halves(_compiled(body), _compiled(head))


def _compiled(program: Program) -> Forwards:
    return print_program(fused(program)).compile(), print_program(program.with_casts()).compile()
