"""ReadValue and Assign: values that a model keeps from one call to the next."""

from dataclasses import dataclass

from torch import Tensor

from ovtorch.ir.types import ElementType, parse_bounds
from ovtorch.ops.base import FactoryOp
from ovtorch.ops.registry import register_op


@dataclass
class Variable:
    """What a ReadValue and its Assign share. An assignment takes effect once the whole call has succeeded."""

    value: Tensor | None = None
    assigned: Tensor | None = None

    def commit(self) -> None:
        if self.assigned is not None:
            self.value, self.assigned = self.assigned, None


class StateOp(FactoryOp):
    pure = False
    variable: Variable  # set by the builder, which pairs the layers by `variable_id`


@register_op("ReadValue", versions=("v3", "v6"))
class ReadValue(StateOp):
    data_dependent = True

    @dataclass(frozen=True)
    class Attributes:
        variable_id: str
        variable_type: ElementType = ElementType.dynamic
        variable_shape: str = "..."

    def forward(self, initial: Tensor | None = None) -> Tensor:
        dtype = self.dtype_for(self.attrs.variable_type) if initial is None else initial.dtype
        if self.variable.value is not None:
            return self.variable.value.to(self.anchor.device, dtype)
        if initial is not None:
            return initial
        return self.anchor.new_zeros([axis.low for axis in parse_bounds(self.attrs.variable_shape) or ()], dtype=dtype)


@register_op("Assign", versions=("v3", "v6"))
class Assign(StateOp):
    @dataclass(frozen=True)
    class Attributes:
        variable_id: str

    def forward(self, value: Tensor) -> Tensor:
        if not value.is_meta:
            # A copy, since `value` may be the caller's input or be returned as an output.
            self.variable.assigned = value.detach().clone()
        return value
