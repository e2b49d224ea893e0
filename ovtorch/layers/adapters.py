"""What quantized layers do when PEFT wraps and unwraps them.

A merge adds an adapter's product to the layer's weight, and the next forward would round most of it away. PEFT tells
the layer nothing, so its parent does: that sees the wrapper arrive, and leave.
"""

from typing import Any

from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.layers.quantized import QuantizedLayer, is_packed


class AdapterHost(nn.Module):
    """A module whose children may be quantized layers."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, nn.Module) and (old := self._modules.get(name)) is not None:
            if (copies := value._modules.get("modules_to_save")) is not None and is_packed(copies):
                raise IRError(
                    f"modules_to_save names {name!r}, whose weights are packed and would not train. Put it in "
                    "target_modules instead, or load the model with quantized='trainable' or 'float'."
                )
            before, after = _adapted_layers(old), _adapted_layers(value)
            for layer in after - before:
                layer.quantizer.suspend_rounding(layer.weight)
            for layer in before - after:
                layer.quantizer.resume_rounding(layer.weight)
        super().__setattr__(name, value)


def _adapted_layers(module: nn.Module) -> set[QuantizedLayer]:
    """Those with a float weight. A packed one refuses a merge by itself."""
    layers = (each._modules.get("base_layer") for each in module.modules())
    return {layer for layer in layers if isinstance(layer, QuantizedLayer) and layer.quantizer.codes is None}
