"""The torch calls that one of our modules makes, for a module whose branches are settled once it is built."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ovtorch.program.nodes import Call, Var, call, map_leaves
from ovtorch.source.parts import frozen

_OPERATORS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "eq": operator.eq,
    "and": operator.and_, "or": operator.or_, "lshift": operator.lshift, "rshift": operator.rshift,
    "getitem": operator.getitem,
}  # fmt: skip


class Recorder(TorchFunctionMode):
    """Records the calls that give tensors. It leaves out those that change nothing, and repeated ones.

    Attributes:
        known: what stands for each tensor, by its id. The caller enters the inputs.
    """

    def __init__(self, known: dict[Tensor, Any]) -> None:
        super().__init__()
        self.known, self.calls = known, list[Call]()
        self._earlier: dict[Any, tuple[Var, ...]] = {}
        self._paused = False

    def as_one_call(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """`function`, recorded by its name instead of step by step."""

        def recorded(*args: Any, **kwargs: Any) -> Tensor:
            self._paused = True
            result = function(*args, **kwargs)
            self._paused = False
            self._record(call(function, *args, **kwargs), [result])
            return result

        return recorded

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, Tensor)]
        if self._paused or not tensors:
            return result
        name = func.__name__
        is_same = result is args[0] and not name.endswith("_")
        if is_same or (func is Tensor.reshape and result.shape == args[0].shape):
            self.known[result] = self.known[args[0]]
        elif name == "__get__":
            self._record(call(getattr, args[0], func.__self__.__name__), tensors)
        else:
            self._record(Call(func if kwargs else _OPERATORS.get(name.strip("_"), func), args, kwargs or {}), tensors)
        return result

    def _record(self, made: Call, results: list[Tensor]) -> None:
        made = map_leaves(made, self._argument)
        if (key := frozen(made)) not in self._earlier:
            self._earlier[key] = tuple(Var() for _ in results)
            self.calls.append(Call(made.target, made.args, made.kwargs, self._earlier[key], unpacks=len(results) > 1))
        self.known.update(zip(results, self._earlier[key], strict=True))

    def _argument(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.device):
            return call(getattr, next(iter(self.known.values())), "device")
        return self.known[leaf] if isinstance(leaf, Tensor) else tuple(leaf) if isinstance(leaf, torch.Size) else leaf
