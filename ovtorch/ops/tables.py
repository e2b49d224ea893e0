"""Op classes made from table rows, for the families whose members differ in one function."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import torch
from torch import Tensor

from ovtorch.ir.errors import IRError
from ovtorch.ops.base import Kind, Op
from ovtorch.ops.registry import register_op

Rows = Mapping[str, tuple[str, Callable[..., Tensor]]]
"""The op version and the function, by layer type."""


class TypedOp(Op):
    """An op that computes on some kinds of element only, which its first input shows."""

    takes: ClassVar[tuple[str, ...]] = ("floating-point", "integer", "boolean")

    def check_dtypes(self, *dtypes: torch.dtype | None) -> None:
        if (dtype := dtypes[0]) is None:
            return
        found = "floating-point" if dtype.is_floating_point else "boolean" if dtype == torch.bool else "integer"
        if found not in self.takes:
            raise IRError(f"it takes {' or '.join(self.takes)} data, not {dtype}. Put a Convert layer before it.")


FLOATS, INTEGERS, BOOLEANS = ("floating-point",), ("integer",), ("boolean",)
NUMBERS = FLOATS + INTEGERS


class FloatOp(TypedOp):
    takes = FLOATS


def define(base: type[TypedOp], kind: Kind, takes: tuple[str, ...], rows: Rows, **traits: bool) -> dict[str, type[Op]]:
    """A registered subclass of `base` for each row. Pickle finds them once they are among the globals of its module."""
    classes = {}
    for name, (version, function) in rows.items():
        members = {"__module__": base.__module__, "function": staticmethod(function), "takes": takes, **traits}
        classes[name] = register_op(name, version, kind)(type(name, (base,), members))
    return classes
