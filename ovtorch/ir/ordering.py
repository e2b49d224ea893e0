"""The order in which things that depend on each other can run."""

import heapq
from collections.abc import Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def topological_order(items: Sequence[_Item], edges: Iterable[tuple[_Item, _Item]]) -> list[_Item] | None:
    """Of the items that are ready, the earliest always comes next. None if the edges form a cycle."""
    position = {item: index for index, item in enumerate(items)}
    sorter = TopologicalSorter(dict.fromkeys(position.values(), ()))
    for source, target in edges:
        sorter.add(position[target], position[source])
    try:
        sorter.prepare()
    except CycleError:
        return None
    order: list[_Item] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        sorter.done(index := heapq.heappop(ready))
        order.append(items[index])
    return order


def cyclic_groups(items: Iterable[_Item], edges: Iterable[tuple[_Item, _Item]]) -> list[set[_Item]]:
    """The strongly connected components that hold a cycle."""
    import networkx as nx  # few files get here, and the import is a fifth of what ovtorch adds to torch's

    flow: nx.DiGraph[_Item] = nx.DiGraph()
    flow.add_nodes_from(items)
    flow.add_edges_from(edges)
    loops = set(nx.nodes_with_selfloops(flow))
    return [group for group in nx.strongly_connected_components(flow) if len(group) > 1 or group <= loops]
