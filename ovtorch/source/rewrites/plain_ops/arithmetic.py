"""Elementwise ops, reductions and attention."""

import operator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.lower.context import shortest
from ovtorch.program.expressions import NAMESPACES
from ovtorch.program.nodes import Call, call
from ovtorch.source.parts import dtype_of, is_float, rank_of
from ovtorch.source.rewrites.plain_ops.site import Site, are_fixed, one_or_all, plain

_AS_LAYERS: dict[Any, type[nn.Module]] = {
    F.hardsigmoid: nn.Hardsigmoid, F.mish: nn.Mish, F.softplus: nn.Softplus, F.softsign: nn.Softsign,
}  # fmt: skip


def table_row(site: Site, *args: Any) -> Call | None:
    """For an op that is a row in a table, if that row holds a function of torch."""
    function: Any = getattr(site.op, "function", None)
    is_torchs = function and any(vars(module).get(function.__name__) is function for module in NAMESPACES.values())
    if not is_torchs or getattr(site.attrs, "auto_broadcast", "") == "pdpd":
        return None
    if len(args) == 1 and not is_float(args[0]) and function not in (torch.abs, torch.neg, torch.sign):
        return None
    if site.part.pinned and function in _AS_LAYERS:
        return site.layer(_AS_LAYERS[function](), *args)
    return call(getattr(Tensor, function.__name__, function) if len(args) == 1 else function, *args)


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
    return table_row(site, x, y)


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
    if not (axes and are_fixed(axes) and dtype_of(x) in dtypes and x not in site.flow.may_be_empty):
        return None
    return call(method, x, dim=one_or_all(axes), **({"keepdim": True} if site.attrs.keep_dims else {}))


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
    if not (rank and axes and are_fixed(axes) and attrs.normalize_variance and attrs.eps_mode == "inside_sqrt"):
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
