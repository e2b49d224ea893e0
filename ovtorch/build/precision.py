"""Which values stay in f32 when a model is cast or runs under autocast, and where they meet the others.

In bf16, rotary angles put a cosine off by 0.86 within 2048 positions. In f16, an epsilon of 1e-12 is zero, the square
of 256 is infinite, and so is a mask. The casts that avoid this go into a second forward, so the plain one has none.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from ovtorch.build.analysis import Analysis
from ovtorch.build.steps import Arg, Casts, Held, Step, Var, leaves
from ovtorch.ir.graph import Node, Value
from ovtorch.ops.base import FactoryOp, Kind
from ovtorch.ops.state import StateOp

_EPSILON = 1e-4  # about the smallest normal f16
_HUGE = 1e4  # a mask from here on may overflow f16 once scores are added
_STATISTICS = ("Abs", "Power", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Sqrt")


class Width(Enum):
    """The dtype of a float value."""

    MODEL = auto()  # the model's: weights, and what is computed from them or from float inputs
    FILE = auto()  # the file's: what derives only from integers, sizes and fixed constants
    WIDE = auto()  # at least f32: a statistic of activations, around an epsilon


class Precision:
    """Gives the steps of one graph their `casts`. `fixed` gives the values of a constant that is no weight."""

    def __init__(self, analysis: Analysis, fixed: Callable[[Held], Any]) -> None:
        self.analysis, self.fixed = analysis, fixed
        self.widths: dict[Var | Held, Width | None] = {}  # None for what is no float
        self.huge: set[Var | Held] = set()
        self.tiny: set[Var | Held] = set()

    def annotate(self, steps: list[Step]) -> None:
        statistics = self._statistics(steps)
        for step in steps:
            self._visit(step, step in statistics)

    def to_model(self, arg: Arg) -> str:
        """The cast that brings an argument to the model's dtype, if it needs one."""
        floats = [leaf for leaf in self._floats([arg]) if self.widths[leaf] is not Width.MODEL]
        return "_saturate" if self.huge.intersection(floats) else "_cast" if floats else ""

    def _visit(self, step: Step, is_statistic: bool) -> None:
        floats = self._floats(step.args)
        widths = {self.widths[leaf] for leaf in floats}
        kinds = {self.analysis.ops[node].kind for node in step.nodes}
        huge = bool(self.huge.intersection(floats)) or any(_is_huge(arg) for arg in leaves(step.args))
        tiny = bool(self.tiny.intersection(floats))
        if all(var.host for var in step.outputs) and not step.effect:
            width = Width.MODEL
        elif self._needs_model_dtype(step):
            width = self._narrow(step)
        elif widths <= {Width.FILE}:
            width, tiny = Width.FILE, tiny or is_statistic
            step.casts = Casts(unmixed=self._first_float(step) if Kind.OPAQUE in kinds else None, exact=True)
        elif isinstance(step.module, FactoryOp):
            width = self._narrow(step)
        elif is_statistic or (Width.MODEL not in widths and Kind.OPAQUE not in kinds):
            width, step.casts = Width.WIDE, Casts(self._widened(step))
        elif kinds == {Kind.BROADCAST} and (huge or tiny or Width.WIDE in widths or _quantizes(step)):
            width, step.casts = Width.MODEL, Casts(self._widened(step), "_saturate" if huge else "_cast")
        else:
            width = self._narrow(step)
        for var in step.outputs:
            is_float = self._is_float(var, unknown=bool(floats or step.weights))
            self.widths[var] = width if is_float else None
            for marked, applies in ((self.huge, huge), (self.tiny, tiny)):
                marked.update([var] * (applies and is_float and width is not Width.MODEL))

    def _needs_model_dtype(self, step: Step) -> bool:
        """Weights and state have the model's dtype, and so may whatever a body or a user's op holds."""
        return (
            isinstance(step.module, StateOp)
            or any(node.bodies or not self.analysis.is_standard(node) for node in step.nodes)
            or any(not held.exact for held in step.weights.values())
        )

    def _narrow(self, step: Step) -> Width:
        attends = any(node.type == "ScaledDotProductAttention" for node in step.nodes)
        casts = map(self.to_model, step.args)
        step.casts = Casts(tuple("_saturate_ahead" if attends and cast == "_saturate" else cast for cast in casts))
        return Width.MODEL

    def _widened(self, step: Step) -> tuple[str, ...]:
        return tuple("_widen" if self._floats([arg]) else "" for arg in step.args)

    def _first_float(self, step: Step) -> int | None:
        return next((i for i, arg in enumerate(step.args) if not isinstance(arg, list) and self._floats([arg])), None)

    def _floats(self, args: list[Arg]) -> list[Var | Held]:
        tensors = [leaf for leaf in leaves(args) if isinstance(leaf, Var | Held)]
        for leaf in tensors:
            if leaf not in self.widths:
                self.widths[leaf] = self._width_of_source(leaf)
        return [leaf for leaf in tensors if self.widths[leaf]]

    def _width_of_source(self, source: Var | Held) -> Width | None:
        if isinstance(source, Var):
            return Width.MODEL if self._is_float(source, unknown=True) else None
        if (values := self.fixed(source)) is None:
            stored = source.const and source.const.constant
            return Width.MODEL if stored and stored.element_type.is_float else None
        if not (isinstance(values, Tensor) and values.is_floating_point()):
            return None
        if values.numel() and values.nan_to_num(0, 0, 0).abs().max() >= _HUGE:
            self.huge.add(source)
        return Width.FILE

    def _is_float(self, var: Var, *, unknown: bool) -> bool:
        fact = var.source and self.analysis.facts.get(Value(var.source[0].id, var.source[1]))
        return not var.host and (fact.dtype.is_floating_point if fact and fact.dtype else unknown)

    def _statistics(self, steps: list[Step]) -> set[Step]:
        """The steps that apply an epsilon, and the squares, sums and roots that lead to them."""
        found: set[Step] = set()
        wanted: set[Var] = set()
        for step in reversed(steps):
            if len(step.nodes) != 1 or step.weights or not self.analysis.is_standard(node := step.nodes[0]):
                continue
            squares = node.type == "Multiply" and len(set(self.analysis.inputs(node))) == 1
            leads_there = (squares or node.type in _STATISTICS) and wanted.intersection(step.outputs)
            if leads_there or self._applies_epsilon(node):
                found.add(step)
                wanted.update(step.reads)
        return found

    def _applies_epsilon(self, node: Node) -> bool:
        if node.type == "Clamp":
            return 0 < self.analysis.ops[node].attrs.min <= _EPSILON
        constants = [self.analysis.facts[value].known for value in node.inputs if node.type in ("Add", "Maximum")]
        return any(c is not None and c.numel() == 1 and 0 < c.item() <= _EPSILON for c in constants)


def _is_huge(arg: Any) -> bool:
    return isinstance(arg, float) and _HUGE <= abs(arg) < torch.inf


def _quantizes(step: Step) -> bool:
    """Whether the step is a quantizer that takes its ranges as arguments."""
    return not step.weights and any(node.type in ("FakeQuantize", "FakeConvert") for node in step.nodes)
