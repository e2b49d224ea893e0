"""Stock layers whose weight goes through a quantizer. They keep their geometry, so adapters can wrap them."""

from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from ovtorch.build import stock
from ovtorch.build.quantized.weights import WeightQuantizer
from ovtorch.ir.errors import IRError


class QuantizedLayer(nn.Module):
    """In "trainable" mode `weight` is a parameter. In "packed" mode it is a read-only view of `quantizer.codes`."""

    quantizer: WeightQuantizer

    def __getattr__(self, name: str) -> Any:
        if name == "weight" and "quantizer" in self._modules and self.quantizer.codes is not None:
            return self.quantizer() if torch.compiler.is_compiling() else _PackedView(self.quantizer)
        return super().__getattr__(name)

    def forward(self, input: Tensor) -> Tensor:
        if self.quantizer.codes is None:
            return self._compute(input, self.dequantized())
        if not _can_recompute(input):
            return self._unpack_and_compute(input)
        # The backward pass unpacks the weight again instead of keeping it. It stops before repeating the product.
        return checkpoint(self._unpack_and_compute, input, use_reentrant=False, preserve_rng_state=False)

    def dequantized(self, rows: Tensor | None = None) -> Tensor:
        """The weight that the layer computes with, or these rows of it."""
        return self.quantizer(self.weight if self.quantizer.codes is None else None, rows)

    def _unpack_and_compute(self, input: Tensor) -> Tensor:
        return self._compute(input, self.quantizer())

    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        raise NotImplementedError


def _can_recompute(input: Tensor) -> bool:
    if not torch.is_grad_enabled() or torch.compiler.is_exporting():
        return False
    return torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active()


class QuantizedLinear(QuantizedLayer, nn.Linear):
    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        return F.linear(input, weight, self.bias)


class _Convolution(QuantizedLayer, nn.modules.conv._ConvNd):
    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        if not self.transposed:
            return self._conv_forward(input, weight, self.bias)
        function: Any = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[weight.ndim - 3]
        return function(
            input, weight, self.bias, self.stride, self.padding, self.output_padding, self.groups, self.dilation
        )


class QuantizedConv1d(_Convolution, nn.Conv1d):
    pass


class QuantizedConv2d(_Convolution, nn.Conv2d):
    pass


class QuantizedConv3d(_Convolution, nn.Conv3d):
    pass


class QuantizedConvTranspose1d(_Convolution, nn.ConvTranspose1d):
    pass


class QuantizedConvTranspose2d(_Convolution, nn.ConvTranspose2d):
    pass


class QuantizedConvTranspose3d(_Convolution, nn.ConvTranspose3d):
    pass


class QuantizedEmbedding(QuantizedLayer, stock.Embedding):
    """Unpacks or rounds only the rows that it looks up."""

    def forward(self, input: Tensor) -> Tensor:
        return stock.Embedding.forward(self, input)

    def _look_up(self, ids: Tensor) -> Tensor:
        return self.dequantized(ids.reshape(-1)).reshape(*ids.shape, self.embedding_dim)


class QuantizedWeight(QuantizedLayer):
    """A quantized weight that no stock layer takes, such as an LSTM's. Calling it gives the floats."""

    def forward(self) -> Tensor:  # type: ignore[override]
        return self.dequantized()


_QUANTIZED: dict[type[nn.Module], type[QuantizedLayer]] = {
    nn.Linear: QuantizedLinear,
    nn.Conv1d: QuantizedConv1d,
    nn.Conv2d: QuantizedConv2d,
    nn.Conv3d: QuantizedConv3d,
    nn.ConvTranspose1d: QuantizedConvTranspose1d,
    nn.ConvTranspose2d: QuantizedConvTranspose2d,
    nn.ConvTranspose3d: QuantizedConvTranspose3d,
    stock.Embedding: QuantizedEmbedding,
    QuantizedWeight: QuantizedWeight,
}


def attach_quantizer(layer: nn.Module, quantizer: WeightQuantizer) -> None:
    """Turn a stock layer into its quantized subclass."""
    layer.__class__ = _QUANTIZED[type(layer)]
    if quantizer.codes is not None:
        layer._parameters.pop("weight", None)
    layer.quantizer = quantizer


class _PackedView(Tensor):
    """A weight's shape, dtype and device at no cost. Computing with it unpacks it; writing to it would be lost."""

    quantizer: WeightQuantizer

    def __new__(cls, quantizer: WeightQuantizer) -> "_PackedView":
        anchor = quantizer.anchor
        view = Tensor._make_wrapper_subclass(cls, quantizer.weight_shape, dtype=anchor.dtype, device=anchor.device)
        view.quantizer = quantizer
        return view

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func._schema.is_mutable and isinstance(args[0], cls):
            _refuse_write()
        if func is torch.ops.aten.detach.default:
            return cls(args[0].quantizer)
        args, kwargs = tree_map_only(cls, lambda view: view.quantizer().detach().contiguous(), (args, kwargs or {}))
        return func(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            _refuse_write()
        super().__setattr__(name, value)

    def __setitem__(self, index: Any, value: Any) -> None:
        _refuse_write()

    def requires_grad_(self, mode: bool = True) -> Tensor:
        return _refuse_write() if mode else self

    def numpy(self, *, force: bool = False) -> Any:
        return self.clone().numpy(force=force)

    def tolist(self) -> Any:
        return self.clone().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.clone())


def _refuse_write() -> NoReturn:
    raise IRError(
        "a packed weight cannot be changed. Load the model with quantized='trainable' or 'float'. To merge adapters, "
        "load them into that model: its module paths are the same."
    )
