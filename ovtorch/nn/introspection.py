"""What other packages may ask of a loaded model.

These are functions and not attributes, because any public attribute name may be taken by a layer from the file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ovtorch.ir.graph import Node
from ovtorch.lower.blueprint import Blueprint
from ovtorch.nn.block import Block, Tap, blocks_in
from ovtorch.nn.contents import join
from ovtorch.nn.inputs import InputAdapter, in_file_order
from ovtorch.nn.module import IRModule
from ovtorch.program.nodes import Member, Program


class Site(NamedTuple):
    """Where some IR layers are computed, in one call."""

    nodes: tuple[Node, ...]
    path: str  # of their module, or of the block whose code has them inline
    is_inline: bool


def blueprint_of(model: IRModule) -> Blueprint:
    return model._blueprint


def anchor_of(model: IRModule) -> Tensor:
    """An empty tensor with the model's device and float dtype."""
    return model._anchor


def adapters_of(model: IRModule) -> tuple[InputAdapter, ...]:
    return model._adapters


def program_of(block: Block) -> tuple[Program, torch.dtype]:
    """A block's forward, and the dtype that its casts lead to."""
    return block._program, block._dtype


def set_checkpoint(block: Block, checkpoint: Callable[..., Any] | None) -> None:
    """Have a block's activations recomputed in the backward pass, by a function like torch's `checkpoint`."""
    block._checkpoint = checkpoint


def has_state(model: IRModule) -> bool:
    return bool(model._state)


def require_editable(model: IRModule) -> None:
    """Raise IRError for what `optimize` returned."""
    model._require_editable()


def admit(model: IRModule, inputs: Sequence[Any] | Mapping[str, Any]) -> list[Any]:
    """One call's inputs as the model computes on them: checked, cast, on its device and in file order."""
    values = in_file_order(model.inputs, [inputs] if isinstance(inputs, Mapping) else inputs, {})
    return [adapter.admit(value, model._anchor) for adapter, value in zip(model._adapters, values, strict=True)]


def sites_of(model: nn.Module) -> Iterator[Site]:
    """The calls that compute IR layers, those in bodies included."""
    for path, block in blocks_in(model):
        for call in block._program.calls:
            is_inline = not isinstance(call.target, Member)
            if call.nodes:
                yield Site(call.nodes, path if is_inline else join(path, *call.target.path), is_inline)


@contextmanager
def tapped(model: IRModule, tap: Tap) -> Iterator[None]:
    """Pass every IR tensor that `model` computes through `tap`, inside the block."""
    blocks = [block for _, block in blocks_in(model)]
    try:
        for block in blocks:
            block._install(block._program, tap)
        yield
    finally:
        for block in blocks:
            block._install(block._program)
