import numpy as np

from tests.ops.records import Case, record

TO_YUV = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]])


def same_pixels(actual, expected, case):
    """Integer pixels may differ only where the exact value, which has three decimals, lies on a tie."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        error = np.abs(ours.astype(float) - theirs)
        assert error.max() < 1e-3 or (ours.dtype == np.uint8 and error.max() == 1 and error.sum() <= 4)


@record("NV12toRGB", "NV12toBGR", "I420toRGB", "I420toBGR", differentiable=True, compare=same_pixels)
def to_rgb(draw):
    (batch, rows, columns), dtype = draw.shape(3, 3), draw.dtype(("float32", "uint8"))
    chroma = [[rows, columns, 2]] if "NV12" in draw.op_type else [[rows, columns, 1]] * 2
    shapes = [[3 * rows, 2 * columns, 1]] if draw.bool() else [[2 * rows, 2 * columns, 1], *chroma]
    return Case(*(draw.floats([batch, *shape], 0, 255, dtype) for shape in shapes))


def nv12_by_the_spec(case):
    (image,) = case.values
    batch, height, width, _ = image.shape
    yuv = (image[..., ::-1] if case.is_bgr else image) @ TO_YUV.T + [16, 128, 128]
    y, uv = yuv[..., :1], sum(yuv[:, row::2, column::2, 1:] for row in (0, 1) for column in (0, 1)) / 4
    planes = [y, uv]
    if case.attributes["single_plane"]:
        planes = [np.concatenate([y, uv.reshape(batch, height // 2, width, 1)], 1)]
    return [(plane.round() if image.dtype == np.uint8 else plane).astype(image.dtype) for plane in planes]


@record("RGBtoNV12", "BGRtoNV12", differentiable=True, oracle=nv12_by_the_spec, compare=same_pixels)
def to_nv12(draw):
    batch, rows, columns = draw.shape(3, 3)
    image = draw.floats([batch, 2 * rows, 2 * columns, 3], 0, 255, draw.dtype(("float32", "uint8")))
    case = Case(image, single_plane=draw.bool())
    case.is_bgr = "BGR" in draw.op_type
    return case
