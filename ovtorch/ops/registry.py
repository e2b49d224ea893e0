"""Which class computes each (type, op version)."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ovtorch.ir.errors import IRError, located
from ovtorch.ir.graph import Graph, Node
from ovtorch.ir.opsets import OPSETS, OpKey, resolve
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.base import Kind, Op, signature

OpClass = TypeVar("OpClass", bound=type[Op])

STRUCTURAL: set[OpKey] = {("Parameter", "v0"), ("Constant", "v0"), ("Result", "v0")}
"""Layers that become arguments, tensors and return values instead of modules."""

_REGISTERED: dict[OpKey, type[Op]] = {}


def register_op(
    op_type: str, versions: str | Iterable[str] = ("extension",), kind: Kind = Kind.OPAQUE
) -> Callable[[OpClass], OpClass]:
    """Declare the decorated `Op` subclass as the implementation of a layer type.

    `versions` holds op versions such as "v8" for a standard op, or the `version` string of the file's layers for
    a custom one. A class for an op that is already registered takes its place only in `load(..., ops=[cls])`.
    """

    def register(op_class: OpClass) -> OpClass:
        if not (isinstance(op_class, type) and issubclass(op_class, Op)):
            raise IRError(f"register_op needs a subclass of ovtorch.Op, not {op_class!r}.")
        op_class.op_type, op_class.kind = op_type, kind
        op_class.versions = (versions,) if isinstance(versions, str) else tuple(versions)
        for key in _keys(op_class):
            if key not in _REGISTERED or not is_builtin(_REGISTERED[key]):
                _REGISTERED[key] = op_class
        return op_class

    return register


def supported_ops() -> set[OpKey]:
    """Every (type, op version) that `load` accepts, such as ("Gather", "v8")."""
    return STRUCTURAL | set(_REGISTERED)


def is_builtin(op_class: type[Op]) -> bool:
    """Whether passes may rely on what this class computes. A user's op is never fused or folded away."""
    return op_class.__module__.startswith(f"{__package__}.")


def _keys(op_class: type[Op]) -> list[OpKey]:
    return [resolve(op_class.op_type, version) for version in op_class.versions]


class Registry:
    """The registered ops, with the additions and overrides of one load."""

    def __init__(self, overrides: Iterable[type[Op]] = ()) -> None:
        self.classes = dict(_REGISTERED)
        self._prototypes: dict[Hashable, Op] = {}
        for op_class in overrides:
            if not (isinstance(op_class, type) and issubclass(op_class, Op) and op_class.versions):
                raise IRError(f"ops= takes Op classes that are decorated with ovtorch.register_op, not {op_class!r}.")
            self.classes.update(dict.fromkeys(_keys(op_class), op_class))

    def require(self, graph: Graph) -> None:
        """Raise one error that lists every op of `graph` without a class, or one for a layer that misfits its op."""
        missing = [node for node in graph.walk() if node.key not in self.classes and node.key not in STRUCTURAL]
        examples = {node.key: node for node in reversed(missing)}
        lines = [
            f"  {key[0]!r}, version {key[1]!r}: {count} layer{'s' * (count > 1)}, such as {examples[key].name!r}"
            + (" (that opset has no such op)" if key[0] in OPSETS else "")
            for key, count in Counter(node.key for node in missing).items()
        ]
        if lines:
            remedy = "Implement each with ovtorch.register_op, or cut the graph around them with inputs= and outputs=."
            raise IRError("\n".join(["it uses ops that ovtorch does not have:", *lines, remedy]))
        for node in graph.walk():
            self._require_fit(node)

    def _require_fit(self, node: Node) -> None:
        op_class = self.classes.get(node.key)
        if op_class and not signature(op_class).accepts(len(node.inputs)):
            raise IRError(f"{node.label}: this op cannot take {len(node.inputs)} inputs. Convert the model again.")
        if node.bodies and not hasattr(op_class, "attach"):
            raise IRError(f"{node.label}: this op takes no body. Convert the model again.")

    def prototype(self, node: Node) -> Op:
        """One module for all layers with these attributes. It is for reading and calling, and must not be changed."""
        key = node.key, *node.attrs.items(), *(port.element_type.precision for port in node.outputs)
        if key not in self._prototypes:
            self._prototypes[key] = self.create(node)
        return self._prototypes[key]

    def create(self, node: Node) -> Op:
        """A new module for a layer."""
        op_class = self.classes[node.key]
        self._require_fit(node)
        with located(node.label):
            op = op_class(parse_attributes(op_class.Attributes, node.attrs), node.version, len(node.outputs))
        op.output_types = tuple(port.element_type for port in node.outputs)
        return op
