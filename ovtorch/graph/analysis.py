"""One pass over a graph that finds types, shapes, constants and shape arithmetic by running each op."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ovtorch.graph.evaluate import EvaluationError, evaluate
from ovtorch.graph.meta_runs import MetaRunner, evaluate_or_refuse, meta
from ovtorch.graph.query import LITERAL_ELEMENTS, GraphView
from ovtorch.graph.roles import Role
from ovtorch.graph.shape_exprs import Scalar, ShapeArithmetic, ShapeValue
from ovtorch.graph.value_info import ValueInfo, trace_origins
from ovtorch.ir import limits
from ovtorch.ir.errors import IRError, blamed, located
from ovtorch.ir.graph import Graph, Node, Port, Value
from ovtorch.ir.types import Bounds, ElementType, parse_bounds
from ovtorch.ops.base import Op, signature
from ovtorch.ops.registry import Registry

_SAMPLE_SIZES = ((2, 32), (3, 64))  # two samples: the size of a dynamic first axis, and that of the others


class Analysis(GraphView):
    """A view with the `ValueInfo` of every tensor. Its edges pass over the layers that change nothing."""

    def __init__(
        self, graph: Graph, registry: Registry, roles: Mapping[Node, Role], runner: MetaRunner, *, is_body: bool = False
    ) -> None:
        super().__init__(graph, registry)
        self.roles, self._runner, self.is_body = roles, runner, is_body
        self.infos: dict[Value, ValueInfo] = {}
        self.aliases: dict[Value, Value] = {}  # from the output of a layer that changes nothing to its input
        self.arithmetic = ShapeArithmetic()
        self.readers = defaultdict(list)
        for node in self.order:
            if node.type != "Result":
                self.infos.update(zip(node.values, self._visit(node), strict=False))
            for port, value in enumerate(() if Value(node.id) in self.aliases else self.inputs(node)):
                self.readers[value].append((node, port))

    def inputs(self, node: Node) -> list[Value]:
        return [self.aliases.get(value, value) for value in node.inputs]

    def literal(self, value: Value) -> list[Any] | None:
        """The elements of a small constant that is no weight."""
        return self.infos[value].literal

    def _visit(self, node: Node) -> list[ValueInfo]:
        if node.type == "Parameter":
            with located(node.label):
                return [self._input(node)]
        if node.constant:
            return [self._constant(node)]
        op, inputs = self.registry.prototype(node), [self.infos[value] for value in node.inputs]
        with blamed(node.label):
            op.check_dtypes(*(info.dtype for info in inputs))
            if not self.is_standard(node):
                return self._infer_shapes(node, op, inputs)
            if len(node.outputs) == 1 and self._changes_nothing(node, op, inputs):
                self.aliases[Value(node.id)] = self.inputs(node)[0]
                return inputs[:1]
            if node.type == "ShapeOf" and inputs[0].samples and len(node.outputs) == 1:
                return [self._shape_of(self.inputs(node)[0], op.attrs.output_type.dtype)]
            outputs = self._infer_shapes(node, op, inputs)
            limits.require_within(max((info.rank or 0 for info in outputs), default=0), limits.RANK, "axes")
            foldable = op.pure and not op.data_dependent and not node.bodies
            return self._infer_values(node, op, inputs, outputs) if foldable else outputs

    def _input(self, node: Node) -> ValueInfo:
        element_type, axes = node.outputs[0].element_type, parse_bounds(node.attrs["shape"])
        if axes is None or element_type in (ElementType.string, ElementType.dynamic):
            return ValueInfo(None if element_type.bits == 0 else element_type.compute_dtype, declared=True)
        samples = _samples(axes, element_type.compute_dtype)
        if self.is_body:  # a body's declared sizes may be those of the first iteration only
            return ValueInfo(samples[0].dtype, samples)
        origins = tuple((Value(node.id), index) if axis.size is None else axis.size for index, axis in enumerate(axes))
        return ValueInfo(samples[0].dtype, samples, static=all(axis.size is not None for axis in axes), origins=origins)

    def _constant(self, node: Node) -> ValueInfo:
        assert node.constant is not None
        stored = node.constant
        if stored.element_type is ElementType.string:
            return ValueInfo(None)
        if self.roles[node] in (Role.FIXED, Role.RANGE) and stored.numel <= limits.FOLDED_AT_ONCE:
            return _folded(stored.values())
        return ValueInfo(
            stored.element_type.compute_dtype, (meta(stored.shape, stored.element_type.compute_dtype),), True
        )

    def _changes_nothing(self, node: Node, op: Op, inputs: list[ValueInfo]) -> bool:
        if node.type != "Convert":
            return node.type == "Identity"
        target = op.attrs.destination_type
        if inputs[0].declared or inputs[0].dtype != target.compute_dtype:
            return False
        return self.skips_rounding(node) or target.bits == 8 * target.compute_dtype.itemsize

    def _shape_of(self, value: Value, dtype: torch.dtype) -> ValueInfo:
        info = self.infos[value]
        elements: list[Scalar] = []
        for axis in range(info.rank or 0):
            origin = info.origin(axis)
            if isinstance(origin, int):
                elements.append(origin)
                continue
            elements.append(self.arithmetic.dim(*(origin or (value, axis)), origin))
        samples = tuple(torch.tensor(sample.shape, dtype=dtype) for sample in info.samples)
        return _with_symbolic(ValueInfo(dtype, samples, static=True), ShapeValue(elements, (len(elements),), dtype))

    def _infer_shapes(self, node: Node, op: Op, inputs: list[ValueInfo]) -> list[ValueInfo]:
        """Shapes and dtypes from running the op on meta tensors, or from the file's ports where that can't be done."""
        hosts = [signature(type(op)).host(port) for port in range(len(inputs))]
        wanted = [info for info, host in zip(inputs, hosts, strict=True) if host]
        longest = max((sample.numel() for info in wanted for sample in info.samples), default=0)
        limits.require_within(longest, limits.LIST_LENGTH, "numbers in a list of sizes or axes")
        static = all(info.static for info in inputs) and all(info.folded is not None for info in wanted)
        blind = any(not info.samples for info in inputs) or any(p.is_meta for info in wanted for p in info.samples)
        squeezes_any = node.type == "Squeeze" and not static and len(inputs) == 1
        if all(info.folded is not None for info in inputs) and op.data_dependent and self._is_small_range(node, inputs):
            return [_folded(tensor) for tensor in evaluate_or_refuse(self, node, [info.samples[0] for info in inputs])]
        if blind or squeezes_any or op.data_dependent or node.bodies:
            return [_declared(port) for port in node.outputs]
        runs = []
        for which in (0,) if static else (0, -1):
            operands = [info.samples[which] for info in inputs]
            outcome = self._runner.run(self, node, operands)
            if outcome.outputs is None:
                if static and self.is_standard(node) and not self.is_body:
                    self._runner.confirm_fault(self, node, operands, outcome)
                return [_declared(port) for port in node.outputs]
            runs.append(outcome.outputs)
        if len(runs[0]) < len(node.outputs):
            raise IRError(f"it declares {len(node.outputs)} outputs, but its op gives {len(runs[0])}. Correct one.")
        infos = []
        for port, *samples in zip(node.outputs, *runs, strict=False):
            rank = samples[0].ndim
            # On dynamic sizes, the rank that a sample has (Squeeze's, say) need not be that of real inputs.
            if not static and (samples[-1].ndim != rank or (port.shape and len(port.shape) != rank)):
                infos.append(replace(_declared(port), dtype=samples[0].dtype))
                continue
            origins = trace_origins(node, op, inputs, rank) if not static and self.is_standard(node) else ()
            # A user's op may give other sizes for other values.
            infos.append(
                ValueInfo(samples[0].dtype, tuple(samples), static and self.is_standard(node), origins=origins)
            )
        return infos

    def _is_small_range(self, node: Node, inputs: list[ValueInfo]) -> bool:
        """Range v0 takes tensors, so it can't run on meta ones; old files compute their axes with it."""
        if node.type != "Range" or not self.is_standard(node) or any(x.samples[0].numel() != 1 for x in inputs):
            return False
        start, stop, step = (info.samples[0].item() for info in inputs)
        count = (stop - start) / step if step else -1
        return 0 <= count <= limits.FOLDED_AT_ONCE and self._runner.affords(node, int(count))

    def _infer_values(self, node: Node, op: Op, inputs: list[ValueInfo], outputs: list[ValueInfo]) -> list[ValueInfo]:
        """Add values to the outputs' shapes: folded constants, or the elements of shape arithmetic."""
        if any(not f.samples or f.samples[0].is_meta for f in inputs) or any(f.declared for f in outputs):
            return outputs
        constant = all(info.folded is not None for info in inputs)
        if not constant and any(sample.numel() > LITERAL_ELEMENTS for info in outputs for sample in info.samples):
            return outputs
        calls = [[info.samples[which] for info in inputs] for which in ((0,) if constant else (0, -1))]
        if not all(self._runner.affords(node, self._runner.run(self, node, call).largest) for call in calls):
            return outputs
        if constant:
            return [_folded(tensor) for tensor in evaluate_or_refuse(self, node, calls[0])]
        try:
            runs = [evaluate(self, node, call) for call in calls]
        except EvaluationError:  # the sample sizes don't suit this graph
            return outputs
        outputs = [replace(info, samples=tuple(samples)) for info, *samples in zip(outputs, *runs, strict=False)]
        operands = [_symbolic(info) for info in inputs]
        if all(operands) and all(info.static for info in outputs):
            given = [sizes for sizes in operands if sizes]
            if results := self.arithmetic.evaluate(node, op, given, partial(evaluate, self, node)):
                return [_with_symbolic(info, sizes) for info, sizes in zip(outputs, results, strict=False)]
        return outputs


def _samples(axes: Sequence[Bounds], dtype: torch.dtype) -> tuple[Tensor, ...]:
    def size(axis: Bounds, wish: int, which: int) -> int:
        if axis.size is not None:
            return axis.size
        # Within the bounds, the second sample is larger than the first.
        return min(max(wish, axis.low + which), wish + axis.low if axis.high is None else axis.high - 1 + which)

    return tuple(
        meta([size(axis, wishes[index > 0], which) for index, axis in enumerate(axes)], dtype)
        for which, wishes in enumerate(_SAMPLE_SIZES)
    )


def _declared(port: Port) -> ValueInfo:
    dtype = port.element_type.compute_dtype if port.element_type.bits else None
    if dtype is None or not port.shape:  # no dims may mean a scalar or an unknown rank
        return ValueInfo(dtype, declared=True)
    axes = [Bounds() if size is None else Bounds(size, size) for size in port.shape]
    return ValueInfo(dtype, _samples(axes, dtype), declared=True)


def _folded(tensor: Tensor) -> ValueInfo:
    return ValueInfo(tensor.dtype, (tensor,), static=True, folded=tensor)


def _with_symbolic(info: ValueInfo, sizes: ShapeValue) -> ValueInfo:
    tensor = sizes.tensor()
    return replace(info, symbolic=sizes) if tensor is None else _folded(tensor)


def _symbolic(info: ValueInfo) -> ShapeValue | None:
    return info.symbolic if info.literal is None else ShapeValue.of(info.samples[0])
