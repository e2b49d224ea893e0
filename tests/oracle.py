"""The OpenVINO runtime in its exact configuration, for tests that must not depend on `ovtorch.check`."""

from functools import cache

import numpy as np
import openvino as ov
import torch

EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
    "LP_TRANSFORMS_MODE": "NO",
}


@cache
def core():
    instance = ov.Core()
    instance.set_property({"ENABLE_MMAP": False})  # tests overwrite the files that they read
    return instance


def compiled(model):
    """`model` is a path or an ov.Model."""
    return core().compile_model(model if isinstance(model, ov.Model) else core().read_model(model), "CPU", EXACT)


def run_runtime(model, inputs):
    """The runtime's outputs, in file order, for inputs in file order."""
    return list(compiled(model)([to_numpy(value) for value in inputs]).to_tuple())


def to_numpy(value):
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def as_list(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def relative_l2(actual, expected):
    actual, expected = (to_numpy(value).astype(np.float64) for value in (actual, expected))
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def kernel_types(path):
    """The types in which the runtime's convolutions and matrix products compute, in their order."""
    executed = core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).get_runtime_model()
    records = [op.get_rt_info() for op in executed.get_ordered_ops()]
    kinds = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
    return [record["runtimePrecision"].astype(str) for record in records if record["layerType"].astype(str) in kinds]
