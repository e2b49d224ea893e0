"""Building the modules and tensors that a blueprint lists."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.graph.quantization import Quantized
from ovtorch.graph.roles import Role
from ovtorch.ir.baseline import baseline_of
from ovtorch.ir.constant import BlankConstant, ModuleOwnedConstant, TensorConstant
from ovtorch.ir.errors import located
from ovtorch.ir.graph import Node
from ovtorch.layers.quantized import attach_quantizer
from ovtorch.layers.weight_quantizers import RoundedFloats, WeightQuantizer
from ovtorch.lower.blueprint import Blueprint
from ovtorch.lower.specs import BlockSpec, LayerSpec, TensorRef
from ovtorch.nn.block import Block, Group
from ovtorch.nn.stack import Stack
from ovtorch.ops.state import StateOp, Variable
from ovtorch.program.nodes import Path

_NO_BASELINE = torch.empty(0, dtype=torch.float64, device="cpu")


class Assembler:
    """Weights are read one at a time into their parameters, so loading never holds a second copy of the model."""

    def __init__(self, blueprint: Blueprint, device: torch.device | None, dtype: torch.dtype | None) -> None:
        self.blueprint, self.device, self.dtype = blueprint, device, dtype
        self.state: defaultdict[str, Variable] = defaultdict(Variable)
        self._consts = {key: node for node, binding in blueprint.bindings.items() for key in binding.keys}
        self._baselines: dict[Node, Tensor] = {}
        self._tensors: dict[TensorRef, Any] = {}
        self._quantizers: dict[TensorRef, WeightQuantizer] = {}
        self._quant_params: dict[Node, Tensor] = {}

    def fill(self, root: Block) -> Blueprint:
        """Give `root` its members. Returns the blueprint for it to keep, which holds no weights and no file."""
        modules: dict[Path, Any] = {(): root}
        bodies: defaultdict[tuple[Path, Node], dict[str, Block]] = defaultdict(dict)
        for path, spec in self.blueprint.members.items():
            member = modules[path] = self._make(path, spec, root)
            if isinstance(spec, BlockSpec) and spec.owner:
                bodies[path[:-1], spec.owner][path[-1]] = member
            elif isinstance(spec, TensorRef) and type(member) is Tensor:
                modules[path[:-1]].register_buffer(path[-1], member, persistent=spec.role.is_stored)
            elif path:
                setattr(modules[path[:-1]], path[-1], member)
        for (path, node), blocks in reversed(bodies.items()):  # inner ones first: an If looks into its bodies
            with located(node.label):
                modules[path].attach(node.bodies, blocks)
        for node in self.blueprint.graph.walk():
            if (stored := node.constant) and node in self._baselines:
                node.constant = ModuleOwnedConstant(stored.element_type, stored.shape, self._baselines[node])
            elif stored:
                node.constant = stored.in_memory()
        return replace(self.blueprint, members={})

    def _make(self, path: Path, spec: BlockSpec | LayerSpec | TensorRef | None, root: Block) -> Any:
        match spec:
            case TensorRef():
                return self._tensor(spec, ".".join(path))
            case LayerSpec():
                return self._layer(spec, path)
            case BlockSpec():
                block = (Stack if spec.program.indexed else Block)(spec.title) if path else root
                block._install(spec.program)
                block._fixed = dict.fromkeys(spec.fixed)
                return block
        return Group()

    def _layer(self, spec: LayerSpec, path: Path) -> nn.Module:
        layer = spec.cls(*spec.args, **spec.kwargs)
        for name, value in spec.attributes.items():
            if not isinstance(value, TensorRef):
                setattr(layer, name, value)
                continue
            key = ".".join((*path, name))
            if stored := value.quantized:
                borrowed = value in self._quantizers
                attach_quantizer(layer, self._quantizer(value, stored, self._consts[key]), borrowed=borrowed)
            if not stored or stored.trainable:
                setattr(layer, name, self._tensor(value, key))
        if isinstance(layer, StateOp):
            layer.variable = self.state[layer.attrs.variable_id]
        return layer

    def _tensor(self, ref: TensorRef, key: str) -> Any:
        if ref not in self._tensors:
            tensor = ref.load()
            is_weight = ref.role.is_stored and not ref.exact
            if is_weight and ref.role is Role.PARAMETER and tensor.is_floating_point():
                tensor = tensor.to(self.dtype)
            if is_weight:
                self._baselines[self._consts[key]] = self._baseline(self._consts[key], tensor)
            if is_weight or ref.exact:  # fixed constants move later, with the finished model, which keeps their values
                tensor = tensor.to(self.device)
            self._tensors[ref] = nn.Parameter(tensor) if ref.role is Role.PARAMETER else tensor
        return self._tensors[ref]

    def _baseline(self, const: Node, tensor: Tensor) -> Tensor:
        stored = const.constant
        assert stored is not None
        if isinstance(stored, BlankConstant):  # a pickle brings its own
            return _NO_BASELINE
        if isinstance(stored, TensorConstant) and stored.baseline is not None:  # training began before this rebuild
            return stored.baseline
        return baseline_of(self.blueprint.bindings[const].as_stored(tensor), stored.element_type)

    def _quantizer(self, ref: TensorRef, stored: Quantized, codes: Node) -> WeightQuantizer:
        if ref not in self._quantizers:
            quantizer = stored.pattern.quantizer()
            quantizer.weight_shape, quantizer.transposed = ref.shape or stored.shape, ref.transposed
            # While integer codes are trained the graph keeps the old ones, to choose among codes that decode alike.
            if isinstance(quantizer, RoundedFloats) or not stored.trainable:
                self._baselines[codes] = _NO_BASELINE
            if stored.trainable:
                weight, quantizer.codes = quantizer.latent().contiguous(), None
                self._tensors[ref] = nn.Parameter(weight.to(self.device, self.dtype))
            self._quantizers[ref] = quantizer.to(self.device)
            for name, param in stored.pattern.parts.items():
                if param.const:  # weights may share a scale
                    setattr(quantizer, name, self._quant_params.setdefault(param.const, getattr(quantizer, name)))
        return self._quantizers[ref]
