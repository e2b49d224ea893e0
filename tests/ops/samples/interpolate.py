from tests.ops.records import Case, const, record

TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")


def image(draw, mode):
    """Data, its spatial axes, and pads for them."""
    rank = 4 if "cubic" in mode or "pillow" in mode else draw.choice(3, 4, 4, 5)
    data = draw.floats([draw.int(1, 2), draw.int(1, 3), *draw.shape(rank - 2, rank - 2, high=8)])
    most = draw.choice(0, 0, 0, 2)
    pads = {name: [0, 0, *draw.shape(rank - 2, rank - 2, 0, most)] for name in ("pads_begin", "pads_end")}
    return data, list(range(2, rank)), pads


@record("Interpolate", versions="v0", differentiable=True)
def interpolate_fixed_axes(draw):
    mode = draw.choice("nearest", "linear", "cubic")
    data, axes, pads = image(draw, mode)
    sizes = const([draw.int(1, 12) for _ in axes])
    return Case(data, sizes, axes=axes, mode=mode, align_corners=draw.bool(), antialias=False, **pads)


@record("Interpolate", versions=("v4", "v11"), differentiable=(0,))
def interpolate(draw):
    pillow = ("bilinear_pillow", "bicubic_pillow") if draw.version == "v11" else ()
    mode = draw.choice("nearest", "nearest", "linear", "linear_onnx", "cubic", *pillow)
    data, axes, pads = image(draw, mode)
    if mode in ("nearest", "linear") and draw.bool(0.3):
        axes = draw.sample(axes)
    padded = [data.shape[axis] + pads["pads_begin"][axis] + pads["pads_end"][axis] for axis in axes]
    factor, by_scales = draw.choice(None, None, 2, 4), draw.bool()
    sizes = [size * factor if factor else draw.int(1, 12) for size in padded]
    scales = [float(factor or draw.choice(draw.float(1, 3), max(1 / size, draw.float(0.2, 1)), 1.5)) for size in padded]
    if pillow and "pillow" not in mode and draw.bool(0.2) and len(axes) == data.ndim - 2 and axes == sorted(axes):
        axes, sizes, scales = None, [*data.shape[:2], *sizes], [1.0, 1.0, *scales]
    targets = [const(scales if by_scales else sizes)] if pillow else [const(sizes), const(scales)]
    antialias, cube_coeff = mode == "linear" and draw.bool(), draw.choice(-0.75, -0.5)
    return Case(
        data,
        *targets,
        axes and const(axes),
        mode=mode,
        shape_calculation_mode="scales" if by_scales else "sizes",
        coordinate_transformation_mode=draw.choice(*TRANSFORMS),
        nearest_mode=draw.choice(*ROUNDINGS),
        antialias=antialias,
        cube_coeff=cube_coeff,
        # The plugin ignores antialias, and a Pillow mode's cube_coeff.
        oracle="evaluate" if antialias or (mode == "bicubic_pillow" and cube_coeff != -0.5) else "cpu",
        **pads,
    )
