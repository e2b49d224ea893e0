"""Telling the forward hooks that change what a model computes from those that only watch it.

Each hook is called on stand-ins, which are random tensors of the shapes that the IR declares, so the model itself never
runs. A hook is judged by what it does and not by the values that result: a clamp counts even if it clamps nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ovtorch.nn.audit import OTHERWISE, Edited, member_at, named, wrappers_of
from ovtorch.nn.contents import same_value
from ovtorch.nn.module import IRModule
from ovtorch.nn.stand_ins import Signature, StandIns

Slots = list[tuple[nn.Module, str]]
"""The places of some weights and buffers."""


@dataclass(frozen=True)
class _Hook:
    function: Callable[..., Any]
    is_pre: bool
    takes_kwargs: bool

    @property
    def name(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)


def replay_hooks(outer: nn.Module, model: IRModule, *, strict: bool) -> bool:
    """Call the hooks of `model`, which `outer` may wrap. Returns whether there are any.

    Pre-hooks that compute a weight, as pruning's do, leave it up to date. If `strict`, a hook that does anything else
    to the computation raises Edited.
    """
    hooked = [(path, module) for path, module in outer.named_modules() if any(_hooks_of(module))]
    if not hooked or model._anchor.is_meta:
        return False
    stand_ins = StandIns(model)
    built = {member_at(model, path): record for path, record in model._fingerprints.items()}
    for path, module in hooked:
        *_, inner = wrappers_of(module)
        if not (signature := stand_ins.signatures.get(inner)):  # the forward never calls it
            continue
        slots = [(each, name) for each in inner.modules() if each in built for name in built[each].shapes]
        for hook in _hooks_of(module):
            trial = partial(_try, hook, module, signature, stand_ins, slots)
            problem = _problem(hook, trial) if strict or hook.is_pre else None
            if problem and strict:
                kind = "forward pre-hook" if hook.is_pre else "forward hook"
                raise Edited(
                    f"the {kind} {hook.name!r} on {named(path)} {problem}. An IR holds no hooks, so call remove() on "
                    f"its handle first, {OTHERWISE}."
                )
    return True


def _hooks_of(module: nn.Module) -> Iterator[_Hook]:
    """In the order in which torch calls them. Those of FSDP and its kin only move tensors between processes."""
    with_kwargs = (
        module._forward_pre_hooks_with_kwargs,
        module._forward_hooks_with_kwargs,
        all_modules._global_forward_hooks_with_kwargs,
    )
    before = all_modules._global_forward_pre_hooks | module._forward_pre_hooks
    for key, function in (before | all_modules._global_forward_hooks | module._forward_hooks).items():
        home = getattr(getattr(function, "func", function), "__module__", None) or ""
        if not home.startswith("torch.distributed."):
            yield _Hook(function, key in before, any(key in table for table in with_kwargs))


@dataclass(frozen=True)
class _Outcome:
    changes_values: bool
    changed_slots: Slots


def _problem(hook: _Hook, trial: Callable[[], _Outcome]) -> str | None:
    try:
        first = trial()
        if first.changes_values:
            return "changes its input" if hook.is_pre else "changes its output"
        if not first.changed_slots:
            return None
        weights = [getattr(*slot).detach().clone() for slot in first.changed_slots]
        trial()
        is_settled = same_value(weights, [getattr(*slot) for slot in first.changed_slots])
        return None if hook.is_pre and is_settled else "changes weights from call to call"
    except Exception as error:
        return f"may change values: it failed on random ones, with {error!r}"


def _try(hook: _Hook, module: nn.Module, signature: Signature, stand_ins: StandIns, slots: Slots) -> _Outcome:
    try:
        return _observe(hook, module, stand_ins.make(signature), slots)
    except RuntimeError:  # Grad-CAM's hooks need tensors with gradients, while those that call numpy() need none
        with torch.enable_grad():
            return _observe(hook, module, tree_map_only(Tensor, _with_grad, stand_ins.make(signature)), slots)


def _with_grad(tensor: Tensor) -> Tensor:
    return tensor.requires_grad_(tensor.is_floating_point()).clone()


def _observe(hook: _Hook, module: nn.Module, values: tuple[Any, Any, Any], slots: Slots) -> _Outcome:
    args, kwargs, output = values
    inputs = (args, kwargs) if hook.takes_kwargs else (args,)
    given = tree_leaves(inputs if hook.is_pre else output)
    everything = tree_leaves(values)
    before, weights = tree_map_only(Tensor, Tensor.clone, everything), _storages(slots)
    with _Watcher() as watcher:
        result = hook.function(module, *inputs) if hook.is_pre else hook.function(module, *inputs, output)
    returned = given if result is None else tree_leaves(result)
    is_harmless = (
        same_value(tree_leaves(values), before)  # NumPy writes past the watcher
        and all(map(watcher.is_copy, everything, everything))
        and same_value(returned, given)
        and all(map(watcher.is_copy, returned, given))
    )
    now = zip(slots, weights, _storages(slots), strict=True)
    return _Outcome(not is_harmless, [slot for slot, old, new in now if new is not old or new in watcher.written])


def _storages(slots: Slots) -> list[Any]:
    """A tensor that is computed on access has none."""
    tensors = ((vars(owner) | owner._parameters | owner._buffers).get(name) for owner, name in slots)
    return [tensor.untyped_storage() if isinstance(tensor, Tensor) else None for tensor in tensors]


class _Watcher(TorchDispatchMode):
    """Notes which storages are written to, and which are plain copies of others."""

    def __init__(self) -> None:
        super().__init__()
        self.written: set[Any] = set()
        self.sources: dict[Any, Any] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for index, argument in enumerate(func._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                target = args[index] if index < len(args) else (kwargs or {}).get(argument.name)
                self.written.update(each.untyped_storage() for each in tree_leaves(target) if isinstance(each, Tensor))
        if func is torch.ops.aten.clone.default:
            self.sources[result.untyped_storage()] = args[0].untyped_storage()
        return result

    def is_copy(self, value: Any, original: Any) -> bool:
        """Whether `value` has the memory of `original`, or a copy of it, and nothing has written there."""
        if not isinstance(value, Tensor):
            return True
        storage = value.untyped_storage()
        while storage not in self.written and storage in self.sources:
            storage = self.sources[storage]
        return storage is original.untyped_storage() and storage not in self.written
