"""What a caller passes, as the tensors that the graph takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Node
from ovtorch.ir.types import Bounds, ElementType, parse_bounds


def in_file_order(specs: Sequence[TensorSpec], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """One value for each input, from values by position, by keyword, or in one mapping."""
    if len(args) == 1 and isinstance(args[0], Mapping):
        return in_file_order(specs, (), {**args[0], **kwargs})
    if len(args) == len(specs) and not kwargs:
        return list(args)
    if len(args) > len(specs):
        raise IRError(f"got {len(args)} inputs. {_expectation(specs)}")
    values = dict(enumerate(args))
    indices = {name: index for index, spec in enumerate(specs) for name in (*spec.names, spec.name)}
    for name, value in kwargs.items():
        if name not in indices:
            raise IRError(f"there is no input {name!r}. {suggest(str(name), indices)} {_expectation(specs)}")
        if indices[name] in values:
            raise IRError(f"the input {name!r} was given twice. {_expectation(specs)}")
        values[indices[name]] = value
    if missing := [repr(spec.name) for index, spec in enumerate(specs) if index not in values]:
        raise IRError(f"no value was given for {', '.join(missing)}. {_expectation(specs)}")
    return [values[index] for index in range(len(specs))]


def _expectation(specs: Sequence[TensorSpec]) -> str:
    return f"The model expects {len(specs)} input{'' if len(specs) == 1 else 's'}: {', '.join(map(str, specs))}."


@dataclass(frozen=True)
class InputAdapter:
    """Checks and casts the values for one input."""

    spec: TensorSpec
    dtype: torch.dtype | None  # inside the graph
    axes: tuple[Bounds, ...] | None
    is_text: bool

    @classmethod
    def of(cls, node: Node, spec: TensorSpec) -> "InputAdapter":
        element_type = node.outputs[0].element_type
        dtype = element_type.compute_dtype if element_type.bits else None
        return cls(spec, dtype, parse_bounds(node.attrs["shape"]), element_type is ElementType.string)

    def admit(self, value: Any, anchor: Tensor) -> Any:
        """`anchor` has the model's device and float dtype."""
        if self.is_text:
            value = np.asarray(value, dtype=object)
            if not all(isinstance(item, str) for item in value.flat):
                raise IRError(f"the input {self.spec.name!r} takes strings. Pass a list or an array of str.")
            self._check_shape(value.shape)
            return value
        tensor = value if isinstance(value, Tensor) else self._from_array(value)
        self._check_shape(tensor.shape)
        dtype = self.dtype or tensor.dtype
        if tensor.is_complex() or (tensor.is_floating_point() and not dtype.is_floating_point):
            raise IRError(f"the model expects {self.spec}, but got {tensor.dtype}. Cast it yourself if that is meant.")
        dtype = anchor.dtype if dtype == torch.float32 or self._follows_model(anchor) else dtype
        # Even a `.to` that changes nothing would tie an exported program to this device.
        return tensor if (tensor.device, tensor.dtype) == (anchor.device, dtype) else tensor.to(anchor.device, dtype)

    def _follows_model(self, anchor: Tensor) -> bool:
        return self.dtype == torch.float64 and anchor.dtype != torch.float32

    def _from_array(self, value: Any) -> Tensor:
        try:
            array = np.asarray(value)
            # A copy: arrays may be read-only, run backwards or have the other byte order.
            return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
        except (TypeError, ValueError):
            kind = getattr(value, "dtype", type(value).__name__)
            raise IRError(
                f"the model expects {self.spec}, but got {kind}. Pass a tensor or an array of numbers."
            ) from None

    def _check_shape(self, shape: Sequence[int]) -> None:
        if self.axes is None:
            return
        wrong = [
            axis for axis, (bounds, size) in enumerate(zip(self.axes, shape, strict=False)) if not bounds.admits(size)
        ]
        if len(shape) != len(self.axes):
            remedy = "Add the batch axis." if len(shape) == len(self.axes) - 1 else "Reshape it."
        elif wrong:
            remedy = (
                "Load with any_batch=True for other batch sizes."
                if wrong == [0]
                else "Resize it, or load with shapes=."
            )
        else:
            return
        layout = f" ({self.spec.layout})" if self.spec.layout else ""
        expected = ", ".join(map(str, self.axes))
        raise IRError(
            f"the input {self.spec.name!r} expects the shape [{expected}]{layout}, but got {list(shape)}. {remedy}"
        )
