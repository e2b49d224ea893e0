"""The driver: from a model to the classes of its file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor, nn

from ovtorch.ops.randomness import RandomUniform
from ovtorch.ops.state import StateOp
from ovtorch.program.fusions import fused
from ovtorch.program.nodes import Call, Path, Program, calls_in
from ovtorch.source.classes.merging import define_classes
from ovtorch.source.classes.titles import class_names
from ovtorch.source.flatten import Programs, flatten
from ovtorch.source.members.constructors import Constructors
from ovtorch.source.members.finishing import finishing_calls
from ovtorch.source.parts import Definition, Unit
from ovtorch.source.rewrites.attention import guard_gradients, name_attention, name_rotations, shorten_attention
from ovtorch.source.rewrites.caches import count_past_in_mask, name_caches
from ovtorch.source.rewrites.flow import tidied
from ovtorch.source.rewrites.hints import add_hints
from ovtorch.source.rewrites.idioms import drop_detours, name_reshapes, shorten
from ovtorch.source.rewrites.masks import drop_expansions, drop_leading_axes, simplify_masks
from ovtorch.source.rewrites.plain_ops import as_plain_torch
from ovtorch.source.rewrites.rows import keep_tokens
from ovtorch.source.rewrites.sizes import spell_sizes
from ovtorch.source.rewrites.state import pair_state
from ovtorch.source.tree.units import Tree

Pass = Callable[[Program], Program]


@dataclass(frozen=True)
class Draft:
    """A model as classes that are ready to be printed.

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


def draft_source(
    model: nn.Module, programs: Programs, interface: Pass, cache_mask: int | None, *, literal: bool
) -> Draft:
    """The classes of a model whose blocks run these programs.

    Args:
        interface: gives the model's flat program the names and dtypes that its callers see.
        cache_mask: the position of the input that covers a decoder's cache, if the model has one.
        literal: keep each op as ovtorch computes it, where torch's own function would differ in corner cases.
    """

    def tree_of(module: nn.Module, first: Pass) -> Tree:
        flat = flatten(module, programs)
        program = spell_sizes(first(pair_state(flat.program)))
        program = program if literal else _idiomatic(program, cache_mask)
        add_hints(program)
        return Tree(flat.with_program(program), constructors)

    def body(module: nn.Module) -> Unit:
        if any(isinstance(each, StateOp) for each in module.modules()):
            constructors.problems.append("it keeps state inside a loop or branch")
        return replace(tree_of(module, tidied).root, title="Body", path=None)

    constructors = Constructors(body, stock_embeddings=not literal)
    tree = tree_of(model, interface)
    made = define_classes(tree.root)
    names = class_names(_definitions(made))
    titles = {unit.path: names[each.target] for unit, each in made.items() if unit.path is not None}
    return Draft(
        {definition: names[definition] for definition in _definitions(made)},
        finishing_calls(model),
        {".".join(new): ".".join(old) for new, old in tree.homes.moved.items()},
        {path: cls.__name__ for path, cls in tree.containers.items()} | titles,
        constructors.tables,
        constructors.problems,
        any(isinstance(module, StateOp | RandomUniform) for module in model.modules()),
    )


def _idiomatic(program: Program, cache_mask: int | None) -> Program:
    passes: list[Pass] = [
        fused,
        as_plain_torch,
        name_attention,
        simplify_masks,
        drop_expansions,
        drop_expansions,  # again, since a rule looks at the readers that were there when its pass began
        keep_tokens,
        drop_detours,
        name_reshapes,
        shorten,
        drop_detours,
        shorten,
        shorten_attention,
        drop_leading_axes,
        guard_gradients,
        name_rotations,
        partial(count_past_in_mask, mask=cache_mask),
        name_caches,
    ]
    for rewrite in passes:
        program = rewrite(program)
    return program


def _definitions(made: dict[Unit, Call]) -> list[Definition]:
    builds = calls_in([[unit.base, *unit.members.values()] for unit in made])
    ops = (each.target for each in builds if isinstance(each.target, Definition))
    return list(dict.fromkeys([*ops, *(each.target for each in made.values())]))
