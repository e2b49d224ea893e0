"""Pooling over regions of interest. Regions reach beyond the feature map, and some are tiny."""

import numpy as np

from tests.ops.records import Case, record


def features(draw, channels=None):
    return draw.floats([draw.int(1, 2), channels or draw.int(1, 3), *draw.shape(2, 2, 2, 9)])


def regions(draw, side):
    count = draw.int(1, 5)
    start = draw.floats([count, 2], -0.2 * side, 0.7 * side)
    return np.hstack([start, start + draw.floats([count, 2], 0.02 * side, 0.7 * side)])


def listed_regions(draw, data, side):
    """Rows of (image, x1, y1, x2, y2), which sometimes end early as Proposal's do."""
    rois = regions(draw, side)
    rois = np.hstack([draw.ints([len(rois), 1], 0, len(data) - 1, "float32"), rois])
    rois[draw.int(1, 12) :, 0] = -1
    return rois


def align_case(draw, rois, **attributes):
    data = features(draw)
    return Case(
        data,
        rois,
        draw.either(draw.ints([len(rois)], 0, len(data) - 1, draw.index_dtype())),
        pooled_h=draw.int(1, 3),
        pooled_w=draw.int(1, 3),
        sampling_ratio=draw.int(0, 3),
        spatial_scale=draw.float(0.3, 1.1),
        **attributes,
    )


@record("ROIAlign", differentiable=True)
def roi_align(draw):
    aligned = {"aligned_mode": draw.choice("asymmetric", "half_pixel_for_nn", "half_pixel")}
    return align_case(
        draw, regions(draw, 10), mode=draw.choice("avg", "max"), **aligned if draw.version == "v9" else {}
    )


@record("ROIAlignRotated", differentiable=True)
def roi_align_rotated(draw):
    count = draw.int(1, 4)
    rois = np.hstack([draw.floats([count, 4], 0.3, 9), draw.floats([count, 1], -4, 4)])
    return align_case(draw, rois, clockwise_mode=draw.bool())


@record("ExperimentalDetectronROIFeatureExtractor", differentiable=True)
def roi_feature_extractor(draw):
    scales, channels, rois = [32, 64, 128, 256][: draw.int(1, 4)], draw.int(1, 3), regions(draw, draw.choice(200, 700))
    rois[draw.int(1, 9) :, 2] = -500
    return Case(
        rois,
        *(draw.floats([1, channels, 512 // scale, 768 // scale]) for scale in scales),
        output_size=draw.int(1, 3),
        sampling_ratio=draw.int(0, 2),
        pyramid_scales=scales,
        aligned=draw.bool(),
    )


@record("ROIPooling", differentiable=(0,))
def roi_pooling(draw):
    data, method, (rows, columns) = features(draw), draw.choice("max", "bilinear"), draw.shape(2, 2)
    rois = listed_regions(draw, data, 12 if method == "max" else 1)
    if method == "max" and draw.bool():
        rois = rois.round()  # halved, these lie between two pixels
    scale = draw.choice(0.5, draw.float(0.3, 1))
    return Case(data, rois, output_roi=[rows, columns], spatial_scale=scale, method=method)


def position_attributes(draw):
    names = ("output_dim", "group_size", "spatial_bins_x", "spatial_bins_y")
    return {name: draw.int(1, 3) for name in names} | {"spatial_scale": draw.float(0.4, 1.1)}


@record("PSROIPooling", differentiable=(0,))
def psroi_pooling(draw):
    attributes, average = position_attributes(draw), draw.bool()
    parts = attributes["group_size"] ** 2 if average else attributes["spatial_bins_x"] * attributes["spatial_bins_y"]
    data = features(draw, attributes["output_dim"] * parts)
    rois = listed_regions(draw, data, 10 if average else 1.2)
    return Case(data, rois, mode="average" if average else "bilinear", **attributes)


@record("DeformablePSROIPooling", differentiable=(0, 2))
def deformable_psroi_pooling(draw):
    attributes, classes, part_size = position_attributes(draw), draw.int(1, 2), draw.int(1, 3)
    attributes["output_dim"] *= classes
    data = features(draw, attributes["output_dim"] * attributes["group_size"] ** 2)
    rois = listed_regions(draw, data, 10)
    offsets = draw.maybe(draw.floats([len(rois), 2 * classes, part_size, part_size]))
    return Case(
        data, rois, offsets, mode="bilinear_deformable", trans_std=draw.float(0, 0.3), part_size=part_size, **attributes
    )
