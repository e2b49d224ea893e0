"""When an export fails: which layer is the cause, and where to cut the graph so that the rest exports."""

import re
import shlex
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from torch import Tensor, fx
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, PendingUnbackedSymbolNotFound

from ovtorch.graph.edits.cut import cut
from ovtorch.graph.query import GraphView, names_in
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.nn.block import blocks_in, layers_in_frame, layers_on_line
from ovtorch.nn.introspection import blueprint_of, has_state, sites_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot
from ovtorch.ops.base import Op

T = TypeVar("T")
_MAX_CUTS = 8  # each costs an export
# What torch raises when traced code asks for a tensor's values, which it doesn't have.
_NEEDS_VALUES = (
    DataDependentOutputException,
    DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
    PendingUnbackedSymbolNotFound,
)


class ExportError(IRError):
    """torch or onnxruntime cannot handle a model, because of `layer` if that is known."""

    def __init__(self, problem: str, layer: Node | None = None) -> None:
        super().__init__(f"cannot export {layer.label if layer else 'the model'}: {problem}")
        self.problem, self.layer = problem, layer

    @classmethod
    def from_failure(cls, error: BaseException, model: IRModule, tool: str, *, tracing: bool = False) -> "ExportError":
        """Finds the layer in the tracebacks: one that was being traced, or the origin of a traced node.

        Raises the cause itself if that is the machine's fault and not the model's, such as a full disk.
        """
        layer = _layer_in_traceback(error, model)
        while error.__cause__:
            error = error.__cause__
            layer = _layer_in_traceback(error, model) or layer
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise error
        op = blueprint_of(model).view.op_class(layer) if layer and tracing else Op
        if isinstance(error, _NEEDS_VALUES) or op.data_dependent or op.selects_boxes:
            return cls(f"what it does depends on the values of its inputs, which {tool} cannot follow.", layer)
        return cls(f"{tool} says: {gist(error)[:300]}.", layer)


def convert_or_suggest_cut(
    convert: Callable[[IRModule, Sequence[Tensor]], T], model: IRModule, values: Sequence[Tensor]
) -> T:
    """`convert(model, values)`. If it fails at a layer, the error names a cut on which `convert` has worked."""
    try:
        return convert(model, values)
    except ExportError as error:
        failure = error
    graph, layer = blueprint_of(model).graph, failure.layer
    blocked: set[int] = set()
    for _ in range(_MAX_CUTS):
        if layer is None or layer.id in blocked or layer.id not in graph.nodes:
            break
        blocked.add(layer.id)
        if not (names := _names(graph, _tensors_before(blueprint_of(model).view, blocked))):
            break
        try:
            part = _cut(model, names)
            kept = {spec.name for spec in part.inputs}
            convert(part, [value for spec, value in zip(model.inputs, values, strict=True) if spec.name in kept])
        except IRError as error:
            layer = error.layer if isinstance(error, ExportError) else None
        else:
            raise IRError(
                f"{failure} The part before it exports: {_cut_instructions(outputs=names)}"
            ) from failure.__cause__
    raise IRError(
        f"{failure} No cut before it was found that exports. "
        "Use the loaded model itself, which torch.compile takes without fullgraph=True."
    ) from failure.__cause__


def refuse_state(model: IRModule) -> None:
    """An exported model keeps nothing between calls, so the state has to become inputs and outputs."""
    if not has_state(model):
        return
    graph = blueprint_of(model).graph
    first = next(node for node in graph.walk() if node.type in ("ReadValue", "Assign"))
    variables = {node.attrs["variable_id"] for node in graph.walk() if node.type in ("ReadValue", "Assign")}
    problem = f"cannot export {first.label}: it keeps state between calls, which an exported model cannot."
    reads = {node.attrs["variable_id"]: Value(node.id) for node in graph if node.type == "ReadValue"}
    writes = {node.attrs["variable_id"]: node.inputs[0] for node in graph if node.type == "Assign"}
    if len(reads) != len(variables) or reads.keys() != writes.keys():
        raise IRError(f"{problem} Convert the model again without state.")
    ends = dict.fromkeys([*(node.inputs[0] for node in graph.results), *map(writes.__getitem__, reads)])
    raise IRError(
        f"{problem} Make the state an input and an output, and pass it from call to call yourself: "
        + _cut_instructions(inputs=_names(graph, reads.values()), outputs=_names(graph, ends))
    )


def layer_of(model: IRModule, module_paths: Iterable[str], stack_trace: str) -> Node | None:
    """The layer behind a traced node, from the modules that it was made in, outermost first."""
    blocks = dict(blocks_in(model))
    calls = {site.path: site.nodes[0] for site in sites_of(model) if not site.is_inline}
    paths = ["", *module_paths]
    if layer := next((calls[path] for path in paths if path in calls and path not in blocks), None):
        return layer
    lines = re.findall(r'"(<ovtorch \w+>)", line (\d+)', stack_trace)
    block = [blocks[path] for path in paths if path in blocks][-1]
    layers = layers_on_line(block, lines[-1][0], int(lines[-1][1])) if lines else []
    return layers[0] if layers else None


def _layer_in_traceback(error: BaseException, model: IRModule) -> Node | None:
    on_line: Sequence[Node] = ()
    layer = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self")
        if (layers := layers_in_frame(frame, line)) is not None:
            on_line, layer = layers, layers[0] if layers else layer
        elif isinstance(owner, Op):  # the outermost, as a cut can't reach into a body
            return next((node for node in on_line if node.type == owner.op_type), layer)
        elif not on_line and isinstance(node := frame.f_locals.get("node", frame.f_locals.get("n")), fx.Node):
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            layer = layer_of(model, paths, node.meta.get("stack_trace") or "") or layer
    return layer


def _tensors_before(view: GraphView, blocked: set[int]) -> list[Value]:
    """The outputs that need no blocked layer, and the tensors from which the others would be computed."""
    graph, lost = view.graph, set(blocked)
    for node in graph.in_order():
        if any(value.node in lost for value in node.inputs):
            lost.add(node.id)
    computed = view.activations - lost - {node.id for node in graph.parameters}
    readers = [node for node in graph if node.id in lost or node.type == "Result"]
    return list(dict.fromkeys(value for node in readers for value in node.inputs if value.node in computed))


def _names(graph: Graph, values: Iterable[Value]) -> list[str]:
    """A name for each tensor that has one: its own if possible, and else its layer's."""
    known, names = names_in(graph), []
    for value in values:
        layer = graph.producer(value).name
        choices = (*sorted(graph.port(value).names), layer, f"{layer}.{value.port}")
        names += [name for name in choices if known.get(name) == [value]][:1]
    return names


def _cut(model: IRModule, outputs: list[str]) -> IRModule:
    return rebuild(model, cut(snapshot(model), None, outputs))


def _cut_instructions(**cuts: list[str]) -> str:
    arguments = ", ".join(f"{side}={names!r}" for side, names in cuts.items())
    options = shlex.join(word for side, names in cuts.items() for name in names for word in (f"--{side}", name))
    return f"load it with {arguments}, or give the command {options}"
