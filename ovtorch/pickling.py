"""The one function of ours that pickles name. It keeps its name and its module for good.

Everything else in a pickle is plain data, so the classes that it stands for are free to move and change.
"""

from pkgutil import resolve_name
from typing import Any

from ovtorch.ir.errors import IRError

FORMAT = 2
_MAKERS = {
    "model": "ovtorch.nn.module:blank_model",
    "part": "ovtorch.nn.pickle:restored_part",
    "outputs": "ovtorch.nn.outputs:make_outputs",
    "spec": "ovtorch.graph.interface:TensorSpec",
}


def reduce_as(kind: str, *data: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for an object that the maker of this kind builds from `data`."""
    return restore, (FORMAT, kind, *data)


def restore(version: int, kind: str, *data: Any) -> Any:
    if version > FORMAT:
        raise IRError(
            f"this was pickled in format {version} by a newer ovtorch, and this one reads up to {FORMAT}. "
            "Upgrade ovtorch to open it."
        )
    return resolve_name(_MAKERS[kind])(*data)
