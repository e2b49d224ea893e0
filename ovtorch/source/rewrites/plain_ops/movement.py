"""Ops that move, pick or count elements."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.shape_exprs import f32
from ovtorch.program.nodes import Call, call
from ovtorch.source.parts import dtype_of, rank_of, shape_of
from ovtorch.source.rewrites.plain_ops.site import Site, are_fixed, one_or_all, plain


@plain("Reshape")
def _reshape(site: Site, x: Any, shape: Any) -> Call | None:
    if not isinstance(shape, list) or (0 in shape and -1 in shape and x in site.flow.may_be_empty):
        return None
    copies = site.attrs.special_zero
    sizes = [call(Tensor.size, x, axis) if copies and size == 0 else size for axis, size in enumerate(shape)]
    return call(Tensor.reshape, x, *(sizes or [()]))


@plain("Squeeze")
def _squeeze(site: Site, x: Any, axes: Any = None) -> Call | None:
    return call(Tensor.squeeze, x, tuple(axes)) if axes and are_fixed(axes) else None


@plain("Unsqueeze")
def _unsqueeze(site: Site, x: Any, axes: Any) -> Call | None:
    if not (axes and are_fixed(axes) and (rank := rank_of(site.outputs[0]))):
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
    if lengths is None or (are_fixed(sizes) and len(set(sizes)) == 1):
        return call(Tensor.chunk, x, len(sizes), dim=axis)
    if are_fixed(sizes) or (isinstance(lengths, list) and -1 not in lengths):
        return call(Tensor.split, x, sizes if are_fixed(sizes) else lengths, dim=axis)
    return None


@plain("Roll")
def _roll(site: Site, x: Any, shifts: Any, axes: Any) -> Call | None:
    if not (are_fixed(shifts) and are_fixed(axes) and len(shifts) == len(axes)):
        return None
    return call(Tensor.roll, x, one_or_all(shifts), dims=one_or_all(axes))


@plain("DepthToSpace")
def _pixel_shuffle(site: Site, x: Any) -> Call | None:
    is_torchs = site.attrs.mode == "depth_first" and rank_of(x) == 4
    return call(F.pixel_shuffle, x, site.attrs.block_size) if is_torchs else None


@plain("Gather")
def _gather(site: Site, x: Any, indices: Any, axis: Any) -> Call | None:
    rank, is_index = rank_of(x), dtype_of(indices) in (torch.int32, torch.int64)
    if site.attrs.batch_dims or not (rank and is_index and isinstance(axis, int)):
        return None
    return call(operator.getitem, x, one_or_all([*[slice(None)] * (axis % rank), indices]))


@plain("GatherElements")
def _gather_elements(site: Site, x: Any, indices: Any) -> Call:
    return call(
        Tensor.gather, x, site.attrs.axis, indices if dtype_of(indices) == torch.int64 else call(Tensor.long, indices)
    )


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
