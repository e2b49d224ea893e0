import math

from tests.ops.records import Case, const, record
from tests.ops.samples.convolution import window


def pool(draw, dilated):
    kernel, sizes, attributes = window(draw, draw.int(1, 3), dilated)
    rounding = draw.choice("floor", "ceil", *["ceil_torch"] * (draw.version in ("v14", "v16")))
    return [draw.int(1, 2), draw.int(1, 3), *sizes], attributes | {"kernel": kernel, "rounding_type": rounding}


def distinct(draw, shape):
    """Mostly negative values, which a padding of zeros would beat, and no ties."""
    return (draw.rng.permutation(math.prod(shape)).reshape(shape) - 0.9 * math.prod(shape)).astype("float32")


@record("MaxPool", differentiable=True)
def max_pool(draw):
    shape, attributes = pool(draw, dilated=draw.version != "v1")
    if draw.version != "v1":
        attributes |= {"index_element_type": draw.choice("i32", "i64"), "axis": draw.axis(len(shape))}
    dtype = draw.dtype(("float32", "float32", "int32", "int8", "uint8"))
    # The plugin finds no index for a type's lowest value, such as 0 in u8.
    return Case(distinct(draw, shape) if dtype.kind == "f" else draw.array(shape, dtype) + 1, **attributes)


@record("AvgPool", differentiable=True)
def avg_pool(draw):
    shape, attributes = pool(draw, dilated=draw.version == "v16")
    if attributes["rounding_type"] == "ceil":  # the plugin gives NaN for a window without any data
        attributes["pads_end"] = [0] * len(shape[2:])
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel"]))
    dtype = draw.dtype(("float32", "float32", "float16", "int8", "uint8"))
    return Case(draw.array(shape, dtype), **attributes, **{"exclude-pad": draw.bool()})


@record("AdaptiveAvgPool", "AdaptiveMaxPool", differentiable=True)
def adaptive_pool(draw):
    shape = [draw.int(1, 2), draw.int(1, 3), *draw.shape(1, 3, high=7)]
    attributes = {"index_element_type": "i32"} if "Max" in draw.op_type else {}
    return Case(distinct(draw, shape), const([draw.int(1, 6) for _ in shape[2:]], draw.index_dtype()), **attributes)
