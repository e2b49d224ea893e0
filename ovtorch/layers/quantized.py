"""Stock layers whose weight goes through a quantizer. They keep their geometry, so adapters can wrap them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ovtorch.kernels import eager
from ovtorch.layers import stock
from ovtorch.layers.low_rank import LowRank
from ovtorch.layers.packed_linear import PackedLinear
from ovtorch.layers.packed_weight import PackedView, refuse_write
from ovtorch.layers.weight_quantizers import WeightQuantizer, pick


class QuantizedLayer(nn.Module):
    """In "trainable" mode `weight` is a parameter. In "packed" mode it is a read-only view of `quantizer.codes`.

    A layer that was saved with adapters also has the parameters `branch_down` and `branch_up`, and adds their product.
    """

    quantizer: WeightQuantizer
    borrows_quantizer = False  # it is tied to an earlier layer, under whose name alone `state_dict` has the buffers
    is_unpacked = False  # see `unpack`
    lent_rank = 0  # so many components of the branch are left out, since an adapter stands in for them

    @property
    def is_packed(self) -> bool:
        return self.quantizer.codes is not None and not self.is_unpacked

    @property
    def branch(self) -> LowRank | None:
        return LowRank(self.branch_down, self.branch_up) if "branch_up" in self._parameters else None

    def unpack(self) -> None:
        """Turn a packed weight into a plain float parameter, which is never rounded again."""
        self._parameters["weight"] = nn.Parameter(self.quantizer().detach().contiguous())
        self.is_unpacked = True

    def __getattr__(self, name: str) -> Any:
        if name == "weight" and self.is_packed:
            if torch.compiler.is_compiling():
                return self.dequantized()
            return PackedView(self.quantizer.weight_shape, self.quantizer.anchor, self.dequantized)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and self.is_packed:
            refuse_write()
        super().__setattr__(name, value)

    def forward(self, input: Tensor) -> Tensor:
        output = self._compute_packed(input) if self.is_packed else self._compute(input, self._own_weight())
        branch = self._kept_branch()
        return output if branch is None else output + self._compute_branch(input, branch)

    def dequantized(self, rows: Tensor | None = None) -> Tensor:
        """The weight that the layer computes with, or these rows of it."""
        weight, branch = self._own_weight(rows), self._kept_branch()
        return weight if branch is None else weight + self._change(branch, rows)

    def state_dict(self, *args: Any, prefix: str = "", **kwargs: Any) -> Any:
        state = super().state_dict(*args, prefix=prefix, **kwargs)
        for key in self._borrowed(prefix):
            del state[key]
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        state_dict.update(self._borrowed(prefix))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _borrowed(self, prefix: str) -> dict[str, Tensor]:
        state = self.quantizer.state_dict(keep_vars=True) if self.borrows_quantizer or self.is_unpacked else {}
        return {f"{prefix}quantizer.{name}": x for name, x in state.items() if not isinstance(x, nn.Parameter)}

    def _own_weight(self, rows: Tensor | None = None) -> Tensor:
        if self.is_unpacked:
            return pick(self.weight, rows)
        return self.quantizer(None if self.is_packed else self.weight, rows)

    def _kept_branch(self) -> LowRank | None:
        branch = self.branch
        return branch.without_first(self.lent_rank) if branch is not None and branch.rank > self.lent_rank else None

    def _change(self, branch: LowRank, rows: Tensor | None) -> Tensor:
        """What the branch adds to the weight, or to these rows of it."""
        return LowRank(branch.down, branch.up if rows is None else branch.up[rows]).product()

    def _compute_packed(self, input: Tensor) -> Tensor:
        if not _can_recompute(input):
            return self._unpack_and_compute(input)
        # The backward pass unpacks the weight again instead of keeping it. It stops before repeating the product.
        return checkpoint(self._unpack_and_compute, input, use_reentrant=False, preserve_rng_state=False)

    def _unpack_and_compute(self, input: Tensor) -> Tensor:
        return self._compute(input, self.quantizer())

    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        raise NotImplementedError

    def _compute_branch(self, input: Tensor, branch: LowRank) -> Tensor:
        raise NotImplementedError


def _can_recompute(input: Tensor) -> bool:
    if not torch.is_grad_enabled() or torch.compiler.is_exporting():
        return False
    return torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active()


class QuantizedLinear(QuantizedLayer, nn.Linear):
    def _compute_packed(self, input: Tensor) -> Tensor:
        quantizer = self.quantizer
        is_watched = quantizer._parameters or quantizer._forward_hooks or quantizer._forward_pre_hooks
        if is_watched or not eager.is_untraced(input, self.bias):
            return super()._compute_packed(input)
        return PackedLinear.apply(input, self.bias, quantizer)

    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        return F.linear(input, weight, self.bias)

    def _compute_branch(self, input: Tensor, branch: LowRank) -> Tensor:
        return F.linear(F.linear(input, branch.down), branch.up)


class _Convolution(QuantizedLayer, nn.modules.conv._ConvNd):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """PEFT makes a convolution's adapters by calling its class, and must get plain ones. Copying passes nothing."""
        return cls.__bases__[-1](*args, **kwargs) if args or kwargs else super().__new__(cls)

    def _compute(self, input: Tensor, weight: Tensor) -> Tensor:
        if not self.transposed:
            return self._conv_forward(input, weight, self.bias)
        function: Any = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[weight.ndim - 3]
        return function(
            input, weight, self.bias, self.stride, self.padding, self.output_padding, self.groups, self.dilation
        )

    def _compute_branch(self, input: Tensor, branch: LowRank) -> Tensor:
        pointwise: Any = (F.conv1d, F.conv2d, F.conv3d)[branch.up.ndim - 3]
        return pointwise(self._conv_forward(input, branch.down, None), branch.up)


class QuantizedConv1d(_Convolution, nn.Conv1d):
    pass


class QuantizedConv2d(_Convolution, nn.Conv2d):
    pass


class QuantizedConv3d(_Convolution, nn.Conv3d):
    pass


class QuantizedConvTranspose1d(_Convolution, nn.ConvTranspose1d):  # type: ignore[misc]
    pass


class QuantizedConvTranspose2d(_Convolution, nn.ConvTranspose2d):  # type: ignore[misc]
    pass


class QuantizedConvTranspose3d(_Convolution, nn.ConvTranspose3d):  # type: ignore[misc]
    pass


class QuantizedEmbedding(QuantizedLayer, stock.Embedding):
    """Unpacks or rounds only the rows that it looks up."""

    def forward(self, input: Tensor) -> Tensor:
        return stock.Embedding.forward(self, input)

    def _look_up(self, ids: Tensor) -> Tensor:
        return self.dequantized(ids.reshape(-1)).reshape(*ids.shape, self.embedding_dim)

    def _change(self, branch: LowRank, rows: Tensor | None) -> Tensor:
        return (branch.down if rows is None else branch.down.index_select(1, rows)).T @ branch.up.T


class QuantizedWeight(QuantizedLayer):
    """A quantized weight that no stock layer takes, such as an LSTM's. Calling it gives the floats."""

    def forward(self) -> Tensor:  # type: ignore[override]
        return self.dequantized()


_QUANTIZED: dict[type[nn.Module], type[QuantizedLayer]] = {
    nn.Linear: QuantizedLinear,
    stock.Linear: QuantizedLinear,
    nn.Conv1d: QuantizedConv1d,
    nn.Conv2d: QuantizedConv2d,
    nn.Conv3d: QuantizedConv3d,
    nn.ConvTranspose1d: QuantizedConvTranspose1d,
    nn.ConvTranspose2d: QuantizedConvTranspose2d,
    nn.ConvTranspose3d: QuantizedConvTranspose3d,
    stock.Embedding: QuantizedEmbedding,
    QuantizedWeight: QuantizedWeight,
}


def attach_quantizer(layer: nn.Module, quantizer: WeightQuantizer, *, borrowed: bool) -> None:
    """Turn a stock layer into its quantized subclass."""
    layer.__class__ = _QUANTIZED[type(layer)]
    if quantizer.codes is not None:
        layer._parameters.pop("weight", None)
    layer.quantizer, layer.borrows_quantizer = quantizer, borrowed  # type: ignore[assignment]


def make_trainable(model: nn.Module) -> None:
    """Give packed layers float weights behind their quantizers, in place, as `quantized="trainable"` does at load."""
    layers = [layer for layer in model.modules() if isinstance(layer, QuantizedLayer) and layer.is_packed]
    weights = {each: nn.Parameter(each.latent().contiguous()) for each in {layer.quantizer for layer in layers}}
    for layer in layers:
        layer.quantizer.codes = None
        layer._parameters["weight"] = weights[layer.quantizer]


def is_packed(model: nn.Module) -> bool:
    """Whether the model has weights that only quantized="trainable" can train."""
    return any(isinstance(layer, QuantizedLayer) and layer.is_packed for layer in model.modules())
