"""Adding layers to a graph as one writes a formula."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.evaluate import common_shape, evaluate
from ovtorch.graph.query import GraphView
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import ElementType
from ovtorch.ops.registry import Registry

_VERSIONS = {
    **dict.fromkeys(("Concat", "Convert", "Sigmoid", "Tile", "Unsqueeze"), "v0"),
    **{"ShapeOf": "v3", "Broadcast": "v3", "TopK": "v3", "Range": "v4", "GatherElements": "v6", "Gather": "v8"},
}  # all others are v1


class Writer:
    """Computes each new layer on a few samples of its inputs. A size in which the samples differ is declared open.

    Operands are values of the graph, or numbers, lists and tensors, which become Consts.
    """

    def __init__(self, graph: Graph, registry: Registry, samples: Mapping[Value, Sequence[Tensor]]) -> None:
        self.graph, self.samples = graph, dict(samples)
        self._view, self._count = GraphView(graph, registry), max(map(len, samples.values()))

    def __call__(self, op_type: str, *operands: Any, **attrs: Any) -> Value:
        return self.outputs(op_type, *operands, **attrs)[0]

    def outputs(self, op_type: str, *operands: Any, **attrs: Any) -> list[Value]:
        inputs = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        texts = {name: str(value).lower() for name, value in attrs.items()}
        node = self.graph.add((op_type, _VERSIONS.get(op_type, "v1")), "", inputs, texts, [])
        node.name = f"{op_type}_{node.id}_edit"
        return self.compute(node)

    def compute(self, node: Node) -> list[Value]:
        """Declare the outputs of a layer, whose inputs may have changed."""
        operands = zip(*(self.samples[value] for value in node.inputs), strict=True)
        outputs = list(zip(*(evaluate(self._view, node, each) for each in operands), strict=True))
        node.outputs = [Port(ElementType.of(runs[0].dtype), common_shape(runs)) for runs in outputs]
        self.samples.update(zip(node.values, outputs, strict=True))
        return node.values

    def reshape(self, value: Value, *shape: int) -> Value:
        """A 0 keeps that axis, so the result suits any batch."""
        return self("Reshape", value, list(shape), special_zero=True)

    def concat(self, values: Sequence[Any], axis: int) -> Value:
        return self("Concat", *values, axis=axis) if values[1:] else values[0]

    def split(self, value: Value, sizes: Sequence[int], axis: int) -> list[Value]:
        return self.outputs("VariadicSplit", value, axis, list(sizes))

    def cast(self, value: Value, element_type: ElementType) -> Value:
        is_same = self.graph.port(value).element_type is element_type
        return value if is_same else self("Convert", value, destination_type=element_type.name)

    def constant(self, values: Any) -> Value:
        tensor = torch.as_tensor(values)
        tensor = tensor.float() if tensor.is_floating_point() else tensor
        value = self.graph.add_constant("", TensorConstant.of(tensor))
        self.graph.producer(value).name = f"Constant_{value.node}_edit"
        self.samples[value] = [tensor] * self._count
        return value
