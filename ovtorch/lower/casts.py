"""Which values stay in f32 when a model is cast or runs under autocast, and where they meet the others.

In bf16, rotary angles put a cosine off by 0.86 within 2048 positions. In f16, an epsilon of 1e-12 is zero, the square
of 256 is infinite, and so is a mask. The casts that avoid this go into a second forward, so the plain one has none.
"""

from dataclasses import replace
from enum import Enum, auto
from typing import Any

import torch

from ovtorch.graph.analysis import Analysis
from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.graph import Node, Value
from ovtorch.kernels.casts import Cast, cast, saturate, saturate_for_autocast, widen
from ovtorch.lower.specs import TensorRef, is_layer, layer_tensors
from ovtorch.ops.base import FactoryOp, Kind
from ovtorch.ops.state import StateOp
from ovtorch.program.nodes import NO_CASTS, Call, Casts, Program, Var, identity, leaves

_EPSILON = 1e-4  # about the smallest normal f16
_HUGE = 1e4  # a mask from here on may overflow f16 once scores are added
_STATISTICS = ("Abs", "Power", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Sqrt")


class Width(Enum):
    """The dtype of a float value."""

    MODEL = auto()  # the model's: weights, and what is computed from them or from float inputs
    FILE = auto()  # the file's: what derives only from integers, sizes and fixed constants
    WIDE = auto()  # at least f32: a statistic of activations, around an epsilon


def annotate_casts(program: Program, analysis: Analysis) -> Program:
    """`program` with the `casts` of each call. Every float result gets the model's dtype."""
    widths, results = _Widths(analysis), list(program.results)
    statistics = _statistics(program, analysis)
    planned = [(each, widths.visit(each, each in statistics)) for each in program.calls]
    calls = [each if casts is NO_CASTS else replace(each, casts=casts) for each, casts in planned]
    for index, result in enumerate(results):
        if to_model := widths.to_model(result):
            results[index] = Var()
            calls.append(Call(identity, (result,), outputs=(results[index],), casts=Casts((to_model,))))
    return replace(program, calls=tuple(calls), results=tuple(results))


class _Widths:
    """Follows the width of each float through a program, and whether it may be too large or too small for f16."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.widths: dict[Var | TensorRef, Width | None] = {}  # None for what is no float
        self.huge: set[Var | TensorRef] = set()
        self.tiny: set[Var | TensorRef] = set()

    def to_model(self, arg: Any) -> Cast | None:
        """The cast that brings an argument to the model's dtype, if it needs one."""
        floats = [leaf for leaf in self._floats(arg) if self.widths[leaf] is not Width.MODEL]
        return saturate if self.huge.intersection(floats) else cast if floats else None

    def visit(self, each: Call, is_statistic: bool) -> Casts:
        floats = self._floats(each.args)
        huge = bool(self.huge.intersection(floats)) or any(map(_is_huge, leaves(each.args)))
        tiny = bool(self.tiny.intersection(floats))
        width, casts = self._choose(each, {self.widths[leaf] for leaf in floats}, is_statistic, huge, tiny)
        for var in each.outputs:
            is_float = self._is_float(var, unknown=bool(floats or layer_tensors(each)))
            self.widths[var] = width if is_float else None
            if is_float and width is not Width.MODEL and huge:
                self.huge.add(var)
            if is_float and width is not Width.MODEL and (tiny or (is_statistic and width is Width.FILE)):
                self.tiny.add(var)
        return casts

    def _choose(self, each: Call, given: set[Any], is_statistic: bool, huge: bool, tiny: bool) -> tuple[Width, Casts]:
        """The width of a call's outputs, and the casts that it needs. `given` holds the widths of its arguments."""
        kinds = {self.analysis.op_class(node).kind for node in each.nodes}
        if each.outputs and all(var.host for var in each.outputs):
            return Width.MODEL, NO_CASTS
        if self._needs_model_dtype(each):
            return Width.MODEL, self._narrowed(each)
        if given <= {Width.FILE}:
            floats = (i for i, arg in enumerate(each.args) if not isinstance(arg, list) and self._floats(arg))
            return Width.FILE, Casts(no_autocast=next(floats, None) if Kind.OPAQUE in kinds else None, exact=True)
        if is_layer(each, FactoryOp):
            return Width.MODEL, self._narrowed(each)
        widened = tuple(widen if self._floats(arg) else None for arg in each.args)
        if is_statistic or (Width.MODEL not in given and Kind.OPAQUE not in kinds):
            return Width.WIDE, Casts(widened)
        takes_ranges = not layer_tensors(each) and any(node.type in QUANTIZERS for node in each.nodes)
        if kinds == {Kind.BROADCAST} and (huge or tiny or Width.WIDE in given or takes_ranges):
            return Width.MODEL, Casts(widened, saturate if huge else cast)
        return Width.MODEL, self._narrowed(each)

    def _needs_model_dtype(self, each: Call) -> bool:
        """Weights and state have the model's dtype, and so may whatever a body or a user's op holds."""
        return (
            is_layer(each, StateOp)
            or any(node.bodies or not self.analysis.is_standard(node) for node in each.nodes)
            or any(not ref.exact for ref in layer_tensors(each).values())
        )

    def _narrowed(self, each: Call) -> Casts:
        casts = tuple(map(self.to_model, each.args))
        if any(node.type == "ScaledDotProductAttention" for node in each.nodes):
            casts = tuple(saturate_for_autocast if one is saturate else one for one in casts)
        return Casts(casts) if any(casts) else NO_CASTS

    def _floats(self, arg: Any) -> list[Var | TensorRef]:
        tensors = [leaf for leaf in leaves(arg) if isinstance(leaf, Var | TensorRef)]
        for leaf in tensors:
            if leaf not in self.widths:
                self.widths[leaf] = self._width_of_source(leaf)
        return [leaf for leaf in tensors if self.widths[leaf]]

    def _width_of_source(self, source: Var | TensorRef) -> Width | None:
        if isinstance(source, Var):
            return Width.MODEL if self._is_float(source, unknown=True) else None
        stored = source.const.constant if source.const else None
        if stored and (source.role.is_stored or not stored.element_type.is_float):
            return Width.MODEL if stored.element_type.is_float else None
        values = source.load() if source.folded is None else source.folded
        if not values.is_floating_point():
            return None
        if values.numel() and values.nan_to_num(0, 0, 0).abs().max() >= _HUGE:
            self.huge.add(source)
        return Width.FILE

    def _is_float(self, var: Var, *, unknown: bool) -> bool:
        info = var.source and self.analysis.infos.get(Value(var.source[0].id, var.source[1]))
        return not var.host and (info.dtype.is_floating_point if info and info.dtype else unknown)


def _statistics(program: Program, analysis: Analysis) -> set[Call]:
    """The calls that apply an epsilon, and the squares, sums and roots that lead to them."""
    found: set[Call] = set()
    wanted: set[Var] = set()
    for each in reversed(program.calls):
        if len(each.nodes) != 1 or layer_tensors(each) or not analysis.is_standard(node := each.nodes[0]):
            continue
        squares = node.type == "Multiply" and len(set(analysis.inputs(node))) == 1
        leads_there = (squares or node.type in _STATISTICS) and wanted.intersection(each.outputs)
        if leads_there or _applies_epsilon(analysis, node):
            found.add(each)
            wanted.update(each.reads)
    return found


def _applies_epsilon(analysis: Analysis, node: Node) -> bool:
    if node.type == "Clamp":
        return 0 < analysis.attrs(node).min <= _EPSILON
    return node.type in ("Add", "Maximum") and any(0 < (analysis.number(v) or 0) <= _EPSILON for v in node.inputs)


def _is_huge(arg: Any) -> bool:
    return isinstance(arg, float) and _HUGE <= abs(arg) < torch.inf
