import random

import networkx as nx
import pytest

from ovtorch.ir.ordering import cyclic_groups, topological_order


@pytest.mark.parametrize("seed", range(5))
def test_the_order_is_the_lexicographical_one(seed):
    """Module names follow from it, so it must never change."""
    draw = random.Random(seed)
    hidden, items = draw.sample(range(40), 40), draw.sample(range(40), 40)
    edges = [tuple(sorted(draw.sample(items, 2), key=hidden.index)) for _ in range(70)]
    flow = nx.DiGraph(edges)
    flow.add_nodes_from(items)
    assert topological_order(items, edges) == list(nx.lexicographical_topological_sort(flow, key=items.index))


def test_cycles_have_no_order_and_are_named():
    edges = ["ab", "ba", "bc", "dd"]
    assert topological_order("abcde", edges) is None
    assert cyclic_groups("abcde", edges) == [{"a", "b"}, {"d"}]
