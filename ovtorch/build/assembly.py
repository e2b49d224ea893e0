"""Routines as a tree of modules: everything gets its place and name, and weights are read in."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.build.analysis import Analysis
from ovtorch.build.block import Block, Group, Stack
from ovtorch.build.codegen import Member, Program, Statement
from ovtorch.build.lowering import lower
from ovtorch.build.names import block_name, constant_path, snake_case
from ovtorch.build.nesting import Routine, nest
from ovtorch.build.precision import Precision
from ovtorch.build.printing import shorten_numbers
from ovtorch.build.quantized.layers import attach_quantizer
from ovtorch.build.quantized.passes import Quantized
from ovtorch.build.quantized.placement import without_quantizers
from ovtorch.build.quantized.quantizers import ActivationQuantizer
from ovtorch.build.quantized.weights import RoundedFloats, WeightQuantizer
from ovtorch.build.roles import Role
from ovtorch.build.runs import Runner
from ovtorch.build.scopes import assign_scopes
from ovtorch.build.steps import Casts, Held, Path, Step, Var
from ovtorch.ir.constant import LentConstant
from ovtorch.ir.errors import located
from ovtorch.ir.graph import Graph, Node
from ovtorch.ops.base import FactoryOp
from ovtorch.ops.control import ControlFlow
from ovtorch.ops.registry import Registry
from ovtorch.ops.state import StateOp, Variable

_STORED = (Role.PARAMETER, Role.STATISTIC, Role.QUANTIZED)  # the roles that are in `state_dict`


@dataclass(frozen=True)
class Binding:
    """Where a Const's values live in the module tree."""

    keys: tuple[str, ...]  # several if layers share it
    transposed: bool = False
    exact: bool = False  # a quantizer's range or scale, which is never cast
    quantizer: str = ""  # for a Const of codes, the path of the module that turns the weight at `keys` into them
    factor: float = 1.0  # the Const holds the values multiplied by this


def as_stored(tensor: Tensor, transposed: bool, factor: float) -> Tensor:
    """A module's tensor as its Const has it."""
    tensor = tensor.T if transposed else tensor
    return tensor if factor == 1 else tensor * factor


class Assembler:
    """Builds one model: its graph and the bodies in it."""

    def __init__(
        self,
        registry: Registry,
        roles: Mapping[Node, Role],
        device: torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.registry, self.roles, self.device, self.dtype = registry, roles, device, dtype
        self.state: defaultdict[str, Variable] = defaultdict(Variable)
        self.aliases: dict[Node, Node] = {}  # from a layer that changes nothing to the one that it repeats
        self.samples: dict[Node, Tensor] = {}
        self._runner = Runner(registry)
        self._tensors: dict[Held, Any] = {}
        self._quantizers: dict[Held, WeightQuantizer] = {}
        self._parts: dict[Node, Tensor] = {}  # the scales and ranges of quantized weights
        self._homes: dict[tuple[nn.Module, Held], Path] = {}
        self._numbers: Counter[tuple[nn.Module, str]] = Counter()

    def assemble(self, graph: Graph, root: Block, *, is_body: bool = False) -> Analysis:
        analysis = Analysis(graph, self.registry, self.roles, is_body=is_body, runner=self._runner)
        self.aliases |= {graph.producer(a): graph.producer(b) for a, b in analysis.aliases.items()}
        steps, results = lower(analysis)
        with without_quantizers(steps, results) as (float_steps, float_results):
            assign_scopes(float_steps, float_results, self._is_weighted)
        precision = Precision(analysis, lambda held: None if self._role(held) in _STORED else self._tensor(held))
        precision.annotate(steps)
        # A constant that is returned as it is still needs a variable, and every result has the model's dtype.
        for index, result in enumerate(results):
            if (cast := precision.to_model(result)) or not isinstance(result, Var):
                steps.append(Step((), [result], [Var()], template="_0", casts=Casts((cast,))))
                results[index] = steps[-1].outputs[0]
        inputs = [analysis.variables[node, 0] for node in graph.parameters]
        routine = nest(steps, inputs, [result for result in results if isinstance(result, Var)])
        self._fill(routine, root, returns_tuple=is_body or len(results) > 1)
        return analysis

    def bindings(self, root: nn.Module) -> dict[Node, Binding]:
        keys = defaultdict(list)
        for key, tensor in (
            *root.named_parameters(remove_duplicate=False),
            *root.named_buffers(remove_duplicate=False),
        ):
            keys[id(tensor)].append(key)
        for path, module in root.named_modules(remove_duplicate=False):
            keys[id(module)].append(path)
        bindings = {
            held.const: Binding(tuple(keys[id(tensor)]), held.transposed, held.exact, factor=held.factor)
            for held, tensor in self._tensors.items()
            if held.const and keys[id(tensor)] and held not in self._quantizers
        }
        for held, quantizer in self._quantizers.items():
            paths, stored = keys[id(quantizer)], _quantized(held)
            assert stored is not None
            weights = tuple(f"{path.removesuffix('quantizer')}weight" for path in paths)
            bindings[stored.chain.codes] = Binding(weights, held.transposed, quantizer=paths[0])
        return bindings | {const: Binding(tuple(keys[id(part)]), exact=True) for const, part in self._parts.items()}

    def _role(self, held: Held) -> Role:
        return self.roles[held.const] if held.const else Role.FIXED

    def _is_weighted(self, step: Step) -> bool:
        return any(node.bodies for node in step.nodes) or any(self._role(held) in _STORED for held in step.held)

    def _fill(self, routine: Routine, block: Block, *, returns_tuple: bool) -> None:
        depth, statements = len(routine.scope), []
        places = _Places(block, self._numbers)
        for item in routine.items:
            places.reserve(item.scope[depth:] if isinstance(item, Routine) else item.scope[depth:] + item.name)
        for item in routine.items:
            if isinstance(item, Routine):
                paths = [i.scope + (() if isinstance(i, Routine) else i.name) for i in item.items]
                numbered = any(path[len(item.scope) :][:1] and path[len(item.scope)].isdigit() for path in paths)
                child = (Stack if numbered else Block)(block_name(item.scope))
                callee = Member(places.add(item.scope[depth:], child, reserved=True))
                self._fill(item, child, returns_tuple=len(item.outputs) != 1)
                statements.append(Statement.call(callee, list(item.reads), item.outputs, len(item.outputs) > 1))
            else:
                statements.append(self._statement(item, item.scope[depth:], places))
        block._install(Program(routine.reads, statements, routine.outputs, returns_tuple, isinstance(block, Group)))

    def _statement(self, step: Step, within: Path, places: "_Places") -> Statement:
        if step.module is None:
            args = self._resolve(step.args, step, within, places)
            return Statement(step.template, args, step.outputs, nodes=step.nodes, casts=step.casts)
        path = within + (step.name or (_type_name(step),))
        for name, held in step.weights.items():
            if stored := _quantized(held):
                borrowed = held in self._quantizers
                attach_quantizer(step.module, self._quantizer(held, stored), borrowed=borrowed)
            if not stored or stored.trainable:
                setattr(step.module, name, self._tensor(held))
        if isinstance(step.module, StateOp):
            step.module.variable = self.state[step.module.attrs.variable_id]
        if isinstance(step.module, ControlFlow):
            self._attach_bodies(step.nodes[0], step.module)
        shorten_numbers(step)
        callee = Member(places.add(path, step.module, reserved=bool(step.name)))
        args = self._resolve(step.args, step, within, places)
        if step.casts.exact and isinstance(step.module, FactoryOp):
            places.block._fixed[(*callee.path, "anchor")] = None
        return replace(Statement.call(callee, args, step.outputs, step.unpacks, step.nodes), casts=step.casts)

    def _resolve(self, arg: Any, step: Step, within: Path, places: "_Places") -> Any:
        if isinstance(arg, list):
            return [self._resolve(item, step, within, places) for item in arg]
        return self._member(arg, step, within, places) if isinstance(arg, Held) else arg

    def _attach_bodies(self, node: Node, op: ControlFlow) -> None:
        bodies = {tag: Block("Body") for tag in node.bodies}
        with located(node.label):
            for tag, body in node.bodies.items():
                self.assemble(body.graph, bodies[tag], is_body=True)
            op.attach(node.bodies, bodies)

    def _member(self, held: Held, step: Step, within: Path, places: "_Places") -> Member:
        """Each block that uses a tensor holds it, as tied weights are held, so that blocks can be sharded."""
        if (places.block, held) not in self._homes:
            role = self._role(held)
            path = constant_path(held.const.name) if held.const else None
            if path and path[: len(step.scope)] == step.scope and path[len(step.scope) :]:
                path = path[len(step.scope) :]
            elif path:
                path = path[-1:]
            elif role is Role.PARAMETER:
                path = ("bias" if step.nodes and step.nodes[0].type in ("Add", "Subtract") else "weight",)
            else:
                path = ("weight" if role is Role.QUANTIZED else "constant",)
            if path[-1].isdigit():
                path = (*path[:-1], f"n{path[-1]}")
            tensor = self._tensor(held)
            self._homes[places.block, held] = places.add(within + path, tensor, persistent=role in _STORED)
            if role not in _STORED and isinstance(tensor, Tensor):
                places.block._fixed[self._homes[places.block, held]] = None
        return Member(self._homes[places.block, held])

    def _tensor(self, held: Held) -> Any:
        if held not in self._tensors:
            tensor, role = held.load(), self._role(held)
            # Fixed constants move with the finished model, whose blocks keep their values.
            if isinstance(tensor, Tensor) and (role in _STORED or held.exact):
                if held.const and role in _STORED and not held.exact:
                    self.samples[held.const] = LentConstant.sample_of(as_stored(tensor, held.transposed, held.factor))
                # One at a time, so that a cast or move never needs room for the whole model twice.
                casts = role is Role.PARAMETER and tensor.is_floating_point() and not held.exact
                tensor = tensor.to(self.device, self.dtype if casts else None)
            self._tensors[held] = nn.Parameter(tensor) if role is Role.PARAMETER else tensor
        return self._tensors[held]

    def _quantizer(self, held: Held, stored: Quantized) -> WeightQuantizer:
        if held not in self._quantizers:
            chain, quantizer = stored.chain, stored.chain.quantizer()
            quantizer.weight_shape, quantizer.transposed = held.shape, held.transposed
            if isinstance(quantizer, RoundedFloats):
                self.samples[chain.codes] = LentConstant.sample_of(quantizer.unpacked().float())
            elif not stored.trainable:  # else the graph keeps the codes, for those that training can't tell apart
                self.samples[chain.codes] = torch.empty(0)
            if stored.trainable:
                weight, quantizer.codes = quantizer.latent().contiguous(), None
                self._tensors[held] = nn.Parameter(weight.to(self.device, self.dtype))
            self._quantizers[held] = quantizer.to(self.device)
            for name, part in chain.parts.items():
                if part.const:
                    setattr(quantizer, name, self._parts.setdefault(part.const, getattr(quantizer, name)))
        return self._quantizers[held]


def _quantized(held: Held) -> Quantized | None:
    return held.const.constant if held.const and isinstance(held.const.constant, Quantized) else None


def _type_name(step: Step) -> str:
    return "quantize" if isinstance(step.module, ActivationQuantizer) else snake_case(type(step.module).__name__)


class _Places:
    """Hands out attribute paths in a block, never one that is taken or that shadows the module's own."""

    def __init__(self, block: Block, numbers: Counter[tuple[nn.Module, str]]) -> None:
        self.block, self._numbers = block, numbers
        self._reserved: set[Path] = set()
        self._groups: dict[Path, tuple[nn.Module, Path]] = {(): (block, ())}

    def reserve(self, path: Path) -> None:
        """Keep a name from the file free of the modules that are merely named by type."""
        self._reserved.update(path[:depth] for depth in range(1, len(path) + 1))

    def add(self, path: Path, item: Any, *, reserved: bool = False, persistent: bool = True) -> Path:
        owner, where = self._group(path[:-1], reserved or isinstance(item, nn.Module))
        name = path[-1]
        while hasattr(type(owner), name) or hasattr(owner, name) or self._is_spoken_for(path, name, reserved):
            self._numbers[owner, path[-1]] += 1
            name = f"{'n' * path[-1].isdigit()}{path[-1]}_{self._numbers[owner, path[-1]]}"
        if isinstance(item, Tensor) and not isinstance(item, nn.Parameter):
            owner.register_buffer(name, item, persistent=persistent)
        else:
            setattr(owner, name, item)
        return (*where, name)

    def _is_spoken_for(self, path: Path, name: str, reserved: bool) -> bool:
        return (*path[:-1], name) in self._reserved and not (reserved and name == path[-1])

    def _group(self, path: Path, reserved: bool) -> tuple[nn.Module, Path]:
        if path not in self._groups:
            group = Group()
            self._groups[path] = group, self.add(path, group, reserved=reserved)
        return self._groups[path]
