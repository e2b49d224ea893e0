"""How a model reads: its `repr`, and the listing of its code."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
from torch import nn

from ovtorch.build.steps import Step
from ovtorch.ops.attention import ScaledDotProductAttention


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


def shorten_numbers(step: Step) -> None:
    """Files write an epsilon of 1e-12 as 9.999999960041972e-13, and attention scales likewise."""
    if isinstance(eps := getattr(step.module, "eps", None), float):
        vars(step.module)["eps"] = _shortest(eps)
    if isinstance(step.module, ScaledDotProductAttention):
        step.args = [_shortest(arg) if isinstance(arg, float) else arg for arg in step.args]


def _shortest(number: float) -> float:
    """The number with the fewest digits that is the same f32."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return float(str(single)) if float(single) == number else number


def listing(source: str, blocks: Iterable[tuple[str, Any]]) -> str:
    """`source`, and then a class for each distinct block among these, which come with their paths."""
    paths: dict[tuple[str, str], list[str]] = {}
    for path, block in blocks:
        paths.setdefault((block._get_name(), block._source), []).append(path)
    variants: defaultdict[str, int] = defaultdict(int)
    first_with: dict[str, str] = {}
    classes = []
    for (title, code), where in paths.items():
        variants[title] += 1
        name = f"{title}_{variants[title]}" if variants[title] > 1 else title
        comment = f"  # {where[0]}{f' and {len(where) - 1} more' * (len(where) > 1)}"
        if (base := first_with.setdefault(code, name)) != name and code.count("\n") > 2:
            classes.append(f"class {name}({base}): ...{comment}\n")
        else:
            classes.append(f"class {name}:{comment}\n{textwrap.indent(code, '    ')}")
    return "\n\n".join([source, *classes])
