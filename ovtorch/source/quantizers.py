"""Quantizers and quantized layers as small classes."""

import copy
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.layers.quantized import QuantizedLayer
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.layers.weight_quantizers import WeightQuantizer
from ovtorch.program.nodes import Call, Member, Program, Var, call, identity
from ovtorch.source import templates
from ovtorch.source.flatten import stored_tensors
from ovtorch.source.parts import Size, Unit
from ovtorch.source.rewrites.flow import tidied
from ovtorch.source.tensors import Tables, placeholder
from ovtorch.source.tracing import Recorder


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
    is_packed, x, result = layer.quantizer.codes is not None, Var(), Var()
    weight, bias = call(Member(("quantizer",)), *([] if is_packed else [Member(("weight",))])), Member(("bias",))
    members: dict[str, Any] = {"weight": None} if is_packed else {}
    if isinstance(layer, nn.Linear):
        computed = call(F.linear, x, weight, bias)
    elif isinstance(layer, nn.Embedding):
        computed, base = call(F.embedding, x, weight), replace(base, target=nn.Embedding)
    elif isinstance(layer, nn.modules.conv._ConvNd) and layer.transposed:
        function = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[len(layer.stride) - 1]
        geometry = (Member((name,)) for name in ("stride", "padding", "output_padding", "groups", "dilation"))
        computed = call(function, x, weight, bias, *geometry)
    elif isinstance(layer, nn.modules.conv._ConvNd):
        computed = call(Member(("_conv_forward",)), x, weight, bias)
    else:
        computed, members = weight, {} if is_packed else {"weight": placeholder(layer.weight, "weight")}
    if layer.branch:
        computed = call(operator.add, computed, _branch(layer, x))
        members |= {name: placeholder(getattr(layer, name), name) for name in ("branch_down", "branch_up")}
    inputs = tuple(dict.fromkeys(computed.reads))
    forward = Program(inputs, (replace(computed, outputs=(result,)),), (result,), returns_tuple=False)
    name = f"{'Adapted' if layer.branch else 'Quantized'}{_kind(layer)}"
    return Unit(name, members | {"quantizer": _weight_quantizer(layer, tables)}, forward, base)


def _branch(layer: QuantizedLayer, x: Var) -> Call:
    """What the adapters that were saved beside a layer add to it."""
    down, up = Member(("branch_down",)), Member(("branch_up",))
    if isinstance(layer, nn.modules.conv._ConvNd):
        pointwise = (F.conv1d, F.conv2d, F.conv3d)[len(layer.stride) - 1]
        return call(pointwise, call(Member(("_conv_forward",)), x, down, None), up)
    is_table = isinstance(layer, nn.Embedding)
    return call(F.linear, call(F.embedding, x, call(Tensor.t, down)) if is_table else call(F.linear, x, down), up)


def _kind(layer: QuantizedLayer) -> str:
    """The codes of a grouped convolution have one more axis."""
    has_group_axis = len(layer.quantizer.shape) > len(layer.quantizer.weight_shape) > 2
    return ("Group" if has_group_axis else "") + type(layer).__name__.removeprefix("Quantized")


def _weight_quantizer(layer: QuantizedLayer, tables: Tables) -> Unit:
    quantizer = layer.quantizer
    stored = quantizer.state_dict(keep_vars=True)
    tensors = {
        name: x for name, x in (quantizer._parameters | quantizer._buffers).items() if x is not None and x.numel()
    }
    labels = dict(reversed(_axes(quantizer)))
    members: dict[str, Any] = {}
    for name, tensor in sorted(tensors.items(), key=lambda entry: entry[0] != "codes"):
        if name not in stored_tensors(quantizer):
            members[name] = tables.buffer(tensor, name)
            continue
        named = _axes(quantizer) if name == "codes" and tensor.shape == quantizer.shape else []
        sizes: list[int] = [Size(*axis) for axis in named] or [
            Size(n, labels.get(n, "size")) if n > 1 else n for n in tensor.shape
        ]
        made = placeholder(stored[name], name, sizes)
        is_borrowed = layer.borrows_quantizer and made.target is nn.Buffer
        members[name] = replace(made, kwargs={"persistent": False}) if is_borrowed else made
    kind = quantizer.element_type.name
    doc = f"Rounds a weight to {kind}, with straight-through gradients."
    doc = doc if quantizer.codes is None else f"A frozen weight, stored as {kind}."
    return Unit("WeightQuantizer", members, _traced(quantizer, tensors, stored), doc=doc)


def _axes(quantizer: WeightQuantizer) -> list[tuple[int, str]]:
    """The sizes of the codes, each with a name."""
    shape, kernel = quantizer.shape, len(quantizer.weight_shape) - 2
    names = ["out_channels", "in_channels"] if kernel > 0 else ["out_features", "in_features"]
    if len(shape) != kernel + 2:
        names = ["groups", "out_size", "in_size"] if kernel > 0 else ["out_features", "groups", "group_size"]
    names = names[::-1] if quantizer.transposed else names
    return list(zip(shape, names + ["kernel_size"] * len(shape), strict=False))


def _traced(quantizer: WeightQuantizer, tensors: dict[str, Tensor], stored: dict[str, Tensor]) -> Program:
    """The quantizer's forward, as it runs for this form of weight."""
    twin: Any = copy.copy(quantizer)
    known: dict[Tensor, Any] = {}
    twin._parameters, twin._buffers = dict(quantizer._parameters), dict(quantizer._buffers)
    for name, tensor in tensors.items():
        blank = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        if isinstance(tensor, nn.Parameter):
            blank = twin._parameters[name] = nn.Parameter(blank)
        else:
            twin._buffers[name] = blank
        is_recast = stored.get(name, tensor).dtype != tensor.dtype  # 8-bit floats are held as bytes
        known[blank] = call(Tensor.view, Member((name,)), tensor.dtype) if is_recast else Member((name,))
    inputs = () if quantizer.codes is not None else (Var("weight"),)
    weights = [torch.empty(quantizer.weight_shape, device="meta", requires_grad=True) for _ in inputs]
    if limits := getattr(quantizer, "limits", None):
        twin.limits = tuple(
            Size(x, name) if isinstance(x, int) else x for x, name in zip(limits, ("qmin", "qmax"), strict=True)
        )
    recorder = Recorder(known | dict(zip(weights, inputs, strict=True)))
    if function := getattr(quantizer, "function", None):
        twin.function = partial(recorder.as_one_call(function.func), **function.keywords)
    with torch.inference_mode(False), torch.enable_grad(), recorder:
        weight = twin.forward(*weights)
    last = Call(identity, (recorder.known[weight],), outputs=(Var(),))
    return tidied(Program(inputs, (*recorder.calls, last), last.outputs, returns_tuple=False))
