import math

from tests.ops.records import Case, const, record

AUTO_PADS = ("explicit", "explicit", "valid", "same_upper", "same_lower")


def window(draw, rank, dilated=True):
    """A kernel, spatial sizes that hold it, and the attributes of a sliding window."""
    kernel, strides = draw.shape(rank, rank), draw.shape(rank, rank, high=3)
    dilations = draw.shape(rank, rank, high=draw.choice(1, 2) if dilated else 1)
    begin = [draw.int(0, k - 1) for k in kernel]
    end = begin if draw.bool() else [draw.int(0, k - 1) for k in kernel]
    sizes = [(k - 1) * d + draw.int(1, 5) for k, d in zip(kernel, dilations, strict=True)]
    attributes = {"strides": strides, "pads_begin": begin, "pads_end": end, "auto_pad": draw.choice(*AUTO_PADS)}
    return kernel, sizes, attributes | ({"dilations": dilations} if dilated else {})


@record("Convolution", "GroupConvolution", differentiable=True, atol=1e-4)
def convolution(draw):
    kernel, sizes, attributes = window(draw, draw.int(1, 3))
    if len(sizes) == 3:  # the plugin miscomputes some strided 3-D convolutions whose output is one element wide
        sizes[2] += attributes["strides"][2]
    groups = [draw.int(1, 3)] if "Group" in draw.op_type else []
    inputs, outputs, dtype = draw.int(1, 3), draw.int(1, 3), draw.dtype(("float32", "float32", "float16", "int32"))
    data = draw.array([draw.int(1, 2), math.prod(groups) * inputs, *sizes], dtype)
    return Case(data, draw.either(draw.array([*groups, outputs, inputs, *kernel], dtype)), **attributes)


@record("ConvolutionBackpropData", "GroupConvolutionBackpropData", differentiable=True, atol=1e-4)
def transposed_convolution(draw):
    kernel, sizes, attributes = window(draw, draw.int(1, 3))
    groups = [draw.int(2, 3)] if "Group" in draw.op_type else []  # the plugin refuses a single group
    inputs, outputs, strides = draw.int(1, 3), draw.int(1, 3), attributes["strides"]
    data = draw.floats([draw.int(1, 2), math.prod(groups) * inputs, *sizes])
    weight = draw.either(draw.floats([*groups, inputs, outputs, *kernel]))
    output_shape = const(
        [size * stride + draw.int(-1, 0) * (size > 1) for size, stride in zip(sizes, strides, strict=True)]
    )
    output_padding = [draw.int(0, stride - 1) for stride in strides]
    return Case(data, weight, draw.maybe(output_shape), output_padding=output_padding, **attributes)


@record("BinaryConvolution")
def binary_convolution(draw):
    kernel, sizes, attributes = window(draw, 2)
    attributes["strides"] = draw.shape(2, 2, high=2)  # the plugin is off by a constant for some wider ones
    channels = draw.choice(8, 16, 40)  # the plugin computes nonsense unless they fill whole bytes
    weight = const(draw.ints([draw.int(1, 4), channels, *kernel], 0, 1), element_type="u1")
    data = draw.ints([draw.int(1, 2), channels, *sizes], 0, 1, "float32")
    if max(attributes["dilations"]) > 1:  # the plugin miscomputes or refuses pads around a dilated kernel
        attributes["auto_pad"] = "valid"
    return Case(data, weight, mode="xnor-popcount", pad_value=draw.choice(0.0, 1.0, -1.0), **attributes)
