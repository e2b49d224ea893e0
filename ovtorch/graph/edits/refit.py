"""Putting a part back into its graph after it got other input sizes or a new head."""

from ovtorch.graph.edits.graft import graft
from ovtorch.graph.edits.input_shapes import set_input_shapes
from ovtorch.graph.edits.probe import ProbeError, can_probe
from ovtorch.graph.edits.resize import propagate_sizes
from ovtorch.graph.query import names_in
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Value
from ovtorch.ir.types import Shape
from ovtorch.ops.registry import Registry


def refit(whole: Graph, part: Graph, registry: Registry) -> Graph:
    """`whole` with `part` grafted in. The part gets its old input sizes back, and the rest follows its new head."""
    graph = graft(whole, part)  # which refuses a part of another model
    shapes = {name: whole.port(values[0]).shape for name, values in names_in(whole).items() if len(values) == 1}
    old_inputs = {
        node.name: shapes[node.name]
        for node in part.parameters
        if _changed_axes(shapes.get(node.name, ()), node.outputs[0].shape)
    }
    if old_inputs:
        graph = graft(whole, part := set_input_shapes(part, registry, old_inputs))
    if not can_probe(graph, registry):
        return graph
    outputs, old_channels = {result.inputs[0] for result in part.results}, dict[Value, tuple[int, int]]()
    part_names, names = names_in(part), names_in(graph)
    for name in (name for name in shapes if outputs.intersection(part_names.get(name, ())) and name in names):
        for value in names[name]:
            if changes := _changed_axes(shapes[name], graph.port(value).shape):
                old_channels[value] = changes[0]
    try:
        return propagate_sizes(graph, registry, old_channels=old_channels)
    except ProbeError as error:
        raise IRError(f"the model no longer fits this IR: {error} Save it without into=.") from None


def _changed_axes(old: Shape, new: Shape) -> list[tuple[int, int]]:
    """The axes that have another fixed size now, each with its old one."""
    pairs = enumerate(zip(old, new, strict=True)) if len(old) == len(new) else ()
    return [(axis, was) for axis, (was, now) in pairs if was and now and was != now]
