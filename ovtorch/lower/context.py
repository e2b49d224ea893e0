"""The calls of one graph as they are being collected, and the arguments that stand for its values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ovtorch.graph.analysis import Analysis
from ovtorch.graph.quantization import Quantized
from ovtorch.graph.roles import Role
from ovtorch.graph.shape_exprs import Dim, Scalar, Symbol
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.types import ElementType
from ovtorch.layers.quantized import QuantizedWeight
from ovtorch.layers.stock import FromSizes
from ovtorch.lower.specs import LayerSpec, TensorRef
from ovtorch.ops.base import Host
from ovtorch.program.nodes import Call, Var, call, map_leaves


class LoweringContext:
    def __init__(self, analysis: Analysis) -> None:
        self.view, self.infos = analysis, analysis.infos
        self.inputs, self.attrs, self.literal = analysis.inputs, analysis.attrs, analysis.literal
        self.calls: list[Call] = []
        self.covered: set[Node] = set()  # the layers that a call computes
        self._variables: dict[Value, Var] = {}
        self._tensors: dict[Value, Var | TensorRef] = {}
        self._hosts: dict[tuple[Value, Host], Var] = {}
        self._weights: dict[Node, TensorRef] = {}
        self._symbols: dict[Symbol, Var] = {}
        for symbol in analysis.arithmetic.symbols.values():
            self._symbols[symbol] = self._compute(symbol)

    # Adding calls.

    def add(self, nodes: Sequence[Node], new: Call, outputs: Sequence[Var] | None = None) -> Sequence[Var]:
        """Add the call that computes these layers. By default it gives the first output of the last one."""
        outputs = [self.variable(Value(nodes[-1].id))] if outputs is None else outputs
        self.covered.update(nodes)
        args = map_leaves(new.args, lambda leaf: self._symbols[leaf] if isinstance(leaf, Symbol) else leaf)
        self.calls.append(replace(new, args=args, outputs=tuple(outputs), nodes=tuple(nodes)))
        return outputs

    def emit(self, helper: Call, hint: str = "", *, host: bool = False) -> Var:
        """Add a call that stands for no IR layer, and return its result."""
        return self.add((), helper, [Var(hint, host)])[0]

    def _compute(self, symbol: Symbol) -> Var:
        if not isinstance(symbol, Dim):
            return self.emit(call(symbol.function, *symbol.operands), "n", host=True)
        hint = "batch" if symbol.axis == 0 else "length" if symbol.origin and symbol.axis == 1 else f"size{symbol.axis}"
        return self.emit(call(Tensor.size, self.variable(symbol.value), symbol.axis), hint, host=True)

    # Weights.

    def weight_shape(self, value: Value) -> tuple[int, ...] | None:
        """None unless `value` is a parameter or a view of one."""
        return tuple(self.infos[value].samples[0].shape) if self._weight_source(value, Role.PARAMETER) else None

    def weight(
        self,
        value: Value,
        shape: Sequence[int],
        role: Role = Role.PARAMETER,
        *,
        transposed: bool = False,
        quantizable: bool = False,
    ) -> TensorRef | None:
        """A tensor of `shape` that holds `value` or its transpose. The first layer to ask for it picks its layout."""
        if not (source := self._weight_source(value, role)):
            return None
        const, flips = source[0], source[1] != transposed
        if isinstance(const.constant, Quantized) and not quantizable:
            return None
        ref = self._weights.setdefault(const, TensorRef(const, role, shape=tuple(shape), transposed=flips))
        return ref if (ref.transposed, ref.shape) == (flips, tuple(shape)) else None

    def _weight_source(self, value: Value, role: Role) -> tuple[Node, bool] | None:
        """The Const of this role that `value` is a view of, and whether the view transposes its matrix."""
        view, source = self.view, value
        if transposed := view.is_a(node := view.producer(value), "Transpose"):
            source, order = self.inputs(node)
            if self.literal(order) != [1, 0]:
                return None
        const = view.trace_back(source, view.is_view)[-1]
        return (const, transposed) if view.roles.get(const) is role and self.infos[value].static else None

    # Arguments.

    def variable(self, value: Value) -> Var:
        if value not in self._variables:
            node, info = self.view.producer(value), self.infos[value]
            shape = info.extents(node.outputs[value.port].shape)
            self._variables[value] = Var(_hint(node, value.port), False, (node, value.port), info.dtype, shape)
        return self._variables[value]

    def tensor(self, value: Value) -> Var | TensorRef:
        if value not in self._tensors:
            self._tensors[value] = self._make_tensor(value)
        return self._tensors[value]

    def _make_tensor(self, value: Value) -> Var | TensorRef:
        node, info = self.view.producer(value), self.infos[value]
        if isinstance(node.constant, Quantized):
            self.weight(value, node.constant.shape, quantizable=True)
        if node.constant and (ref := self._weights.get(node)):  # a layer holds it, perhaps in a layout of its own
            weight: Any = ref
            if ref.quantized:
                weight = self.emit(call(LayerSpec(QuantizedWeight, attributes={"weight": ref})), "weight")
            if not ref.transposed and ref.shape == node.constant.shape:
                return weight
            weight = call(getattr, weight, "T") if ref.transposed else weight
            return self.emit(call(Tensor.reshape, weight, [*node.constant.shape]))
        if node.constant or info.folded is not None:
            return TensorRef(node if node.constant else None, self.view.roles.get(node, Role.FIXED), info.folded)
        if sizes := info.symbolic:
            maker = LayerSpec(FromSizes, (ElementType.of(sizes.dtype), sizes.shape))
            self.add([node], call(maker, list(sizes.elements)), [self.variable(value)])
        return self.variable(value)

    def numbers(self, value: Value) -> list[Scalar] | None:
        """The elements of a small constant or of shape arithmetic."""
        symbolic = self.infos[value].symbolic
        return list(symbolic.elements) if symbolic else self.literal(value)

    def host(self, value: Value, host: Host) -> Any:
        """`value` as Python numbers. Only values that depend on data are read back from a tensor."""
        info = self.infos[value]
        if info.folded is None and info.symbolic is None:
            if (value, host) not in self._hosts:
                x = self.tensor(value)
                read = call(Tensor.tolist, call(Tensor.reshape, x, -1)) if host.many else call(Tensor.item, x)
                self._hosts[value, host] = self.emit(read, "n", host=True)
            return self._hosts[value, host]
        elements = list(info.symbolic.elements) if info.symbolic else info.samples[0].reshape(-1).tolist()
        if not host.many and len(elements) != 1:
            raise IRError(f"one of its inputs has {len(elements)} elements instead of one. Convert the model again.")
        return elements if host.many else elements[0]


def shortest(number: float) -> float:
    """The number with the fewest digits that is the same f32. Files write 1e-12 as 9.999999960041972e-13."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return float(str(single)) if float(single) == number else number


def _hint(node: Node, port: int) -> str:
    """A tensor's name in the file, if that would make a telling name for its variable."""
    names = [*node.outputs[port].names, *([node.name] if node.type == "Parameter" else [])]
    words = [word for name in names if (word := name.rstrip("0123456789._:")).isidentifier()]
    return next((word for word in words if len(word) < 24 and word.islower() and word not in ("input", "result")), "")
