"""Recording what a module computes, and refusing what a record would get wrong."""

import builtins
import math
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.overrides import TorchFunctionMode

from ovtorch.ir.errors import IRError, gist

ROOT = "model"  # where a `Traced` holds its module, and so how the converter's names start

_SIZES = ("aten::size", "aten::numel")
_INTO_PYTHON = (Tensor.__bool__, Tensor.__int__, Tensor.__index__, Tensor.__float__, Tensor.numpy, Tensor.__array__)
_READ_DATA, _READ_TRANSPOSE = Tensor.data.__get__, Tensor.mT.__get__  # type: ignore[attr-defined]
# `math.floor` and its kin would make plain numbers of traced sizes.
_ROUNDINGS = {math.floor: Tensor.floor, math.ceil: Tensor.ceil, math.trunc: Tensor.trunc}
_EXTREMES = {torch.sym_max: torch.maximum, torch.sym_min: torch.minimum, max: torch.maximum, min: torch.minimum}


class ConversionError(IRError):
    """A module can't become IR. `path` is that of the module at fault."""

    def __init__(self, path: str, module: nn.Module, problem: str) -> None:
        super().__init__(f"cannot convert {repr(path) if path else 'the model'} ({module._get_name()}): {problem}")


class Traced(nn.Module):
    """A module and a way to call it that takes tensors by position and returns a tuple of them."""

    def __init__(self, module: nn.Module, call: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.add_module(ROOT, module)
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(*inputs))


def trace(model: nn.Module, part: Traced, inputs: Sequence[Tensor]) -> torch.jit.ScriptModule:
    """The record of one call of `part`, which is `model` or something inside it."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # the tracer warns of every size that is compared
        for function, method in _ROUNDINGS.items():
            name = f"__{function.__name__}__"
            stack.enter_context(patch.object(Tensor, name, lambda x, method=method: method(x).long(), create=True))
        for name, builtin in (("max", max), ("min", min)):
            stack.enter_context(patch.object(builtins, name, partial(_extreme, builtin)))
        # The tracer would read every property of every module, in search of further methods to compile.
        stack.enter_context(patch.object(torch._jit_internal, "module_has_exports", lambda module: False))
        guard = _Guard(model)
        for hooks in _hook_tables(model):
            stack.enter_context(patch.dict(hooks, {key: partial(guard.run_hook, hook) for key, hook in hooks.items()}))
        stack.enter_context(patch.object(part, "call", partial(guard.run, part.call)))
        with blaming(model, "it can't be traced"):
            traced = torch.jit.trace(part, tuple(map(Tensor.clone, inputs)), check_trace=False, strict=False)
    if guard.readers:
        raise ConversionError(
            *guard.readers[0],
            "its Python code reads the values of a tensor, as `if x.sum() > 0` does, and the file would hold only "
            "what followed from one example. Use tensor functions there, such as torch.where.",
        )
    return traced


@contextmanager
def blaming(model: nn.Module, problem: str) -> Iterator[None]:
    """Turn an error from the model's code into one that names the module."""
    try:
        yield
    except (ConversionError, MemoryError):
        raise
    except Exception as error:
        first: BaseException = error
        while isinstance(first, IRError) and first.__cause__:
            first = first.__cause__
        frames = [frame for frame, _ in traceback.walk_tb(first.__traceback__)]
        raise ConversionError(*_innermost(model, frames[::-1]), f"{problem}: {gist(first)}.") from error


def _innermost(model: nn.Module, frames: Iterable[FrameType]) -> tuple[str, nn.Module]:
    paths = {id(module): (path, module) for path, module in model.named_modules()}
    owners = (id(frame.f_locals.get("self")) for frame in frames)
    return next((paths[owner] for owner in owners if owner in paths), ("", model))


@contextmanager
def with_own_hooks(model: nn.Module) -> Iterator[None]:
    """Inside the block, global hooks are on the model's modules alone. They would change what it is compared with."""
    before, after = dict(all_modules._global_forward_pre_hooks), dict(all_modules._global_forward_hooks)
    with ExitStack() as stack:
        for module in model.modules():
            for hook in reversed(before.values()):
                stack.enter_context(module.register_forward_pre_hook(hook, prepend=True))
            for key, hook in reversed(after.items()):
                with_kwargs = key in all_modules._global_forward_hooks_with_kwargs
                stack.enter_context(module.register_forward_hook(hook, prepend=True, with_kwargs=with_kwargs))
        for hooks in (all_modules._global_forward_pre_hooks, all_modules._global_forward_hooks):
            stack.enter_context(patch.dict(hooks, clear=True))
        yield


def _hook_tables(model: nn.Module) -> Iterator[dict[int, Any]]:
    for module in model.modules():
        yield from filter(None, (module._forward_pre_hooks, module._forward_hooks))


class _Guard(TorchFunctionMode):
    """The tracer sees only tensors. This keeps numbers in tensors where it can, and notes where one gets away."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.readers: list[tuple[str, nn.Module]] = []
        self._inputs: set[int] = set()

    def run(self, call: Callable[..., Any], *inputs: Tensor) -> Any:
        self._inputs = {_recorded(x).unique() for x in inputs}
        with self:
            return call(*inputs)

    def run_hook(self, hook: Callable[..., Any], *args: Any) -> Any:
        """A hook that returns nothing may look at whatever it likes."""
        count = len(self.readers)
        if (result := hook(*args)) is None:
            del self.readers[count:]
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.jit.is_tracing():
            return func(*args, **(kwargs or {}))
        if func == _READ_TRANSPOSE:  # the converter lacks it
            return args[0].transpose(-2, -1)
        if func in _EXTREMES:
            return _extreme(func, *args)
        if func in (Tensor.item, Tensor.tolist, _READ_DATA) and self._varies(args[0], sizes=True):
            return (
                args[0].reshape(()) if func is Tensor.item else _listed(args[0]) if func is Tensor.tolist else args[0]
            )
        if func in _INTO_PYTHON and self._varies(args[0], sizes=False):
            self.readers.append(_innermost(self.model, (frame for frame, _ in traceback.walk_stack(None))))
        return func(*args, **(kwargs or {}))

    def _varies(self, tensor: Tensor, *, sizes: bool) -> bool:
        """Whether a tensor follows from the values of the inputs or, with `sizes`, from their sizes."""
        seen, pending = set(), [_recorded(tensor)]
        while pending:
            value = pending.pop()
            if value.unique() in self._inputs:
                return True
            if value.unique() not in seen and (sizes or value.node().kind() not in _SIZES):
                seen.add(value.unique())
                pending += value.node().inputs()
        return False


def _extreme(function: Any, *args: Any, **kwargs: Any) -> Any:
    """`max` or `min`, which would compare traced sizes once and for all."""
    sizes = [x for x in args if isinstance(x, Tensor)]
    if len(args) == 2 and sizes and not kwargs and torch.jit.is_tracing() and not any(x.ndim for x in sizes):
        return _EXTREMES[function](*(x if isinstance(x, Tensor) else torch.tensor(x) for x in args))
    return function(*args, **kwargs)


def _recorded(tensor: Tensor) -> Any:
    """The tensor's value in the graph that is being traced."""
    return torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]


def _listed(tensor: Tensor) -> Any:
    return [_listed(tensor[index]) for index in range(len(tensor))] if tensor.ndim else tensor
