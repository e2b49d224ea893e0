"""Timing contenders in turns, since other load comes and goes."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

PAUSE = 0.03  # seconds for the last contender's threads to stop spinning
TURN = 0.15  # seconds for which a contender is timed in each round


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(contenders: dict[str, Callable[[], float]], base: str, rounds: int) -> tuple[float, dict[str, float]]:
    """The milliseconds of `base`, and each contender's time relative to it in the same round. All are medians."""
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(PAUSE)
            end, times = time.perf_counter() + TURN, [contender()]
            while time.perf_counter() < end:
                times.append(contender())
            turns[name].append(median(times))
    ratios = {name: median(a / b for a, b in zip(times, turns[base], strict=True)) for name, times in turns.items()}
    return 1e3 * median(turns[base]), ratios


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)), "", sep="\n")
