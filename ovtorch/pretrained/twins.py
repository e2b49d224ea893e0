"""Weights that the original had once, and the folder has several times."""

from collections.abc import Mapping

import torch
from torch import nn

from ovtorch.nn.block import Block, Group
from ovtorch.nn.contents import join, same_value
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.layout import Layout


def tie_equal_weights(layers: list[nn.Module]) -> None:
    """Give these layers one `weight` wherever theirs are equal. Packed ones don't train, and have none."""
    holders = [layer for layer in layers if layer._parameters.get("weight") is not None]
    for index, layer in enumerate(holders):
        twins = (other for other in holders[:index] if _are_equal(other.weight, layer.weight))
        layer.weight = next(twins, layer).weight


def _are_equal(one: object, other: object) -> bool:
    return isinstance(one, torch.Tensor) and not one.is_meta and same_value(one, other)


def find_twins(copy: IRModule, layout: Layout, original: IRModule, original_layout: Layout) -> dict[str, str] | None:
    """For each layer or loose tensor of `copy`, the path of its equal in `original`. None if some have none."""
    originals = _weighted_members(original)
    twins = {}
    for path, member in _weighted_members(copy).items():
        inner = path.removeprefix(f"{layout.top}.") if layout.top else path
        twin = original_layout.head if path == layout.head else join(original_layout.top, inner)
        if twin not in originals or not same_value(_contents(member), _contents(originals[twin])):
            return None
        twins[path] = twin
    return twins


def adopt_twins(copy: IRModule, original: IRModule, twins: Mapping[str, str]) -> None:
    """Have `copy` compute with what `original` holds now, adapters included."""
    for path, twin in twins.items():
        (owner, _, name), (source, _, source_name) = path.rpartition("."), twin.rpartition(".")
        holder = copy.get_submodule(owner)
        table = next(table for table in (holder._modules, holder._parameters, holder._buffers) if name in table)
        table[name] = getattr(original.get_submodule(source), source_name)


def _weighted_members(block: nn.Module, path: str = "") -> dict[str, object]:
    loose = block._parameters | block._buffers
    members = {join(path, name): x for name, x in loose.items() if name not in block._non_persistent_buffers_set}
    found: dict[str, object] = dict(members)
    for name, child in block.named_children():
        if isinstance(child, Block | Group):
            found |= _weighted_members(child, join(path, name))
        elif child.state_dict() or hasattr(child, "quantizer"):
            found[join(path, name)] = child
    return found


def _contents(member: object) -> object:
    return [*member.parameters(), *member.buffers()] if isinstance(member, nn.Module) else member
