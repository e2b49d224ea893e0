"""Quantized weights in each of the forms that files hold them in, and models quantized by NNCF."""

import logging

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import torch

from ovtorch.ir.files import open_graph
from tests.graphs import named

LIMITS = {"i8": (-128, 127), "u8": (0, 255), "i4": (-8, 7), "u4": (0, 15), "u2": (0, 3), "u1": (0, 1)}


def constant(values, element_type, name=None):
    values = np.asarray(values, np.int32 if element_type in LIMITS else np.float32)
    if element_type == "u1":
        node = ops.constant(values.astype(np.uint8), ov.Type.u1)
    else:
        node = ov.op.Constant(getattr(ov.Type, element_type), ov.Shape(values.shape), values.ravel().tolist())
    return named(node, name) if name else node


def codes(shape, element_type, name="self.fc.weight", seed=0):
    random = np.random.default_rng(seed)
    if element_type in LIMITS:
        return constant(random.integers(*LIMITS[element_type], shape, endpoint=True), element_type, name)
    return constant(random.uniform(-1, 1, shape) * (1 if element_type == "nf4" else 6), element_type, name)


def scales(shape, seed=1):
    """Of both signs, with a zero among them."""
    random = np.random.default_rng(seed)
    values = random.uniform(0.01, 0.03, shape) * random.choice([-1, 1], shape)
    if values.size > 2:
        values.flat[2] = 0
    return values


def scaled(shape, element_type="i8", *, per="channel", zero_point=False, kind="f32", name="self.fc.weight"):
    """`(codes - zero_point) * scale`. `kind` is the chain's float type; "compressed" is f32 with an f16 scale."""
    stored = (shape[0], shape[1] // 4, 4) if per == "group" else shape
    spread = {"tensor": (), "channel": (shape[0], *[1] * (len(shape) - 1)), "group": (*stored[:-1], 1)}[per]
    computed = "f16" if kind == "f16" else "f32"
    value = ops.convert(codes(stored, element_type, name), computed)
    if zero_point:
        value = ops.subtract(value, ops.convert(codes(spread, element_type, f"{name}/zero_point", 2), computed))
    scale = constant(scales(spread), "f32" if kind == "f32" else "f16", f"{name}/scale")
    value = ops.multiply(value, ops.convert(scale, "f32") if kind == "compressed" else scale)
    value = ops.reshape(value, list(shape), False) if per == "group" else value
    return ops.convert(value, "f32") if kind == "f16" else value


def fake_quantize(value, low, high, output=None, levels=256, name="fq"):
    bounds = zip(
        ("input_low", "input_high", "output_low", "output_high"), (low, high, *(output or (low, high))), strict=True
    )
    return named(ops.fake_quantize(value, *(constant(v, "f32", f"{name}/{n}") for n, v in bounds), levels), name)


def ranged(shape, element_type="u8", levels=256, name="self.fc.weight"):
    """Integer codes behind a FakeQuantize, whose output range may fall or be empty."""
    low, high = LIMITS[element_type]
    reach = scales((shape[0], *[1] * (len(shape) - 1))) * 100
    value = ops.convert(codes(shape, element_type, name), "f32")
    return fake_quantize(value, high - 255 + (levels == 255) if low else 0, high, (-reach, reach), levels, f"{name}/fq")


def rounded(shape, element_type="f32", name="self.fc.weight"):
    """Floats behind a FakeQuantize."""
    value = constant(np.random.default_rng(0).uniform(-1, 1, shape), element_type, name)
    reach = np.linspace(1, 1.2, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    value = value if element_type == "f32" else ops.convert(value, "f32")
    return fake_quantize(value, -reach, reach, levels=15, name=f"{name}/fq")


def stored_constants(path):
    """The element type and bytes of each Const, by name."""
    with open_graph(path, None) as graph:
        return {n.name: (n.constant.element_type.name, n.constant.raw().numpy().tobytes()) for n in graph if n.constant}


def held_bytes(model):
    """The size of the model's tensors, and that of its `state_dict`."""
    return sum(x.nbytes for x in (*model.parameters(), *model.buffers())), sum(
        x.nbytes for x in model.state_dict().values()
    )


def nncf():
    import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf


def compress_weights(source, target, mode, **options):
    compressed = nncf().compress_weights(ov.Core().read_model(source), mode=nncf().CompressWeightsMode(mode), **options)
    ov.save_model(compressed, target, compress_to_fp16=False)
    return target


def quantize(source, target, batches, **options):
    """`batches` are lists of tensors in file order."""
    data = nncf().Dataset([[x.numpy() for x in batch] for batch in batches])
    ov.save_model(nncf().quantize(ov.Core().read_model(source), data, **options), target, compress_to_fp16=False)
    return target


def seeded(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))
