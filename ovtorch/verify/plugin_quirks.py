"""Cases in which the runtime's CPU plugin departs from the op specifications, which ovtorch follows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ovtorch.ir.graph import Node


class Quirk(NamedTuple):
    types: tuple[str, ...]  # empty for any layer
    applies: Callable[[Node, Sequence[Tensor]], bool]  # gets the layer that differed, and its inputs
    behaviour: str  # of the CPU plugin
    remedy: str


def _any(test: Callable[[Tensor], Tensor], *dtypes: torch.dtype) -> Callable[[Node, Sequence[Tensor]], bool]:
    return lambda node, operands: any(bool(test(x).any()) for x in operands if x.dtype in dtypes)


def _has(**attrs: str) -> Callable[[Node, Sequence[Tensor]], bool]:
    return lambda node, operands: all(node.attrs.get(key, "").lower() == value for key, value in attrs.items())


def _unseeded(node: Node, operands: Sequence[Tensor]) -> bool:
    return node.type == "Multinomial" or _has(global_seed="0", op_seed="0")(node, operands)


def _hides_a_whole_row(mask: Tensor) -> bool:
    return mask.ndim > 0 and bool((~mask if mask.dtype == torch.bool else mask.isneginf()).all(-1).any())


_FLOATS, _INTEGERS = (torch.float32, torch.float64), (torch.int32, torch.int64)
_IN_RANGE = "Keep such values out of the layer's inputs."
_WIDER = "Compute this part in another type before you convert the model."

# fmt: off
QUIRKS = (
    Quirk((), _any(lambda x: (x.abs() >= 1 << 31) & (x.abs() < 1 << 62), torch.int64),
          "computes i64 in 32 bits, so larger inputs wrap and larger constants saturate", _IN_RANGE),
    Quirk(("Divide", "Mod", "FloorMod"), lambda node, x: not x[1].is_floating_point() and bool((x[1] == 0).any()),
          "gives the least i32 for an integer division by zero", _IN_RANGE),
    Quirk(("Divide", "Mod", "FloorMod", "Power", "ReduceSum", "ReduceMax", "MatMul", "Add", "Relu", "Multiply"),
          _any(lambda x: x.abs() > 1 << 24, *_INTEGERS),
          "computes integers in f32, which is exact up to 2^24", _IN_RANGE),
    Quirk(("Add", "Subtract", "Multiply"), lambda node, x: x[0].dtype in (torch.uint8, torch.int8),
          "saturates 8-bit integers where the specification wraps", _WIDER),
    Quirk(("FloorMod", "Mod"), _any(lambda x: x.abs() > 1 << 24, *_FLOATS),
          "loses the remainder of large floats", _IN_RANGE),
    Quirk(("Convert",), _has(destination_type="f16"), "keeps f16 tensors in f32, and so never rounds them", _WIDER),
    Quirk(("Relu", "Clamp", "FakeQuantize", "Maximum", "Minimum", "Convert", "Exp"), _any(torch.isnan, *_FLOATS),
          "does not pass NaN on here", "Find the earlier layer that makes the NaN."),
    Quirk(("Exp",), _any(lambda x: x.abs() > 87, *_FLOATS), "overflows and underflows early in Exp", _IN_RANGE),
    Quirk(("Gather",), lambda node, x: node.version != "v8" and bool((x[1] < 0).any()),
          "gives zeros for negative indices in Gather before version 8", "Convert the model again."),
    Quirk(("Round",), _has(mode="half_away_from_zero"), "rounds by adding 0.5, which can itself round", _IN_RANGE),
    Quirk(("ScaledDotProductAttention",), lambda node, x: len(x) > 3 and _hides_a_whole_row(x[3]),
          "gives NaN for a query that may see no key, where PyTorch gives zeros", "Pad on the right instead."),
    Quirk(("TopK",), _has(sort="none"), "sorts by value although sort is none", "Don't rely on that order."),
    Quirk(("FakeQuantize",), lambda node, x: bool((x[1] > x[2]).any()),
          "gives zeros where input_low is above input_high", "Quantize the model again."),
    Quirk(("Erf", "SoftPlus"), _any(lambda x: x.abs().max() < 1e-2, *_FLOATS),
          "has an absolute error near 1e-7 here", "Pass atol=1e-6."),
    Quirk(("SoftPlus",), _any(lambda x: x.max() < -5, *_FLOATS),
          "has an absolute error near 1e-7 here", "Pass atol=1e-6."),
    Quirk(("Range",), lambda node, x: not node.outputs[0].element_type.is_float and x[0].is_floating_point(),
          "rounds a float Range to integers in another order", "Give Range integer inputs."),
    Quirk(("Interpolate",), _has(mode="linear", antialias="true"), "ignores antialias", "Turn antialias off."),
    Quirk(("Interpolate",), _has(mode="bicubic_pillow"), "ignores cube_coeff and uses -0.5", "Use -0.5 too."),
    Quirk(("RandomUniform", "Multinomial"), _unseeded,
          "draws its own random numbers", "Give the layer seeds, or check a model that is cut before it."),
    Quirk((), _any(lambda x: x.any() & (x.abs().max() < 1.17e-38), *_FLOATS), "flushes denormals to zero", _IN_RANGE),
    Quirk((), _any(lambda x: x.abs() > 1 << 24, torch.float64), "computes f64 in f32", _WIDER),
)
# fmt: on


def find_quirk(node: Node, operands: Sequence[Tensor]) -> Quirk | None:
    if len(operands) != len(node.inputs) or not all(operand.numel() for operand in operands):
        return None
    return next((q for q in QUIRKS if (not q.types or node.type in q.types) and q.applies(node, operands)), None)
