"""Pooling, padding and resizing."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ovtorch.program.nodes import Call, call, identity
from ovtorch.source.parts import is_float, rank_of, shape_of
from ovtorch.source.rewrites.plain_ops.site import Site, are_fixed, one_or_all, plain
from ovtorch.source.tracing import Recorder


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
    return attrs.pads(shape[2:], attrs.kernel) if shape and are_fixed(shape[2:]) else attrs.fixed_pads(attrs.kernel)


@plain("AdaptiveAvgPool")
def _adaptive_pool(site: Site, x: Any, sizes: Any) -> Call | None:
    return call(F.adaptive_avg_pool2d, x, sizes) if is_float(x) and rank_of(x) == 4 else None


@plain("Pad")
def _pad(site: Site, x: Any, begin: Any, end: Any, value: Any = None) -> Call | None:
    number = 0 if value is None else site.flow.number(value)
    if not (are_fixed(begin) and are_fixed(end) and min(begin + end, default=0) >= 0) or number is None:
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
    if not (isinstance(targets, list) and are_fixed(dims) and dims[2 - len(before) :] == [*range(2, len(before))]):
        return None
    if by_scales and not all(isinstance(scale, int | float) and scale % 1 == 0 for scale in targets):
        return None
    sample = torch.empty([_first_sample(size) for size in before], device="meta")
    numbers = targets if by_scales else [_first_sample(after[dim]) for dim in dims]
    with Recorder({sample: x}) as recorder:
        site.op.forward(sample, *[numbers] * (len(args) - len(axes)), *axes)
    if not recorder.calls and are_fixed([*before[2:], *after[2:]]):
        return call(identity, x)
    if [each.target for each in recorder.calls] != [F.interpolate]:
        return None
    options = {name: recorder.calls[0].kwargs.get(name) for name in ("mode", "align_corners", "antialias")}
    options = {name: value for name, value in options.items() if value}
    sizes = targets[2 - len(before) :]
    if not by_scales and are_fixed([*sizes, *before[2:]]):
        sizes, by_scales = _as_factors(sizes, before[2:])
    if not by_scales:
        return None if options["mode"] == "nearest" else call(F.interpolate, x, size=tuple(sizes), **options)
    options = {"scale_factor": one_or_all([int(sizes[0])] if len(set(sizes)) == 1 else sizes)} | options
    if site.part.pinned and "antialias" not in options:
        return site.layer(nn.Upsample(**options), x)
    return call(F.interpolate, x, **options)


def _first_sample(size: Any) -> int:
    return size if isinstance(size, int) else size[0]


def _as_factors(sizes: list[int], before: Any) -> tuple[list[int], bool]:
    """The whole factors that lead to `sizes` and True, if there are such."""
    pairs = [divmod(new, old) for new, old in zip(sizes, before, strict=True)]
    return (sizes, False) if any(rest for _, rest in pairs) else ([factor for factor, _ in pairs], True)
