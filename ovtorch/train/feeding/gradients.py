"""Why an output can't be trained."""

from collections import deque
from collections.abc import Sequence

from torch import Tensor, nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.nn.introspection import blueprint_of, tapped
from ovtorch.nn.module import IRModule
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.network import fixed_batch


def require_no_selection(model: nn.Module, outputs: list[int]) -> None:
    """For the losses that `finetune` chooses: no row of a detector's output stands for a fixed target.

    Some such layers pass a gradient to the boxes that they chose, but none to those that they missed.
    """
    if isinstance(model, IRModule):
        view = blueprint_of(model).view
        for output in outputs:
            above = view.graph.upstream([view.graph.results[output].id])
            if node := next((n for n in view.graph if n.id in above and view.op_class(n).selects_boxes), None):
                raise _stopped_by(node, model, output, node.inputs[:2])


def missing_gradient(model: nn.Module, batch: Batch, outputs: Sequence[int] = ()) -> IRError:
    """The error for a loss that reaches no parameter through these outputs, or through any."""
    if isinstance(model, IRModule):
        flowing: set[Value] = set()

        def record(node: Node, port: int, tensor: Tensor) -> Tensor:
            if getattr(tensor, "requires_grad", False):
                flowing.add(Value(node.id, port))
            return tensor

        batch = batch.first_rows(fixed_batch(model) or batch.rows)
        with tapped(model, record):
            model(*batch.args, **batch.kwargs)
        graph = blueprint_of(model).graph
        for output in outputs or range(len(model.outputs)):
            if node := _last_reader(graph, graph.results[output].inputs[0], flowing):
                return _stopped_by(node, model, output, [value for value in node.inputs if value in flowing])
    return IRError(
        "the loss depends on no trainable parameter. Freeze less, or compute the loss from the outputs with "
        "differentiable operations (no argmax, .item() or .detach())."
    )


def _last_reader(graph: Graph, output: Value, flowing: set[Value]) -> Node | None:
    """The layer nearest to the output that takes a gradient's path in and doesn't continue it."""
    pending, seen = deque([] if output in flowing else [output.node]), set()
    while pending:
        node = graph.nodes[pending.popleft()]
        if node.id not in seen and node.type != "ShapeOf":
            seen.add(node.id)
            if any(value in flowing for value in node.inputs):
                return node
            pending.extend(value.node for value in node.inputs)
    return None


def _stopped_by(node: Node, model: IRModule, output: int, cut: list[Value]) -> IRError:
    graph = blueprint_of(model).graph
    names = [min(graph.port(value).names, default=graph.producer(value).name) for value in cut]
    return IRError(
        f"the output {model.outputs[output].name!r} has no gradient to train on: {node.label} stops it. "
        f"Cut the graph before that layer with ovtorch.load(path, outputs={names}), and give a loss for those tensors."
    )
