"""Metrics as the terminal shows them."""

from collections.abc import Mapping, Sequence

_PERCENTAGES = ("accuracy", "rank1", "rank5", "cer", "wer", "exact_match")


def metric_name(name: str) -> str:
    metric, *output = name.split("/", 1)
    return " of ".join([metric.replace("map50_95", "map50-95").replace("_", " "), *output])


def shown(name: str, value: float) -> str:
    return f"{value:.1%}" if name.partition("/")[0] in _PERCENTAGES else f"{value:.4f}"


def with_interval(name: str, metrics: Mapping[str, float], intervals: Mapping[str, Sequence[float]]) -> tuple[str, str]:
    """Two cells of a table."""
    return shown(name, metrics[name]), " to ".join(shown(name, end) for end in intervals.get(name, ()))
