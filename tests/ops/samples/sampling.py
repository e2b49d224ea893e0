import math

from tests.ops.records import Case, record
from tests.ops.samples.convolution import window


@record("GridSample", differentiable=True)
def grid_sample(draw):
    data = draw.array(draw.shape(4, 4, high=5), draw.dtype(("float32", "float32", "float16", "int32")))
    return Case(
        data,
        draw.floats([data.shape[0], *draw.shape(2, 2), 2], -1.8, 1.8),
        align_corners=draw.bool(),
        mode="nearest" if data.dtype.kind == "i" else draw.choice("bilinear", "bicubic", "nearest"),
        padding_mode=draw.choice("zeros", "border", "reflection"),
    )


@record("DeformableConvolution", differentiable=True, atol=1e-4)
def deformable_convolution(draw):
    kernel, sizes, attributes = window(draw, 2)
    batch, group, deformable_group, mask = draw.int(1, 2), draw.int(1, 2), draw.int(1, 3), None
    channels, out_sizes = group * deformable_group * draw.int(1, 2), []
    for axis, size in enumerate(sizes):
        if attributes["auto_pad"] == "explicit":
            size += attributes["pads_begin"][axis] + attributes["pads_end"][axis]
        if not attributes["auto_pad"].startswith("same"):
            size -= (kernel[axis] - 1) * attributes["dilations"][axis]
        out_sizes.append(math.ceil(size / attributes["strides"][axis]))
    taps = deformable_group * math.prod(kernel)
    offsets = draw.floats([batch, 2 * taps, *out_sizes])
    if not draw.for_gradients and draw.bool(0.3):
        offsets = offsets.round()  # samples on the very edge
    if draw.version == "v8":
        attributes["bilinear_interpolation_pad"] = draw.bool()
        mask = draw.maybe(draw.floats([batch, taps, *out_sizes], 0, 1))
    weight = draw.either(draw.floats([group * draw.int(1, 3), channels // group, *kernel]))
    data = draw.floats([batch, channels, *sizes])
    return Case(data, offsets, weight, mask, group=group, deformable_group=deformable_group, **attributes)
