"""What `torch.compile` needs from a class whose instances are different programs."""

from itertools import count
from types import FunctionType
from typing import Any

_numbers = count(1)


def with_own_forward(base: Any) -> Any:
    """A subclass of the same name, whose `forward` is a copy with its own code object.

    Dynamo keeps compiled graphs with the code object, and the sizes that it has seen under the code's name. With one
    `forward` for all, it would take each model for a recompilation of the first, and give up after eight.
    """
    code = base.forward.__code__.replace(co_name=f"forward_{next(_numbers)}")
    forward = FunctionType(code, base.forward.__globals__, "forward")
    return type(base.__name__, (base,), {"forward": forward, "__module__": base.__module__, "__doc__": base.__doc__})
