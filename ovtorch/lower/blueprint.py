"""All that a module is built from, and the way back from it to a graph."""

import pathlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.detectors.heads import Detector
from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.query import GraphView
from ovtorch.graph.roles import Role
from ovtorch.ir.graph import Graph, Node
from ovtorch.lower.specs import BlockSpec, LayerSpec, TensorRef
from ovtorch.ops.base import Op
from ovtorch.ops.registry import Registry
from ovtorch.program.nodes import Path


@dataclass(frozen=True)
class Options:
    """The arguments of `load` that decide how a graph is built. An edited graph is built again with the same."""

    trainable: Mapping[str, bool] = field(default_factory=dict)
    ops: tuple[type[Op], ...] = ()
    quantized: str = "packed"
    source: pathlib.Path | None = None  # the .xml, whose name and companions a saved folder gets


@dataclass(frozen=True)
class Binding:
    """Where a Const's values live in the module. It goes by path, since copying a Parameter drops its attributes."""

    keys: tuple[str, ...]  # several if layers share it
    role: Role
    transposed: bool = False
    factor: float = 1.0  # the Const holds the values multiplied by this
    exact: bool = False  # a quantizer's range or scale, which is never cast
    frozen: bool = False  # a parameter that the original never trained
    quantizer: str = ""  # for a Const of codes, the path of the module that turns the weight at `keys` into them

    def as_stored(self, tensor: Tensor) -> Tensor:
        """The module's tensor as its Const has it."""
        tensor = tensor.T if self.transposed else tensor
        return tensor if self.factor == 1 else tensor * self.factor


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A compiled graph. Once a module has been built from it, it never changes, so copies of the module share it.

    Attributes:
        graph: what `save` writes. After the build, each weight in it is a `ModuleOwnedConstant`.
        output_casts: for each output, the dtype to which the graph's result must be cast, if any.
        members: each block, layer and tensor by its path, in the order of `state_dict`. None is a group without a
            forward, and the empty path is the model itself. After the build it is empty.
        aliases: from each layer that changes nothing to the one that it repeats.
        detector: its head, if it is of a known family. Telling that takes values which the module will own.
    """

    graph: Graph
    options: Options
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    output_casts: tuple[torch.dtype | None, ...]
    members: Mapping[Path, BlockSpec | LayerSpec | TensorRef | None]
    bindings: Mapping[Node, Binding]
    aliases: Mapping[Node, Node]
    detector: Detector | None

    @cached_property
    def view(self) -> GraphView:
        return GraphView(self.graph, Registry(self.options.ops))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Blueprint":
        return self
