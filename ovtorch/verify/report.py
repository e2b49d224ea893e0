"""What a check found, as records, text, JSON and HTML."""

import html
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ovtorch.ir.errors import plain
from ovtorch.verify.causes import Cause
from ovtorch.verify.layer_diff import LayerResult
from ovtorch.verify.outputs import OutputResult
from ovtorch.verify.page import figure, render

VERSION = 1
_SHOWN = 10  # rows of a long list in the terminal


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `ovtorch.check`. It is true if the outputs agree; print it to see why or why not."""

    ok: bool
    model: str
    reference: str
    samples: int
    outputs: Sequence[OutputResult] = ()
    layers: Sequence[LayerResult] = ()
    first_divergence: str | None = None  # the IR layer at fault, with `layers=True`
    causes: Sequence[Cause] = ()
    unmatched: dict[str, list[str]] = field(default_factory=dict)  # what has no partner, by side and kind
    notes: Sequence[str] = ()
    error: str | None = None  # why there was nothing to compare
    advice: str = ""
    costliest: Sequence[LayerResult] = ()  # of a quantized model against a float one, the layers that lose most

    def __bool__(self) -> bool:
        return self.ok

    @property
    def verdict(self) -> str:
        if self.error:
            return "Not checked"
        if self._differs_by_quantization:
            gap = max(output.relative_l2 for output in self.outputs)
            distance = f"{100 * gap:.2g}% apart" if gap < 0.99 else "far apart"
            return f"The outputs are {distance}, which quantization explains"
        return "The outputs agree" if self.ok else "The outputs differ"

    @property
    def _differs_by_quantization(self) -> bool:
        return any(cause.kind == "int8_rounding" for cause in self.causes)

    def _state(self, row: OutputResult | LayerResult) -> str:
        return "ok" if row.ok else "rounded" if self._differs_by_quantization else "differs"

    def to_dict(self) -> dict[str, Any]:
        """Plain data that JSON can hold. A figure that is not finite is None."""
        fields = asdict(self)
        for row in (*fields["layers"], *fields["costliest"]):
            row["ok"] = row["own"]["ok"]
        return {"version": VERSION, **_jsonable(fields)}

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        return render(self, self._state)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script out of the notebook.
        style = f"width: 100%; height: {900 if self.layers else 400}px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        console = Console(file=(text := io.StringIO()), width=120, color_system=None, force_jupyter=False)
        console.print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __rich_console__(self, console: Console, options: object) -> Iterator[RenderableType]:
        colour = "green" if self.ok else "yellow" if self._differs_by_quantization else "red"
        yield Text(self.verdict, style=f"bold {colour}")
        yield Text.assemble(("What to do: ", "bold"), plain(self.advice), "\n")
        yield _table(("", ""), [("model", self.model), ("reference", self.reference), ("samples", self.samples)])
        if self.outputs:
            yield ""
            headers = ("output", "", "max abs", "max rel", "rel L2", "cosine", "passing rtol")
            yield _table(headers, (_output_row(row, self._state(row)) for row in self.outputs))
        if self.costliest:
            yield "\nThe layers that lose most to quantization:"
            costs = ((row.module, row.name, figure(row.own.relative_l2)) for row in self.costliest)
            yield _table(("module", "layer", "own rel L2"), costs)
        elif self.layers:
            worst = sorted(self.layers, key=lambda row: row.own.severity, reverse=True)[:_SHOWN]
            yield f"\nOf {len(self.layers)} tensors, those with the largest own error, in order:"
            rows = (row for row in self.layers if row.name == self.first_divergence or row in worst)
            yield _table(("layer", "type", "", "own rel L2", "total rel L2"), map(_layer_row, rows))
        if remarks := list(self.remarks()):
            yield ""
            yield from (Text(plain(remark)) for remark in remarks)

    def remarks(self) -> Iterator[str]:
        """All findings that fit no table, as sentences."""
        yield from [self.error] if self.error else ()
        for output in self.outputs:
            yield from (f"Output {output.name!r}: {text}." for text in (output.problem, output.note) if text)
        yield from (cause.finding for cause in self.causes)
        for kind, names in self.unmatched.items():
            more = f" and {len(names) - _SHOWN // 2} more" if len(names) > _SHOWN // 2 else ""
            if shown := ", ".join(map(repr, names[: _SHOWN // 2])):
                yield f"{kind.replace('_', ' ').capitalize()} without a partner: {shown}{more}."
        yield from self.notes


def _output_row(row: OutputResult, state: str) -> Sequence[str]:
    errors = map(figure, (row.max_abs, row.max_rel, row.relative_l2))
    cosine = f"{row.cosine:.6f}" if math.isfinite(row.cosine) else "-"
    return row.name, state, *errors, cosine, figure(row.passing_rtol)


def _layer_row(row: LayerResult) -> Sequence[str]:
    return row.name, row.type, "ok" if row.ok else "differs", figure(row.own.relative_l2), figure(row.total.relative_l2)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, show_header=any(headers), header_style="dim", pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell), "red" if cell == "differs" else "") for cell in row))
    return table


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
