"""Modules and tensors that are yet to be made."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.graph.quantization import Quantized
from ovtorch.graph.roles import Role
from ovtorch.ir.graph import Node
from ovtorch.ir.packing import decode_strings
from ovtorch.ir.types import ElementType
from ovtorch.program.nodes import Call, Path, Program, leaves


@dataclass(eq=False)
class TensorRef:
    """A parameter or buffer, and where its values come from."""

    const: Node | None  # None if it was folded from several
    role: Role = Role.FIXED
    folded: Tensor | None = None  # its values, if the analysis has read or computed them
    shape: tuple[int, ...] | None = None  # the shape that its layer wants, if not the Const's
    transposed: bool = False  # it is the transpose of the Const's matrix
    factor: float = 1.0  # the Const holds it multiplied by this
    exact: bool = False  # it is a quantizer's range, which is never cast

    @property
    def quantized(self) -> Quantized | None:
        return self.const.constant if self.const and isinstance(self.const.constant, Quantized) else None

    @property
    def is_text(self) -> bool:
        """Strings are held as a NumPy array."""
        return bool(self.const and self.const.constant and self.const.constant.element_type is ElementType.string)

    def load(self) -> Any:
        """The values, in memory of their own."""
        if self.folded is not None:
            return self.folded.clone(memory_format=torch.contiguous_format)
        assert self.const and self.const.constant
        stored = self.const.constant
        if self.is_text:
            return decode_strings(stored.raw(), stored.shape)
        values = stored.own_values()
        if self.shape is not None:
            values = values.reshape(self.shape[::-1]).T.contiguous() if self.transposed else values.reshape(self.shape)
        return values if self.factor == 1 else _unscaled(values, self.factor)


@dataclass(eq=False)
class LayerSpec:
    """`cls(*args, **kwargs)`, on which `attributes` are then set. Each `TensorRef` among those is loaded first."""

    cls: type[nn.Module]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def tensors(self) -> dict[str, TensorRef]:
        return {name: value for name, value in self.attributes.items() if isinstance(value, TensorRef)}


@dataclass(eq=False)
class BlockSpec:
    """A module with a generated forward."""

    title: str
    program: Program
    fixed: list[Path]  # its buffers that keep their values when it is cast
    owner: Node | None = None  # the If or loop whose body it is


def is_layer(each: Call, *classes: type[nn.Module]) -> bool:
    """Whether a call's target is a module, and if classes are given, of one of those."""
    return isinstance(each.target, LayerSpec) and issubclass(each.target.cls, classes or nn.Module)


def layer_tensors(each: Call) -> dict[str, TensorRef]:
    """The tensors of the module that a call runs."""
    return each.target.tensors if is_layer(each) else {}


def tensors_of(each: Call) -> list[TensorRef]:
    """The tensors of its module, and those among its arguments."""
    return [*layer_tensors(each).values(), *(leaf for leaf in leaves(each.args) if isinstance(leaf, TensorRef))]


def _unscaled(stored: Tensor, factor: float) -> Tensor:
    """The values that give the stored ones again when multiplied, to the last bit wherever any do."""
    result = quotient = stored / factor
    for direction in (-torch.inf, torch.inf):
        neighbour = quotient.nextafter(torch.full_like(quotient, direction))
        result = torch.where((result * factor != stored) & (neighbour * factor == stored), neighbour, result)
    return result
