"""The calls that only move elements."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.freezing.flat import Flat, callee
from ovtorch.ops.base import Op
from ovtorch.ops.padding import Pads
from ovtorch.program.nodes import Call, Var, call, identity, leaves

_VIEWS = (
    *(Tensor.reshape, Tensor.flatten, Tensor.unflatten, Tensor.squeeze, Tensor.unsqueeze),
    *(Tensor.permute, Tensor.transpose, operator.getitem, identity),
)
_SPLITS = ("Split", "VariadicSplit")
_RESHUFFLES = ("ShuffleChannels", "DepthToSpace", "SpaceToDepth", "BatchToSpace")
_REARRANGING = ("Reshape", "Squeeze", "Unsqueeze", "Transpose", *_RESHUFFLES, *_SPLITS)


def op_type(each: Call) -> str | None:
    return module.op_type if isinstance(module := callee(each), Op) else None


def is_split(each: Call) -> bool:
    return op_type(each) in _SPLITS


def is_transpose(each: Call) -> bool:
    """Of the last two axes."""
    return each.target is getattr and each.args[1] == "mT"


def rearranges(each: Call) -> bool:
    """Whether its results hold only elements of its first argument."""
    return (each.target in _VIEWS or is_transpose(each) or op_type(each) in _REARRANGING) and _has_one_tensor(each)


def pads_with_zeros(each: Call) -> bool:
    return (each.target is F.pad or op_type(each) == "SpaceToBatch") and _has_one_tensor(each)


def parts_of(each: Call) -> list[Any]:
    """What a concatenation joins, or nothing for any other call."""
    return list(each.args[0]) if each.target is torch.cat else []


def _has_one_tensor(each: Call) -> bool:
    first, *settings = each.args
    others = (leaf for leaf in leaves(settings) if leaf is not first)  # its sizes may be among them
    return isinstance(first, Var) and not any(
        isinstance(x, Tensor) or (isinstance(x, Var) and not x.host) for x in others
    )


def simplify_padding(flat: Flat) -> None:
    """A Pad of zeros becomes `F.pad`, which takes one pass."""
    for each in flat:
        if op_type(each) == "Pad" and each.target.attrs.pad_mode == "constant" and (pads := fixed_pads(each)):
            is_zero = all(isinstance(value, Tensor) and not value.any() for value in each.args[3:])
            if is_zero and min(pads) >= 0:
                flat.replace([each], call(F.pad, each.args[0], pads))


def fixed_pads(pad: Call) -> list[int] | None:
    """Those of a Pad, in the order of `F.pad`."""
    _, begin, end, *_ = pad.args
    if not all(isinstance(amount, int) for amount in leaves([begin, end])):
        return None
    return Pads(begin, end).flat
