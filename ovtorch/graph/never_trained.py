"""Parameters whose values were constructed and not learned. They load frozen, since training would break them.

Gradient descent leaves numbers without any pattern, so a pattern gives such a constant away.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ovtorch.graph.pattern import anything, apply, match, op, through
from ovtorch.graph.quantization import Dequantized
from ovtorch.graph.query import CONVOLUTIONS, GraphView
from ovtorch.graph.roles import Role
from ovtorch.graph.uses import is_vector
from ovtorch.ir.constant import BlankConstant, Constant, FileConstant
from ovtorch.ir.graph import Node, Value

_GLANCE = 64  # values; they settle nearly every learned weight, which then isn't read twice
_LARGEST, _LARGEST_QUANTIZED = 1 << 22, 1 << 12  # values; a quantized weight has to be decoded whole for a glance
_MOST_KERNELS = 8  # in a bank of fixed filters, such as Sobel's


def _passes(view: GraphView, node: Node) -> bool:
    return view.is_view(node) or view.is_a(node, "Transpose", "Convert", "FakeQuantize")


_PROBABILITIES, _BINS = through(op.Softmax(...), _passes), anything.named("bins")
_EXPECTATION = apply(("Convolution", "MatMul"), _PROBABILITIES, _BINS) | _BINS @ _PROBABILITIES | _PROBABILITIES * _BINS


def never_trained(view: GraphView, roles: Mapping[Node, Role]) -> Iterator[Node]:
    """Such Consts among the parameters of one graph."""

    def source(value: Value) -> Node:
        return view.trace_back(value, lambda node: _passes(view, node))[-1]

    products = (node for node in view.graph if node.type in ("Convolution", "MatMul", "Multiply"))
    bins = {source(found["bins"]) for node in products if (found := match(_EXPECTATION, view, node))}
    filters = {
        source(node.inputs[1]): len(view.attrs(node).strides) for node in view.graph if view.is_a(node, *CONVOLUTIONS)
    }
    for node in view.graph:
        stored = node.constant
        if not stored or roles[node] is not Role.PARAMETER or isinstance(stored, BlankConstant):
            continue
        if not 1 < stored.numel <= _LARGEST or (node not in bins and _looks_learned(stored)):
            continue
        values = stored.values().float()
        is_known = (node in bins and _is_scale_of_bins(values)) or _is_filter_bank(values, filters.get(node, 0))
        if is_known or _is_selection(values) or _is_grid(values) or _is_fourier_basis(values):
            yield node


def _looks_learned(stored: Constant) -> bool:
    """Whether the first values have both signs and few steps in common."""
    if isinstance(stored, Dequantized) and stored.numel > _LARGEST_QUANTIZED:
        return True
    if isinstance(stored, FileConstant) and stored.numel > _GLANCE:
        stored = replace(stored, shape=(_GLANCE,), size=_GLANCE * stored.element_type.bits // 8)
    first = stored.values().reshape(-1)[:_GLANCE].numpy()
    return len(first) > 32 and first.min() < 0 and len(np.unique(np.diff(first))) > len(first) // 2


def _is_scale_of_bins(values: Tensor) -> bool:
    """The value of each bin of a distribution, as in YOLO's box regression."""
    steps = values.reshape(-1).diff()
    is_sorted = is_vector(tuple(values.shape)) and bool((steps > 0).all() or (steps < 0).all())
    return is_sorted and (len(steps) > 4 or (len(steps) > 1 and bool(steps.std() < 0.02 * steps.mean().abs())))


def _is_filter_bank(values: Tensor, dims: int) -> bool:
    """A few kernels that are repeated over the channels or made of round numbers: blurs, edges, bilinear upsampling.

    `dims` is the number of axes of a kernel, which is 0 for what is no convolution's weight.
    """
    kernels = values.reshape(-1, math.prod(values.shape[values.ndim - dims :]))
    kernels = kernels[kernels.any(1)]
    if kernels.size(1) == 1 or not len(kernels) or len(kernels[: 4 * _MOST_KERNELS].unique(dim=0)) > _MOST_KERNELS:
        return False
    distinct = len(kernels.unique(dim=0))
    return distinct <= _MOST_KERNELS and (len(kernels) >= 2 * distinct or bool((kernels * 256).frac().eq(0).all()))


def _is_selection(values: Tensor) -> bool:
    """A mask of zeros and ones, or a matrix that picks or averages some of its inputs, as a mel filter bank does."""
    zeros = values == 0
    # A layer that changes nothing has no use but to be trained, so an identity matrix is a starting value.
    is_identity = torch.equal(values.squeeze(), torch.eye(math.isqrt(values.numel())))
    if zeros.all() or not zeros.any() or values.min() < 0 or is_identity:
        return False
    is_sparse_matrix = not is_vector(tuple(values.shape)) and values.numel() > 8 and zeros.float().mean() >= 0.5
    return bool(is_sparse_matrix or (zeros | (values == 1)).all())


def _is_grid(values: Tensor) -> bool:
    """Coordinates: in each plane of the last two axes, or of the two before the last, values change evenly."""
    for axes in ((-2, -1), (-3, -2))[: values.ndim - 1]:
        if min(values.size(axis) for axis in axes) > 3:
            slopes, curvature = (max(values.diff(n, axis).abs().max() for axis in axes) for n in (1, 2))
            if curvature < 0.25 * slopes:
                return True
    return False


def _is_fourier_basis(values: Tensor) -> bool:
    """A short-time Fourier transform: a window, then the window times one period of a cosine, and so on."""
    if values.squeeze().ndim != 2 or min(values.squeeze().shape) < 8:
        return False
    for window, wave, *_ in (values.squeeze()[:2], values.squeeze().T[:2]):
        period = torch.cos(torch.arange(len(window)) * (2 * math.pi / len(window)))
        if window.min() >= 0 < window.max() and torch.allclose(wave, window * period, atol=2e-3 * float(window.max())):
            return True
    return False
