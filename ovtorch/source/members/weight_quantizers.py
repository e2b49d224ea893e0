"""A weight's quantizer as a class that has only the steps which that form of weight needs."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.layers.weight_quantizers import WeightQuantizer
from ovtorch.program.nodes import Call, Member, Program, Var, call, identity
from ovtorch.source.members.tensors import Tables, placeholder
from ovtorch.source.parts import Size, Unit
from ovtorch.source.rewrites.flow import tidied
from ovtorch.source.tracing import Recorder


def weight_quantizer(quantizer: WeightQuantizer, tables: Tables, *, is_borrowed: bool) -> Unit:
    """If it `is_borrowed` from a tied layer, only that one has its buffers in `state_dict`."""
    stored, members = quantizer.state_dict(keep_vars=True), dict[str, Any]()
    for name, tensor in _tensors(quantizer).items():
        if name not in stored:
            members[name] = tables.buffer(tensor, name)
            continue
        made = placeholder(stored[name], name, _sizes(quantizer, tensor))
        members[name] = (
            replace(made, kwargs={"persistent": False}) if is_borrowed and made.target is nn.Buffer else made
        )
    kind = quantizer.element_type.name
    frozen, trained = f"A frozen weight, stored as {kind}.", f"Rounds a weight to {kind}. Gradients pass unchanged."
    return Unit(WeightQuantizer.__name__, members, _forward(quantizer), doc=frozen if "codes" in members else trained)


def _tensors(quantizer: WeightQuantizer) -> dict[str, Tensor]:
    tensors = {"codes": None} | quantizer._parameters | quantizer._buffers
    return {name: tensor for name, tensor in tensors.items() if tensor is not None and tensor is not quantizer.anchor}


def _sizes(quantizer: WeightQuantizer, tensor: Tensor) -> list[int]:
    """The shape of the codes or of a scale. Sizes that are the codes' have the names of those axes."""
    is_filter = len(quantizer.weight_shape) > 2
    if len(quantizer.shape) == len(quantizer.weight_shape):
        names = ["out_channels", "in_channels"] if is_filter else ["out_features", "in_features"]
    else:
        names = ["groups", "out_size", "in_size"] if is_filter else ["out_features", "groups", "group_size"]
    names = (names[::-1] if quantizer.transposed else names) + ["kernel_size"] * tensor.ndim
    if tensor.shape == quantizer.shape:
        return [Size(size, name) for size, name in zip(tensor.shape, names, strict=False)]
    labels = dict(zip(enumerate(quantizer.shape), names, strict=False))
    return [Size(size, labels.get((axis, size), "size")) if size > 1 else 1 for axis, size in enumerate(tensor.shape)]


def _forward(quantizer: WeightQuantizer) -> Program:
    """What the quantizer does to tensors that have no values, and so can't steer it."""
    twin, known = _on_meta(quantizer)
    inputs = () if quantizer.codes is not None else (Var("weight"),)
    weights = [torch.empty(quantizer.weight_shape, device="meta", requires_grad=True) for _ in inputs]
    recorder = Recorder(known | dict(zip(weights, inputs, strict=True)))
    if function := getattr(quantizer, "function", None):
        twin.function = partial(recorder.as_one_call(function.func), **function.keywords)
    match getattr(quantizer, "limits", None):
        case int(low), int(high):
            twin.limits = Size(low, "qmin"), Size(high, "qmax")
    with torch.enable_grad(), recorder:
        weight = twin.forward(*weights)
    last = Call(identity, (recorder.known[weight],), outputs=(Var(),))
    return tidied(Program(inputs, (*recorder.calls, last), last.outputs, returns_tuple=False))


def _on_meta(quantizer: WeightQuantizer) -> tuple[Any, dict[Tensor, Any]]:
    """A copy without values, and how the file's class refers to each of its tensors."""
    twin, known, stored = copy.copy(quantizer), dict[Tensor, Any](), quantizer.state_dict()
    twin._parameters, twin._buffers = dict(quantizer._parameters), dict(quantizer._buffers)
    for name, tensor in _tensors(quantizer).items():
        blank = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        if isinstance(tensor, nn.Parameter):
            blank = twin._parameters[name] = nn.Parameter(blank)
        else:
            twin._buffers[name] = blank
        is_recast = stored.get(name, tensor).dtype != tensor.dtype  # 8-bit floats are held as bytes
        known[blank] = call(Tensor.view, Member((name,)), tensor.dtype) if is_recast else Member((name,))
    return twin, known
