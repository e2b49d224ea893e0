"""What a task shows about a whole evaluation, as numbers. The page that `ovtorch eval` writes draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Confusion:
    """How often each actual class, a row, was taken for each class, a column."""

    labels: Sequence[str]
    counts: Tensor


@dataclass(frozen=True)
class Plot:
    """Each series is a pair of x and y values. With `joined` they are curves, and else points beside a diagonal."""

    title: str
    x: str
    y: str
    series: Mapping[str, tuple[Tensor, Tensor]]
    joined: bool = True


Chart = Confusion | Plot
