"""Whether a converted graph computes what its module does.

It takes two comparisons, which meet at the file as `load` builds it. That runs on the module's kernels, so rounding
noise hides no fault of the conversion. And it has the runtime's layers, so noise can be told from a fault there too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ovtorch.converting.calling import Caller
from ovtorch.converting.convert import Conversion, convert
from ovtorch.converting.tracing import ConversionError, with_own_hooks
from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.paths import layer_path
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.verify.metrics import Tolerance, compare
from ovtorch.verify.report import Report
from ovtorch.verify.runners import ModuleRunner
from ovtorch.verify.samples import first_sample, gather_steps

Check = Callable[..., Report]
"""`ovtorch.check`, with some options. It is passed in, since it calls this module."""


def checked_conversion(check: Check, model: nn.Module, like: PathLike | None, example_inputs: Any) -> Conversion:
    """A conversion that has passed. If axes that no file declares open stand in its way, it has the example's sizes."""
    conversion = convert(model, like, example_inputs)
    if (report := _compare(check, check, conversion, conversion.caller.trials())).ok:
        return conversion
    guessed = [
        each.name
        for each in conversion.caller.inputs
        if not each.is_declared and any(axis.size is None for axis in each.axes)
    ]
    if guessed:
        conversion = convert(model, like, example_inputs, opens_axes=False)
        if (report := _compare(check, check, conversion, conversion.caller.trials())).ok:
            notice = f"The file takes {', '.join(map(repr, guessed))} only in the example's shape: {_BAKED}"
            return replace(conversion, notices=[notice])
    raise _refusal(check, conversion, report)


def check_edited(check: Check, check_in_runtime: Check, model: nn.Module, example_inputs: Any) -> Report:
    """What `check` reports on a model that `save` would convert."""
    conversion = convert(model, None, None if example_inputs is None else first_sample(model, example_inputs))
    trials = conversion.caller.trials() if example_inputs is None else [example_inputs]
    return _compare(check, check_in_runtime, conversion, trials)


_BAKED = "the converter fixes sizes that become Python numbers, as in int(x.size(1)), len(x) or a loop over an axis."


class _Reference(nn.Module):
    """The model, with the inputs and outputs of its file. Its modules keep their paths, by which layers are paired."""

    def __init__(self, caller: Caller) -> None:
        super().__init__()
        is_double = any(value.dtype == torch.float64 for value in caller.steps[0])
        self.anchor = nn.Parameter(torch.empty(0, dtype=torch.float64 if is_double else torch.float32, device="cpu"))
        self.caller = caller
        self._modules.update(caller.model._modules)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.caller.flat(*inputs))


def _compare(check: Check, check_in_runtime: Check, conversion: Conversion, trials: Sequence[Any]) -> Report:
    """The first report that isn't ok, or else the runtime's first. Weights are unrounded, so no slack is needed."""
    loaded, reference, reports = conversion.load(), _Reference(conversion.caller), []
    with dry_run(conversion.caller.model), with_own_hooks(conversion.caller.model):
        for steps in trials:
            with _rounding_as(conversion, loaded):
                report = check(loaded, steps, against=reference)
                if not report.ok and any(map(_is_quantizer, loaded.modules())):
                    with _in_step(loaded, reference, steps):
                        report = check(loaded, steps, against=reference)
            report = replace(report, model="the converted file in PyTorch", reference="the model")
            if report.ok and not conversion.ops:  # the runtime lacks the user's own ops
                report = check_in_runtime(loaded, steps)
                report = replace(report, model="the converted model in PyTorch")
            if not report.ok:
                return report
            reports.append(report)
    return reports[0]


@contextmanager
def _rounding_as(conversion: Conversion, loaded: IRModule) -> Iterator[None]:
    """The runtime's float kernels round some quantized weights in a file that computes in f16, and so does its model.

    Its int8 kernels never do, and neither does a converted file.
    """
    with ExitStack() as stack:
        for const, binding in blueprint_of(loaded).bindings.items():
            if binding.quantizer and const.name in conversion.rounded_to_f16:
                stack.enter_context(patch.object(loaded.get_submodule(binding.quantizer), "gives_f16", True))
        yield


def _is_quantizer(module: nn.Module) -> bool:
    return isinstance(module, ActivationQuantizer) or type(module).__name__ in QUANTIZERS


@contextmanager
def _in_step(loaded: IRModule, reference: nn.Module, steps: Any) -> Iterator[None]:
    """Where a quantizer of `loaded` gets what one of the reference got, but for rounding noise, it gets just that.

    The converter reorders arithmetic. Left alone, that noise tips a few values to other levels, and those tip more.
    """
    seen: list[Tensor] = []

    def align(_: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        alike = (x for x in seen if x.shape == args[0].shape and compare(args[0], x, Tolerance()).ok)
        return next(alike, args[0]), *args[1:]

    with ExitStack() as hooks:
        for module in filter(_is_quantizer, reference.modules()):
            hooks.enter_context(module.register_forward_pre_hook(lambda _, args: seen.append(args[0].clone())))
        ModuleRunner(reference, loaded.inputs).run(gather_steps(loaded, steps, 0, None))
    with ExitStack() as hooks:
        for module in filter(_is_quantizer, loaded.modules()):
            hooks.enter_context(module.register_forward_pre_hook(align))
        yield


def _refusal(check: Check, conversion: Conversion, report: Report) -> IRError:
    """Compares once more, layer by layer, to name the module."""
    model = conversion.caller.model
    if report.error:
        return ConversionError("", model, f"the file could not be checked. {report.error} {report.advice}")

    def by_layer(*args: Any, **kwargs: Any) -> Report:
        return check(*args, **kwargs, layers=True)

    report = _compare(by_layer, by_layer, conversion, conversion.caller.trials())
    modules, parts = dict(model.named_modules()), layer_path(report.first_divergence or "") or ()
    path = next(path for depth in range(len(parts), -1, -1) if (path := ".".join(parts[:depth])) in modules)
    output = max(report.outputs, key=lambda each: each.severity)
    gap = output.problem or f"it is off by {output.relative_l2:.1e} in relative L2"
    return ConversionError(
        path,
        modules[path],
        f"the file would not compute what the model does. For the output {output.name!r} {list(output.shape)} of "
        f"{report.model}, {gap}. Look for randomness, for writes through NumPy, and for sizes: {_BAKED}",
    )
