"""How a layer's `type` and `version` strings resolve to an op and its version."""

import json
from importlib.resources import files

OpKey = tuple[str, str]
"""An op type and its own version, such as ("Gather", "v8")."""

OPSETS: dict[str, dict[str, list[int]]] = json.loads(files(__package__).joinpath("opsets.json").read_bytes())
"""Op type -> op version -> the numbers of the opsets that hold it."""

_KEYS = {
    (op_type.lower(), f"opset{number}"): (op_type, version)
    for op_type, versions in OPSETS.items()
    for version, numbers in versions.items()
    for number in numbers
}
_ADOPTED_BY_OPSET6 = ("grucell", "rnncell", "proposal")
_MISSING_FROM_OPSET1 = ("mvn", "roipooling", "reorgyolo")
_WRITTEN_TYPES = {"Constant": "Const", "Relu": "ReLU", "PRelu": "PReLU", "Softmax": "SoftMax"}


def resolve(layer_type: str, opset: str) -> OpKey:
    """The op that a layer means. One outside the numbered opsets keeps its strings, to match a custom op."""
    name, table = layer_type.strip().lower(), opset.strip().lower()
    if name == "const":
        name = "constant"
    if table in ("experimental", "extension") and (
        name in _ADOPTED_BY_OPSET6 or name.startswith("experimentaldetectron")
    ):
        table = "opset6"
    elif table == "opset1" and name in _MISSING_FROM_OPSET1:
        table = "opset2"
    return _KEYS.get((name, table), (layer_type, opset))


def respell(layer_type: str, opset: str) -> tuple[str, str]:
    """A layer's strings as they are or, where only we would understand them, as the runtime wants them."""
    op_type, version = key = resolve(layer_type, opset)
    written = spell(*key)
    exact = layer_type in (written[0], op_type) and layer_type != "Constant" and opset == opset.strip().lower()
    return (layer_type, opset) if exact or version not in OPSETS.get(op_type, ()) else written


def spell(op_type: str, version: str) -> tuple[str, str]:
    """The `type` and `version` strings that make a reader resolve to this op."""
    numbers = OPSETS.get(op_type, {}).get(version)
    return (_WRITTEN_TYPES.get(op_type, op_type), f"opset{numbers[0]}") if numbers else (op_type, version)
