"""How a model reads: its `repr`, and the listing of its code."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from torch import nn


def compact_repr(module: nn.Module) -> str:
    """Torch's `repr`, with each run of equal numbered children shown once, as ModuleList does."""
    children = [(name, repr(child)) for name, child in module._modules.items()]
    lines = []
    for (_, text), run in groupby(enumerate(children), _run_key):
        names = [name for _, (name, _) in run]
        lines.append(f"({names[0]}-{names[-1]}): {len(names)} x {text}" if names[1:] else f"({names[0]}): {text}")
    body = textwrap.indent("\n".join(lines), "  ")
    return f"{module._get_name()}(\n{body}\n)" if lines else f"{module._get_name()}()"


def _run_key(entry: tuple[int, tuple[str, str]]) -> tuple[int | str, str]:
    position, (name, text) = entry
    return int(name) - position if name.isdigit() else name, text


def listing(source: str, blocks: Iterable[tuple[str, str, str]]) -> str:
    """`source`, and then a class for each distinct block. Each block comes as its path, its title and its code."""
    paths: dict[tuple[str, str], list[str]] = {}
    for path, title, code in blocks:
        paths.setdefault((title, code), []).append(path)
    variants: defaultdict[str, int] = defaultdict(int)
    first_with: dict[str, str] = {}
    classes = []
    for (title, code), where in paths.items():
        variants[title] += 1
        name = f"{title}_{variants[title]}" if variants[title] > 1 else title
        comment = f"  # {where[0]} and {len(where) - 1} more" if where[1:] else f"  # {where[0]}"
        if (base := first_with.setdefault(code, name)) != name and code.count("\n") > 2:
            classes.append(f"class {name}({base}): ...{comment}\n")
        else:
            classes.append(f"class {name}:{comment}\n{textwrap.indent(code, '    ')}")
    return "\n\n".join([source, *classes])
