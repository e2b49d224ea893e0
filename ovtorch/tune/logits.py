"""The Softmax or Sigmoid at the end of a graph, and the way around it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ovtorch.build.module import IRModule
from ovtorch.ir.graph import Graph, Node, Value

_REARRANGING = ("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Convert", "Identity")


@dataclass(frozen=True)
class Activation:
    """The layers from `first` to `last` turn logits into one of the model's outputs."""

    name: str  # "Softmax" or "Sigmoid"
    first: Node
    last: Node


def final_activation(model: nn.Module, output: int) -> Activation | None:
    if not isinstance(model, IRModule):
        return None
    graph = model._blueprint.graph
    last = _source(graph, graph.results[output].inputs[0])
    first = last if last.type in ("Softmax", "Sigmoid") else _spelled_out_softmax(graph, last)
    if first is None or _feeds_other_layers(graph, last):
        return None
    return Activation("Sigmoid" if last.type == "Sigmoid" else "Softmax", first, last)


def _source(graph: Graph, value: Value) -> Node:
    node = graph.producer(value)
    while node.type in _REARRANGING:
        node = graph.producer(node.inputs[0])
    return node


def _spelled_out_softmax(graph: Graph, node: Node) -> Node | None:
    """The Exp of `exp(x) / exp(x).sum()`."""
    if node.type != "Divide":
        return None
    exp, total = (_source(graph, value) for value in node.inputs)
    return exp if exp.type == "Exp" and total.type == "ReduceSum" and total.inputs[0].node == exp.id else None


def _feeds_other_layers(graph: Graph, node: Node) -> bool:
    """If so, those need the probabilities."""
    readers = [reader for reader, _ in graph.consumers()[Value(node.id)] if reader.type not in ("Result", "ShapeOf")]
    return any(reader.type not in _REARRANGING or _feeds_other_layers(graph, reader) for reader in readers)


@contextmanager
def bypassed(model: nn.Module, activations: Iterable[Activation]) -> Iterator[None]:
    """Inside the block, the model returns logits in place of these activations' results."""
    with ExitStack() as hooks:
        for activation in activations:
            assert isinstance(model, IRModule)
            _bypass(model.get_layer(activation.first.name), model.get_layer(activation.last.name), hooks)
        yield


def _bypass(first: nn.Module, last: nn.Module, hooks: ExitStack) -> None:
    held: list[Tensor] = []

    def hold(module: nn.Module, args: tuple[Any, ...]) -> None:
        held[:] = args[:1]

    hooks.enter_context(first.register_forward_pre_hook(hold))
    hooks.enter_context(last.register_forward_hook(lambda module, args, result: held.pop()))
