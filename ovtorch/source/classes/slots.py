"""The places of numbers in a class, and the names of the arguments that fill them."""

import keyword
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, ClassVar

from ovtorch.lower.naming.members import MODULE_ATTRIBUTES
from ovtorch.program.nodes import Var
from ovtorch.source.parts import Numbers

ANY = object()
"""A number of a layer that this instance lacks."""

_IN = ("in_channels", "in_features")
_OUT = ("out_channels", "out_features", "embedding_dim")
_THROUGH = ("channels", "dim", "num_channels", "num_features", "num_parameters", "normalized_shape", "width")
_RESERVED = {*MODULE_ATTRIBUTES, *keyword.kwlist, "F", "constant", "math", "nn", "range", "self", "super", "torch"}


def is_number(leaf: Any) -> bool:
    """Whether a literal is of a kind that an argument can stand for."""
    return isinstance(leaf, int | float | str | Numbers) or leaf is ANY


@dataclass(eq=False)
class Slot:
    """The place of one number.

    Attributes:
        values: what each instance has there.
        label: what the code around it calls that number.
        member: the one whose constructor takes it. It is empty in the forward.
    """

    BASE: ClassVar[str] = "super()"

    values: tuple[Any, ...]
    label: str
    member: str
    order: int

    @property
    def known(self) -> list[Any]:
        return [value for value in self.values if value is not ANY]

    @property
    def varies(self) -> bool:
        return len(set(map(repr, self.known))) > 1

    @property
    def is_width(self) -> bool:
        is_named_so = self.label in _THROUGH or self.label.endswith(("_channels", "_dim", "_features"))
        return is_named_so and all(isinstance(value, int) for value in self.known)

    @property
    def is_output(self) -> bool:
        return self.label in (*_OUT, *_THROUGH)

    def value_of(self, instance: int) -> Any:
        return self.known[0] if self.values[instance] is ANY else self.values[instance]

    def gives(self, other: "Slot", function: Callable[[Any], Any]) -> bool:
        """Whether a function of this number is the other, in every instance that has that."""
        pairs = (pair for pair in zip(self.values, other.values, strict=True) if pair[1] is not ANY)
        return all(own is not ANY and repr(function(own)) == repr(wanted) for own, wanted in pairs)


@dataclass(eq=False)
class Argument:
    slots: list[Slot]
    var: Var = field(default_factory=Var)

    @property
    def slot(self) -> Slot:
        return min(self.slots, key=lambda slot: (ANY in slot.values, not slot.is_width, slot.order))


def outer_widths(slots: list[Slot]) -> tuple[Slot | None, Slot | None]:
    """The width that a block takes, and the one that it gives."""
    widths = [slot for slot in slots if slot.is_width and ANY not in slot.values]
    return next(iter(widths), None), next((slot for slot in reversed(widths) if slot.is_output), None)


def name_arguments(arguments: list[Argument], slots: list[Slot], members: set[str]) -> None:
    first, last = outer_widths(slots)
    taken = set(_RESERVED)
    for each in sorted(arguments, key=lambda each: each.slot.order):
        slot = each.slot
        stem = _width_name(each, first in each.slots, last in each.slots) if slot.is_width else slot.label
        is_attribute = any(not other.member for other in each.slots)
        qualified = [f"{slot.member}_{stem.removeprefix('hidden_')}"] if slot.member.isidentifier() else []
        choices = chain([stem], qualified, (f"{stem}{number}" for number in count(2)))
        each.var.hint = next(name for name in choices if name not in taken and not (is_attribute and name in members))
        taken.add(each.var.hint)


def _width_name(argument: Argument, is_first: bool, is_last: bool) -> str:
    labels, slot = {slot.label for slot in argument.slots}, argument.slot
    is_spatial = any(label.endswith("channels") or label in ("num_features", "num_parameters") for label in labels)
    if slot.member == Slot.BASE or (slot.member in ("codes", "scale") and slot.label != "width"):
        return slot.label
    if is_first and (is_last or "dim" in labels or labels.isdisjoint(_IN)):
        return "channels" if is_spatial else "dim"
    if is_last and "dim" in labels:
        return "dim"
    if is_first or is_last:
        return ("in_" if is_first else "out_") + ("channels" if is_spatial else "features")
    if slot.member in ("k_proj", "v_proj", "key", "value"):
        return "kv_dim"
    return (
        slot.label if slot.label not in (*_IN, *_OUT, *_THROUGH) else "hidden_channels" if is_spatial else "hidden_dim"
    )
