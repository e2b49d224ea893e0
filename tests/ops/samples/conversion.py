import numpy as np
import openvino as ov

from tests.ops.records import ANY, Case, record

TYPES = (*ANY, "int16", "uint16", "uint32", "uint64")


def convertible(draw, target):
    """Values that `target` can hold, since the plugin computes 64-bit integers in 32."""
    data = draw.array(draw.shape(0), draw.dtype(TYPES))
    return np.asarray(abs(data)) if target.kind == "u" else data


@record("Convert", differentiable=True)
def convert(draw):
    target = draw.dtype(TYPES)
    return Case(convertible(draw, target), destination_type=ov.Type(target).get_type_name())


@record("ConvertLike", differentiable=(0,))
def convert_like(draw):
    like = draw.array(draw.shape(0, 2), draw.dtype(TYPES))
    return Case(convertible(draw, like.dtype), like)


@record("ConvertPromoteTypes", differentiable=True)
def promote(draw):
    a, b = (np.asarray(abs(draw.array(draw.shape(0, 1), draw.dtype((*ANY, "int16"))))) for _ in range(2))
    return Case(a, b, promote_unsafe=True, pytorch_scalar_promotion=draw.bool(), u64_integer_promotion_target="f32")
