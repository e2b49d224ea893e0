"""The driver: from a model to the classes of its file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torch import Tensor, nn

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.ops.randomness import RandomUniform
from ovtorch.ops.state import StateOp
from ovtorch.program.fusions import fused
from ovtorch.program.nodes import Call, Member, Path, Program, call, calls_in
from ovtorch.source.classes import define_classes
from ovtorch.source.constructors import Constructors
from ovtorch.source.flatten import Programs, flatten
from ovtorch.source.hints import add_hints
from ovtorch.source.parts import Definition, Unit
from ovtorch.source.placement import arrange
from ovtorch.source.rewrites.attention import name_attention, name_rotations, shorten_attention
from ovtorch.source.rewrites.flow import tidied
from ovtorch.source.rewrites.idioms import drop_detours, name_reshapes, shorten
from ovtorch.source.rewrites.masks import drop_expansions, drop_leading_axes, simplify_masks
from ovtorch.source.rewrites.plain_ops import as_plain_torch
from ovtorch.source.rewrites.state import name_caches, pair_state
from ovtorch.source.titles import class_names
from ovtorch.source.units import UnitBuilder

Pass = Callable[[Program], Program]
_IDIOMATIC: list[Pass] = [
    fused,
    as_plain_torch,
    name_attention,
    simplify_masks,
    drop_expansions,
    drop_expansions,  # again, since a rule looks at the readers that were there when its pass began
    drop_detours,
    name_reshapes,
    shorten,
    drop_detours,
    shorten,
    shorten_attention,
    drop_leading_axes,
    name_rotations,
    name_caches,
]


@dataclass(frozen=True)
class Draft:
    """
    Attributes:
        classes: each class with its name. One comes after those that it uses, and the model's own is the last.
        afterwards: what the model's `__init__` does once it has made its members.
        moved: for each module that `state_dict` has under another path, that path.
        titles: the name of the class of each block, by its path.
        tables: the constants that are stored beside the weights.
        problems: what keeps the file from running.
    """

    classes: dict[Definition, str]
    afterwards: list[Call]
    moved: dict[str, str]
    titles: dict[Path, str]
    tables: dict[str, Tensor]
    problems: list[str]
    has_state: bool


def draft_source(model: nn.Module, programs: Programs, interface: Pass = tidied, *, literal: bool = False) -> Draft:
    """
    Args:
        interface: gives the model's flat program the names and dtypes that its callers see.
        literal: keep each op as ovtorch computes it, where torch's own function would differ in corner cases.
    """
    passes = [] if literal else _IDIOMATIC

    def unit_of(module: nn.Module, first: Pass) -> tuple[Unit, UnitBuilder]:
        flat = flatten(module, programs)
        program = tidied(first(pair_state(flat.program)))
        for rewrite in passes:
            program = rewrite(program)
        add_hints(program)
        flat = flat.with_program(program)
        builder = UnitBuilder(flat, arrange(flat), constructors)
        unit = builder.build()
        return replace(unit, forward=replace(unit.forward, returns_tuple=program.returns_tuple)), builder

    def body(module: nn.Module) -> Unit:
        unit, _ = unit_of(module, tidied)
        if any(isinstance(each, StateOp) for each in module.modules()):
            constructors.problems.append("it keeps state inside a loop or branch")
        return replace(unit, title="Body", path=None)

    constructors = Constructors(body, stock_embeddings=not literal)
    root, builder = unit_of(model, interface)
    made = define_classes(root)
    names = class_names(_definitions(made))
    titles = {unit.path: names[each.target] for unit, each in made.items() if unit.path is not None}
    return Draft(
        {definition: names[definition] for definition in _definitions(made)},
        [*_learned_ranges(model), *_ties(model), *_frozen(model, ())],
        {".".join(new): ".".join(old) for new, old in builder.moved.items()},
        {path: cls.__name__ for path, cls in builder.containers.items()} | titles,
        constructors.tables,
        constructors.problems,
        any(isinstance(module, StateOp | RandomUniform) for module in model.modules()),
    )


def _definitions(made: dict[Unit, Call]) -> list[Definition]:
    builds = calls_in([[unit.base, *unit.members.values()] for unit in made])
    ops = (each.target for each in builds if isinstance(each.target, Definition))
    return list(dict.fromkeys([*ops, *(each.target for each in made.values())]))


def _member(key: str) -> Member:
    return Member(tuple(key.split(".")))


def _learned_ranges(model: nn.Module) -> Iterator[Call]:
    for path, module in model.named_modules():
        for name in module._parameters if isinstance(module, ActivationQuantizer) else ():
            yield call(setattr, _member(f"{path}.{name}"), call(nn.Parameter, _member(f"{path}.{name}")))


def _ties(model: nn.Module) -> Iterator[Call]:
    """Parameters that are one, and the codes that a tied layer borrows."""
    first: dict[Tensor, str] = {}
    for key, parameter in model.named_parameters(remove_duplicate=False):
        if first.setdefault(parameter, key) != key:
            yield call(setattr, _member(key), _member(first[parameter]))
    lenders: dict[nn.Module, str] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        if (quantizer := module._modules.get("quantizer")) and lenders.setdefault(quantizer, path) != path:
            for name in quantizer.state_dict().keys() - quantizer._parameters.keys():
                lent = call(Tensor.detach, _member(f"{lenders[quantizer]}.quantizer.{name}"))
                yield call(setattr, _member(f"{path}.quantizer.{name}"), lent)


def _frozen(module: nn.Module, path: Path) -> Iterator[Call]:
    flags = {parameter.requires_grad for parameter in module.parameters()}
    if flags == {False}:
        yield call(Member((*path, "requires_grad_")), False)
    elif False in flags:
        for name, parameter in module.named_parameters(recurse=False):
            if not parameter.requires_grad:
                yield call(Member((*path, name, "requires_grad_")), False)
        for name, child in module.named_children():
            yield from _frozen(child, (*path, name))
