"""How a segment stores its values: which stay codes, and which are written straight into a concatenation."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ovtorch.freezing.flat import Flat
from ovtorch.freezing.moves import is_split, parts_of
from ovtorch.kernels.frozen.base import Grid
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.program.nodes import Call, Var

_NARROW = 16  # channels. Fewer fill the vectors only in a tensor of their own, and torch is faster on their planes.


class Home(NamedTuple):
    """The channels of a concatenation that a value fills."""

    whole: Var
    channels: slice
    total: int


class Memory(NamedTuple):
    grids: dict[Var, Grid]  # of the values that stay codes
    homes: dict[Var, Home]
    widths: dict[Var, list[int]]  # for each concatenation of channels, those of its parts
    planar: set[Var]  # the outputs that are contiguous
    ranks: dict[Var, int]  # of the results of kernels that count their channel axis from the front


def memory_of(flat: Flat, calls: Sequence[Call], outputs: Collection[Var], grids: dict[Var, Grid]) -> Memory:
    coded: dict[Var, Grid] = {}
    for each in reversed(calls):
        if isinstance(each.target, NativeKernel) or any(var in coded for var in each.outputs):
            coded |= {var: grids[var] for var in each.reads if var in grids and var not in outputs}
    examples, makers = flat.examples, {var: each for each in calls for var in each.outputs}
    homes, widths = dict[Var, Home](), dict[Var, list[int]]()
    for each in calls:
        parts, whole = parts_of(each), each.outputs[0]
        if not parts or examples[whole].ndim != 4 or each.args[1] % 4 != 1 or not examples.keys() >= set(parts):
            continue
        widths[whole] = [examples[part].size(1) for part in parts]
        for index in range(len(parts)):
            value = _unsplit(parts[index:], makers)
            start, width = sum(widths[whole][:index]), examples[value].size(1)
            if value not in outputs and coded.get(value) == coded.get(whole) and width >= _NARROW:
                homes.setdefault(value, Home(whole, slice(start, start + width), examples[whole].size(1)))
    images = (var for var in outputs if not var.host and examples[var].ndim == 4)
    narrow = {var for var in images if examples[var].size(1) < _NARROW < examples[var].size(2)}
    counting = (each.outputs[0] for each in calls if isinstance(each.target, NativeKernel) and each.target.axis != -1)
    return Memory(coded, homes, widths, narrow | set(flat.results), {var: examples[var].ndim for var in counting})


def _unsplit(parts: Sequence[Var], makers: dict[Var, Call]) -> Var:
    """The first part or, if the parts begin with all pieces of a split along the channels, what was split."""
    split = makers.get(parts[0])
    if split and is_split(split) and split.args[1] in (1, -3) and tuple(parts[: len(split.outputs)]) == split.outputs:
        return split.args[0]
    return parts[0]
