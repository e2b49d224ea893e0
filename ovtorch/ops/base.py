"""What an op is: a module, a frozen dataclass of attributes, a kind, and a forward whose hints say what it takes."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from enum import Enum
from functools import cache
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import torch
from torch import Tensor, nn

from ovtorch.ir.types import ElementType


class Kind(Enum):
    """What an op does to elements, which lets passes treat a whole family alike."""

    ELEMENTWISE = "elementwise"  # each output element depends on the same element of the first input
    BROADCAST = "broadcast"  # the same for several inputs, after broadcasting
    MOVEMENT = "movement"  # output elements are copies of input elements
    REDUCTION = "reduction"  # the first input is reduced over the axes in the second
    OPAQUE = "opaque"


@dataclass(frozen=True)
class Host:
    """Marks an input that an op wants as Python numbers instead of a tensor."""

    many: bool


HostInt = Annotated[int, Host(many=False)]
"""An input of one element, passed as an int."""
HostInts = Annotated[list[int], Host(many=True)]
"""An input of any rank, passed as a flat list of ints."""
HostFloat = Annotated[float, Host(many=False)]  # an int if the input has an integer type
HostFloats = Annotated[list[float], Host(many=True)]


@dataclass(frozen=True)
class NoAttributes:
    pass


class Op(nn.Module):
    """One IR layer as a module.

    A subclass declares the layer's `<data>` as a frozen dataclass named `Attributes`, reads it as `self.attrs`, and
    computes the outputs in `forward`: a tensor, or a tuple of them. It never changes its inputs.
    """

    Attributes: ClassVar[Any] = NoAttributes

    op_type: ClassVar[str] = ""  # empty for the builder's helpers, which stand for no IR op
    versions: ClassVar[tuple[str, ...]] = ()
    kind: ClassVar[Kind] = Kind.OPAQUE
    data_dependent: ClassVar[bool] = False  # output sizes depend on input values, so it can't run on meta tensors
    pure: ClassVar[bool] = True  # False for ops with randomness or state, which are never folded
    is_view: ClassVar[bool] = False  # it changes the shape of its first input, and keeps the order of the elements
    discontinuous: ClassVar[bool] = False  # the last bit of a float input can change its output by a lot
    selects_boxes: ClassVar[bool] = False  # it picks some candidate boxes by their scores, as NMS does

    output_types: tuple[ElementType, ...] = ()  # as the layer's ports declare them

    def __init__(self, attrs: Any = None, version: str | None = None, output_count: int = 1) -> None:
        super().__init__()
        self.attrs: Any = self.Attributes() if attrs is None else attrs
        self.version = version or (self.versions[-1] if self.versions else "")
        self.output_count = output_count

    def check_dtypes(self, *dtypes: torch.dtype | None) -> None:
        """Raise IRError at load if the op can't compute inputs of these dtypes (None where one is unknown)."""

    def extra_repr(self) -> str:
        values = ((field, getattr(self.attrs, field.name)) for field in fields(self.attrs))
        return ", ".join(
            f"{field.name}={value!r}" for field, value in values if field.default is MISSING or value != field.default
        )


class FactoryOp(Op):
    """An op that makes tensors of a type named by an attribute, or has no tensor input to take a device from."""

    anchor: Tensor

    def __init__(self, attrs: Any = None, version: str | None = None, output_count: int = 1) -> None:
        super().__init__(attrs, version, output_count)
        # Holds no data: it follows `.to()`, and so tells the model's device and float dtype.
        self.register_buffer("anchor", torch.empty(0, dtype=torch.float32), persistent=False)

    def dtype_for(self, element_type: ElementType) -> torch.dtype:
        """The dtype in which this model computes `element_type`."""
        dtype = element_type.compute_dtype
        return self.anchor.dtype if dtype == torch.float32 else dtype


@dataclass(frozen=True)
class Signature:
    """What an op's forward takes and gives."""

    hosts: tuple[Host | None, ...]  # by input; None for a tensor
    required: int
    variadic: bool  # the last entry of `hosts` repeats
    returns_tuple: bool

    def host(self, index: int) -> Host | None:
        return self.hosts[min(index, len(self.hosts) - 1)]

    def accepts(self, count: int) -> bool:
        return self.required <= count and (self.variadic or count <= len(self.hosts))


def signature(op_class: type[Op]) -> Signature:
    return _signature(op_class.forward)


@cache
def _signature(forward: Callable[..., Any]) -> Signature:
    hints = get_type_hints(forward, include_extras=True)
    inputs = list(inspect.signature(forward).parameters.values())[1:]
    return Signature(
        tuple(_host_marker(hints.get(parameter.name)) for parameter in inputs),
        sum(p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in inputs),
        any(p.kind is p.VAR_POSITIONAL for p in inputs),
        get_origin(hints.get("return")) in (tuple, list),
    )


def _host_marker(hint: Any) -> Host | None:
    if isinstance(hint, Host):
        return hint
    return next(filter(None, map(_host_marker, get_args(hint))), None)


def to_host(value: Tensor, host: Host) -> Any:
    """A tensor as the Python numbers that `host` asks for."""
    return value.reshape(-1).tolist() if host.many else value.item()
