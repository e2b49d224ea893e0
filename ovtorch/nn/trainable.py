"""The user's say in which constants are trained."""

from collections.abc import Mapping
from itertools import accumulate

from torch import nn

from ovtorch.graph.roles import const_names, matches_glob
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Node
from ovtorch.lower.blueprint import Binding


def set_requires_grad(model: nn.Module, bindings: Mapping[Node, Binding], rules: Mapping[str, bool]) -> None:
    """Apply the rules in order, to parameters by their own path, that of a module above them, or their Const's name."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    names = {
        node: [*const_names(node), *(path for key in binding.keys for path in with_parents(key))]
        for node, binding in bindings.items()
    }
    for binding in bindings.values():
        if binding.frozen and binding.keys[0] in parameters:
            parameters[binding.keys[0]].requires_grad_(False)
    for pattern, wanted in rules.items():
        matches = [node for node, aliases in names.items() if any(matches_glob(alias, pattern) for alias in aliases)]
        # A rule that takes in a quantized weight doesn't mean its scales too.
        quantizers = {bindings[node].quantizer for node in matches} - {""}
        for node in matches if wanted else ():
            keys = bindings[node].keys
            is_free = keys[0] not in parameters and quantizers.isdisjoint(key.rpartition(".")[0] for key in keys)
            if bindings[node].exact and is_free and _is_wide_float(node):
                parameters |= dict.fromkeys(keys, _make_parameter(model, keys))
        held = [bindings[node] for node in matches if bindings[node].keys[0] in parameters]
        # A rule that takes in learned weights doesn't mean those that the original never trained.
        meant = [binding for binding in held if not (wanted and binding.frozen)] or held
        found = [parameters[binding.keys[0]] for binding in meant]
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


def with_parents(key: str) -> list[str]:
    """A parameter's key, and the paths of the modules above it."""
    return list(accumulate(key.split("."), "{}.{}".format))[::-1]
