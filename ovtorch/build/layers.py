"""Weighted patterns that become stock layers. Each rule adds its steps to the plan if a layer starts its pattern."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.build import stock
from ovtorch.build.plan import Plan
from ovtorch.build.quantized.patterns import QUANTIZERS
from ovtorch.build.quantized.quantizers import ActivationQuantizer, Rounding
from ovtorch.build.roles import CONVOLUTIONS, Role
from ovtorch.build.steps import Held, Step, Var
from ovtorch.ir.graph import Node, Value

Rule = Callable[[Plan, Node], None]

RESTORED = "ovtorch_restored"
"""Among a BatchNormInference layer's `layer_attrs`, marks one that learns its statistics in training."""


class _Chain:
    """The layers of a pattern so far, and the weights found among them."""

    def __init__(self, plan: Plan, *nodes: Node) -> None:
        self.plan, self.nodes = plan, list(nodes)
        self.weights: dict[str, Held] = {}

    def take(self, name: str, value: Value, shape: tuple[int, ...], **how: Any) -> bool:
        if held := self.plan.weight(value, shape, **how):
            self.weights[name] = held
        return held is not None

    def extend(self, op_type: str, name: str, shape: tuple[int, ...], axis: int) -> bool:
        """Take in a following Add or Multiply by a parameter that spans `shape` from the output's `axis` on."""
        plan, output = self.plan, Value(self.nodes[-1].id)
        node, rank = plan.sole_reader(output, op_type), plan.facts[output].rank
        if node is None or not rank:
            return False
        operand = plan.other_input(node, output)
        trailing = rank - axis % rank - len(shape)
        if not (_spans(plan, operand, (*shape, *[1] * trailing), rank) and self.take(name, operand, shape)):
            return False
        self.nodes.append(node)
        return True

    def finish(self, module: nn.Module, x: Value) -> None:
        self.plan.add(self.nodes, [self.plan.tensor(x)], module=module, weights=self.weights)


def _spans(plan: Plan, value: Value, shape: tuple[int, ...], rank: int) -> bool:
    """Whether `value` has `shape` apart from leading ones, and adds no axis to a tensor of this rank."""
    fact = plan.facts[value]
    actual = fact.shape if fact.static else None
    if actual is None or len(actual) > rank:
        return False
    return (*[1] * (rank - len(actual)), *actual) == (*[1] * (rank - len(shape)), *shape)


def _weight_shape(plan: Plan, value: Value) -> tuple[int, ...]:
    """Empty unless `value` is a parameter."""
    return tuple(plan.facts[value].probes[0].shape) if plan.weight_source(value) else ()


def linear(plan: Plan, node: Node) -> None:
    (x, weight), attrs, chain = plan.inputs(node), plan.attrs(node), _Chain(plan, node)
    shape = _weight_shape(plan, weight)
    if len(shape) != 2 or attrs.transpose_a:
        return
    outputs, inputs = shape if attrs.transpose_b else shape[::-1]
    if not chain.take("weight", weight, (outputs, inputs), transposed=not attrs.transpose_b, quantizable=True):
        return
    scaled = _take_scaled_bias(chain, outputs)
    biased = bool(scaled) or chain.extend("Add", "bias", (outputs,), -1)
    layer = stock.Linear if inputs * outputs >= stock.Linear.LEAST_WEIGHTS else nn.Linear
    chain.finish(layer(inputs, outputs, biased, device="meta"), x)
    if scaled:
        step = plan.steps[-1]
        step.outputs = [Var()]
        plan.add(scaled, [step.outputs[0], chain.weights["bias"].factor], template="_0 * _1")


def _take_scaled_bias(chain: _Chain, outputs: int) -> list[Node]:
    """Converters turn `linear(x) * s` into `x @ W * s + b * s`. Get `b` back, so that it trains as the original did.

    Returns the Multiply and the Add, if they are there.
    """
    plan, product = chain.plan, Value(chain.nodes[0].id)
    if not (scaling := plan.sole_reader(product, "Multiply")):
        return []
    scale, rank = plan.other_input(scaling, product), plan.facts[product].rank or 0
    factor = (plan.literal(scale) or [0])[0] if _spans(plan, scale, (), rank) else 0
    shift = plan.sole_reader(Value(scaling.id), "Add")
    if not (shift and 1e-3 < factor < 1e3):
        return []
    bias = plan.other_input(shift, Value(scaling.id))
    alone = plan.graph.producer(bias).constant and plan.analysis.consumers[bias] == [shift]
    if not (alone and _spans(plan, bias, (outputs,), rank) and chain.take("bias", bias, (outputs,))):
        return []
    held = chain.weights["bias"]
    held.load, held.factor = partial(_unscaled, held.load, factor), factor
    return [scaling, shift]


def _unscaled(load: Callable[[], Tensor], factor: float) -> Tensor:
    """The values that give the stored ones again when multiplied, to the last bit wherever any do."""
    stored = load()
    result = quotient = stored / factor
    for direction in (-torch.inf, torch.inf):
        neighbour = quotient.nextafter(torch.full_like(quotient, direction))
        result = torch.where((result * factor != stored) & (neighbour * factor == stored), neighbour, result)
    return result


def convolution(plan: Plan, node: Node) -> None:
    (x, weight, *size), window, chain = plan.inputs(node), plan.attrs(node), _Chain(plan, node)
    shape, dims, grouped = _weight_shape(plan, weight), len(window.strides), node.type.startswith("Group")
    if len(shape) != dims + 2 + grouped:
        return
    groups, rows, columns, *kernel = shape if grouped else (1, *shape)
    geometry = {"kernel_size": tuple(kernel), "stride": window.strides, "dilation": window.dilations, "groups": groups}
    sizes = plan.facts[x].probes[0].shape[2:] if plan.facts[x].static else None
    if node.type.endswith("BackpropData"):
        output_size = plan.literal(size[0]) if size else None
        if size and (sizes is None or output_size is None):
            return
        crops = window.crops(sizes or (), kernel, output_size)
        extra = window.torch_output_padding(crops)
        if extra is None and min(crops.flat) < 0:
            return
        if extra is not None:
            geometry |= {"padding": crops.begin, "output_padding": tuple(extra)}
        layer: Any = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)[dims - 1]
        inputs, outputs, before, after = groups * rows, groups * columns, None, crops if extra is None else None
    else:
        pads = window.fixed_pads(kernel) if sizes is None else window.pads(sizes, kernel)
        geometry |= {"padding": pads.begin} if pads and pads.is_even else {}
        layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[dims - 1]
        inputs, outputs, before, after = groups * columns, groups * rows, pads, None
    if not chain.take("weight", weight, (groups * rows, columns, *kernel), quantizable=True):
        return
    module = layer(inputs, outputs, bias=chain.extend("Add", "bias", (outputs,), 1), device="meta", **geometry)
    # Uneven padding is a step of its own: adapters copy the layer's geometry, and would miss it.
    data = plan.tensor(x)
    if "padding" not in geometry and after is None:
        if before is None:
            plan.steps.append(Step((), [data], [data := Var()], stock.SamePad(window, kernel)))
        else:
            data = plan.express("F.pad(_0, _1)", data, list(before.flat))
    plan.add(chain.nodes, [data], module=module, weights=chain.weights)
    if after is not None:
        step, whole = plan.steps[-1], Var()
        plan.steps.append(Step((), [whole, [-crop for crop in after.flat]], step.outputs, template="F.pad(_0, _1)"))
        step.outputs = [whole]


def embedding(plan: Plan, node: Node) -> None:
    (table, ids, axis), chain = plan.inputs(node), _Chain(plan, node)
    shape = _weight_shape(plan, table)
    looks_up_rows = len(shape) == 2 and plan.literal(axis) in ([0], [-2]) and not plan.attrs(node).batch_dims
    if looks_up_rows and chain.take("weight", table, shape, quantizable=True):
        chain.finish(stock.Embedding(shape[0], shape[1], device="meta"), ids)


def layer_norm(plan: Plan, node: Node) -> None:
    """MVN, Multiply and Add: LayerNorm over the last axes, or InstanceNorm over the spatial ones."""
    (x, *given), attrs, chain = plan.inputs(node), plan.attrs(node), _Chain(plan, node)
    shape, listed = plan.facts[x].shape, plan.literal(given[0]) if given else None
    if not (shape and listed and attrs.normalize_variance and attrs.eps_mode == "inside_sqrt"):
        return None
    axes, rank = sorted({axis % len(shape) for axis in listed}), len(shape)
    if axes != list(range(axes[0], rank)):
        return None
    normalized: Any = shape[axes[0] :]
    if None not in normalized:
        scaled, shifted = (
            chain.extend("Multiply", "weight", normalized, axes[0]),
            chain.extend("Add", "bias", normalized, axes[0]),
        )
        if scaled or shifted:
            module = nn.LayerNorm(normalized, attrs.eps, bias=shifted, device="meta")
            if not scaled:
                module.register_parameter("weight", None)
            return chain.finish(module, x)
    channels = shape[1] if axes[0] == 2 and rank <= 5 else None
    if channels and chain.extend("Multiply", "weight", (channels,), 1):
        layer = (nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)[rank - 3]
        instance_norm = layer(channels, attrs.eps, affine=True, device="meta")
        if not chain.extend("Add", "bias", (channels,), 1):
            instance_norm.register_parameter("bias", None)
        chain.finish(instance_norm, x)
    return None


def rms_norm(plan: Plan, node: Node) -> None:
    """x * rsqrt(mean(x ** 2) + eps) * weight, with the root written in any of the converters' ways."""
    x, exponent = plan.inputs(node)
    nodes, shape = [node], plan.facts[x].shape

    def follow(op_type: str, operand: Callable[[Value], bool] | None = None, port: int | None = 1) -> bool:
        value = Value(nodes[-1].id)
        reader = plan.sole_reader(value, op_type)
        if reader is None or (operand and not operand(plan.other_input(reader, value))):
            return False
        if operand and port is not None and plan.inputs(reader)[port] == value:
            return False
        nodes.append(reader)
        return True

    def number(*options: float) -> Callable[[Value], bool]:
        def test(value: Value) -> bool:
            elements = plan.literal(value) or []
            fits = (plan.facts[value].rank or 0) <= len(shape or ())
            return fits and len(elements) == 1 and (not options or elements[0] in options)

        return test

    if not (shape and shape[-1] and (number(2)(exponent) if node.type == "Power" else exponent == x)):
        return
    if not (follow("ReduceMean", number(-1, len(shape) - 1)) and plan.attrs(nodes[-1]).keep_dims):
        return
    if not follow("Add", number(), None):
        return
    (eps,) = plan.literal(plan.other_input(nodes[-1], Value(nodes[-2].id))) or []
    rooted = follow("Sqrt")
    inverted = (
        follow("Divide", number(1), 0) or follow("Power", number(-1)) if rooted else follow("Power", number(-0.5))
    )
    if follow("Multiply", x.__eq__, None) if inverted else rooted and follow("Divide", x.__eq__, 0):
        chain = _Chain(plan, *nodes)
        if chain.extend("Multiply", "weight", (shape[-1],), -1):
            chain.finish(nn.RMSNorm(shape[-1], eps, device="meta"), x)


def group_norm(plan: Plan, node: Node) -> None:
    (x, scale, bias), attrs, chain = plan.inputs(node), plan.attrs(node), _Chain(plan, node)
    shape = _weight_shape(plan, scale)
    if len(shape) != 1 or shape != _weight_shape(plan, bias) or shape[0] % attrs.num_groups:
        return
    if chain.take("weight", scale, shape) and chain.take("bias", bias, shape):
        chain.finish(nn.GroupNorm(attrs.num_groups, shape[0], attrs.epsilon, device="meta"), x)


def batch_norm(plan: Plan, node: Node) -> None:
    x, scale, bias, mean, variance = plan.inputs(node)
    if node.version == "v0":
        scale, bias, x = x, scale, bias
    chain, shape, rank = _Chain(plan, node), _weight_shape(plan, scale), plan.facts[x].rank
    if len(shape) != 1 or rank not in (2, 3, 4, 5):
        return
    tensors = [("weight", scale, Role.PARAMETER), ("bias", bias, Role.PARAMETER)]
    tensors += [("running_mean", mean, Role.STATISTIC), ("running_var", variance, Role.STATISTIC)]
    if all(_spans(plan, v, shape, 1) and chain.take(name, v, shape, role=role) for name, v, role in tensors):
        frozen = (stock.FrozenBatchNorm1d, stock.FrozenBatchNorm2d, stock.FrozenBatchNorm3d)
        layers = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d) if RESTORED in node.layer_attrs else frozen
        module = layers[max(rank - 3, 0)](shape[0], plan.attrs(node).epsilon, device="meta")
        module.num_batches_tracked = torch.tensor(0)
        chain.finish(module, x)


def prelu(plan: Plan, node: Node) -> None:
    (x, slope), chain = plan.inputs(node), _Chain(plan, node)
    shape, given = plan.facts[x].shape or (), _weight_shape(plan, slope)
    if not (shape and plan.weight_source(slope) and len(given) <= len(shape)):
        return
    count = math.prod(given)
    per_channel = shape[1:2] == (count,) and (
        len(given) == 1 or _spans(plan, slope, (count, *[1] * (len(shape) - 2)), len(shape))
    )
    if (count == 1 or per_channel) and chain.take("weight", slope, (count,)):
        chain.finish(nn.PReLU(count, device="meta"), x)


def quantizer(plan: Plan, node: Node) -> None:
    """A FakeQuantize or FakeConvert takes in its ranges, if they are constants that only quantizers read."""
    (x, *ranges), rounding, chain = plan.inputs(node), Rounding.of(plan.attrs(node)), _Chain(plan, node)
    part_types = {}
    for name, value in zip(rounding.part_names, ranges, strict=False):
        const = plan.graph.producer(value)
        if not const.constant or any(reader.type not in QUANTIZERS for reader in plan.analysis.consumers[value]):
            return
        if value == x or not chain.take(name, value, const.constant.shape, role=plan.analysis.roles[const]):
            return
        part_types[name] = const.constant.element_type
    for held in chain.weights.values():
        held.exact = True
    chain.finish(ActivationQuantizer(rounding, part_types), x)


RULES: dict[str, Rule] = {
    **dict.fromkeys(QUANTIZERS, quantizer),
    **dict.fromkeys(CONVOLUTIONS, convolution),
    "BatchNormInference": batch_norm,
    "Gather": embedding,
    "GroupNormalization": group_norm,
    "MatMul": linear,
    "Multiply": rms_norm,
    "MVN": layer_norm,
    "Power": rms_norm,
    "PRelu": prelu,
}
