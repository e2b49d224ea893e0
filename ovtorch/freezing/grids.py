"""Which values a quantizer has put on a grid of 8-bit codes."""

import torch
from torch import Tensor, nn

from ovtorch.freezing.flat import Flat, callee
from ovtorch.freezing.moves import pads_with_zeros, parts_of, rearranges
from ovtorch.kernels.frozen.base import Grid
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.ops.interpolate import Resizing
from ovtorch.ops.pooling import MaxPool
from ovtorch.program.nodes import Call, Var


def find_grids(flat: Flat) -> dict[Var, Grid]:
    grids: dict[Var, Grid] = {}
    for each in flat:
        if grid := _grid_after(flat, each, grids):
            grids |= dict.fromkeys(each.outputs if rearranges(each) else each.outputs[:1], grid)
    return grids


def _grid_after(flat: Flat, each: Call, grids: dict[Var, Grid]) -> Grid | None:
    module, sources = callee(each), parts_of(each) or each.args[:1]
    if isinstance(module, ActivationQuantizer):
        return _grid_of(module, flat.examples[each.outputs[0]])
    found = {grids.get(source) if isinstance(source, Var) else None for source in sources}
    if len(found) != 1 or not (grid := found.pop()):
        return None
    if isinstance(module, nn.MaxPool1d | nn.MaxPool2d | nn.MaxPool3d) or (
        isinstance(module, MaxPool) and _always_sees_data(module)
    ):
        return grid
    picks = isinstance(module, Resizing) and module.attrs.mode == "nearest"
    picks = picks and not any(module.attrs.pads_begin + module.attrs.pads_end)
    keeps = picks or parts_of(each) or rearranges(each) or (pads_with_zeros(each) and grid.has_zero)
    return grid if keeps and grid.is_uniform else None


def _always_sees_data(pool: MaxPool) -> bool:
    attrs = pool.attrs
    axes = zip(attrs.kernel, attrs.strides, attrs.pads_begin, attrs.pads_end, strict=True)
    is_near = all(max(begin, end + (stride - 1) * attrs.rounds_up) < size for size, stride, begin, end in axes)
    return is_near and max(attrs.dilations) == 1


def _grid_of(quantizer: ActivationQuantizer, example: Tensor) -> Grid | None:
    levels = quantizer.rounding.target
    if not isinstance(levels, int) or levels > 256:
        return None
    low, high = torch.broadcast_tensors(*(quantizer.parts()[name].detach() for name in ("output_low", "output_high")))
    step = (high - low) / (levels - 1)
    if not ((step > 1e-30) & step.isfinite()).all():
        return None
    if len(step.unique()) == len(low.unique()) == 1:
        step, low = step.flatten()[:1], low.flatten()[:1]
    elif example.ndim != 4 or step.shape[-3:] != (step.numel(), 1, 1):
        return None
    return Grid(tuple(step.flatten().tolist()), tuple(low.flatten().tolist()))
