"""What a class is called."""

import builtins
import operator
import string
from collections import Counter
from itertools import chain, count
from typing import Any

from torch import Tensor, nn

from ovtorch.program.nodes import Call, calls_in
from ovtorch.source.parts import Definition, Unit

_VAGUE = ("Block", "Conv", "Fc", "Layer")
_IMPORTED = {"Callable", "Enum", "F", "Literal", "NamedTuple", "OrderedDict", "Path", "Sequence", "Tensor"}
_OF_TEMPLATES = {"Assign", "FakeConvert", "FakeQuantize", "KVCache", "ReadValue", "Variable"}


def shared_title(units: list[Unit]) -> str:
    """The most common of their titles, or if that says nothing, one for what the block does."""
    titles, unit = Counter(unit.title for unit in units), units[0]
    title, convolutions = titles.most_common(1)[0][0], _convolutions([*unit.members.values()])
    if not unit.forward or not (title in _VAGUE or len(title) < 3 or (len(titles) > 1 and convolutions == 1)):
        return title
    steps = {each.target for each in calls_in(unit.forward.calls)}
    layers = [each.target for each in unit.members.values() if isinstance(each, Call)]
    inner = [each.template.title for each in layers if isinstance(each, Definition)]
    if operator.mul in steps and (Tensor.mean in steps or nn.AvgPool2d in layers) and len(unit.forward.calls) < 9:
        return "SqueezeExcite"
    if not convolutions:
        return f"{inner[0]}Layer" if len(inner) == 1 and title == "Layer" else title if len(title) > 2 else "Block"
    traits = {
        "Head": len(unit.forward.inputs) > 2,
        "SplitBlock": Tensor.chunk in steps or Tensor.split in steps,
        "PoolingBlock": nn.MaxPool2d in layers or nn.AvgPool2d in layers,
        "ResidualBlock": operator.add in steps,
        "ConvBlock": convolutions == 1,
    }
    return next((name for name, holds in traits.items() if holds), "Block")


def _convolutions(builds: list[Any]) -> int:
    units = [each.target.template for each in calls_in(builds) if isinstance(each.target, Definition)]
    own = sum(each.target in (nn.Conv1d, nn.Conv2d, nn.Conv3d) for each in calls_in(builds))
    return own + sum(_convolutions([unit.base, *unit.members.values()]) for unit in units)


def class_names(definitions: list[Definition]) -> dict[Definition, str]:
    """Variants get letters, as Inception's blocks do. Ops and the model itself keep their plain names."""
    names: dict[Definition, str] = {}
    taken = {*dir(builtins), *_IMPORTED, *_OF_TEMPLATES}
    for definition in sorted(definitions, key=lambda each: (not each.op, each.template.path != ())):
        suffixes = chain([""], string.ascii_uppercase[1:], map(str, count(27)))
        choices = (definition.template.title + suffix for suffix in suffixes)
        names[definition] = next(name for name in choices if name not in taken)
        taken.add(names[definition])
    return names
