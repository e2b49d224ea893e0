"""Running ops while a model is being built: on meta tensors for shapes, and on constants within a budget."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ovtorch.ir import limits
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Node
from ovtorch.ops.base import Kind, Op, signature, to_host
from ovtorch.ops.registry import Registry, is_builtin

UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)  # torch can hardly compute on these, so ops get int64
_TRIAL_CALLS = 10_000
_MULTIPLYING = ("CTCLoss", "Einsum", "Inverse", "LRN", "ScaledDotProductAttention", "STFT")
_PETTY = 1 << 10  # elements; shape arithmetic is always computed


@dataclass(frozen=True)
class Trial:
    """What an op did on meta tensors."""

    outputs: Sequence[Tensor] | None  # None if it failed
    largest: int  # the elements of the largest tensor that it touched


class Runner:
    """Runs the ops of one model, bodies included, and keeps count of the work that its file may still ask for."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._budget = limits.FOLDED_IN_ALL
        self._trials: dict[Hashable, Trial] = {}

    def trial(self, node: Node, probes: Sequence[Tensor]) -> Trial:
        """Blocks repeat, and meta kernels are slow, so each distinct call is tried once."""
        takes = signature(self.registry.classes[node.key])
        described = [(p.shape, p.dtype, takes.host(i) and tuple(p.reshape(-1).tolist())) for i, p in enumerate(probes)]
        key = (node.key, *node.attrs.items(), *described, *(port.element_type for port in node.outputs))
        if key not in self._trials:
            operands = [p if takes.host(port) else meta(p.shape, p.dtype) for port, p in enumerate(probes)]
            op, meter = self.registry.create(node).to("meta"), _Meter(max(map(torch.numel, probes), default=0))
            try:
                with meter:
                    results = run(op, node, operands)
                outputs = [meta(result.shape, result.dtype) for result in results[: len(node.outputs)]]
            except MemoryError:
                raise
            except Exception:  # a faulty layer, a missing meta kernel, or trial sizes that don't suit the graph
                outputs = None
            self._trials[key] = Trial(outputs, meter.largest)
        return self._trials[key]

    def affords(self, node: Node, largest: int) -> bool:
        """Whether a layer may be computed now. If so, it is charged to the budget."""
        if largest <= _PETTY:
            return True
        # The work of windows, recurrences and some others can be the product of the sizes of their tensors.
        multiplies = node.type in _MULTIPLYING or not {"strides", "hidden_size"}.isdisjoint(node.attrs)
        cost = largest ** max(len(node.inputs), 2) // _PETTY if multiplies else largest
        return largest <= limits.FOLDED_AT_ONCE and self._charge(cost)

    def confirm_fault(self, op: Op, node: Node, probes: Sequence[Tensor], trial: Trial) -> None:
        """Real tensors tell a faulty layer, which is refused, from a missing meta kernel."""
        takes, largest = signature(type(op)), float(trial.largest)
        for port, probe in enumerate(probes):
            if takes.host(port) and op.kind is Kind.OPAQUE:  # its kernel may allocate these sizes before it checks them
                largest = max(largest, math.prod(max(abs(float(n)), 1) for n in probe.reshape(-1).tolist()))
        if largest <= limits.TRIED_AT_ONCE and self._charge(int(largest)):
            run_or_refuse(op, node, [torch.zeros_like(p, device="cpu") if p.is_meta else p for p in probes])

    def _charge(self, cost: int) -> bool:
        if affordable := cost <= self._budget:
            self._budget -= cost
        return affordable


class _Meter(TorchFunctionMode):
    """Notes the largest tensor that an op makes, and stops an op that loops over a huge axis."""

    def __init__(self, largest: int) -> None:
        super().__init__()
        self.largest, self.calls = largest, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        parts = args[0].size(*args[1:] or [kwargs.get("dim", 0)]) if func is Tensor.unbind else 1
        self.calls += parts
        if self.calls > _TRIAL_CALLS:
            self.largest = max(self.largest, limits.TRIED_AT_ONCE + 1)
            raise RuntimeError("this op takes too many steps to be tried")
        result = func(*args, **kwargs)
        if isinstance(result, Tensor):
            self.largest = max(self.largest, result.numel())
        return result


def widens(op: Op, node: Node) -> bool:
    """Whether the op gets int64 in place of unsigned types."""
    return is_builtin(type(op)) and node.type != "Convert" and not node.bodies


def run(op: Op, node: Node, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    takes = signature(type(op))
    args: list[Any] = [x.long() if x.dtype in UNSIGNED and widens(op, node) else x for x in operands]
    with torch.no_grad():
        result = op.forward(*(to_host(x, host) if (host := takes.host(i)) else x for i, x in enumerate(args)))
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    for index, port in enumerate(node.outputs[: len(outputs)]):
        if port.element_type.dtype in UNSIGNED and outputs[index].dtype == torch.int64:
            outputs[index] = outputs[index].to(port.element_type.dtype)
    return outputs


def run_or_refuse(op: Op, node: Node, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    try:
        return run(op, node, operands)
    except IRError:
        raise
    except Exception as error:
        given = ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in operands)
        raise IRError(
            f"it cannot compute on its inputs {given}: {gist(error)}. "
            "If you passed shapes= or inputs=, check them; otherwise convert the model again."
        ) from error


def meta(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    try:
        return torch.empty(shape, dtype=dtype, device="meta")
    except RuntimeError:
        raise IRError(f"no tensor can have the shape {list(shape)}. Convert the model again.") from None
