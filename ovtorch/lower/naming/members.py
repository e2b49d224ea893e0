"""Attribute names for the modules and tensors of a block. They are `state_dict` keys, so these rules never change."""

from collections import Counter
from typing import Any

from torch import nn

from ovtorch.graph.roles import Role
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.paths import constant_path
from ovtorch.lower.naming.scopes import Placed
from ovtorch.lower.specs import LayerSpec, TensorRef
from ovtorch.program.identifiers import snake_case
from ovtorch.program.nodes import Path

MODULE_ATTRIBUTES = {*dir(nn.Module), "mro", "training"}
_MODEL_ATTRIBUTES = {*MODULE_ATTRIBUTES, "code", "get_layer", "inputs", "metadata", "outputs", "reset_state"}


class MemberNames:
    """Hands out paths in the block at `block`, and enters what they hold into `members` by its path from the model.

    A path with several parts makes groups on its way, which are entered as None.
    """

    def __init__(self, block: Path, members: dict[Path, Any]) -> None:
        self.block, self._members = block, members
        self._reserved: set[Path] = set()
        self._groups: dict[Path, Path] = {(): ()}  # from the path that was asked for to the one that was given
        self._numbers: Counter[Path] = Counter()

    def reserve(self, path: Path) -> None:
        """Keep a name from the file free of the modules that are merely named by type."""
        self._reserved.update(path[:depth] for depth in range(1, len(path) + 1))

    def add(self, path: Path, member: Any, *, reserved: bool = False) -> Path:
        """`path`, or the nearest to it that is free. Only a caller that has `reserved` a path can get it."""
        group, name = self._group(path[:-1], reserved or not isinstance(member, TensorRef)), path[-1]
        owner = (*self.block, *group)
        while (
            name in (MODULE_ATTRIBUTES if owner else _MODEL_ATTRIBUTES)
            or (*owner, name) in self._members
            or ((*path[:-1], name) in self._reserved and not (reserved and name == path[-1]))
        ):
            self._numbers[path] += 1
            name = f"{'n' if path[-1].isdigit() else ''}{path[-1]}_{self._numbers[path]}"
        self._members[*owner, name] = member
        return (*group, name)

    def _group(self, path: Path, reserved: bool) -> Path:
        if path not in self._groups:
            self._groups[path] = self.add(path, None, reserved=reserved)
        return self._groups[path]


def layer_name(spec: LayerSpec) -> str:
    """For a module that the file doesn't name."""
    return "quantize" if spec.cls is ActivationQuantizer else snake_case(spec.cls.__name__)


def tensor_path(ref: TensorRef, user: Placed) -> Path:
    """Where a tensor that `user` takes as an argument goes, from that call's scope."""
    if path := constant_path(ref.const.name) if ref.const else None:
        is_inside = path[: len(user.scope)] == user.scope and len(path) > len(user.scope)
        path = path[len(user.scope) :] if is_inside else path[-1:]
        return (*path[:-1], f"n{path[-1]}") if path[-1].isdigit() else path
    if ref.role is Role.PARAMETER and user.call.nodes and user.call.nodes[0].type in ("Add", "Subtract"):
        return ("bias",)
    return ("weight",) if ref.role in (Role.PARAMETER, Role.QUANTIZED) else ("constant",)
