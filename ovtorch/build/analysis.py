"""One pass over a graph that finds types, shapes, constants and shape arithmetic by trying each op."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ovtorch.build.facts import Fact, trace_origins
from ovtorch.build.roles import Role
from ovtorch.build.runs import Runner, meta, run, run_or_refuse, widens
from ovtorch.build.sizes import MAX_ELEMENTS, Scalar, ShapeArithmetic, Sizes
from ovtorch.build.steps import Variables
from ovtorch.ir import limits
from ovtorch.ir.errors import IRError, blamed, located
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import Bounds, ElementType, parse_bounds
from ovtorch.ops.base import Op, signature
from ovtorch.ops.registry import Registry, is_builtin

_TRIAL_SIZES = ((2, 32), (3, 64))  # for a dynamic first axis, and for the others


class Analysis:
    """The `Fact` of every value in a graph, and a module for every layer that computes something."""

    def __init__(
        self,
        graph: Graph,
        registry: Registry,
        roles: Mapping[Node, Role],
        *,
        is_body: bool = False,
        runner: Runner | None = None,
    ) -> None:
        """The graphs of one model share a `runner`."""
        self.graph, self.registry, self.roles, self.is_body = graph, registry, roles, is_body
        self._runner = runner or Runner(registry)
        self.order = graph.in_order()
        self.facts: dict[Value, Fact] = {}
        self.ops: dict[Node, Op] = {}
        self.aliases: dict[Value, Value] = {}  # the outputs of layers that change nothing
        self.variables = Variables()
        self.arithmetic = ShapeArithmetic()
        self._invariant: set[Value] = set()  # computed from constants and weights alone
        for node in self.order:
            if node.type != "Result":
                self.facts.update(zip(node.values, self._visit(node), strict=False))
        self.consumers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node in self.order:
            if Value(node.id) not in self.aliases:
                for value in self.inputs(node):
                    self.consumers[value].append(node)

    def inputs(self, node: Node) -> list[Value]:
        """A layer's inputs, seen through the layers that change nothing."""
        return [self.aliases.get(value, value) for value in node.inputs]

    def is_standard(self, node: Node) -> bool:
        """Whether a layer is computed by ovtorch's own op, so that it may be fused or written inline."""
        return node in self.ops and is_builtin(type(self.ops[node]))

    def widens(self, node: Node) -> bool:
        return widens(self.ops[node], node)

    def _visit(self, node: Node) -> list[Fact]:
        if node.type == "Parameter":
            with located(node.label):
                return [self._input(node)]
        if all(value in self._invariant for value in node.inputs) and (node.constant or node.inputs):
            self._invariant.update(node.values)
        if node.constant:
            return [self._constant(node)]
        op = self.ops[node] = self.registry.create(node)
        inputs = [self.facts[value] for value in node.inputs]
        with blamed(node.label):
            op.check_dtypes(*(fact.dtype for fact in inputs))
            if not self.is_standard(node):
                return self._try(node, op, inputs)
            if self._changes_nothing(node, op, inputs) and len(node.outputs) == 1:
                self.aliases[Value(node.id)] = self.inputs(node)[0]
                return inputs[:1]
            if node.type == "ShapeOf" and inputs[0].probes and len(node.outputs) == 1:
                return [self._shape_of(self.inputs(node)[0], op.attrs.output_type.dtype)]
            outputs = self._try(node, op, inputs)
            limits.require_within(max((fact.rank or 0 for fact in outputs), default=0), limits.RANK, "axes")
            foldable = op.pure and not op.data_dependent and not node.bodies
            return self._evaluate(node, op, inputs, outputs) if foldable else outputs

    def _input(self, node: Node) -> Fact:
        element_type, axes = node.outputs[0].element_type, parse_bounds(node.attrs["shape"])
        if axes is None or element_type in (ElementType.string, ElementType.dynamic):
            return Fact(None if element_type.bits == 0 else element_type.compute_dtype, declared=True)
        probes = _probes(axes, element_type.compute_dtype)
        if self.is_body:  # a body's declared sizes may be those of the first iteration only
            return Fact(probes[0].dtype, probes)
        origins = tuple((Value(node.id), index) if axis.size is None else axis.size for index, axis in enumerate(axes))
        return Fact(probes[0].dtype, probes, static=all(axis.size is not None for axis in axes), origins=origins)

    def _constant(self, node: Node) -> Fact:
        assert node.constant is not None
        stored = node.constant
        if stored.element_type is ElementType.string:
            return Fact(None)
        if self.roles[node] in (Role.FIXED, Role.RANGE) and stored.numel <= limits.FOLDED_AT_ONCE:
            return _known(stored.values())
        return Fact(stored.element_type.compute_dtype, (meta(stored.shape, stored.element_type.compute_dtype),), True)

    def _changes_nothing(self, node: Node, op: Op, inputs: list[Fact]) -> bool:
        if node.type != "Convert":
            return node.type == "Identity"
        target = op.attrs.destination_type
        if inputs[0].declared or inputs[0].dtype != target.compute_dtype:
            return False
        # The runtime computes weight chains, and whole v10 FP16 graphs, in f32 although they are typed f16.
        as_f32 = target is ElementType.f16 and (self.graph.version == 10 or node.inputs[0] in self._invariant)
        return as_f32 or target.bits == 8 * target.compute_dtype.itemsize

    def _shape_of(self, value: Value, dtype: torch.dtype) -> Fact:
        fact = self.facts[value]
        elements: list[Scalar] = []
        for axis in range(fact.rank or 0):
            origin = fact.origin(axis)
            if isinstance(origin, int):
                elements.append(origin)
                continue
            source, source_axis = origin or (value, axis)
            tensor = self.variables[self.graph.producer(source), source.port]
            elements.append(self.arithmetic.size(tensor, source_axis, origin))
        probes = tuple(torch.tensor(probe.shape, dtype=dtype) for probe in fact.probes)
        return _with_sizes(Fact(dtype, probes, static=True), Sizes(elements, (len(elements),), dtype))

    def _try(self, node: Node, op: Op, inputs: list[Fact]) -> list[Fact]:
        """Shapes and dtypes from running the op on meta tensors, or from the file's ports where that can't be done."""
        hosts = [signature(type(op)).host(port) for port in range(len(inputs))]
        wanted = [fact for fact, host in zip(inputs, hosts, strict=True) if host]
        longest = max((probe.numel() for fact in wanted for probe in fact.probes), default=0)
        limits.require_within(longest, limits.LIST_LENGTH, "numbers in a list of sizes or axes")
        static = all(fact.static for fact in inputs) and all(fact.known is not None for fact in wanted)
        blind = any(not fact.probes for fact in inputs) or any(p.is_meta for fact in wanted for p in fact.probes)
        squeezes_any = node.type == "Squeeze" and not static and len(inputs) == 1
        if all(fact.known is not None for fact in inputs) and op.data_dependent and self._is_small_range(node, inputs):
            return [_known(tensor) for tensor in run_or_refuse(op, node, [fact.probes[0] for fact in inputs])]
        if blind or squeezes_any or op.data_dependent or node.bodies:
            return [_declared(port) for port in node.outputs]
        trials = []
        for trial in (0,) if static else (0, -1):
            operands = [fact.probes[trial] for fact in inputs]
            outcome = self._runner.trial(node, operands)
            if outcome.outputs is None:
                if static and self.is_standard(node) and not self.is_body:
                    self._runner.confirm_fault(op, node, operands, outcome)
                return [_declared(port) for port in node.outputs]
            trials.append(outcome.outputs)
        if len(trials[0]) < len(node.outputs):
            raise IRError(f"it declares {len(node.outputs)} outputs, but its op gives {len(trials[0])}. Correct one.")
        facts = []
        for port, *probes in zip(node.outputs, *trials, strict=False):
            rank = probes[0].ndim
            # On dynamic sizes, the rank that a trial finds (Squeeze's, say) need not be that of real inputs.
            if not static and (probes[-1].ndim != rank or (port.shape and len(port.shape) != rank)):
                facts.append(replace(_declared(port), dtype=probes[0].dtype))
                continue
            origins = trace_origins(node, op, inputs, rank) if not static and self.is_standard(node) else ()
            # A user's op may give other sizes for other values.
            facts.append(Fact(probes[0].dtype, tuple(probes), static and self.is_standard(node), origins=origins))
        return facts

    def _is_small_range(self, node: Node, inputs: list[Fact]) -> bool:
        """Range v0 takes tensors, so it can't be tried on meta ones; old files compute their axes with it."""
        if node.type != "Range" or not self.is_standard(node) or any(f.probes[0].numel() != 1 for f in inputs):
            return False
        start, stop, step = (fact.probes[0].item() for fact in inputs)
        count = (stop - start) / step if step else -1
        return 0 <= count <= limits.FOLDED_AT_ONCE and self._runner.affords(node, int(count))

    def _evaluate(self, node: Node, op: Op, inputs: list[Fact], outputs: list[Fact]) -> list[Fact]:
        """Add values to the outputs' shapes: folded constants, or the elements of shape arithmetic."""
        if any(not f.probes or f.probes[0].is_meta for f in inputs) or any(f.declared for f in outputs):
            return outputs
        constant = all(fact.known is not None for fact in inputs)
        if not constant and any(probe.numel() > MAX_ELEMENTS for fact in outputs for probe in fact.probes):
            return outputs
        calls = [[fact.probes[trial] for fact in inputs] for trial in ((0,) if constant else (0, -1))]
        if not all(self._runner.affords(node, self._runner.trial(node, call).largest) for call in calls):
            return outputs
        if constant:
            return [_known(tensor) for tensor in run_or_refuse(op, node, calls[0])]
        try:
            trials = [run(op, node, call) for call in calls]
        except (RuntimeError, IndexError, ValueError):  # the trial sizes don't suit this graph
            return outputs
        outputs = [replace(fact, probes=tuple(probes)) for fact, *probes in zip(outputs, *trials, strict=False)]
        operands = [_sizes(fact) for fact in inputs]
        if all(operands) and all(fact.static for fact in outputs):
            given = [sizes for sizes in operands if sizes]
            if results := self.arithmetic.evaluate(node, op, given, lambda tensors: run(op, node, tensors)):
                return [_with_sizes(fact, sizes) for fact, sizes in zip(outputs, results, strict=False)]
        return outputs


def _probes(axes: Sequence[Bounds], dtype: torch.dtype) -> tuple[Tensor, ...]:
    def size(axis: Bounds, wish: int, trial: int) -> int:
        if axis.size is not None:
            return axis.size
        # Within the bounds, the second trial is larger than the first.
        return min(max(wish, axis.low + trial), wish + axis.low if axis.high is None else axis.high - 1 + trial)

    return tuple(
        meta([size(axis, wishes[index > 0], trial) for index, axis in enumerate(axes)], dtype)
        for trial, wishes in enumerate(_TRIAL_SIZES)
    )


def _declared(port: Port) -> Fact:
    dtype = port.element_type.compute_dtype if port.element_type.bits else None
    if dtype is None or not port.shape:  # no dims may mean a scalar or an unknown rank
        return Fact(dtype, declared=True)
    axes = [Bounds() if size is None else Bounds(size, size) for size in port.shape]
    return Fact(dtype, _probes(axes, dtype), declared=True)


def _known(tensor: Tensor) -> Fact:
    return Fact(tensor.dtype, (tensor,), static=True, known=tensor)


def _with_sizes(fact: Fact, sizes: Sizes) -> Fact:
    tensor = sizes.tensor()
    return replace(fact, sizes=sizes) if tensor is None else _known(tensor)


def _sizes(fact: Fact) -> Sizes | None:
    small = fact.known is not None and fact.known.numel() <= MAX_ELEMENTS
    return Sizes.of(fact.known) if small and fact.known is not None else fact.sizes
