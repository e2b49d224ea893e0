"""Activation quantizers and quantized layers as small classes."""

import operator
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ovtorch.layers.quantized import QuantizedLayer, QuantizedWeight
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.program.nodes import Call, Member, Program, Var, call, identity
from ovtorch.source import templates
from ovtorch.source.members.tensors import Tables, placeholder
from ovtorch.source.members.weight_quantizers import weight_quantizer
from ovtorch.source.parts import Size, Unit


def activation_quantizer(quantizer: ActivationQuantizer) -> Call:
    target = quantizer.rounding.target
    shapes = {name: _labelled(getattr(quantizer, name).shape) for name in quantizer.part_dtypes}
    if not isinstance(target, int):
        return call(templates.FakeConvert, destination_type=target.name, **shapes)
    usual = max(shapes.values(), key=list(shapes.values()).count)
    others = {name: shape for name, shape in shapes.items() if shape != usual}
    return call(templates.FakeQuantize, levels=target, shape=usual, **others)


def _labelled(shape: torch.Size) -> tuple[int, ...]:
    return tuple(Size(size, "width") if size > 1 else size for size in shape)


def quantized_layer(layer: QuantizedLayer, base: Call, tables: Tables) -> Unit:
    """A subclass of the stock layer that `base` makes, which computes with what its quantizer gives."""
    x, result, members = Var(), Var(), dict[str, Any]()
    weight: Any = Member(("weight",))
    if layer.is_packed:
        members["weight"] = None
    elif isinstance(layer, QuantizedWeight):
        members["weight"] = placeholder(layer.weight, "weight")
    if not layer.is_unpacked:
        members["quantizer"] = weight_quantizer(layer.quantizer, tables, is_borrowed=layer.borrows_quantizer)
        weight = call(Member(("quantizer",)), *([] if layer.is_packed else [weight]))
    computed = _with_weight(layer, x, weight, Member(("bias",)))
    if layer.branch is not None:
        members |= {name: placeholder(getattr(layer, name), name) for name in ("branch_down", "branch_up")}
        computed = call(operator.add, computed, _branch(layer, x))
    last = Call(identity, (computed,), outputs=(result,))
    forward = Program(tuple(dict.fromkeys(last.reads)), (last,), (result,), returns_tuple=False)
    has_group_axis = len(layer.quantizer.shape) > len(layer.quantizer.weight_shape) > 2
    title = type(layer).__name__.replace("Conv", "GroupConv" if has_group_axis else "Conv")
    title = title if layer.branch is None else title.replace("Quantized", "Adapted")
    return Unit(
        title, members, forward, replace(base, target=nn.Embedding) if isinstance(layer, nn.Embedding) else base
    )


def _with_weight(layer: nn.Module, x: Var, weight: Any, bias: Member | None) -> Any:
    """What the stock layer does."""
    if isinstance(layer, nn.Linear):
        return call(F.linear, x, weight, bias)
    if isinstance(layer, nn.Embedding):
        return call(F.embedding, x, weight)
    if not isinstance(layer, nn.modules.conv._ConvNd):
        return weight
    if not layer.transposed:
        return call(Member(("_conv_forward",)), x, weight, bias)
    function = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[len(layer.stride) - 1]
    geometry = (Member((name,)) for name in ("stride", "padding", "output_padding", "groups", "dilation"))
    return call(function, x, weight, bias, *geometry)


def _branch(layer: nn.Module, x: Var) -> Call:
    """What the adapter that was saved with a layer adds."""
    down: Any = Member(("branch_down",))
    narrow = _with_weight(layer, x, call(getattr, down, "T") if isinstance(layer, nn.Embedding) else down, None)
    is_convolution = isinstance(layer, nn.modules.conv._ConvNd)
    widen = (F.conv1d, F.conv2d, F.conv3d)[layer.get_parameter("branch_up").ndim - 3] if is_convolution else F.linear
    return call(widen, narrow, Member(("branch_up",)))
