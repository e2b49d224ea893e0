"""`optimize`: a frozen copy of a model, for inference."""

import ctypes
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovtorch.freezing.decoding import simplify_decoding
from ovtorch.freezing.flat import Flat, execute, stepping
from ovtorch.freezing.grids import find_grids
from ovtorch.freezing.moves import simplify_padding
from ovtorch.freezing.native_choice import NativeChooser
from ovtorch.freezing.portable_choice import PortableChooser
from ovtorch.freezing.segments import in_segments
from ovtorch.freezing.weights import rounds_to_f16
from ovtorch.ir.errors import IRError
from ovtorch.kernels.devices import has_matrix_units, without_tf32
from ovtorch.kernels.frozen.base import Grid
from ovtorch.kernels.native.detections import Detections
from ovtorch.kernels.native.kernel import NativeKernel
from ovtorch.kernels.native.library import native_library
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.frozen import FrozenModule
from ovtorch.nn.introspection import admit, anchor_of, blueprint_of, require_editable
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import unwrap
from ovtorch.ops.state import StateOp
from ovtorch.program.fusions import fuse
from ovtorch.program.nodes import Call, Program, Var

# Relative L2 errors. A quantizer turns a rounding error into a whole step now and then.
_KERNEL_TOLERANCE, _F16_TOLERANCE, _MODEL_TOLERANCE, _COARSE_TOLERANCE = 1e-4, 2e-3, 1e-3, 5e-2


def optimize(model: nn.Module, example_inputs: Sequence[Any] | Mapping[str, Any]) -> IRModule:
    """A frozen copy of a loaded model, for fast inference on its device and in its dtype.

    The copy is called like the model, with any sizes that the model takes, and starts from a fresh state. Each of its
    kernels is checked against the layers that it replaces, and its outputs against the model's. It cannot be trained,
    saved, moved or cast, and later changes to the model don't reach it.

    Args:
        model: a model from `ovtorch.load`. For bf16, cast it first.
        example_inputs: typical inputs, in file order or by name. Kernels are chosen for their sizes.

    Raises:
        IRError: the model or the inputs are not of that kind.
    """
    frozen, complaints = freeze(model, example_inputs)
    for complaint in complaints:
        warnings.warn(complaint, stacklevel=2)
    return frozen


def freeze(model: nn.Module, example_inputs: Any, *, checks: bool = True) -> tuple[IRModule, list[str]]:
    """The same, with what its checks have found. They take over half of its time."""
    eager, complaints = unwrap(model), list[str]()
    require_editable(eager)
    device = anchor_of(eager).device
    if device.type == "meta":
        raise IRError("the model is on the meta device and has no values. Load it on a real device.")
    with torch.inference_mode(False), torch.autocast(device.type, enabled=False), without_tf32(), dry_run(eager):
        values = _admitted(eager, example_inputs)
        expected = as_list(eager(*values)) if checks else []
        eager.reset_state()
        flat = Flat(eager, values)
        fuse(flat)
        simplify_decoding(flat)
        grids, library = _choose_cpu_kernels(flat) if device.type == "cpu" else ({}, None)
        calls = list(_checked(flat, values, complaints, library) if checks else flat)
        calls = list(in_segments(flat, calls, grids, library)) if library else calls
        eager.reset_state()
        frozen = FrozenModule(eager, Program(tuple(flat.arguments), tuple(calls), tuple(flat.results), True), values)
        if checks:
            complaints += _differences(eager, expected, as_list(frozen(*values)))
        frozen.reset_state()
    return frozen, complaints


def _choose_cpu_kernels(flat: Flat) -> tuple[dict[Var, Grid], ctypes.CDLL | None]:
    """Returns the grids of the quantized values, and the library if the kernels are native."""
    simplify_padding(flat)
    grids = find_grids(flat)
    # oneDNN multiplies bf16 on Intel's matrix units, which the native kernels don't use.
    is_native = flat.dtype == torch.float32 or (flat.dtype == torch.bfloat16 and not has_matrix_units())
    library = native_library() if is_native else None
    (NativeChooser(flat, grids, library) if library else PortableChooser(flat, grids, flat.dtype)).run()
    return grids, library


def _admitted(model: IRModule, example_inputs: Any) -> list[Any]:
    if example_inputs is None:
        raise IRError("optimize needs example_inputs: a sequence in file order, or a mapping by name.")
    is_one = isinstance(example_inputs, Tensor | np.ndarray | Mapping)
    return admit(model, [example_inputs] if is_one else list(example_inputs))


def _checked(flat: Flat, values: Sequence[Any], complaints: list[str], library: ctypes.CDLL | None) -> Iterator[Call]:
    """The calls, but those that a kernel replaced wherever it fails or disagrees with them on the example."""
    known = dict(zip(flat.arguments, values, strict=True))
    plan = [(call, flat.replaced.get(call, [call])) for call in flat]
    steps = stepping([original for _, originals in plan for original in originals], known)
    for call, originals in plan:
        trial = {var: known[var] for var in call.reads}
        for _ in originals:
            execute(next(steps), known)
        is_native = isinstance(call.target, NativeKernel)
        tried = replace(call, target=partial(call.target.run, library)) if is_native else call
        # In bf16, the layer's own rounding reorders its boxes, so there is nothing to compare with.
        is_unknown = isinstance(call.target, Detections) and flat.dtype != torch.float32
        if call not in flat.replaced or is_unknown or _agrees(tried, originals, trial, known):
            yield call
        else:
            complaints.append(f"The kernel for {call.nodes[0].label} failed its check, and is not used.")
            yield from originals


def _agrees(call: Call, originals: list[Call], trial: dict[Any, Any], known: dict[Any, Any]) -> bool:
    try:
        execute(call, trial)
    except (RuntimeError, AttributeError):  # this build of torch lacks the kernel
        return False
    tolerance = max(map(_tolerance, originals))
    return all(_is_close(trial[var], known[var], tolerance) for var in call.outputs)


def _tolerance(original: Call) -> float:
    if isinstance(original.target, ActivationQuantizer):
        return _COARSE_TOLERANCE
    return _F16_TOLERANCE if rounds_to_f16(original.target) else _KERNEL_TOLERANCE


def _differences(model: IRModule, expected: list[Any], actual: list[Any]) -> Iterator[str]:
    """Every kernel has passed, so a difference means that the model amplifies rounding, or a hook changes it."""
    view = blueprint_of(model).view
    ops = {view.op_class(node) for node in view.graph.walk()}
    if any(op.discontinuous or op.data_dependent or not op.pure for op in ops if not issubclass(op, StateOp)):
        return  # any rounding error may give quite another output
    for spec, wanted, found in zip(model.outputs, expected, actual, strict=True):
        if isinstance(wanted, Tensor) and not _is_close(found, wanted, _MODEL_TOLERANCE):
            yield f"The optimized output {spec.name!r} differs from the model's on the example."


def _is_close(actual: Tensor, expected: Tensor, tolerance: float) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype) or not expected.is_floating_point():
        return actual.dtype == expected.dtype and torch.equal(actual, expected)
    tolerance = tolerance if expected.element_size() > 2 else _COARSE_TOLERANCE
    actual, expected = (x.cpu().double().nan_to_num(0, 1e30, -1e30) for x in (actual, expected))
    return bool((actual - expected).norm() <= tolerance * expected.norm())
