"""Whether a model still runs the code that was built from its graph.

Its tensors may hold any values, since a snapshot reads them. Everything else that a forward depends on is compared
with the module's fingerprint, which needs no forward pass.
"""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from ovtorch.ir.errors import IRError
from ovtorch.layers import stock
from ovtorch.layers.adapters import inside_peft
from ovtorch.nn.block import Block
from ovtorch.nn.contents import ModuleFingerprint, join, same_value
from ovtorch.nn.module import IRModule
from ovtorch.program.nodes import Call, Member, Program, Var, map_leaves

TRAINING_SETTINGS = ("momentum", "track_running_stats", "padding_idx", "scale_grad_by_freq", "sparse")
"""Attributes of torch's layers that change nothing in eval mode."""

OTHERWISE = "or save the model as it now is and load that file"
_CALL_METHODS = ("forward", "__call__", "_call_impl")
_TRANSPARENT = ("_checkpoint_wrapped_module", "_orig_mod")  # what activation checkpointing and torch.compile wrap


class Edited(IRError):
    """A module is not what a loaded graph computes. `save` then converts it; other tools tell the user."""


def wrappers_of(module: nn.Module) -> Iterator[nn.Module]:
    """`module`, and each that it wraps without changing what that computes, but for adapters. The innermost is last."""
    yield module
    if isinstance(module, nn.parallel.DistributedDataParallel | nn.DataParallel):
        yield from wrappers_of(module.module)
    elif name := next((name for name in _TRANSPARENT if name in module._modules), None):
        yield from wrappers_of(module.get_submodule(name))
    elif (inner := inside_peft(module)) is not None:
        yield from wrappers_of(inner)


def member_at(model: nn.Module, path: str) -> Any:
    """The module or tensor at a path, seen through such wrappers, or None."""
    found: Any = model
    for name in filter(None, path.split(".")):
        found = getattr(found, name, None)
        if isinstance(found, nn.Module):
            *_, found = wrappers_of(found)
    return found


def named(path: str) -> str:
    return repr(path) if path else "the model"


def require_same_layers(model: IRModule) -> None:
    """Raise Edited if a module has given way to one of another class, or to one with other tensors."""
    for path, built in model._fingerprints.items():
        module = member_at(model, path)
        detail = _other_tensor(module, built) if isinstance(module, _stock_class(built)) else ""
        if detail is None:
            continue
        now = f"{type(module).__name__}({module.extra_repr()})" if isinstance(module, nn.Module) else repr(module)
        raise Edited(
            f"{named(path)} was loaded as {built.module_class.__name__}({built.settings}) and is now {now}, which the "
            f"IR cannot express{detail}. Put it back; for another number of outputs, use ovtorch.replace_head."
        )


def has_own_layers(model: IRModule) -> bool:
    """Whether a model still has the layers of its graph, so that the graph tells its shapes and its parameters."""
    try:
        require_same_layers(model)
        records = model._fingerprints.items()
        return all(_runs(member_at(model, path), built.program, path) for path, built in records if built.program)
    except Edited:
        return False


def require_same_behavior(model: IRModule) -> None:
    """Raise Edited if a method, an attribute, a block's code or a folded constant has changed."""
    bound = {key for binding in model._blueprint.bindings.values() for key in binding.keys}
    for path, built in model._fingerprints.items():
        module = member_at(model, path)
        _require_own_methods(module, _stock_class(built), path)
        if path and built.forward is not built.module_class.forward:
            raise Edited(f"the class of {path!r} has a patched forward, which an IR cannot hold. Undo the patch.")
        for name in built.changed_attributes(module):
            if name not in (*TRAINING_SETTINGS, "inplace"):
                raise Edited(
                    f"{join(path, name)!r} was loaded as {built.attributes[name]!r} and is now "
                    f"{getattr(module, name, None)!r}, which the IR would not show. Set it back, {OTHERWISE}."
                )
        if built.program and not _runs(module, built.program, path):
            raise Edited(
                f"{named(path)} has been replaced by a block that computes other layers. Put the original back, "
                f"{OTHERWISE}."
            )
        for name in built.checksums:
            if join(path, name) not in bound and built.has_edited(module, name):
                raise folded_constant_error(join(path, name))


def folded_constant_error(key: str) -> Edited:
    return Edited(
        f"the buffer {key!r} has been changed, but it is no constant of its own in the IR: loading folded it from "
        f"others, or into them. Put its values back, {OTHERWISE}."
    )


def _stock_class(built: ModuleFingerprint) -> type[nn.Module]:
    if issubclass(built.module_class, IRModule):  # each model has a subclass of its own
        return IRModule
    return nn.Linear if built.module_class is stock.Linear else built.module_class


def _other_tensor(module: nn.Module, built: ModuleFingerprint) -> str | None:
    for name, shape in built.shapes.items():
        if shape is not None and parametrize.is_parametrized(module, name):
            continue  # it is computed on access, and torch has checked that it keeps its shape
        tensor = getattr(module, name, None)
        if (tensor.shape if isinstance(tensor, Tensor) else None) != shape:
            return f": it had no {name}" if shape is None else f": its {name} must have the shape {list(shape)}"
    return None


def _require_own_methods(module: nn.Module, cls: type[nn.Module], path: str) -> None:
    """Sharding and parametrizations swap in a subclass, which is fine while it leaves the computation alone."""
    subclasses = (each for each in type(module).__mro__ if each not in cls.__mro__ and not _is_ours(each))
    for overrides in (vars(module), *map(vars, subclasses)):
        for name in _computing_methods(cls).intersection(overrides):  # type: ignore[arg-type]
            if not _is_original(overrides[name], module, name):
                raise Edited(
                    f"{named(path)} has a {name}() of your own, which an IR cannot hold. Remove it, {OTHERWISE}."
                )


def _is_ours(cls: type) -> bool:
    """The faster Linear, or a model's own subclass with its copy of IRModule's forward."""
    return cls is stock.Linear or getattr(vars(cls).get("forward"), "__globals__", None) is IRModule.forward.__globals__


@lru_cache
def _computing_methods(cls: type) -> frozenset[str]:
    names = (name for name, _ in inspect.getmembers(cls, inspect.isfunction))
    own = (name for name in names if not (hasattr(nn.Module, name) or name.startswith("__")))
    return frozenset((*_CALL_METHODS, *own)) - {"reset_parameters"}


def _is_original(method: Any, module: nn.Module, name: str) -> bool:
    """Whether it is the class's own method again, or that under the autocast that Accelerate puts around it."""
    if getattr(method, "__globals__", {}).get("__name__") == "accelerate.utils.operations":
        method = vars(module).get("_original_forward")
    return inspect.ismethod(method) and method.__self__ is module and method.__func__ is getattr(type(module), name)


def _runs(block: Block, program: Program, path: str) -> bool:
    """Whether a block's code is `program`, whatever the names of its variables."""
    if block._program is program:
        return True
    members = {each.target for each in program.calls if isinstance(each.target, Member)}
    calls = [
        _inlined(block, each, path) if isinstance(each.target, Member) and each.target not in members else each
        for each in block._program.calls
    ]
    return same_value(_outline(replace(block._program, calls=tuple(calls))), _outline(program))


def _inlined(block: Block, outer: Call, path: str) -> Call:
    """The inline call that `get_layer` has moved into a module, if that module still holds it."""
    name = ".".join(outer.target.path)
    module = member_at(block, name)
    if not isinstance(module, Block) or len(module._program.calls) != 1:
        raise Edited(f"{join(path, name)!r} has been replaced, which the IR cannot express. Put it back, {OTHERWISE}.")
    _require_own_methods(module, Block, join(path, name))
    (inner,), operands = module._program.calls, dict(zip(module._program.inputs, outer.args, strict=False))
    args = map_leaves(inner.args, lambda leaf: operands.get(leaf, leaf) if isinstance(leaf, Var) else leaf)
    return replace(inner, args=args, outputs=outer.outputs)


def _outline(program: Program) -> list[Any]:
    """A program as nested lists, in which variables are numbered in the order of their appearance."""
    numbers: dict[Var, int] = {}

    def outline(item: Any) -> Any:
        match item:
            case Var():
                return {"variable": numbers.setdefault(item, len(numbers))}
            case Call():
                return [item.target, outline(item.args), dict(item.kwargs), outline(item.outputs)]
            case slice():
                return {"slice": outline((item.start, item.stop, item.step))}
        return [outline(each) for each in item] if isinstance(item, list | tuple) else item

    return [outline(part) for part in (program.inputs, program.calls, program.results)]
