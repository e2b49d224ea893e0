"""What converters spell out, in the words that torch has for it."""

import operator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.graph.pattern import Match, anything, apply, captures
from ovtorch.graph.value_info import Extent
from ovtorch.layers import quantized, stock
from ovtorch.lower.context import shortest
from ovtorch.program.expressions import SYNTAX
from ovtorch.program.nodes import Call, Var, call
from ovtorch.source.parts import Part, Size, are_told_apart, dtype_of, rank_of, shape_of, values_of
from ovtorch.source.rewrites.flow import Flow, Rules
from ovtorch.source.templates import repeat_kv

x, y = captures("x y")

drop_detours = Rules()
name_reshapes = Rules()
shorten = Rules()


def _with_args(found: Match, *args: Any) -> Call:
    return replace(found.nodes[-1], args=args)


# Steps that change nothing.


@drop_detours.rule(x * 1 | x / 1 | x + 0 | x - 0)
def _neutral(flow: Flow, found: Match, out: Var) -> Any:
    return (
        found["x"]
        if (out.host or rank_of(found["x"]) == rank_of(out) is not None) and isinstance(found["x"], Var)
        else None
    )


@drop_detours.rule(apply((Tensor.float, Tensor.long, Tensor.int, Tensor.bool), x))
def _same_dtype(flow: Flow, found: Match, out: Var) -> Any:
    return found["x"] if out.dtype and out.dtype == dtype_of(found["x"]) else None


@drop_detours.rule(apply((stock.Embedding, quantized.QuantizedEmbedding), apply((Tensor.int, Tensor.long), x)))
def _cast_of_ids(flow: Flow, found: Match, out: Var) -> Any:
    return _with_args(found, found["x"]) if dtype_of(found["x"]) in (torch.int32, torch.int64) else None


@drop_detours.rule(apply((Tensor.permute, Tensor.transpose), apply((Tensor.permute, Tensor.transpose), x, ...), ...))
def _two_permutations(flow: Flow, found: Match, out: Var) -> Any:
    if not (rank := rank_of(out)):
        return None
    order = list(range(rank))
    for each in found.nodes:
        if each.target is Tensor.permute:
            order = [order[axis] for axis in each.args[1:]]
        else:
            order[each.args[1]], order[each.args[2]] = order[each.args[2]], order[each.args[1]]
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if len(moved) > 2:
        return call(Tensor.permute, found["x"], *order)
    return call(Tensor.transpose, found["x"], *moved) if moved else found["x"]


read_size = apply(Tensor.size, anything, anything).named("x")


@drop_detours.rule(apply(max, read_size, 1) | apply(max, 1, read_size))
def _at_least_one(flow: Flow, found: Match, out: Var) -> Any:
    """This is how converters broadcast a size with 1."""
    is_for_expand = all(each.target is Tensor.expand for each in flow.readers[out])
    return found["x"] if is_for_expand and found.nodes[0].args[0] not in flow.may_be_empty else None


_RESHAPES = (Tensor.reshape, Tensor.flatten, Tensor.unflatten)


@drop_detours.rule(apply(Tensor.reshape, apply(_RESHAPES, x, ...), ...))
def _two_reshapes(flow: Flow, found: Match, out: Var) -> Any:
    first, second = found.nodes
    reads_between = first.outputs and second.reads.count(first.outputs[0]) > 1
    is_detour = flow.is_read_once(first) and not reads_between
    return _with_args(found, found["x"], *second.args[1:]) if is_detour else None


# Reshapes that have a name. They also leave the other sizes open, which makes layers easier to change.

repeated = apply(Tensor.expand, apply(Tensor.unsqueeze, x, 2), ...).named("y")


@name_reshapes.rule(apply(Tensor.reshape, repeated, ...))
def _repeat_heads(flow: Flow, found: Match, out: Var) -> Any:
    match shape_of(found["x"]), shape_of(found["y"]), out.shape:
        case (_, int(heads), _, size), (_, same, int(times), _, _), (_, total, _, last):
            if all(map(_is_kept, (heads, heads * times, size), (same, total, last))):
                return call(repeat_kv, found["x"], Size(times, "num_groups"))
    return None


@name_reshapes.rule(apply(Tensor.reshape, x, ...))
def _reshape(flow: Flow, found: Match, out: Var) -> Any:
    data, before, after = found["x"], shape_of(found["x"]), out.shape
    if not (before and after) or not all(before):
        return None
    if len(before) == len(after) and all(map(_is_kept, before, after)):
        return data if are_told_apart(before) else None
    shared = min(len(before), len(after)) - 1
    start = next((axis for axis in range(shared) if not _is_kept(before[axis], after[axis])), shared)
    kept = next((n for n in range(shared - start) if not _is_kept(before[-1 - n], after[-1 - n])), shared - start)
    old, new = before[start : len(before) - kept], after[start : len(after) - kept]
    if not are_told_apart(before[:start] + before[len(before) - kept :]):
        return None
    if len(new) == 1 < len(old):
        return call(Tensor.flatten, data, start, *([start + len(old) - 1] if kept else []))
    if len(old) == 1 < len(new) and sum(not isinstance(size, int) for size in new) < 2:
        if new == (*old, 1):
            return call(Tensor.unsqueeze, data, start + 1)
        if new == (*old, 1, 1):
            return call(operator.getitem, data, (*[slice(None)] * (start + 1), None, None))
        return call(Tensor.unflatten, data, start, tuple(size if isinstance(size, int) else -1 for size in new))
    return None


def _is_kept(before: Extent, after: Extent) -> bool:
    """A fixed size is also kept by a -1 or another tensor's size that comes out the same."""
    return after in (before, (before, before))


# Shorter ways to say the same.


@shorten.rule(apply(Tensor.flatten, apply(Tensor.mean, x, y), 1))
def _global_pool(flow: Flow, found: Match, out: Var) -> Any:
    rank, axes = rank_of(found["x"]), found["y"]
    if not (rank and isinstance(axes, list) and sorted(axis % rank for axis in axes) == list(range(2, rank))):
        return None
    return call(Tensor.mean, found["x"], dim=tuple(range(2, rank)))


unsqueezed = apply(Tensor.unsqueeze, anything, anything)


@shorten.rule(apply(Tensor.unsqueeze, unsqueezed | apply(operator.getitem, anything, anything), anything))
def _new_axes(flow: Flow, found: Match, out: Var) -> Any:
    inner, outer = found.nodes
    if not (rank := rank_of(out)):
        return None
    if inner.target is Tensor.unsqueeze:
        index = [*[slice(None)] * (inner.args[1] % (rank - 1)), None]
    elif isinstance(inner.args[1], tuple) and all(entry is None or entry == slice(None) for entry in inner.args[1]):
        index = list(inner.args[1])
    else:
        return None
    index += [slice(None)] * (rank - 1 - len(index))
    index.insert(outer.args[1] % rank, None)
    return call(operator.getitem, inner.args[0], tuple(index))


@shorten.rule(apply(operator.getitem, x, y))
def _last_axis(flow: Flow, found: Match, out: Var) -> Any:
    index = found["y"]
    is_long = isinstance(index, tuple) and len(index) == rank_of(found["x"]) and len(index) > 3
    if is_long and index[-1] is not None and all(entry == slice(None) for entry in index[:-1]):
        return _with_args(found, found["x"], (..., index[-1]))
    return None


@shorten.rule(apply(operator.add, x, y))
def _negative_addend(flow: Flow, found: Match, out: Var) -> Any:
    is_negative = isinstance(found["y"], int | float) and found["y"] < 0
    return call(operator.sub, found["x"], -found["y"]) if is_negative else None


@shorten.rule(apply((*SYNTAX, torch.where), ...))
def _numbers(flow: Flow, found: Match, out: Var) -> Any:
    """A constant of one element is a number, as long as the other operands give the result its rank and dtype."""
    each = found.nodes[-1]
    numbers = [_as_number(arg) for arg in each.args]
    tensors = [arg for arg, number in zip(each.args, numbers, strict=True) if number is None]
    if len(tensors) == len(numbers) or not any(rank_of(arg) == rank_of(out) is not None for arg in tensors):
        return None
    if each.target is torch.where:
        if numbers[0] is not None or (len(tensors) == 1 and out.dtype not in (torch.float32, torch.int64)):
            return None
    elif numbers[0] is not None and each.target in (operator.truediv, operator.pow):  # torch rounds those otherwise
        return None
    args = (arg if number is None else number for arg, number in zip(each.args, numbers, strict=True))
    return _with_args(found, *args)


def _as_number(arg: Any) -> Any:
    values = values_of(arg)
    if values is None or values.numel() != 1 or values.dtype not in (torch.float32, torch.int32, torch.int64):
        return None
    if values.item() == torch.finfo(torch.float32).min:
        return call(getattr, call(torch.finfo, torch.float32), "min")
    return shortest(values.item()) if values.is_floating_point() else values.item()


_FUNCTIONS: dict[type[nn.Module], Any] = {
    nn.ReLU: F.relu, nn.SiLU: F.silu, nn.Hardswish: F.hardswish, nn.Sigmoid: torch.sigmoid, nn.Tanh: torch.tanh,
    nn.GELU: F.gelu, nn.LeakyReLU: F.leaky_relu,
}  # fmt: skip


@shorten.rule(apply(tuple(_FUNCTIONS), x))
def _unnamed_activation(flow: Flow, found: Match, out: Var) -> Any:
    """An activation stays a module only if its author gave it a name of its own, such as `act1`."""
    part: Part = found.nodes[-1].target
    layer, function = part.held, _FUNCTIONS[type(part.held)]
    if part.pinned or not any(word in part.path[-1].lower() for word in (function.__name__, "relu", "swish")):
        return None
    if isinstance(layer, nn.LeakyReLU):
        return call(function, found["x"], layer.negative_slope)
    is_tanh = isinstance(layer, nn.GELU) and layer.approximate == "tanh"
    return call(function, found["x"], **({"approximate": "tanh"} if is_tanh else {}))
