"""Code that goes into a model's file as it stands here."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from ovtorch.ops.quantize import fake_convert, fake_quantize

WEIGHTS = Path(__file__).with_suffix(".safetensors")
Net = nn.Module  # stands for the file's main class


def load(weights: Path = WEIGHTS) -> nn.Module:
    """The model with its weights, in eval mode."""
    model = Net()
    model.load_state_dict(load_file(weights))
    return model.eval()


def load_beside_constants(weights: Path = WEIGHTS) -> nn.Module:
    """The model with its weights, in eval mode."""
    model = Net()
    stored = load_file(weights)
    model.load_state_dict({k: v for k, v in stored.items() if not k.startswith("#")})
    return model.eval()


def constant(name: str) -> Tensor:
    """A fixed table. It is stored with the weights, but is not in `state_dict`."""
    with safe_open(WEIGHTS, "pt") as file:
        return file.get_tensor(f"#{name}")


def store_as(model: nn.Module, names: dict[str, str]) -> None:
    """Give these modules other names in `state_dict`."""
    model.register_state_dict_post_hook(partial(rename, names))
    model.register_load_state_dict_pre_hook(partial(rename, {v: k for k, v in names.items()}))


def rename(names: dict[str, str], module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    renamed = {}
    for key in list(state):
        owner, dot, name = key.removeprefix(prefix).rpartition(".")
        if key.startswith(prefix) and owner in names:
            renamed[prefix + names[owner] + dot + name] = state.pop(key)
    state.update(renamed)


def apply_rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of features by the angle of its position."""
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


def repeat_kv(x: Tensor, num_groups: int) -> Tensor:
    """Give each query head its key or value head, in the form that OpenVINO fuses."""
    return x.unsqueeze(2).expand(-1, -1, num_groups, -1, -1).flatten(1, 2)


class FakeQuantize(nn.Module):
    """Rounds to `levels` even steps. Inside the range, gradients pass unchanged."""

    input_low: Tensor
    input_high: Tensor
    output_low: Tensor
    output_high: Tensor

    def __init__(self, levels: int = 256, shape: tuple[int, ...] = (), **shapes: tuple[int, ...]) -> None:
        super().__init__()
        self.levels = levels
        for name in ("input_low", "input_high", "output_low", "output_high"):
            self.register_buffer(name, torch.zeros(shapes.get(name, shape)))

    def forward(self, x: Tensor) -> Tensor:
        ranges = self.input_low, self.input_high, self.output_low, self.output_high
        return fake_quantize(x, *ranges, self.levels)


class FakeConvert(nn.Module):
    """Rounds to an 8-bit float type. Gradients pass straight through."""

    def __init__(self, destination_type: str, scale: tuple[int, ...], shift: tuple[int, ...] | None = None) -> None:
        super().__init__()
        self.destination_type = destination_type
        self.scale = nn.Buffer(torch.ones(scale))
        self.shift = None if shift is None else nn.Buffer(torch.zeros(shift))

    def forward(self, x: Tensor) -> Tensor:
        dtype = torch.float8_e5m2 if self.destination_type == "f8e5m2" else torch.float8_e4m3fn
        return fake_convert(x, self.scale, self.shift, dtype=dtype)


class ReadValue(nn.Module):
    def __init__(self, variable_id: str, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.variable_id, self.state = variable_id, state

    def forward(self, initial: Tensor) -> Tensor:
        return self.state.get(self.variable_id, initial).to(initial)


class Assign(nn.Module):
    def __init__(self, variable_id: str, state: dict[str, Tensor]) -> None:
        super().__init__()
        self.variable_id, self.state = variable_id, state

    def forward(self, value: Tensor) -> Tensor:
        self.state[self.variable_id] = value.detach().clone()
        return value


class Variable(nn.Module):
    """A tensor that is kept from one call to the next."""

    def __init__(self, variable_id: str) -> None:
        super().__init__()
        self.state: dict[str, Tensor] = {}
        self.read = ReadValue(variable_id, self.state)
        self.assign = Assign(variable_id, self.state)

    def reset_state(self) -> None:
        self.state.clear()


class KVCache(Variable):
    """The keys or the values of all tokens so far."""

    def forward(self, new: Tensor, beam_idx: Tensor) -> Tensor:
        empty = new.new_zeros(beam_idx.size(0), new.size(1), 0, new.size(3))
        past = self.read(empty)[beam_idx]
        whole = torch.cat([past, new], dim=2)
        self.assign(whole)
        return whole


def reset_state(self: nn.Module) -> None:
    """Forget earlier calls, to start a new sequence."""
    module: Any
    for module in self.modules():
        if module is not self and hasattr(module, "reset_state"):
            module.reset_state()
