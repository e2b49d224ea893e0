"""The user's say in which constants are trained."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from torch import nn

from ovtorch.build.assembly import Binding
from ovtorch.build.roles import Role, is_mask
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Node


def promote(roles: dict[Node, Role], rules: Mapping[str, bool]) -> None:
    """Make parameters of the float constants whose names a true rule matches."""
    floats = [node for node in roles if node.constant and node.constant.element_type.is_float]
    promoted: set[Node] = set()
    for pattern, wanted in rules.items():
        matches = [node for node in floats if any(matches_glob(name, pattern) for name in _const_names(node))]
        # A glob that sweeps up weights, such as "*", doesn't mean epsilons, attention scales and masks.
        if wanted and any(roles[node] is Role.PARAMETER for node in matches):
            matches = [node for node in matches if roles[node] is Role.RANGE or _could_be_weight(node, roles[node])]
        promoted = promoted.union(matches) if wanted else promoted.difference(matches)
    roles.update(dict.fromkeys(promoted, Role.PARAMETER))


def _could_be_weight(node: Node, role: Role) -> bool:
    stored = node.constant
    return role is Role.FIXED and stored is not None and stored.numel > 1 and not is_mask(stored.values())


def set_requires_grad(model: nn.Module, bindings: Mapping[Node, Binding], rules: Mapping[str, bool]) -> None:
    """Apply the rules in order, to parameters by their own path, that of a module above them, or their Const's name."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    names = {
        node: [*_const_names(node), *(path for key in binding.keys for path in _with_parents(key))]
        for node, binding in bindings.items()
    }
    for pattern, wanted in rules.items():
        matches = [node for node, aliases in names.items() if any(matches_glob(alias, pattern) for alias in aliases)]
        # A rule that takes in a quantized weight doesn't mean its scales too.
        quantizers = {bindings[node].quantizer for node in matches} - {""}
        for node in matches if wanted else ():
            keys = bindings[node].keys
            is_free = keys[0] not in parameters and quantizers.isdisjoint(key.rpartition(".")[0] for key in keys)
            if bindings[node].exact and is_free and _is_wide_float(node):
                parameters |= dict.fromkeys(keys, _make_parameter(model, keys))
        found = [parameters[key] for node in matches if (key := bindings[node].keys[0]) in parameters]
        if wanted and quantizers and not found:
            raise IRError(f"trainable={pattern!r} matches only packed weights. Load with quantized='trainable'.")
        if not (found if wanted else matches):
            learnable = (node for node, b in bindings.items() if b.keys[0] in parameters or b.exact)
            known = (alias for node in learnable for alias in names[node])
            raise IRError(f"trainable={pattern!r} matches no parameter or float constant. {suggest(pattern, known)}")
        for parameter in found:
            parameter.requires_grad_(bool(wanted))


def _is_wide_float(node: Node) -> bool:
    return node.constant is not None and node.constant.element_type.is_float and node.constant.element_type.bits > 8


def _make_parameter(model: nn.Module, keys: tuple[str, ...]) -> nn.Parameter:
    """Put one parameter in the place of a quantizer's buffer, wherever that is held."""
    buffer = model.get_buffer(keys[0])
    parameter = nn.Parameter(buffer.float() if buffer.itemsize < 4 else buffer)
    for key in keys:
        owner, _, name = key.rpartition(".")
        setattr(model.get_submodule(owner), name, parameter)
    return parameter


def matches_glob(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)  # names may hold brackets


def _const_names(node: Node) -> tuple[str, ...]:
    return node.name, node.name.removesuffix("_compressed"), *node.outputs[0].names


def _with_parents(key: str) -> list[str]:
    parts = key.split(".")
    return [".".join(parts[:depth]) for depth in range(len(parts), 0, -1)]
