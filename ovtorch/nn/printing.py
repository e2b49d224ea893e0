"""How a model reads in `print`."""

import textwrap
from collections.abc import Mapping
from itertools import groupby

from torch import nn

from ovtorch.program.nodes import Path


def compact_repr(module: nn.Module, titles: Mapping[Path, str], path: Path = ()) -> str:
    """Torch's `repr`, with each run of equal numbered children shown once, as ModuleList does.

    `titles` has the class name to show for each of our own modules, by its path.
    """
    if path not in titles:
        return repr(module)
    children = [
        (name, compact_repr(child, titles, (*path, name)))
        for name, child in module._modules.items()
        if child is not None
    ]
    lines = []
    for (_, text), run in groupby(enumerate(children), _run_key):
        names = [name for _, (name, _) in run]
        lines.append(f"({names[0]}-{names[-1]}): {len(names)} x {text}" if names[1:] else f"({names[0]}): {text}")
    body = textwrap.indent("\n".join(lines), "  ")
    return f"{titles[path]}(\n{body}\n)" if lines else f"{titles[path]}()"


def _run_key(entry: tuple[int, tuple[str, str]]) -> tuple[int | str, str]:
    position, (name, text) = entry
    return int(name) - position if name.isdigit() else name, text
