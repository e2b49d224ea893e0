"""The Softmax or Sigmoid at the end of a graph, and the way around it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ovtorch.graph.pattern import match, op, through
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule


def _rearranges(view: GraphView, node: Node) -> bool:
    return view.is_view(node) or view.is_a(node, "Transpose", "Convert", "Identity")


_exp = op.Exp(...).named("exp")
_SOFTMAX = op.Softmax(...) | through(_exp, _rearranges) / through(op.ReduceSum(_exp, ...), _rearranges)
_ACTIVATION = through((_SOFTMAX | op.Sigmoid(...)).named("last"), _rearranges)


@dataclass(frozen=True)
class Activation:
    """The layers from `first` to `last` turn logits into one of the model's outputs."""

    name: str  # "Softmax" or "Sigmoid"
    first: Node
    last: Node


def final_activation(model: nn.Module, output: int) -> Activation | None:
    if not isinstance(model, IRModule):
        return None
    view = blueprint_of(model).view
    found = match(_ACTIVATION, view, view.producer(view.graph.results[output].inputs[0]))
    if found is None or _feeds_other_layers(view, last := view.producer(found["last"])):
        return None
    return Activation("Sigmoid" if last.type == "Sigmoid" else "Softmax", found.nodes[0], last)


def _feeds_other_layers(view: GraphView, node: Node) -> bool:
    """If so, those need the probabilities."""
    readers = [reader for reader, _ in view.readers[Value(node.id)] if reader.type not in ("Result", "ShapeOf")]
    return any(not _rearranges(view, reader) or _feeds_other_layers(view, reader) for reader in readers)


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
