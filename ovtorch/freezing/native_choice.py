"""Choosing a native kernel for each layer that has one."""

import copy
import ctypes
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.freezing.choice import Chooser
from ovtorch.freezing.flat import Flat, callee
from ovtorch.freezing.moves import is_transpose, op_type, parts_of, rearranges
from ovtorch.freezing.recurrence import choose_recurrent
from ovtorch.freezing.stages import Tail, TailFinder, is_elementwise
from ovtorch.freezing.weights import as_codes, as_int8, floats_of
from ovtorch.kernels import eager
from ovtorch.kernels.frozen.base import Grid, Stage, Weight, Window
from ovtorch.kernels.native import convolution, linear, norms, pooling
from ovtorch.kernels.native.attention import Attention
from ovtorch.kernels.native.batched import BatchedProduct
from ovtorch.kernels.native.detections import Detections
from ovtorch.kernels.native.kernel import NativeKernel, Pointwise
from ovtorch.kernels.native.transposed import TransposedConvolution
from ovtorch.ops.attention import ScaledDotProductAttention
from ovtorch.ops.detection import DetectionOutput
from ovtorch.ops.interpolate import Resizing
from ovtorch.ops.normalization import MVN
from ovtorch.ops.pooling import AvgPool, MaxPool, PoolWindow
from ovtorch.program.nodes import Call, Var, leaves

_NARROWEST_SOFTMAX = 8  # shorter rows leave most of a vector empty


class NativeChooser(Chooser):
    def __init__(self, flat: Flat, grids: dict[Var, Grid], library: ctypes.CDLL) -> None:
        super().__init__(flat, grids, torch.float32)
        self.library = library

    def rules(self) -> Sequence[Callable[[Call, Var], None]]:
        weighted = self._convolution, self._transposed_convolution, self._linear, self._fixed_product
        others = self._pool, self._mean, self._resize, self._product, self._norm, self._recurrent, self._detections
        return *weighted, *others, self._pointwise, self._attention

    def _convolution(self, call: Call, x: Var) -> None:
        if not (found := self.convolution(call, x)):
            return
        (window, calls, x), layer, tail = found, call.target, self.tail(call, 1)
        weight = (x in self.grids and as_int8(layer)) or Weight(floats_of(layer).clone())
        operands = tail.stages, weight, layer.bias, window, self.grids.get(x)
        if 1 < window.groups == layer.in_channels == layer.out_channels:
            self.put(convolution.Depthwise(*operands), calls, tail, x)
        else:
            self.put(convolution.Convolution(self.library, *operands), calls, tail, x)

    def _transposed_convolution(self, call: Call, x: Var) -> None:
        layer = callee(call)
        if not isinstance(layer, nn.modules.conv._ConvTransposeNd) or {layer.groups, *layer.dilation} != {1}:
            return
        if self.flat.examples[x].ndim == len(layer.stride) + 2 and len(call.args) == 1:
            geometry: Any = layer.stride, layer.padding, layer.output_padding
            tail = self.tail(call, 1, takes_others=False)
            kernel = TransposedConvolution(self.library, tail.stages, floats_of(layer), layer.bias, *geometry)
            self.put(kernel, [call], tail, x)

    def _linear(self, call: Call, x: Var) -> None:
        if not isinstance(layer := callee(call), nn.Linear) or not layer.weight.numel():
            return
        tail, int8 = self.tail(call, -1), as_int8(layer) if x in self.grids else None
        if not int8 and (codes := as_codes(layer)) and linear.PackedLinear.takes(codes):
            self.put(linear.PackedLinear(self.library, tail.stages, codes, layer.bias), [call], tail, x)
            return
        weight = int8 or Weight(floats_of(layer))
        kernel = linear.Linear(self.library, tail.stages, weight, layer.bias, self.flat.dtype, self.grids.get(x))
        self.put(kernel, [call], tail, x)

    def _fixed_product(self, call: Call, _: Var) -> None:
        """With a fixed matrix, where that is no linear layer."""
        if call.target is not operator.matmul or any(isinstance(leaf, Var) for leaf in leaves(call.args[1])):
            return
        if (matrix := self.flat.example_of(call.args[1])).ndim == 2 and matrix.numel():
            tail = self.tail(call, -1)
            kernel = linear.Linear(self.library, tail.stages, Weight(matrix.detach().T), None, self.flat.dtype)
            self.put(kernel, [call], tail, call.args[0])

    def _product(self, call: Call, _: Var) -> None:
        """Of two activations, as in attention that has a quantizer or a transpose inside."""
        if call.target is not operator.matmul or not all(map(self._comes_from_kernel, call.args)):
            return
        first, second = self.flat.example_of(call.args)
        if BatchedProduct.takes(first, second):
            maker = self.flat.producer(call.args[1])
            axis = -2 if maker and is_transpose(maker) and second.numel() > first.numel() else -1
            tail = self.tail(call, axis)
            self.put(BatchedProduct(tail.stages, axis), [call], tail, *call.args)

    def _attention(self, call: Call, _: Var) -> None:
        op, tensors = callee(call), call.args[:3]
        compute: Callable[..., Tensor]
        if type(op) is ScaledDotProductAttention and len(call.args) <= 5:
            mask, scale = (*call.args[3:], None, None)[:2]
            masks = [] if mask is None or op.attrs.causal or not self.flat.example_of(mask).ndim else [mask]
            compute, is_causal = partial(copy.deepcopy(op).forward, scale=scale), op.attrs.causal
        elif call.target is eager.attention and len(call.args) <= 5:
            scale, *masks = call.args[3:]
            compute, is_causal = lambda q, k, v, *biases: eager.attention(q, k, v, scale, *biases), False
        else:
            return
        examples = self.flat.example_of([*tensors, *masks])
        is_plain = all(x.dtype in (self.flat.dtype, torch.bool) and x.numel() for x in examples)
        if not (is_plain and isinstance(scale, int | float | None)):
            return
        if Attention.takes(*examples[:3]) and all(map(self._comes_from_kernel, tensors[1:])):
            self.put(Attention(compute, scale, is_causal=is_causal), [call], Tail(), *tensors, *masks)

    def _pool(self, call: Call, x: Var) -> None:
        pool, example = callee(call), self.flat.examples[x]
        if call.outputs[1:]:
            return
        if isinstance(pool, MaxPool | AvgPool):
            attrs = pool.attrs
        elif type(pool) in (nn.MaxPool1d, nn.MaxPool2d, nn.MaxPool3d) and isinstance(pool.kernel_size, tuple):
            geometry: Any = (pool.stride, pool.dilation, pool.padding, pool.padding, "explicit", pool.kernel_size)
            attrs = replace(PoolWindow(*geometry), rounding_type="ceil_torch" if pool.ceil_mode else "floor")
        else:
            return
        if example.ndim != len(attrs.kernel) + 2:
            return
        forward, tail = copy.deepcopy(pool).forward, self.tail(call, 1)
        window = Window(
            attrs.kernel,
            attrs.strides,
            attrs.dilations,
            lambda sizes: attrs.with_overhang(attrs.pads(sizes, attrs.kernel), sizes).flat,
        )
        compute = (lambda x: forward(x)[0]) if isinstance(pool, MaxPool) else forward
        operands = tail.stages, example.size(1), window, compute
        if isinstance(pool, AvgPool):
            kernel = pooling.AvgPool(*operands, lambda sizes: attrs.counts(attrs.pads(sizes, attrs.kernel)))
            self.put(kernel, [call], tail, x)
        elif pooling.MaxPool.takes(window.axes(example.shape[2:])):
            self.put(pooling.MaxPool(*operands), [call], tail, x)

    def _mean(self, call: Call, x: Var) -> None:
        rank = self.flat.examples[x].ndim
        if rank < 3 or call.reads != [x] or call.args[0] is not x:
            return
        if call.target is Tensor.mean and _axes(call.args[1], rank) == [*range(2, rank)]:
            keeps_axes = bool(call.kwargs)
        elif op_type(call) == "AdaptiveAvgPool" and list(leaves(call.args[1])) == [1] * (rank - 2):
            keeps_axes = True
        else:
            return
        tail = self.tail(call, 1)
        self.put(norms.Mean(tail.stages, rank, keeps_axes=keeps_axes), [call], tail, x)

    def _resize(self, call: Call, x: Var) -> None:
        if not isinstance(op := callee(call), Resizing) or call.args[0] is not x:
            return
        settings = call.args[1:]
        if op.image_taps(self.flat.examples[x].shape, *self.flat.example_of(settings)):
            op, tail = copy.deepcopy(op), self.tail(call, 1)
            self.put(pooling.Resize(tail.stages, op.forward, op.image_taps), [call], tail, x, settings)

    def _norm(self, call: Call, x: Var) -> None:
        norm, example = callee(call), self.flat.examples[x]
        make: Callable[[Sequence[Stage]], NativeKernel]
        if call.reads != [x] or call.args[0] is not x:
            return
        group_norm = partial(norms.GroupNorm, rank=example.ndim)
        match norm:
            case nn.LayerNorm(normalized_shape=[_]):
                axis, make = -1, partial(norms.RowNorm, norm="standardize", eps=norm.eps)
            case nn.RMSNorm(normalized_shape=[_], eps=float(eps)):
                axis, make = -1, partial(norms.RowNorm, norm="root_mean_square", eps=eps)
            case nn.GroupNorm() | nn.modules.instancenorm._InstanceNorm(track_running_stats=False) if example.ndim > 2:
                axis, make = 1, partial(group_norm, groups=getattr(norm, "num_groups", None), eps=norm.eps)
            case MVN(attrs=MVN.Attributes(normalize_variance=True, eps_mode="inside_sqrt", eps=eps)) if call.args[1:]:
                if len(axes := _axes(call.args[1], example.ndim)) == 1:
                    axis = next(leaves(call.args[1]))
                    make = partial(norms.RowNorm, norm="standardize", axis=axis, eps=eps)
                elif axes and axes == [*range(2, example.ndim)]:
                    axis, make = 1, partial(group_norm, groups=None, eps=eps)
                else:
                    return
            case None if call.target is Tensor.softmax and self._comes_from_kernel(x):
                axis, make = call.args[1], partial(norms.RowNorm, norm="softmax", axis=call.args[1])
                if example.size(axis) < _NARROWEST_SOFTMAX:
                    return
            case _:
                return
        shape, tail = [-1, *[1] * (example.ndim - 1 - axis % example.ndim)], self.tail(call, axis)
        affine = {"mul": getattr(norm, "weight", None), "add": getattr(norm, "bias", None)}
        stages = [Stage(op, t.detach().float().view(shape).clone()) for op, t in affine.items() if t is not None]
        self.put(make([*stages, *tail.stages]), [call], tail, x)

    def _pointwise(self, call: Call, _: Var) -> None:
        """Elementwise calls after any other layer, where they spare passes or let two runs of kernels meet."""
        example = self.flat.examples[call.outputs[0]]
        inputs = (x for x in call.args if isinstance(x, Var) and self._holds_floats(x))
        x = next((x for x in inputs if self.flat.examples[x].shape == getattr(example, "shape", None)), None)
        if x is None:
            return
        axes = (1, -1) if example.ndim > 2 else (-1,)
        tails = {axis: TailFinder(self.flat, example, axis, self.dtype).starting_with(call, x) for axis in axes}
        axis, tail = max(tails.items(), key=lambda found: (len(found[1].calls), -len(found[1].others)))
        if not tail.calls:
            return
        feeds = any(isinstance(reader.target, NativeKernel) for reader in self.flat.readers[tail.calls[-1].outputs[0]])
        if feeds or self._comes_from_kernel(x) or any(stage.op == "round" for stage in tail.stages):
            self.put(Pointwise(tail.stages, axis), [], tail, x)

    def _comes_from_kernel(self, x: Any) -> bool:
        """Through views and elementwise calls, and the first parts of concatenations, where a cache would be."""
        while (maker := self.flat.producer(x)) and maker.reads:
            if parts := parts_of(maker):
                x = parts[0]
            elif rearranges(maker) or is_elementwise(maker) or maker.target is Tensor.softmax:
                x = maker.reads[0]
            else:
                break
        return maker is not None and isinstance(maker.target, NativeKernel)

    def _recurrent(self, call: Call, _: Var) -> None:
        choose_recurrent(self.flat, call, self.library)

    def _detections(self, call: Call, _: Var) -> None:
        if type(op := callee(call)) is DetectionOutput and len(call.args) == 3 and Detections.takes(op.attrs):
            self.flat.replace([call], replace(call, target=Detections(self.library, op.attrs, copy.deepcopy(op))))


def _axes(given: Any, rank: int) -> list[int]:
    return sorted({axis % rank for axis in leaves(given)})
