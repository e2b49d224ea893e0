"""Putting a part that was cut out, and perhaps trained, back into the whole graph."""

from dataclasses import replace

from ovtorch.graph.model_info import with_assumptions_of
from ovtorch.graph.query import names_in
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value


def graft(whole: Graph, part: Graph) -> Graph:
    """`whole` with the layers of `part` wherever it has their originals."""
    original, whole, part = whole, whole.copy(), part.copy()
    names, originals = names_in(whole), dict(whole.nodes)
    homes: dict[Value, Value] = {}  # from the values of `part` to their places in `whole`
    replacements: dict[Value, Value] = {}
    renamed: dict[str, Node] = {}
    returned = {node.inputs[0]: _counterpart(names, _output_names(part, node)) for node in part.results}
    for node in part.in_order():
        if node.type == "Parameter":
            homes[Value(node.id)] = _counterpart(names, (*node.outputs[0].names, node.name))
        elif node.type != "Result":
            twin, values = originals.get(node.id), node.values
            if twin and node.name == f"{twin.name}/WithoutBiases":  # its new bias has taken its name and its place
                renamed[twin.name] = twin
            twin = renamed.pop(node.name, twin)
            node.id, node.inputs = whole.add(node.key, node.name).id, [homes[value] for value in node.inputs]
            whole.nodes[node.id] = node
            homes.update(zip(values, node.values, strict=True))
            if twin and _is_same_layer(twin, node):
                replacements.update(zip(twin.values, node.values, strict=False))
    placed = set(replacements.values())
    replacements |= {place: homes[value] for value, place in returned.items() if homes[value] not in {place, *placed}}
    added = [node for node in whole if node.id not in originals]
    rewritten = {node.attrs["variable_id"] for node in added if node.type == "Assign"}
    for node in originals.values():
        if node.type == "Assign" and node.attrs["variable_id"] in rewritten:
            del whole.nodes[node.id]
    whole.redirect(replacements, keep=added)
    for old, new in replacements.items():
        port = originals[old.node].outputs[old.port]
        whole.producer(new).outputs[new.port] = replace(whole.port(new), names=port.names, extras=port.extras)
        originals[old.node].outputs[old.port] = replace(port, names=())
    whole.extras = part.extras
    whole.prune()
    return with_assumptions_of(original, whole)


def _is_same_layer(original: Node, node: Node) -> bool:
    """Edits keep a layer's id and name."""
    if original.constant and original.outputs[0].shape != node.outputs[0].shape:
        return False
    return node.name == original.name


def _output_names(graph: Graph, result: Node) -> tuple[str, ...]:
    value = result.inputs[0]
    return *(result.output_names or ()), *graph.port(value).names, graph.producer(value).name


def _counterpart(names: dict[str, list[Value]], known: tuple[str, ...]) -> Value:
    for name in known:
        if len(names.get(name, ())) == 1:
            return names[name][0]
    raise IRError(f"it has no tensor {known[0]!r}. Pass the file that the model was cut from.")
