"""`check`: does a model compute what its reference computes?"""

import math
import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ovtorch.exporting.ir import graph_to_save
from ovtorch.graph.edits.int8_head import has_int8_heads
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike, write_graph
from ovtorch.ir.paths import find_bin, find_xml
from ovtorch.ir.types import ElementType
from ovtorch.kernels.devices import without_tf32
from ovtorch.nn.introspection import anchor_of, blueprint_of
from ovtorch.nn.load import load
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import is_edited, unwrap
from ovtorch.verify.comparison import Diagnosis
from ovtorch.verify.conclusion import conclude
from ovtorch.verify.converted import check_edited
from ovtorch.verify.metrics import Tolerance
from ovtorch.verify.outputs import OutputComparer, all_ok, largest_error, worst
from ovtorch.verify.report import Report
from ovtorch.verify.rounding import constants_of, is_rounded_copy
from ovtorch.verify.runners import ModuleRunner, Runner, RuntimeRunner
from ovtorch.verify.runtime import Runtime, RuntimeFailure
from ovtorch.verify.samples import gather_steps

_AFTER_A_FAILURE = (
    "Nothing was proved. Check that this OpenVINO release reads the file, has all its ops and accepts the settings."
)


def check(
    model_or_path: nn.Module | PathLike,
    example_inputs: Any = None,
    *,
    against: nn.Module | PathLike | None = None,
    layers: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    runtime_device: str = "CPU",
    runtime_config: Mapping[str, Any] | None = None,
    runtime_timeout: float | None = None,
) -> Report:
    """Compare a model in PyTorch with the OpenVINO runtime or with another module, and say where and why they differ.

    The model's mode, state and weights stay as they are. The runtime runs in a child process: if it fails,
    crashes or hangs, the report says so and is not ok.

    Args:
        model_or_path: a model from `load`, any other module that `save` takes, or an IR to load.
        example_inputs: a sequence in file order, a mapping by name, or .npy, .npz and image files. A list of these
            is several samples, or the steps of a stateful model. None is seeded inputs that suit the graph.
        against: an IR for the runtime to run, or any module. None is the path given, or else what `save` writes.
        layers: compare the inner tensors too, and name the layer at fault in `first_divergence`.
        rtol, atol: an element passes if `|ours - theirs| <= atol + rtol * |theirs|`. By default `rtol` follows the
            dtype, `atol` is `rtol` times the output's root mean square, and amplified rounding noise passes too.
        seed: for generated inputs.
        runtime_device: an OpenVINO device.
        runtime_config: its settings. None is the exact configuration, and {} the runtime's defaults. If `against`
            is a module, a device or settings make the runtime run the model.
        runtime_timeout: the seconds after which the runtime counts as hanging. None grows with the model.

    Raises:
        IRError: the model can't be loaded or saved, or the inputs or arguments don't fit it.
    """
    _validate(rtol, atol, runtime_timeout, seed, runtime_device, runtime_config)
    if against is None and isinstance(model_or_path, nn.Module) and is_edited(model_or_path):
        compare = partial(check, layers=layers, rtol=rtol, atol=atol, seed=seed, runtime_timeout=runtime_timeout)
        run = partial(compare, runtime_device=runtime_device, runtime_config=runtime_config)
        return check_edited(compare, run, model_or_path, example_inputs)
    if against is not None and _is_foreign(model_or_path) and not _is_foreign(against):
        model_or_path, against = against, model_or_path  # only a loaded model has layers to compare
    with ExitStack() as cleanup, torch.autocast("cpu", enabled=False), without_tf32():
        if torch.get_default_device().type != "cpu":
            cleanup.enter_context(torch.device("cpu"))
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ovtorch-")))
        runtime = cleanup.enter_context(Runtime(runtime_timeout))
        uses_runtime = not isinstance(against, nn.Module) or runtime_config is not None or runtime_device != "CPU"
        if uses_runtime:
            runtime.start()
        started = time.monotonic()
        model = unwrap(model_or_path) if isinstance(model_or_path, nn.Module) else load(model_or_path)
        if anchor_of(model).is_meta:
            raise IRError("the model is on the meta device and has no values. Load it on a real device.")

        settings = "exact" if runtime_config is None else dict(runtime_config) or "default"
        where = f"in OpenVINO on {runtime_device} with {settings} settings"
        template = RuntimeRunner(runtime, folder, folder, model.inputs, where, runtime_device, runtime_config)
        notes: list[str] = []
        subject: Runner = ModuleRunner(model, model.inputs, f"{_title(model_or_path)} in PyTorch")
        reference: Runner
        if isinstance(against, nn.Module):
            module = against if _is_foreign(against) else unwrap(against)
            reference = ModuleRunner(module, model.inputs, f"the module {type(module).__name__}")
            subject = _in_runtime(template, model_or_path, folder, notes) if uses_runtime else subject
        else:
            reference = _in_runtime(template, model_or_path if against is None else against, folder, notes)
        partner = reference.graph if example_inputs is None and against is not None else None
        steps = gather_steps(model, example_inputs, int(seed), partner)
        comparer = OutputComparer(model, Tolerance(*(None if x is None else float(x) for x in (rtol, atol))))
        same = against is None
        comparison = Diagnosis(
            model, subject, reference, steps, comparer, folder, int(seed), notes, runtime=template, same_model=same
        )
        try:
            if runtime_device != "CPU" and (devices := runtime.call("devices_if_unknown", runtime_device)):
                raise IRError(f"OpenVINO has no device {runtime_device!r} here. Use one of {', '.join(devices)}.")
            # PyTorch runs first, since the time that it takes tells a slow runtime from a hanging one.
            _ = comparison.ours if isinstance(subject, ModuleRunner) else comparison.theirs
            runtime.pytorch_seconds = time.monotonic() - started
            if same and isinstance(model_or_path, nn.Module):
                return _conclude_for_a_save(comparison, model_or_path, layers=layers)
            return conclude(comparison, layers=layers)
        except RuntimeFailure as error:
            return Report(False, subject.label, reference.label, len(steps), error=str(error), advice=_AFTER_A_FAILURE)


def _conclude_for_a_save(comparison: Diagnosis, model: nn.Module, *, layers: bool) -> Report:
    """`save` may round trained weights to the file's 16 or 8 bits. If that is all, a save in f32 gives the verdict."""
    is_excusable = all(
        not result.problem or comparison.comparer.differs_in_count(index, result)
        for results in comparison.table
        for index, result in enumerate(results)
    )
    saved = comparison.reference.graph if is_excusable and not all_ok(comparison.table) else None
    rounds_head = has_int8_heads(blueprint_of(unwrap(model)).graph)
    if not (saved and (rounds_head or constants_of(saved, ElementType.f16, ElementType.bf16))):
        return conclude(comparison, layers=layers)
    write_graph(graph_to_save(model, "f32", strict=False)[0], xml := comparison.folder / "f32.xml")
    wide = replace(comparison.runtime, xml=xml, weights=find_bin(xml), label=comparison.reference.label)
    if not (wide.graph and (rounds_head or is_rounded_copy(saved, wide.graph))):
        return conclude(comparison, layers=layers)
    report = conclude(replace(comparison, reference=wide), layers=layers)
    if not report:
        return report
    if comparison.comparer.tolerance != Tolerance():  # the user's own tolerance holds for the file as it is saved
        return conclude(comparison, layers=layers)
    note = (
        f"Saving rounds the weights to the file's precision, which moves the outputs by "
        f"{largest_error(comparison.table):.1e} in relative L2. Saved with precision='f32', they agree."
    )
    outputs = [
        result if result.ok else replace(result, ok=True, note="the saved weights are rounded")
        for result in worst(comparison.table)
    ]
    return replace(report, outputs=outputs, notes=[note, *report.notes])


def _validate(rtol: Any, atol: Any, timeout: Any, seed: Any, device: Any, config: Any) -> None:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise IRError(f"{name} must be a number from 0 up, not {value!r}.")
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise IRError(f"runtime_timeout must be a positive number of seconds, not {timeout!r}.")
    if not (isinstance(seed, Integral) and abs(int(seed)) < 1 << 63):
        raise IRError(f"seed must be an integer of at most 63 bits, not {seed!r}.")
    if not isinstance(device, str):
        raise IRError(f"runtime_device must be the name of an OpenVINO device, such as 'CPU', not {device!r}.")
    if not (config is None or isinstance(config, Mapping)):
        raise IRError(f"runtime_config must be a dict such as {{'INFERENCE_PRECISION_HINT': 'f32'}}, not {config!r}.")


def _is_foreign(model: object) -> bool:
    """Whether it is a module that did not come from `load`."""
    try:
        return isinstance(model, nn.Module) and not isinstance(unwrap(model), IRModule)
    except IRError:
        return True


def _title(model: Any) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"


def _in_runtime(template: RuntimeRunner, source: Any, folder: Path, notes: list[str]) -> RuntimeRunner:
    """A runner for a path, an `openvino.Model`, or what `save` writes of a module. Its warnings go to `notes`."""
    if isinstance(source, str | os.PathLike):
        xml = find_xml(source).absolute()
    elif isinstance(source, nn.Module):
        graph, notices = graph_to_save(source, strict=False)  # the comparison then finds a hook or a changed setting
        write_graph(graph, xml := folder / "model.xml")
        notes += notices
    elif type(source).__module__.startswith("openvino"):
        import openvino

        openvino.serialize(source, xml := folder / "model.xml", xml.with_suffix(".bin"))
    else:
        raise IRError(f"against= takes the path of an IR or an nn.Module, not a {type(source).__name__}.")
    return replace(template, xml=xml, weights=find_bin(xml), label=f"{_title(source)} {template.label}")
