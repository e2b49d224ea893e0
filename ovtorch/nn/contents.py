"""What a model holds beyond its graph: its tensors, and whatever its user has added, replaced or removed."""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.nn.block import Block
from ovtorch.program.nodes import Program

Contents = dict[str, dict[str, Any]]
"""By kind of entry, then by key as in `state_dict`. Pickles hold it, so a kind never changes its meaning."""
Origin = tuple[str, str]
"""Which build of a model made a module, and at which path."""

_TABLES = {"parameters": "_parameters", "buffers": "_buffers", "modules": "_modules"}
_HOOKS = frozenset(name for name in vars(nn.Module()) if "hook" in name)
_RUNNING = ("training", "metadata", "variable", "drawn")  # attributes that are state and no setting


@dataclass(frozen=True)
class ModuleFingerprint:
    """A module as it was built, to tell what has changed since."""

    module_class: type[nn.Module]
    settings: str
    entries: frozenset[tuple[str, str]]  # kinds and names
    checksums: dict[str, int]  # of its fixed constants
    origin: Origin | None
    attributes: dict[str, Any]  # the public ones
    shapes: dict[str, torch.Size | None]  # of its parameters and buffers
    forward: Callable[..., Any]
    program: Program | None

    @classmethod
    def of(cls, module: nn.Module) -> "ModuleFingerprint":
        checksums = {name: _checksum(tensor) for name, tensor in _fixed(module).items()}
        state, tensors = vars(module), module._parameters | module._buffers
        # Any other attribute of a user's own op may be a cache or a counter.
        names = state if type(module).__module__.startswith(("ovtorch.", "torch.")) else ["attrs"]
        return cls(
            type(module),
            module.extra_repr(),
            frozenset(_entries(module)),
            checksums,
            origin_of(module),
            {name: _kept(state[name]) for name in names if name[0] != "_" and name not in _RUNNING},
            {name: None if tensor is None else tensor.shape for name, tensor in tensors.items()},
            type(module).forward,
            state.get("_program"),
        )

    def changed_attributes(self, module: nn.Module) -> list[str]:
        return [name for name, was in self.attributes.items() if not same_value(getattr(module, name, None), was)]

    def has_edited(self, module: nn.Module, name: str) -> bool:
        """Whether a fixed constant has other values now."""
        return not (tensor := getattr(module, name)).is_meta and _checksum(tensor) != self.checksums[name]

    def describes(self, module: nn.Module) -> bool:
        same_class = type(module) is self.module_class
        return same_class and module.extra_repr() == self.settings and origin_of(module) == self.origin

    def __deepcopy__(self, memo: dict[int, Any]) -> "ModuleFingerprint":
        return self


def take_fingerprints(model: nn.Module) -> dict[str, ModuleFingerprint]:
    """By module path. Modules of our own classes are marked with their origin, which a copy of them keeps."""
    build = uuid.uuid4().hex
    for path, module in model.named_modules():
        if type(module).__module__.startswith("ovtorch."):
            vars(module)["_origin"] = build, path
    return {path: ModuleFingerprint.of(module) for path, module in model.named_modules(remove_duplicate=False)}


def same_value(one: Any, other: Any) -> bool:
    """`==`, also for what has no useful one: arrays, tensors, partial functions and containers of these."""
    if one is other:
        return True
    match one, other:
        case Tensor(), Tensor():
            return (one.shape, one.dtype) == (other.shape, other.dtype) and torch.equal(one, other)
        case (Tensor(), _) | (_, Tensor()):
            return False
        case (np.ndarray(), _) | (_, np.ndarray()):
            return np.array_equal(one, other)
        case partial(), partial():
            return same_value([one.func, one.args, one.keywords], [other.func, other.args, other.keywords])
        case list() | tuple(), list() | tuple():
            return len(one) == len(other) and all(map(same_value, one, other))
        case dict(), dict():
            return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)
    if is_dataclass(one) and type(one) is type(other):
        return all(same_value(getattr(one, each.name), getattr(other, each.name)) for each in fields(one))
    return bool(one == other)


def _kept(value: Any) -> Any:
    return value.copy() if isinstance(value, list | dict | np.ndarray) else value


def detached_attributes(model: nn.Module) -> dict[int, Any]:
    """Entries for deepcopy's memo. It refuses a tensor that autograd made, as a pruned weight is."""
    values = (value for module in model.modules() for value in vars(module).values())
    return {id(x): x.detach().clone() for x in values if isinstance(x, Tensor) and not x.is_leaf}


def origin_of(module: nn.Module) -> Origin | None:
    return vars(module).get("_origin")


def read_contents(
    root: nn.Module, built: Mapping[str, ModuleFingerprint], root_path: str, inline: Container[nn.Module]
) -> Contents:
    """The contents of the module that was built at `root_path`, with keys that start from there.

    The modules in `inline` came after the build, but will be there again before the contents are written.
    """
    contents: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    pending = [("", root)]
    while pending:
        path, module = pending.pop()
        entries, fixed = _entries(module), _fixed(module)
        if module in inline:
            record = ModuleFingerprint.of(Block(""))
            entries = {entry: value for entry, value in entries.items() if entry[1] not in Block.__annotations__}
        else:
            record = built[join(root_path, path)]
        changed = () if module in inline else record.changed_attributes(module)
        contents["removed"] |= {join(path, name): kind for kind, name in record.entries.difference(entries)}
        for (kind, name), value in entries.items():
            key, is_new = join(path, name), (kind, name) not in record.entries
            child = built.get(join(root_path, key)) if kind == "modules" else None
            if kind == "modules" and (value in inline or (child and child.describes(value))):
                pending.append((key, value))
                contents["modes"] |= {key: value.training} if value.training != module.training else {}
            elif kind == "buffers" and name in module._non_persistent_buffers_set:
                edited = name in fixed and _checksum(value) != record.checksums.get(name)
                contents["fixed"] |= {key: value} if is_new or edited else {}
            elif kind != "attributes" or is_new or name in changed or (name in _HOOKS and value):
                contents[kind][key] = value
    return dict(contents)


def join(*paths: str) -> str:
    return ".".join(filter(None, paths))


def write_tensors(model: nn.Module, contents: Contents) -> list[Tensor]:
    """Put the very tensors in their places, so that ties and optimizers still point at them."""
    for key in contents.get("removed", {}):
        delattr(*_place(model, key))
    for key, parameter in contents.get("parameters", {}).items():
        owner, name = _place(model, key)
        owner._parameters[name] = parameter
    for kind in ("buffers", "fixed"):
        for key, buffer in contents.get(kind, {}).items():
            owner, name = _place(model, key)
            owner.register_buffer(name, buffer, persistent=kind == "buffers")
    kinds = ("parameters", "buffers", "fixed")
    return [tensor for kind in kinds for tensor in contents.get(kind, {}).values() if tensor is not None]


def write_changes(model: nn.Module, contents: Contents) -> None:
    for key, training in contents.get("modes", {}).items():  # parents come first
        model.get_submodule(key).train(training)
    for key, value in contents.get("attributes", {}).items():
        owner, name = _place(model, key)
        vars(owner)[name] = value
    for key, module in contents.get("modules", {}).items():
        owner, name = _place(model, key)
        owner._modules[name] = module


def _place(model: nn.Module, key: str) -> tuple[nn.Module, str]:
    path, _, name = key.rpartition(".")
    try:
        return model.get_submodule(path), name
    except AttributeError:
        raise IRError(
            f"the pickle holds {key!r}, but this release of ovtorch builds no module {path!r}. "
            "Open it with the release that wrote it, and keep it with ovtorch.save."
        ) from None


def _entries(module: nn.Module) -> dict[tuple[str, str], Any]:
    state = module.__getstate__()
    entries = {("attributes", name): value for name, value in state.items()}
    return entries | {(kind, name): value for kind, table in _TABLES.items() for name, value in state[table].items()}


def _fixed(module: nn.Module) -> dict[str, Tensor]:
    buffers = {name: module._buffers.get(name) for name in module._non_persistent_buffers_set}
    return {name: x for name, x in buffers.items() if x is not None and x.numel() and not x.is_meta}


def _checksum(tensor: Tensor) -> int:
    flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return zlib.crc32(flat.view(torch.uint8).numpy().data)
