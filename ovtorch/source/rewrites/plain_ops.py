"""The modules of ops as torch's own functions and layers.

Each rule covers the plain cases of an op and returns None for the rest, whose class goes into the file. Where the op
forgives an index that is out of range, torch raises.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.graph.shape_exprs import f32
from ovtorch.lower.context import shortest
from ovtorch.ops.base import Op
from ovtorch.ops.registry import is_builtin
from ovtorch.program.expressions import NAMESPACES
from ovtorch.program.nodes import Call, Program, Var, call, identity
from ovtorch.source.parts import Part, dtype_of, is_float, module_of, rank_of, shape_of
from ovtorch.source.rewrites.flow import Flow, tidied
from ovtorch.source.tracing import Recorder


@dataclass(frozen=True)
class Site:
    """Where an op is called."""

    flow: Flow
    part: Part
    outputs: tuple[Var, ...]

    @property
    def op(self) -> Any:
        return self.part.held

    @property
    def attrs(self) -> Any:
        return self.op.attrs

    def layer(self, module: nn.Module, x: Any) -> Call:
        """The call of a module that takes the op's place."""
        self.part.held = module
        return call(self.part, x)


Rule = Callable[..., Call | None]
_RULES: dict[str, Rule] = {}


def as_plain_torch(program: Program) -> Program:
    flow = Flow(program)
    for each in flow:
        if isinstance(op := module_of(each), Op) and is_builtin(type(op)):
            rule = _RULES.get(op.op_type, _table_row)
            if new := rule(Site(flow, each.target, each.outputs), *each.args):
                flow.replace([each], replace(new, unpacks=new.target in (Tensor.split, Tensor.chunk)))
    return tidied(replace(program, calls=tuple(flow)))


def plain(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _are_fixed(numbers: Any) -> bool:
    return isinstance(numbers, list | tuple) and all(isinstance(number, int) for number in numbers)


def _one_or_all(numbers: list[Any]) -> Any:
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


# Arithmetic.


_AS_LAYERS: dict[Any, type[nn.Module]] = {
    F.hardsigmoid: nn.Hardsigmoid, F.mish: nn.Mish, F.softplus: nn.Softplus, F.softsign: nn.Softsign,
}  # fmt: skip


def _table_row(site: Site, *args: Any) -> Call | None:
    function = getattr(site.op, "function", None)
    name = getattr(function, "__name__", "")
    if getattr(site.attrs, "auto_broadcast", "") == "pdpd" or not any(
        vars(module).get(name) is function is not None for module in NAMESPACES.values()
    ):
        return None
    if len(args) == 1 and not is_float(args[0]) and function not in (torch.abs, torch.neg, torch.sign):
        return None
    if site.part.pinned and function in _AS_LAYERS:
        return site.layer(_AS_LAYERS[function](), *args)
    return call(getattr(Tensor, name, function) if len(args) == 1 else function, *args)


@plain("LogicalNot", "BitwiseNot")
def _not(site: Site, x: Any) -> Call | None:
    return call(operator.invert, x) if dtype_of(x) == torch.bool else None


@plain("FloorMod", "Divide")
def _by_a_number(site: Site, x: Any, divisor: Any) -> Call | None:
    number, rank = site.flow.number(divisor), rank_of(x)
    if not (isinstance(number, int) and number and rank == rank_of(site.outputs[0]) is not None):
        return None
    if site.op.op_type == "FloorMod":
        return call(operator.mod, x, number)
    return call(operator.floordiv, x, number) if site.attrs.m_pythondiv else None


@plain("Minimum", "Maximum")
def _bound(site: Site, x: Any, y: Any) -> Call | None:
    """Only for integers: where floats are equal, `clamp` has another gradient."""
    if isinstance(number := site.flow.number(y), int) and rank_of(x) == rank_of(site.outputs[0]) is not None:
        return call(Tensor.clamp, x, **{"max" if site.op.op_type == "Minimum" else "min": number})
    return _table_row(site, x, y)


@plain("Clamp")
def _clamp(site: Site, x: Any) -> Call | None:
    bounds = {"min": site.attrs.min, "max": site.attrs.max}
    bounds = {name: shortest(bound) for name, bound in bounds.items() if abs(bound) < torch.finfo(torch.float32).max}
    if dtype_of(x) != torch.float32 or not bounds:
        return None
    if bounds == {"min": 0, "max": 6}:
        return site.layer(nn.ReLU6(), x) if site.part.pinned else call(F.relu6, x)
    return call(Tensor.clamp, x, **bounds)


@plain("Swish")
def _swish(site: Site, x: Any, beta: Any = None) -> Call:
    return call(F.silu, x) if beta is None else call(operator.mul, x, call(Tensor.sigmoid, call(operator.mul, x, beta)))


@plain("Elu")
def _elu(site: Site, x: Any) -> Call:
    alpha = shortest(site.attrs.alpha)
    return site.layer(nn.ELU(alpha), x) if site.part.pinned else call(F.elu, x, alpha)


@plain("LogSoftmax")
def _log_softmax(site: Site, x: Any) -> Call:
    return call(Tensor.log_softmax, x, site.attrs.axis)


@plain("Convert")
def _convert(site: Site, x: Any) -> Call | None:
    methods = {"f32": Tensor.float, "f64": Tensor.double, "i32": Tensor.int, "i64": Tensor.long, "boolean": Tensor.bool}
    return call(method, x) if (method := methods.get(site.attrs.destination_type.name)) else None


@plain("ReduceMax", "ReduceMin", "ReduceL2", "ReduceSum", "ReduceLogicalAnd", "ReduceLogicalOr")
def _reduction(site: Site, x: Any, axes: Any) -> Call | None:
    method, dtypes = {
        "ReduceMax": (Tensor.amax, (torch.float32, torch.int32, torch.int64)),
        "ReduceMin": (Tensor.amin, (torch.float32, torch.int32, torch.int64)),
        "ReduceL2": (torch.linalg.vector_norm, (torch.float32,)),
        "ReduceSum": (Tensor.sum, (torch.int64,)),
        "ReduceLogicalAnd": (Tensor.all, (torch.bool,)),
        "ReduceLogicalOr": (Tensor.any, (torch.bool,)),
    }[site.op.op_type]
    if not (axes and _are_fixed(axes) and dtype_of(x) in dtypes and x not in site.flow.may_be_empty):
        return None
    return call(method, x, dim=_one_or_all(axes), **({"keepdim": True} if site.attrs.keep_dims else {}))


@plain("CumSum")
def _cumsum(site: Site, x: Any, axis: Any = 0) -> Call | None:
    if site.attrs.exclusive or site.attrs.reverse or not (dtype := dtype_of(x)):
        return None
    return call(Tensor.cumsum, x, axis, **({} if is_float(x) or dtype == torch.int64 else {"dtype": dtype}))


@plain("Einsum")
def _einsum(site: Site, *operands: Any) -> Call | None:
    return call(torch.einsum, site.attrs.equation.replace(" ", ""), *operands) if is_float(operands[0]) else None


@plain("MVN")
def _standardize(site: Site, x: Any, axes: Any = None) -> Call | None:
    attrs, rank = site.attrs, rank_of(x)
    if not (rank and axes and _are_fixed(axes) and attrs.normalize_variance and attrs.eps_mode == "inside_sqrt"):
        return None
    if sorted(axis % rank for axis in axes) != list(range(rank - len(axes), rank)):
        return None
    shape = call(operator.getitem, call(getattr, x, "shape"), slice(-len(axes), None))
    return call(F.layer_norm, x, shape, eps=shortest(attrs.eps))


@plain("ScaledDotProductAttention")
def _attention(
    site: Site, query: Any, key: Any, value: Any, mask: Any = None, scale: Any = None, sink: Any = None
) -> Call | None:
    if sink is not None or rank_of(query) != rank_of(site.outputs[0]) or (mask is not None and rank_of(mask) == 1):
        return None
    masks = [] if mask is None or site.attrs.causal or rank_of(mask) == 0 else [mask]
    options = ({"is_causal": True} if site.attrs.causal else {}) | ({} if scale is None else {"scale": scale})
    return call(F.scaled_dot_product_attention, query, key, value, *masks, **options)


# Windows.


@plain("AvgPool")
def _average_pool(site: Site, x: Any) -> Call | None:
    attrs, pads = site.attrs, _pads(site, x)
    if not (is_float(x) and pads and attrs.suits_torch_average(pads) and len(attrs.kernel) < 3):
        return None
    cls = (nn.AvgPool1d, nn.AvgPool2d)[len(attrs.kernel) - 1]
    counts = attrs.counts(pads) or not (any(pads.flat) or attrs.rounds_up)  # else it makes no difference
    return site.layer(cls(attrs.kernel, attrs.strides, pads.begin, attrs.rounds_up, counts), x)


@plain("MaxPool")
def _max_pool(site: Site, x: Any) -> Call | None:
    attrs, pads = site.attrs, _pads(site, x)
    if not (is_float(x) and pads and len(site.outputs) == 1 and max(attrs.dilations) == 1):
        return None
    cls = (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d)[len(attrs.kernel) - 1]
    if attrs.suits_torch(pads):
        return site.layer(cls(attrs.kernel, attrs.strides, pads.begin, ceil_mode=attrs.rounds_up), x)
    if attrs.rounds_up or max(pads.flat) >= min(attrs.kernel):
        return None
    return site.layer(cls(attrs.kernel, attrs.strides), call(F.pad, x, pads.flat, value=-math.inf))


def _pads(site: Site, x: Any) -> Any:
    shape, attrs = shape_of(x), site.attrs
    return attrs.pads(shape[2:], attrs.kernel) if shape and _are_fixed(shape[2:]) else attrs.fixed_pads(attrs.kernel)


@plain("AdaptiveAvgPool")
def _adaptive_pool(site: Site, x: Any, sizes: Any) -> Call | None:
    return call(F.adaptive_avg_pool2d, x, sizes) if is_float(x) and rank_of(x) == 4 else None


@plain("Pad")
def _pad(site: Site, x: Any, begin: Any, end: Any, value: Any = None) -> Call | None:
    number = 0 if value is None else site.flow.number(value)
    if not (_are_fixed(begin) and _are_fixed(end) and min(begin + end, default=0) >= 0) or number is None:
        return None
    first = next((axis for axis, pads in enumerate(zip(begin, end, strict=True)) if any(pads)), None)
    if first is None:
        return call(identity, x)
    mode = {"constant": "constant", "reflect": "reflect", "edge": "replicate"}.get(site.attrs.pad_mode)
    if mode != "constant" and not (mode and is_float(x) and first >= 2 and len(begin) <= 5):
        return None
    axes = reversed(range(first if mode == "constant" else 2, len(begin)))
    options = {"mode": mode} if mode != "constant" else {"value": number} if number else {}
    return call(F.pad, x, [pad for axis in axes for pad in (begin[axis], end[axis])], **options)


@plain("Interpolate")
def _interpolate(site: Site, x: Any, *args: Any) -> Call | None:
    """The op itself shows whether it would hand this resizing to torch, and in which mode."""
    before, after = shape_of(x), shape_of(site.outputs[0])
    if not (before and after and 0 not in before and is_float(x)):
        return None
    attrs, axes = site.attrs, args[{"v0": 1, "v4": 2, "v11": 1}[site.op.version] :]
    by_scales = getattr(attrs, "shape_calculation_mode", "sizes") == "scales"
    targets = args[1] if by_scales and site.op.version == "v4" else args[0]
    dims = sorted(attrs.axes) if site.op.version == "v0" else axes[0] if axes else list(range(len(before)))
    if not (isinstance(targets, list) and _are_fixed(dims) and dims[2 - len(before) :] == [*range(2, len(before))]):
        return None
    if by_scales and not all(isinstance(scale, int | float) and scale % 1 == 0 for scale in targets):
        return None
    sample = torch.empty([_first_sample(size) for size in before], device="meta")
    numbers = targets if by_scales else [_first_sample(after[dim]) for dim in dims]
    with Recorder({sample: x}) as recorder:
        site.op.forward(sample, *[numbers] * (len(args) - len(axes)), *axes)
    if not recorder.calls and _are_fixed([*before[2:], *after[2:]]):
        return call(identity, x)
    if [each.target for each in recorder.calls] != [F.interpolate]:
        return None
    options = {name: recorder.calls[0].kwargs.get(name) for name in ("mode", "align_corners", "antialias")}
    options = {name: value for name, value in options.items() if value}
    sizes = targets[2 - len(before) :]
    if not by_scales and _are_fixed([*sizes, *before[2:]]):
        sizes, by_scales = _as_factors(sizes, before[2:])
    if not by_scales:
        return None if options["mode"] == "nearest" else call(F.interpolate, x, size=tuple(sizes), **options)
    options = {"scale_factor": _one_or_all([int(sizes[0])] if len(set(sizes)) == 1 else sizes)} | options
    if site.part.pinned and "antialias" not in options:
        return site.layer(nn.Upsample(**options), x)
    return call(F.interpolate, x, **options)


def _first_sample(size: Any) -> int:
    return size if isinstance(size, int) else size[0]


def _as_factors(sizes: list[int], before: Any) -> tuple[list[int], bool]:
    """The whole factors that lead to `sizes` and True, if there are such."""
    pairs = [divmod(new, old) for new, old in zip(sizes, before, strict=True)]
    return (sizes, False) if any(rest for _, rest in pairs) else ([factor for factor, _ in pairs], True)


# Movement.


@plain("Reshape")
def _reshape(site: Site, x: Any, shape: Any) -> Call | None:
    if not isinstance(shape, list) or (0 in shape and -1 in shape and x in site.flow.may_be_empty):
        return None
    copies = site.attrs.special_zero
    sizes = [call(Tensor.size, x, axis) if copies and size == 0 else size for axis, size in enumerate(shape)]
    return call(Tensor.reshape, x, *(sizes or [()]))


@plain("Squeeze")
def _squeeze(site: Site, x: Any, axes: Any = None) -> Call | None:
    return call(Tensor.squeeze, x, tuple(axes)) if axes and _are_fixed(axes) else None


@plain("Unsqueeze")
def _unsqueeze(site: Site, x: Any, axes: Any) -> Call | None:
    if not (axes and _are_fixed(axes) and (rank := rank_of(site.outputs[0]))):
        return None
    new = {axis % rank for axis in axes}
    return call(operator.getitem, x, tuple(None if axis in new else slice(None) for axis in range(max(new) + 1)))


@plain("Broadcast")
def _broadcast(site: Site, x: Any, shape: Any, *mapping: Any) -> Call | None:
    own = shape_of(x)
    if site.attrs.mode not in ("numpy", "bidirectional") or not (shape and isinstance(shape, list)) or own is None:
        return None
    if site.attrs.mode == "numpy":
        return call(Tensor.expand, x, *shape)
    shape = [1] * (len(own) - len(shape)) + shape
    pairs = zip(shape, [1] * (len(shape) - len(own)) + list(own), strict=True)
    return call(Tensor.expand, x, *(-1 if wanted == 1 != has else wanted for wanted, has in pairs))


@plain("Tile")
def _tile(site: Site, x: Any, repeats: Any) -> Call | None:
    if not (repeats and isinstance(repeats, list)) or any(isinstance(count, int) and count < 0 for count in repeats):
        return None
    return call(Tensor.repeat, x, *repeats) if len(repeats) == rank_of(x) else call(Tensor.tile, x, tuple(repeats))


@plain("Split", "VariadicSplit")
def _split(site: Site, x: Any, axis: Any, lengths: Any = None) -> Call | None:
    if not isinstance(axis, int) or len(site.outputs) < 2:
        return None
    sizes = [shape[axis] if (shape := shape_of(output)) else None for output in site.outputs]
    if lengths is None or (_are_fixed(sizes) and len(set(sizes)) == 1):
        return (
            call(Tensor.chunk, x, len(sizes), dim=axis)
            if x not in site.flow.may_be_empty or (_are_fixed(sizes) and all(sizes))
            else None
        )
    if _are_fixed(sizes) or (isinstance(lengths, list) and -1 not in lengths):
        return call(Tensor.split, x, sizes if _are_fixed(sizes) else lengths, dim=axis)
    return None


@plain("Roll")
def _roll(site: Site, x: Any, shifts: Any, axes: Any) -> Call | None:
    if not (_are_fixed(shifts) and _are_fixed(axes) and len(shifts) == len(axes)):
        return None
    return call(Tensor.roll, x, _one_or_all(shifts), dims=_one_or_all(axes))


@plain("DepthToSpace")
def _pixel_shuffle(site: Site, x: Any) -> Call | None:
    is_torchs = site.attrs.mode == "depth_first" and rank_of(x) == 4
    return call(F.pixel_shuffle, x, site.attrs.block_size) if is_torchs else None


@plain("Gather")
def _gather(site: Site, x: Any, indices: Any, axis: Any) -> Call | None:
    rank, is_index = rank_of(x), dtype_of(indices) in (torch.int32, torch.int64)
    if site.attrs.batch_dims or not (rank and is_index and isinstance(axis, int)):
        return None
    return call(operator.getitem, x, _one_or_all([*[slice(None)] * (axis % rank), indices]))


@plain("GatherElements")
def _gather_elements(site: Site, x: Any, indices: Any) -> Call:
    return call(
        Tensor.gather, x, site.attrs.axis, indices if dtype_of(indices) == torch.int64 else call(Tensor.long, indices)
    )


# Tensors from sizes.


@plain("Range")
def _range(site: Site, start: Any, stop: Any, step: Any) -> Call | None:
    flow, dtype = site.flow, dtype_of(site.outputs[0])
    if site.op.version != "v4" or not (like := flow.tensor_behind([start, stop])) or step != 1:
        return None
    makers = (flow.makers[var].target for var in flow.upstream([start, stop], of_sizes=True) if var.host)
    if not {f32, Tensor.item}.isdisjoint(makers) or any(isinstance(x, float) and x % 1 for x in (start, stop)):
        return None
    bounds = [int(x) if isinstance(x, float) else x for x in (start, stop)][start == 0 :]
    options = {} if dtype == torch.int64 else {"dtype": dtype}
    return call(torch.arange, *bounds, **options, device=call(getattr, like, "device"))
