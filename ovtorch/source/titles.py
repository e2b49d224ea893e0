"""What a class is called."""

import builtins
import operator
import re
import string
from collections import Counter
from itertools import chain, count

from torch import Tensor, nn

from ovtorch.program.identifiers import identifier
from ovtorch.program.nodes import Call, Path, calls_in
from ovtorch.source.parts import Definition, Unit

_WORDS = {"attn": "Attention", "dfl": "DFL", "emb": "Embedding", "ffn": "FFN", "lm": "LM", "mlp": "MLP", "se": "SE"}
_VAGUE = ("Block", "Cv", "Layer", "M")
_IMPORTED = {"Callable", "Enum", "F", "Literal", "NamedTuple", "OrderedDict", "Path", "Sequence", "Tensor"}
_OF_TEMPLATES = {"Assign", "FakeConvert", "FakeQuantize", "KVCache", "ReadValue", "Variable"}


def title_at(path: Path) -> str:
    """`fire2` is a Fire, `encoder.layers.0` an EncoderLayer, and `layer1.0` a Block."""
    names = [name for name in path if not name.isdigit()]
    if not names:
        return "Block" if path else "Net"
    stem, parent = _camel(names[-1]), _camel(names[-2]) if names[1:] else ""
    if not path[-1].isdigit():
        return stem + parent if stem == "Self" else stem
    if names[-1][-1].isdigit() or stem in ("Model", "Features", "H"):
        return "Block"
    stem = stem.removesuffix("s")
    return parent + stem if stem in ("Layer", "Block") and parent in ("Encoder", "Decoder") else stem


def _camel(name: str) -> str:
    words = re.sub(r"[\d_]+$", "", name).split("_")
    title = "".join(_WORDS.get(word, word[:1].upper() + word[1:]) for word in words)
    return identifier(title) if title[:1].isalpha() else "Block"


def shared_title(units: list[Unit]) -> str:
    """The most common of their titles, or if that says nothing, one for what a convolutional block does."""
    title, unit = Counter(unit.title for unit in units).most_common(1)[0][0], units[0]
    layers = [x.target for x in unit.members.values() if isinstance(x, Call) and x.target is not nn.Buffer]
    if title not in _VAGUE or not unit.forward or not _convolves([*unit.members.values()]):
        return title if len(title) > 2 else "Block"
    steps = {each.target for each in unit.forward.calls}
    if len(unit.forward.inputs) > 2:
        return "Head"
    if steps & {Tensor.chunk, Tensor.split}:
        return "SplitBlock"
    if nn.MaxPool2d in layers or nn.AvgPool2d in layers:
        return "PoolingBlock"
    if operator.add in steps:
        return "ResidualBlock"
    return "ConvBlock" if sum(_convolves([x]) for x in unit.members.values()) == 1 else "Block"


def _convolves(builds: list[Call]) -> bool:
    return any(
        each.target in (nn.Conv1d, nn.Conv2d, nn.Conv3d)
        or (
            isinstance(each.target, Definition)
            and _convolves([each.target.template.base, *each.target.template.members.values()])
        )
        for each in calls_in(builds)
    )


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
