"""The module that `optimize` returns."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import isroutine
from typing import Any, NoReturn, Self

import torch
from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.nn.block import Block
from ovtorch.nn.cuda_graph import Replay
from ovtorch.nn.customization import is_plain
from ovtorch.nn.module import IRModule
from ovtorch.ops.base import Op
from ovtorch.ops.randomness import RandomUniform
from ovtorch.program.identifiers import snake_case
from ovtorch.program.nodes import Member, Program, Var, map_leaves

_SHARED = ("inputs", "outputs", "_adapters", "_blank_outputs", "_blueprint", "_masked_cache")


class FrozenModule(IRModule):
    """A loaded model for inference only. It is called like the model that it came from, and shares nothing with it."""

    _replay: Replay | None = None

    def __init__(self, model: IRModule, program: Program, example: Sequence[Any]) -> None:
        """`program` refers to modules and tensors directly. On a GPU, a call on `example` is recorded."""
        Block.__init__(self, "FrozenModule")
        self.training, self._dtype = False, model._dtype
        self.register_buffer("_anchor", model._anchor.clone(), persistent=False)
        vars(self)["_anchor"] = self._anchor  # each call reads it, and looking up a buffer is slow
        vars(self).update({name: getattr(model, name) for name in _SHARED}, metadata=copy.deepcopy(model.metadata))
        copies: dict[int, Any] = {}
        self._state = copy.deepcopy(model._state, copies)
        self._constants: list[Tensor] = []
        hold = partial(self._hold, {}, copies, Counter())
        calls = tuple(
            replace(
                each,
                target=each.target if isroutine(each.target) else hold(each.target),
                args=map_leaves(each.args, hold),
            )
            for each in program.calls
        )
        self._seeded = [module for module in copies.values() if isinstance(module, RandomUniform)]
        self._install(replace(program, calls=calls))
        self._memory = {constant.untyped_storage().data_ptr() for constant in self._constants}
        is_pure = all(module.pure for module in model.modules() if isinstance(module, Op))
        if self._anchor.is_cuda and is_pure and example and all(map(torch.is_tensor, example)):
            self._record(example)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch._C._is_any_autocast_enabled():
            with torch.autocast(self._anchor.device.type, enabled=False):
                return IRModule.forward(self, *args, **kwargs)
        return IRModule.forward(self, *args, **kwargs)

    @property
    def code(self) -> str:
        """The forward that it runs, with its kernels."""
        return self._sources[0].text

    def __repr__(self) -> str:
        return Block.__repr__(self)

    def reset_state(self) -> None:
        super().reset_state()
        for layer in self._seeded:
            layer.reset_state()

    def train(self, mode: bool = True) -> Self:
        return _refuse("trained") if mode else self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        return self.train(requires_grad)

    def state_dict(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("saved")

    def load_state_dict(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("given other weights")

    def get_layer(self, name: str) -> NoReturn:
        _refuse("hooked inside")

    def __reduce__(self) -> NoReturn:
        _refuse("saved")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        memo.update({id(shared): shared for shared in (*self._constants, self._replay)})
        Block.__setstate__(twin, copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _require_editable(self) -> NoReturn:
        _refuse("trained, edited, saved or exported")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        moved = fn(self._anchor)
        return (
            self
            if (moved.device, moved.dtype) == (self._anchor.device, self._anchor.dtype)
            else _refuse("moved or cast")
        )

    def _record(self, values: Sequence[Tensor]) -> None:
        """Other sizes, and graphs that must wait for the device, launch their kernels one by one."""
        with suppress(RuntimeError), torch.no_grad():
            self._replay = Replay(partial(self._run, self), values)

    def _forward(self) -> Callable[..., Any]:
        return FrozenModule._compute

    def _compute(self, *values: Any) -> Any:
        if torch.is_grad_enabled():
            if any(getattr(value, "requires_grad", False) for value in values):
                _refuse("differentiated (an input requires a gradient)")
            with torch.no_grad():
                return self._compute(*values)
        results = self._replay(values) if self._replay and self._replay.fits(values) else self._run(self, *values)
        results = [self._handed_over(result) if isinstance(result, Tensor) else result for result in results]
        return results[0] if len(results) == 1 else results

    def _handed_over(self, result: Tensor) -> Tensor:
        """An output is contiguous, and the caller may write to it."""
        result = result.contiguous()
        return result.clone() if self._memory and result.untyped_storage().data_ptr() in self._memory else result

    def _hold(self, members: dict[int, Member], copies: dict[int, Any], counts: Counter[str], arg: Any) -> Any:
        """Objects become plain attributes, and modules their `forward`: looking up and calling a submodule is slow."""
        if arg is None or arg is ... or isinstance(arg, Var | int | float | str | torch.dtype):
            return arg
        if id(arg) not in members:
            held: Any
            if isinstance(arg, Tensor):
                self._constants.append(held := arg.detach().clone())
            elif isinstance(arg, nn.Module):
                module = copy.deepcopy(arg, copies).requires_grad_(False)
                held = module.forward if is_plain(module) else _Foreign(module)
            else:
                held = copy.deepcopy(arg, copies)
            stem = snake_case(getattr(arg, "__name__", type(arg).__name__))
            counts[stem] += 1
            members[id(arg)] = Member((f"{stem}_{counts[stem]}",))
            vars(self)[members[id(arg)].path[0]] = held
        return members[id(arg)]


class _Foreign:
    """A user's module gets its tensors in the usual layout."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, *args: Any) -> Any:
        return self.module(*(arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args))


def _refuse(what: str) -> NoReturn:
    raise IRError(f"an optimized module is frozen and cannot be {what}. Use the module that it came from.")
