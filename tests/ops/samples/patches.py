import math

from tests.ops.records import NUMBERS, Case, const, record
from tests.ops.samples.convolution import window


@record("ExtractImagePatches", differentiable=True)
def extract_image_patches(draw):
    kernel, sizes, attributes = window(draw, 2)
    return Case(
        draw.array([*draw.shape(2, 2), *sizes], draw.dtype(NUMBERS)),
        sizes=kernel,
        strides=attributes["strides"],
        rates=attributes["dilations"],
        auto_pad=draw.choice("valid", "same_upper", "same_lower"),
    )


@record("Col2Im", differentiable=True)
def col2im(draw):
    kernel, sizes, attributes = window(draw, 2)
    del attributes["auto_pad"]
    axes = zip(
        sizes, kernel, *(attributes[key] for key in ("pads_begin", "pads_end", "dilations", "strides")), strict=True
    )
    blocks = math.prod((size + b + e - (k - 1) * d - 1) // s + 1 for size, k, b, e, d, s in axes)
    shape = [*draw.shape(0, 1), draw.int(1, 3) * math.prod(kernel), blocks]
    return Case(draw.array(shape, draw.dtype(("float32", "int32"))), const(sizes), const(kernel), **attributes)
