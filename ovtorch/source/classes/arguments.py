"""Which numbers of a class are its arguments.

Widths always are, so that a block can be made in another size. Any other number is one if the instances differ in it,
unless it follows from an argument that there already is.
"""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.program.nodes import Call, Member, Var, call, map_leaves
from ovtorch.source.classes.slots import ANY, Argument, Slot, is_number, name_arguments, outer_widths
from ovtorch.source.parts import REQUIRED, Size, Unit

_MOST_WIDTHS = 4  # a class with more keeps those that are the same in all its instances as literals
_MOST_USES = 20  # so does one that has widths in more places than this: it is a whole network
_LEAST_WIDTH = 4  # a smaller one that never varies is a fact, as the three colours are
_FACTORS = (2, 3, 4, 5, 6, 8, 16)
_PACKED = ("qkv", "c_attn", "query_key_value", "in_proj", "Wqkv")  # layers that hold three of a width
_OFTEN_WIDTHS = ("size", "groups")
_ALWAYS_ARGUMENTS = ("num_heads", "num_kv_heads", "depth")
_GEOMETRY = {"kernel_size": REQUIRED, "stride": 1, "padding": 0}  # what a subclass of a convolution passes on
_DEFAULTS = {"dilation": 1, "groups": 1, "size": REQUIRED, "index": REQUIRED, "depth": REQUIRED} | _GEOMETRY
_LABELS_IN_FORWARD = {
    Tensor.reshape: "size", Tensor.expand: "size", Tensor.split: "size", operator.getitem: "size",
    Tensor.repeat: "repeats", F.pad: "padding", operator.mul: "scale", operator.truediv: "divisor",
}  # fmt: skip


def label_in_forward(each: Call, key: int | str) -> str:
    """A name for an operand, by its position or keyword. It is empty if blocks that differ in it do other things."""
    if isinstance(key, str):
        return key if key in ("scale", "scale_factor", "size") else ""
    return "size" if each.target is Tensor.unflatten and key == 2 else _LABELS_IN_FORWARD.get(each.target, "")


def generalize(units: list[Unit], *, is_root: bool) -> tuple[Unit, dict[Var, Any], list[dict[str, Any]]]:
    """The code that units of one outline share, the default of each argument, and each unit's arguments."""
    first, slots = units[0], list[Slot]()
    base = _with_slots([unit.base for unit in units], "", "list" if first.base.args else Slot.BASE, slots)
    members = {name: _with_slots([unit.members[name] for unit in units], name, name, slots) for name in first.members}
    calls = _with_slots([unit.forward.calls if unit.forward else () for unit in units], "", "", slots)
    arguments, expressions = ([], {}) if is_root else _choose(slots)
    name_arguments(arguments, slots, {*first.members})
    attributes: dict[str, Var] = {}  # the arguments that the forward needs

    def in_init(leaf: Any) -> Any:
        return expressions.get(leaf, leaf.known[0]) if isinstance(leaf, Slot) else leaf

    def as_attribute(leaf: Any) -> Any:
        return Member((attributes.setdefault(leaf.hint, leaf).hint,)) if isinstance(leaf, Var) else leaf

    def in_forward(leaf: Any) -> Any:
        return map_leaves(in_init(leaf), as_attribute) if isinstance(leaf, Slot) else leaf

    forward = first.forward and replace(first.forward, calls=map_leaves(calls, in_forward))
    members = attributes | {name: map_leaves(build, in_init) for name, build in members.items()}
    arguments.sort(
        key=lambda each: (_default(each) is not REQUIRED, each.slot.label in ("index", "depth"), each.slot.order)
    )
    return (
        replace(first, base=map_leaves(base, in_init), members=members, forward=forward),
        {each.var: _default(each) for each in arguments},
        [{each.var.hint: each.slot.value_of(index) for each in arguments} for index in range(len(units))],
    )


def _with_slots(versions: Sequence[Any], label: str, member: str, slots: list[Slot]) -> Any:
    """The first of these versions of one argument, with a slot in the place of each number that has a label."""
    first = versions[0]
    if isinstance(first, Call):

        def operand(key: int | str, items: Sequence[Any]) -> Any:
            in_init = "size" if first.target in (torch.zeros, torch.ones) else key if isinstance(key, str) else label
            return _with_slots(items, in_init if member else label_in_forward(first, key), member, slots)

        args = tuple(operand(*entry) for entry in enumerate(zip(*(each.args for each in versions), strict=True)))
        kwargs = {key: operand(key, [each.kwargs[key] for each in versions]) for key in first.kwargs}
        return replace(first, args=args, kwargs=kwargs)
    if isinstance(first, slice):
        return slice(*_with_slots([(each.start, each.stop, each.step) for each in versions], label, member, slots))
    if type(first) in (list, tuple):
        return type(first)(_with_slots(items, label, member, slots) for items in zip(*versions, strict=True))
    label = next((each.label for each in versions if isinstance(each, Size)), label)
    if not (is_number(first) and (label or member)):
        return first
    slots.append(Slot(tuple(versions), label or "size", member, len(slots)))
    return slots[-1]


def _choose(slots: list[Slot]) -> tuple[list[Argument], dict[Slot, Any]]:
    """The arguments, and for each slot that isn't a literal its expression on them."""
    widths, ends = [slot for slot in slots if slot.is_width and ANY not in slot.values], outer_widths(slots)
    most_fixed = 1 if any(slot.varies for slot in widths) else _MOST_WIDTHS
    opens_widths = len({x.known[0] for x in widths if not x.varies}) <= most_fixed and len(widths) <= _MOST_USES
    arguments: list[Argument] = []
    expressions: dict[Slot, Any] = {}

    def precedence(slot: Slot) -> tuple[bool, ...]:
        """What others may follow from comes first."""
        return not _is_passed_on(slot), ANY in slot.values, slot not in ends, not slot.is_width, _is_a_multiple(slot)

    for slot in sorted(slots, key=precedence):
        is_own = _is_passed_on(slot)
        may_follow = not is_own and slot not in ends and (slot.varies or ANY in slot.values or _is_a_multiple(slot))
        is_open = slot.is_width and opens_widths and slot.known[0] >= _LEAST_WIDTH
        if not is_own and (same := next((each for each in arguments if _is_same(each, slot)), None)):
            same.slots.append(slot)
            expressions[slot] = same.var
        elif may_follow and (derived := next(_derivations(slot, arguments), None)):
            expressions[slot] = derived
        elif slot.varies or is_own or is_open or (slot.label in _ALWAYS_ARGUMENTS and slot.known[0] > 1):
            arguments.append(Argument([slot]))
            expressions[slot] = arguments[-1].var
    return arguments, expressions


def _is_passed_on(slot: Slot) -> bool:
    """A subclass of a stock layer takes that layer's main arguments."""
    return slot.member == Slot.BASE and (slot.label in _GEOMETRY or slot.label.startswith(("in_", "out_")))


def _is_a_multiple(slot: Slot) -> bool:
    """Whether a number is known to follow from others, so that one instance is enough to tell how."""
    return slot.label == "num_groups" or (slot.member in _PACKED and slot.is_output)


def _is_same(argument: Argument, slot: Slot) -> bool:
    """Numbers that never vary may be equal by chance, so they must also be of a kind."""
    may_be_width = slot.is_width or (slot.label in _OFTEN_WIDTHS and any(value != 1 for value in slot.known))
    is_akin = argument.slot.label == slot.label or (may_be_width and (argument.slot.is_width or slot.varies))
    return is_akin and argument.slot.gives(slot, lambda value: value)


def _derivations(slot: Slot, arguments: list[Argument]) -> Iterator[Call]:
    by_label = {each.slot.label: each for each in arguments}
    if slot.label == "num_groups" and by_label.keys() >= {"num_heads", "num_kv_heads"}:
        heads, kv_heads = by_label["num_heads"], by_label["num_kv_heads"]
        if tuple(map(operator.mul, kv_heads.slot.known, slot.known)) == heads.slot.values:
            yield call(operator.floordiv, heads.var, kv_heads.var)
    for each in reversed(arguments):
        source = each.slot
        if (source.label, slot.label) == ("kernel_size", "padding") and source.gives(slot, lambda size: size // 2):
            yield call(operator.floordiv, each.var, 2)
        if not (source.is_width and (slot.is_width or slot.label in _OFTEN_WIDTHS)):
            continue
        if source.gives(slot, lambda width: width * 3 // 2):
            yield call(operator.floordiv, call(operator.mul, 3, each.var), 2)
        for factor in _FACTORS:
            if source.gives(slot, partial(operator.mul, factor)):
                yield call(operator.mul, factor, each.var)
            if ANY not in slot.values and slot.gives(source, partial(operator.mul, factor)):
                yield call(operator.floordiv, each.var, factor)


def _default(argument: Argument) -> Any:
    slot = argument.slot
    if slot.is_width or not isinstance(slot.known[0], int | float):
        return REQUIRED
    return _DEFAULTS.get(slot.label, Counter(slot.known).most_common(1)[0][0])
