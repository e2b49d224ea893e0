"""A report as one self-contained HTML page."""

import math
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ovtorch.ir.errors import plain

_LOWEST, _HIGHEST = -9, 1  # the chart's range, in powers of ten
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 950, 10, 230


def page_template(path: str, **filters: Callable[..., Any]) -> Template:
    """`path` is within the package. Whatever the template prints stays text."""
    loader = PackageLoader("ovtorch", "")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, finalize=plain, trim_blocks=True
    )
    environment.filters |= filters
    return environment.get_template(path)


def figure(number: float) -> str:
    return "0" if number == 0 else f"{number:.1e}" if math.isfinite(number) else "-"


def render(report: Any, state_of: Callable[[Any], str]) -> str:
    """Fill `page.html` from the attributes of a report. `state_of` gives the word for the result of a row."""

    def x(depth: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (depth + 0.5) / len(report.layers), 1)

    def y(error: float) -> float:
        power = min(max(math.log10(error), _LOWEST), _HIGHEST) if error > 0 else _LOWEST
        return round(_BOTTOM - (_BOTTOM - _TOP) * (power - _LOWEST) / (_HIGHEST - _LOWEST), 1)

    template = page_template("verify/page.html", figure=figure, sortable=lambda number: min(number, 1e300))
    powers = range(_LOWEST, _HIGHEST + 1, 2)
    return template.render(report=report, state_of=state_of, x=x, y=y, left=_LEFT, right=_RIGHT, powers=powers)
