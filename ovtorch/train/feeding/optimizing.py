"""Calling a model through `optimize`, once there are enough examples to repay it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ovtorch.freezing.optimize import freeze
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.nn.introspection import anchor_of
from ovtorch.nn.module import IRModule
from ovtorch.train.feeding.workload import counting_work

# By counts and not by the clock, so that a run repeats exactly. `optimize` takes about as long as this much eager work.
_LEAST_EXAMPLES, _LEAST_PRODUCTS = 16, 3e10
_QUANTIZED_COST = 4  # of an eager int8 model, against floats
_MOST_WEIGHTS = 2.5e8  # the frozen copy holds them again


@dataclass
class Findings:
    """What holds for a model from one epoch's validation to the next."""

    products: float | None = None  # for each example
    has_sound_kernels: bool = False


class Optimizing:
    """For scoring and predicting. The model must not change meanwhile."""

    def __init__(self, model: IRModule, expected: int, findings: Findings) -> None:
        """`expected` is the number of examples, as far as it is known."""
        self.model, self.expected, self.seen, self.findings = model, expected, 0, findings
        self.frozen: IRModule | None = None
        anchor, tensors = anchor_of(model), (*model.parameters(), *model.buffers())
        self._may_freeze = anchor.is_cpu and anchor.dtype == torch.float32
        self._may_freeze &= sum(map(Tensor.numel, tensors)) <= _MOST_WEIGHTS

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any], rows: int) -> Any:
        self.seen += rows
        if self._may_freeze and max(self.expected, self.seen) >= _LEAST_EXAMPLES:
            self._consider(args, kwargs, rows)
        model = self.model if self.frozen is None else self.frozen
        model.reset_state()
        return model(*args, **kwargs)

    def _consider(self, args: tuple[Any, ...], kwargs: dict[str, Any], rows: int) -> None:
        given = [*args, *kwargs.values()]
        if not all(isinstance(x, Tensor) for x in given) or (args and kwargs):
            return
        has_free_batch = all(spec.shape and spec.shape[0] is None for spec in self.model.inputs)
        if has_free_batch and all(len(x) == rows for x in given):  # one example is checked sooner
            given, rows = [x[:1] for x in given], 1
        example = dict(zip(kwargs, given, strict=True)) if kwargs else given
        findings = self.findings
        if findings.products is None:
            findings.products = self._work(example) / rows
        if max(self.expected, self.seen) * findings.products >= _LEAST_PRODUCTS:
            frozen, complaints = freeze(self.model, example, checks=not findings.has_sound_kernels)
            self.frozen, self._may_freeze = None if complaints else frozen, False
            findings.has_sound_kernels = not complaints

    def _work(self, example: Any) -> float:
        self.model.reset_state()
        with counting_work(self.model) as work:
            self.model(*example if isinstance(example, list) else [example])
        is_quantized = any(isinstance(module, ActivationQuantizer) for module in self.model.modules())
        return work.products * (_QUANTIZED_COST if is_quantized else 1)
