"""Steps with scopes as a tree of routines, each of which can run in one piece."""

from collections import defaultdict
from dataclasses import dataclass

import networkx as nx

from ovtorch.build.steps import Path, Step, Var

_CAREFUL_ROUNDS = 8


@dataclass(eq=False)
class Routine:
    """What one block's forward does."""

    scope: Path
    items: list["Step | Routine"]
    reads: list[Var]
    outputs: list[Var]


def nest(steps: list[Step], inputs: list[Var], results: list[Var]) -> Routine:
    """The routine of the whole graph. `steps` are in execution order."""
    return Routine((), _arrange((), steps, set(results)), inputs, results)


def _arrange(scope: Path, steps: list[Step], wanted: set[Var]) -> list[Step | Routine]:
    """The items of the block at `scope`, in execution order. `wanted` holds what is read outside it."""
    units, order = _untangle(scope, steps)
    home = {step: unit for unit, members in units.items() for step in members}
    makers = {output: step for step in steps for output in step.outputs}
    crossing = wanted | {v for step in steps for v in step.reads if v in makers and home[makers[v]] != home[step]}
    items: list[Step | Routine] = []
    for unit in order:
        if isinstance(unit, Step):
            items.append(unit)
            continue
        made = [output for step in units[unit] for output in step.outputs]
        own = set(made)
        reads = list(dict.fromkeys(var for step in units[unit] for var in step.reads if var not in own))
        # The features come first among the arguments, and first among the results, where hooks look for them.
        outputs = sorted((var for var in reversed(made) if var in crossing), key=lambda var: var.host)
        inner = _arrange(unit, units[unit], set(outputs))
        items.append(Routine(unit, inner, sorted(reads, key=lambda var: var.host), outputs))
    return items


def _untangle(scope: Path, steps: list[Step]) -> tuple[dict[Step | Path, list[Step]], list[Step | Path]]:
    """Group steps by the child block that runs them, such that no child needs a value that depends on its own.

    A child that can't be cut out, such as one that is called twice, keeps its modules but gets no forward.
    """
    position = {step: index for index, step in enumerate(steps)}
    makers = {output: step for step in steps for output in step.outputs}
    edges = [(makers[var], step) for step in steps for var in step.reads if var in makers]
    dissolved: set[Path] = set()
    rounds = 0
    while True:
        home = {step: _unit(step, scope, dissolved) for step in steps}
        units: defaultdict[Step | Path, list[Step]] = defaultdict(list)
        for step in steps:
            units[home[step]].append(step)
        if len(units) == len(steps):
            return units, list(units)
        flow: nx.DiGraph[Step | Path] = nx.DiGraph()
        flow.add_nodes_from(units)
        flow.add_edges_from((home[a], home[b]) for a, b in edges if home[a] != home[b])
        tangles = [tangle for tangle in nx.strongly_connected_components(flow) if len(tangle) > 1]
        if not tangles:
            return units, list(nx.lexicographical_topological_sort(flow, key=lambda u: position[units[u][0]]))
        rounds += 1
        for tangle in tangles:
            children = sorted((u for u in tangle if isinstance(u, tuple)), key=lambda u: (len(units[u]), u))
            loose = [unit for unit in tangle if isinstance(unit, Step)]
            if len(children) == 1 and not any("weight" in step.weights or step.name for step in loose):
                for step in loose:
                    step.scope = children[0]
            else:
                dissolved.update(children[:1] if rounds <= _CAREFUL_ROUNDS else children)


def _unit(step: Step, scope: Path, dissolved: set[Path]) -> Step | Path:
    prefixes = (step.scope[:depth] for depth in range(len(scope) + 1, len(step.scope) + 1))
    return next((prefix for prefix in prefixes if prefix not in dissolved), step)
