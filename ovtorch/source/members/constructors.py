"""The call that makes each module or tensor in `__init__`."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.layers import stock
from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.ops.base import NoAttributes, Op
from ovtorch.ops.control import ControlFlow
from ovtorch.ops.registry import is_builtin
from ovtorch.program.nodes import Call, Path, call
from ovtorch.source import templates
from ovtorch.source.members.ops import op_call
from ovtorch.source.members.quantizers import activation_quantizer, quantized_layer
from ovtorch.source.members.tensors import Tables, placeholder
from ovtorch.source.parts import Nested, Part, Size, Unit

_STOCK: dict[type[nn.Module], type[nn.Module]] = {stock.Linear: nn.Linear}
_LITERALS = (bool, int, float, str, type(None), torch.dtype)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_PER_AXIS = ("kernel_size", "stride", "padding", "output_padding", "dilation", "normalized_shape")


class Constructors:
    """`body` makes the module for the body of a loop or branch.

    Attributes:
        tables: the constants that are too large to spell out.
        problems: for each module that a file could not make, why.
    """

    def __init__(self, body: Callable[[nn.Module], Unit], *, stock_embeddings: bool) -> None:
        self.body, self.tables, self.problems = body, Tables(), list[str]()
        self.stock = _STOCK | ({stock.Embedding: nn.Embedding} if stock_embeddings else {})

    def build(self, part: Part, home: Path) -> Call | Unit:
        match held := part.held:
            case Tensor():
                return placeholder(held, part.path[-1]) if part.pinned else self.tables.buffer(held, part.path[-1])
            case np.ndarray():
                self.problems.append(f"{'.'.join(home)!r} holds strings")
                return call(nn.Buffer, ...)
            case templates.Variable():
                return call(type(held), variable_id=_numbered(held.read.variable_id, home))
            case ActivationQuantizer():
                return activation_quantizer(held)
            case QuantizedLayer():
                base: Any = next(cls for cls in type(held).__mro__ if not issubclass(cls, QuantizedLayer))
                return quantized_layer(held, self._layer(held, base, home), self.tables)
            case ControlFlow() if is_builtin(type(held)):
                return op_call(held, {tag: self.body(held.get_submodule(tag)) for tag in held.tags})
            case Op():
                return op_call(held, {}) if is_builtin(type(held)) else self._custom_op(held, home)
            case stock.SamePad():
                return call(stock.SamePad, window=held.window, kernel=held.kernel)
        made = self._layer(held, type(held), home)
        is_affine = getattr(held, "affine", False) or getattr(held, "elementwise_affine", False)
        if is_affine and isinstance(held, nn.LayerNorm | nn.modules.instancenorm._InstanceNorm):
            optional = ("weight",) if "bias" in made.kwargs else ("weight", "bias")
            if absent := {name: None for name in optional if getattr(held, name) is None}:
                return Unit(type(held).__name__, absent, base=made)
        return made

    def _layer(self, layer: nn.Module, cls: type[nn.Module], home: Path) -> Call:
        """Torch's layers keep each argument in an attribute of the same name, and so do many others."""
        cls, kwargs = self.stock.get(cls, cls), {}
        for name, parameter in inspect.signature(cls).parameters.items():
            if name in ("device", "dtype") or name[0] == "_" or parameter.kind in _VARIADIC:
                continue
            value = getattr(layer, name, parameter.default)
            value = value is not None if name == "bias" and not isinstance(value, bool) else value
            if name in _PER_AXIS and isinstance(value, tuple) and (len(value) == 1 or name != "normalized_shape"):
                value = value[0] if len(set(value)) == 1 else value
            if not all(isinstance(x, _LITERALS) for x in (value if isinstance(value, tuple | list) else [value])):
                self.problems.append(f"{_named(layer, home)} doesn't show what its argument {name!r} was")
                value = ...
            kwargs[name] = value
        weight = layer._parameters.get("weight")
        self._require_import(cls, layer, home)
        return Call(cls, (), kwargs | ({"dtype": weight.dtype} if weight is not None and weight.itemsize == 8 else {}))

    def _custom_op(self, op: Op, home: Path) -> Call:
        self._require_import(type(op), op, home)
        values = {field.name: getattr(op.attrs, field.name) for field in fields(op.attrs)}
        options: dict[str, Any] = (
            {} if op.Attributes is NoAttributes else {"attrs": Call(Nested(type(op), "Attributes"), (), values)}
        )
        options |= {} if op.version == op.versions[-1] else {"version": op.version}
        return Call(type(op), (), options | ({} if op.output_count == 1 else {"output_count": op.output_count}))

    def _require_import(self, cls: type, module: nn.Module, home: Path) -> None:
        if cls.__module__ == "__main__" or "." in cls.__qualname__:
            self.problems.append(f"the class of {_named(module, home)} is not at the top level of an importable module")


def _named(module: nn.Module, home: Path) -> str:
    return f"{'.'.join(home)!r} ({type(module).__name__})"


def _numbered(text: str, home: Path) -> Any:
    """`text` with the number of its block as an argument, so that the blocks can be made in a loop."""
    number = next((name for name in reversed(home) if name.isdigit()), None)
    words = text.replace("{", "{{").replace("}", "}}").split(".")
    if number not in words:
        return text
    return call(str.format, ".".join("{0}" if word == number else word for word in words), Size(int(number), "index"))
