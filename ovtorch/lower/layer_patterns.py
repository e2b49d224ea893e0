"""The patterns that become torch's own layers, which is what PEFT, Captum and FSDP look for.

A rule gets each match of its pattern, the longest first, until it has added a call for one.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ovtorch.graph.branches import is_in_branch, with_branch
from ovtorch.graph.edits.batchnorm import is_restored
from ovtorch.graph.pattern import Match, Pattern, apply, captures, find_from, near, number, op
from ovtorch.graph.query import CONVOLUTIONS, QUANTIZERS
from ovtorch.graph.roles import Role
from ovtorch.ir.graph import Node, Value
from ovtorch.layers import stock
from ovtorch.layers.quantizers import ActivationQuantizer, Rounding
from ovtorch.lower.context import LoweringContext, shortest
from ovtorch.lower.specs import LayerSpec, TensorRef
from ovtorch.program.nodes import Var, call

Rule = Callable[[LoweringContext, Match], None]
_RULES: defaultdict[str, list[tuple[Pattern, Rule]]] = defaultdict(list)  # by the op type that they start with


def lower_to_layer(context: LoweringContext, node: Node) -> None:
    """Add the call of a stock layer, if the pattern of one starts at `node`."""
    if is_in_branch(node):  # it is part of the layer beside it
        return
    for pattern, rule in _RULES.get(node.type, ()):
        for found in find_from(pattern, context.view, node):
            if context.covered.isdisjoint(found.nodes):
                rule(context, found)
            if node in context.covered:
                return


def layer(pattern: Pattern) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for op_type in pattern.first_kinds:
            _RULES[op_type].append((pattern, rule))
        return rule

    return register


x, weight, bias, axes, down = captures("x weight bias axes down")


def _biased(pattern: Pattern) -> Pattern:
    return pattern + bias | pattern


def _adapted(pattern: Pattern, first_of_branch: Pattern) -> Pattern:
    return with_branch(pattern, first_of_branch) | pattern


product = _adapted(op.MatMul(x, weight, transpose_a=False), op.MatMul(x, down, transpose_a=False, transpose_b=True))


@layer(product * number("factor").named("scale") + bias | _biased(product))
def _linear(context: LoweringContext, found: Match) -> None:
    """Converters turn `linear(x) * s` into `x @ W * s + b * s`. We get `b` back, so that it trains as it first did."""
    shape, is_transposed = context.weight_shape(found["weight"]), context.attrs(found.nodes[0]).transpose_b
    if not shape or len(shape) != 2 or ("factor" in found and not _is_scaled_bias(context, found)):
        return
    outputs, inputs = shape if is_transposed else shape[::-1]
    matrix = context.weight(found["weight"], (outputs, inputs), transposed=not is_transposed, quantizable=True)
    if not matrix or (tensors := _along(context, found, -1, (outputs,), "bias")) is None:
        return
    if (branch := _branch(context, found, matrix)) is None:
        return
    cls = stock.Linear if inputs * outputs >= stock.Linear.LEAST_WEIGHTS else nn.Linear
    spec = _spec(cls, {"weight": matrix, **tensors, **branch}, inputs, outputs, bias=bool(tensors))
    if "factor" not in found:
        _add(context, found, spec)
        return
    tensors["bias"].factor = found["factor"]
    (unscaled,) = context.add(found.nodes[:-2], call(spec, context.tensor(found["x"])), [Var()])
    context.add(found.nodes[-2:], call(operator.mul, unscaled, found["factor"]))


def _is_scaled_bias(context: LoweringContext, found: Match) -> bool:
    const, rank = context.view.producer(found["bias"]), context.infos[Value(found.nodes[0].id)].rank or 0
    is_alone = bool(const.constant) and context.view.is_read_once(const)
    return is_alone and 1e-3 < found["factor"] < 1e3 and _spans(context, found["scale"], (), rank)


@layer(_biased(_adapted(apply(CONVOLUTIONS, x, weight, ...), op.Convolution(x, down))))
def _convolution(context: LoweringContext, found: Match) -> None:
    node, info = found.nodes[0], context.infos[found["x"]]
    window, shape = context.attrs(node), context.weight_shape(found["weight"]) or ()
    dims, grouped = len(window.strides), node.type.startswith("Group")
    if len(shape) != dims + 2 + grouped:
        return
    groups, rows, columns, *kernel = shape if grouped else (1, *shape)
    geometry = {"kernel_size": tuple(kernel), "stride": window.strides, "dilation": window.dilations, "groups": groups}
    sizes, pads, crops = info.samples[0].shape[2:] if info.static else None, None, None
    if node.type.endswith("BackpropData"):
        cls: Any = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)[dims - 1]
        inputs, outputs, wanted = groups * rows, groups * columns, context.inputs(node)[2:]
        output_size = context.literal(wanted[0]) if wanted else None
        if wanted and (sizes is None or output_size is None):
            return
        crops = window.crops(sizes or (), kernel, output_size)
        if (extra := window.torch_output_padding(crops)) is not None:
            geometry, crops = geometry | {"padding": crops.begin, "output_padding": tuple(extra)}, None
        elif min(crops.flat) < 0:
            return
    else:
        cls, inputs, outputs = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[dims - 1], groups * columns, groups * rows
        pads = window.fixed_pads(kernel) if sizes is None else window.pads(sizes, kernel)
        geometry |= {"padding": pads.begin} if pads and pads.is_even else {}
    filters = context.weight(found["weight"], (groups * rows, columns, *kernel), quantizable=True)
    if not filters or (tensors := _along(context, found, 1, (outputs,), "bias")) is None:
        return
    if (branch := _branch(context, found, filters)) is None:
        return
    spec = _spec(cls, {"weight": filters, **tensors, **branch}, inputs, outputs, bias=bool(tensors), **geometry)
    # Uneven padding and cropping are calls of their own: adapters copy the layer's geometry, and would miss them.
    data = context.tensor(found["x"])
    if crops is not None:
        (whole,) = context.add(found.nodes, call(spec, data), [Var()])
        output = context.variable(Value(found.nodes[-1].id))
        context.add((), call(F.pad, whole, [-crop for crop in crops.flat]), [output])
        return
    if "padding" not in geometry:
        same = LayerSpec(stock.SamePad, (window, kernel))
        data = context.emit(call(same, data) if pads is None else call(F.pad, data, list(pads.flat)))
    context.add(found.nodes, call(spec, data))


@layer(_adapted(*(op.Gather(table, x, near(0, 0) | -2, batch_dims=0) for table in (weight, down))))
def _embedding(context: LoweringContext, found: Match) -> None:
    shape = context.weight_shape(found["weight"]) or ()
    table = context.weight(found["weight"], shape, quantizable=True) if len(shape) == 2 else None
    if table and (branch := _branch(context, found, table)) is not None:
        _add(context, found, _spec(stock.Embedding, {"weight": table, **branch}, *shape))


def _branch(context: LoweringContext, found: Match, own: TensorRef) -> dict[str, TensorRef] | None:
    """The parameters of the branch, if the match has one. None if the layer whose weight is `own` can't hold it."""
    if "up" not in found:
        return {}
    (layer, first, second), shapes = found.nodes[:3], [context.weight_shape(found[name]) for name in ("down", "up")]
    if layer.type == "Convolution":
        is_as_written = context.attrs(first) == context.attrs(layer) and set(context.attrs(second).strides) == {1}
    else:
        is_as_written = layer.type == first.type and second.type == "MatMul" and context.attrs(second).transpose_b
    if not (own.quantized and is_as_written and shapes[0] and shapes[1]):
        return None
    is_table = layer.type == "Gather"
    lower = context.weight(found["down"], shapes[0][::-1] if is_table else shapes[0], transposed=is_table)
    upper = context.weight(found["up"], shapes[1])
    return {"branch_down": lower, "branch_up": upper} if lower and upper else None


standardized = op.MVN(x, axes, normalize_variance=True, eps_mode="inside_sqrt")


@layer(_biased(standardized * weight) | standardized + bias)
def _layer_norm(context: LoweringContext, found: Match) -> None:
    if (first := _first_normalized_axis(context, found)) is None:
        return
    shape: Any = (context.infos[found["x"]].shape or ())[first:]
    if None not in shape and (tensors := _along(context, found, first, shape, "weight", "bias")):
        eps = shortest(context.attrs(found.nodes[0]).eps)
        _add(context, found, _spec(nn.LayerNorm, {"weight": None} | tensors, shape, eps, bias="bias" in found))


@layer(_biased(standardized * weight))
def _instance_norm(context: LoweringContext, found: Match) -> None:
    shape = context.infos[found["x"]].shape or ()
    if _first_normalized_axis(context, found) != 2 or len(shape) > 5 or not (channels := shape[1]):
        return
    if tensors := _along(context, found, 1, (channels,), "weight", "bias"):
        cls = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)[len(shape) - 3]
        eps = shortest(context.attrs(found.nodes[0]).eps)
        _add(context, found, _spec(cls, {"weight": None, "bias": None} | tensors, channels, eps, affine=True))


def _first_normalized_axis(context: LoweringContext, found: Match) -> int | None:
    """None unless the MVN takes all axes from some axis on."""
    rank, listed = context.infos[found["x"]].rank, context.literal(found["axes"])
    if not (rank and listed):
        return None
    normalized = sorted({axis % rank for axis in listed})
    return normalized[0] if normalized == list(range(normalized[0], rank)) else None


variance = op.ReduceMean(x**2 | x * x, number("axis"), keep_dims=True) + number("eps")
root = op.Sqrt(variance)


@layer((x * (1 / root | root**-1 | variance**-0.5) | x / root) * weight)
def _rms_norm(context: LoweringContext, found: Match) -> None:
    shape, rank = context.infos[found["x"]].shape, context.infos[Value(found.nodes[-1].id)].rank
    if not (shape and shape[-1] and rank == len(shape) and found["axis"] in (-1, rank - 1)):
        return
    if tensors := _along(context, found, -1, (shape[-1],), "weight"):
        _add(context, found, _spec(nn.RMSNorm, tensors, shape[-1], shortest(found["eps"])))


@layer(op.GroupNormalization(x, weight, bias))
def _group_norm(context: LoweringContext, found: Match) -> None:
    attrs, shape = context.attrs(found.nodes[0]), context.weight_shape(found["weight"]) or ()
    if len(shape) != 1 or shape != context.weight_shape(found["bias"]) or shape[0] % attrs.num_groups:
        return
    tensors = {name: context.weight(found[name], shape) for name in ("weight", "bias")}
    if all(tensors.values()):
        _add(context, found, _spec(nn.GroupNorm, tensors, attrs.num_groups, shape[0], shortest(attrs.epsilon)))


_STATISTICS = ("running_mean", "running_var")
_FROZEN_NORMS = (stock.FrozenBatchNorm1d, stock.FrozenBatchNorm2d, stock.FrozenBatchNorm3d)
statistics = captures(" ".join(_STATISTICS))


@layer(
    op.BatchNormInference(weight, bias, x, *statistics).where(lambda view, y: view.producer(y).version == "v0")
    | op.BatchNormInference(x, weight, bias, *statistics).where(lambda view, y: view.producer(y).version != "v0")
)
def _batch_norm(context: LoweringContext, found: Match) -> None:
    node, shape, rank = found.nodes[0], context.weight_shape(found["weight"]) or (), context.infos[found["x"]].rank
    roles = dict.fromkeys(("weight", "bias"), Role.PARAMETER) | dict.fromkeys(_STATISTICS, Role.STATISTIC)
    if len(shape) != 1 or rank not in (2, 3, 4, 5) or not all(_spans(context, found[n], shape, 1) for n in roles):
        return
    tensors: dict[str, Any] = {name: context.weight(found[name], shape, role) for name, role in roles.items()}
    if all(tensors.values()):
        cls = ((nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d) if is_restored(node) else _FROZEN_NORMS)[
            max(rank - 3, 0)
        ]
        tensors["num_batches_tracked"] = torch.tensor(0)
        _add(context, found, _spec(cls, tensors, shape[0], shortest(context.attrs(node).epsilon)))


@layer(op.PRelu(x, weight))
def _prelu(context: LoweringContext, found: Match) -> None:
    shape, given = context.infos[found["x"]].shape, context.weight_shape(found["weight"])
    if not shape or given is None or len(given) > len(shape):
        return
    count = math.prod(given)
    on_channels = len(given) == 1 or _spans(context, found["weight"], (count, *[1] * (len(shape) - 2)), len(shape))
    if (count == 1 or (shape[1:2] == (count,) and on_channels)) and (
        slope := context.weight(found["weight"], (count,))
    ):
        _add(context, found, _spec(nn.PReLU, {"weight": slope}, count))


@layer(apply(QUANTIZERS, x, ...))
def _quantizer(context: LoweringContext, found: Match) -> None:
    """A quantizer holds its ranges, if they are constants that only quantizers read."""
    view, (node,) = context.view, found.nodes
    rounding, ranges, types = Rounding.of(context.attrs(node)), {}, {}
    for name, value in zip(rounding.part_names, context.inputs(node)[1:], strict=False):
        const = view.producer(value)
        if not const.constant or value == found["x"] or any(r.type not in QUANTIZERS for r, _ in view.readers[value]):
            return
        if not (ref := context.weight(value, const.constant.shape, view.roles[const])):
            return
        ranges[name], types[name] = ref, const.constant.element_type
    for ref in ranges.values():
        ref.exact = True
    _add(context, found, LayerSpec(ActivationQuantizer, (rounding, types), attributes=ranges))


def _spec(cls: type[nn.Module], tensors: Mapping[str, Any], *args: Any, **kwargs: Any) -> LayerSpec:
    """On the meta device, a layer spends no memory on weights that are about to be replaced."""
    return LayerSpec(cls, args, {**kwargs, "device": "meta"}, dict(tensors))


def _add(context: LoweringContext, found: Match, spec: LayerSpec) -> None:
    context.add(found.nodes, call(spec, context.tensor(found["x"])))


def _along(
    context: LoweringContext, found: Match, axis: int, shape: tuple[int, ...], *names: str
) -> dict[str, TensorRef] | None:
    """Those of these captures that the match has, as parameters of `shape` that apply from the output's `axis` on.

    None if one of them is no such parameter.
    """
    if not (present := [name for name in names if name in found]):
        return {}
    if not (rank := context.infos[Value(found.nodes[0].id)].rank):
        return None
    spread = (*shape, *[1] * (rank - axis % rank - len(shape)))
    if not all(_spans(context, found[name], spread, rank) for name in present):
        return None
    tensors = {name: ref for name in present if (ref := context.weight(found[name], shape))}
    return tensors if len(tensors) == len(present) else None


def _spans(context: LoweringContext, value: Value, shape: tuple[int, ...], rank: int) -> bool:
    """Whether `value` has `shape` apart from leading ones, and adds no axis to a tensor of this rank."""
    info = context.infos[value]
    actual = info.shape if info.static else None
    if actual is None or len(actual) > rank:
        return False
    return (*[1] * (rank - len(actual)), *actual) == (*[1] * (rank - len(shape)), *shape)
