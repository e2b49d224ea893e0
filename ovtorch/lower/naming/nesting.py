"""Placed calls as a tree of blocks, each of which can run in one piece.

With one flat forward, a block's hooks would never fire, and it could be neither checkpointed nor sharded.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ovtorch.ir.ordering import cyclic_groups, topological_order
from ovtorch.lower.naming.scopes import Placed
from ovtorch.lower.specs import layer_tensors
from ovtorch.program.nodes import Path, Var

_CAREFUL_ROUNDS = 8  # that dissolve one tangled block each; after these all go at once, which bounds the time


@dataclass(eq=False)
class Routine:
    """What one block's forward does."""

    scope: Path
    items: list["Placed | Routine"]
    reads: Sequence[Var]
    outputs: Sequence[Var]


def nest(calls: list[Placed], inputs: Sequence[Var], results: Sequence[Var]) -> Routine:
    """The routine of the whole graph. `calls` are in execution order."""
    return Routine((), _arrange((), calls, set(results)), inputs, results)


def _arrange(scope: Path, calls: list[Placed], wanted: set[Var]) -> list[Placed | Routine]:
    """The items of the block at `scope`, in execution order. `wanted` holds what is read outside it."""
    units, order = _untangle(scope, calls)
    home = {call: unit for unit, members in units.items() for call in members}
    makers = {output: call for call in calls for output in call.outputs}
    crossing = wanted | {v for call in calls for v in call.reads if v in makers and home[makers[v]] != home[call]}
    items: list[Placed | Routine] = []
    for unit in order:
        if isinstance(unit, Placed):
            items.append(unit)
            continue
        made = [output for call in units[unit] for output in call.outputs]
        own = set(made)
        reads = list(dict.fromkeys(var for call in units[unit] for var in call.reads if var not in own))
        # The features come first among the arguments, and first among the results, where hooks look for them.
        outputs = sorted((var for var in reversed(made) if var in crossing), key=lambda var: var.host)
        inner = _arrange(unit, units[unit], set(outputs))
        items.append(Routine(unit, inner, sorted(reads, key=lambda var: var.host), outputs))
    return items


def _untangle(scope: Path, calls: list[Placed]) -> tuple[dict[Placed | Path, list[Placed]], list[Placed | Path]]:
    """Group calls by the child block that runs them, such that no child needs a value that depends on its own.

    A child that can't be cut out, such as one that is called twice, keeps its modules but gets no forward.
    """
    makers = {output: call for call in calls for output in call.outputs}
    edges = [(makers[var], call) for call in calls for var in call.reads if var in makers]
    dissolved: set[Path] = set()
    rounds = 0
    while True:
        home = {call: _unit(call, scope, dissolved) for call in calls}
        units: defaultdict[Placed | Path, list[Placed]] = defaultdict(list)
        for call in calls:
            units[home[call]].append(call)
        if len(units) == len(calls):
            return units, list(units)
        flow = [(home[a], home[b]) for a, b in edges if home[a] != home[b]]
        if order := topological_order(list(units), flow):
            return units, order
        rounds += 1
        for tangle in cyclic_groups(units, flow):
            children = sorted((u for u in tangle if isinstance(u, tuple)), key=lambda u: (len(units[u]), u))
            loose = [unit for unit in tangle if isinstance(unit, Placed)]
            if len(children) == 1 and not any("weight" in layer_tensors(item.call) or item.name for item in loose):
                for call in loose:
                    call.scope = children[0]
            else:
                dissolved.update(children[:1] if rounds <= _CAREFUL_ROUNDS else children)


def _unit(call: Placed, scope: Path, dissolved: set[Path]) -> Placed | Path:
    prefixes = (call.scope[:depth] for depth in range(len(scope) + 1, len(call.scope) + 1))
    return next((prefix for prefix in prefixes if prefix not in dissolved), call)
