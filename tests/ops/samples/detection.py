"""Priors, proposals, suppression and the last layers of detectors."""

import numpy as np

from tests.ops.cases import assert_same
from tests.ops.records import Case, const, record


def boxes(draw, shape, side=1.0):
    """Boxes in a square, large enough to overlap often."""
    centres, halves = draw.floats([*shape, 2], 0.2, 0.8), draw.floats([*shape, 2], 0.08, 0.3)
    return np.concatenate([centres - halves, centres + halves], -1) * np.float32(side)


def distinct_scores(draw, shape):
    """For ops whose order of equal scores is arbitrary in the runtime."""
    count = np.prod(shape)
    return ((draw.rng.permutation(count) + 0.5) / count).astype("float32").reshape(shape)


def tied_scores(draw, shape):
    return draw.floats(shape, 0, 1).round(draw.choice(1, 6))


def box_count(draw):
    """Sometimes more than the kernel takes in one step."""
    return draw.choice(1, draw.int(2, 20), draw.int(2, 20), draw.int(100, 400))


def flags(draw, *names):
    return {name: draw.bool() for name in names}


def some_floats(draw, count, low, high):
    return [draw.float(low, high) for _ in range(count)]


def prior_case(draw, **attributes):
    dtype = draw.index_dtype()
    # Constant inputs go to the reference. The plugin lacks one order of boxes, and shifts odd fixed sizes otherwise.
    plain = attributes.get("min_max_aspect_ratios_order", True) and "fixed_size" not in attributes
    source = draw.either if plain else const
    grid, image = (source(draw.shape(2, 2, low, high), dtype) for low, high in ((1, 4), (20, 60)))
    variance = some_floats(draw, draw.choice(0, 1, 4), 0.1, 0.3)
    return Case(grid, image, variance=variance, offset=draw.float(0, 1), clip=draw.bool(), **attributes)


@record("PriorBox")
def prior_box(draw):
    count = draw.int(1, 2)
    styles = (
        {"min_size": some_floats(draw, count, 4, 15), "max_size": some_floats(draw, draw.choice(0, count), 15, 30)},
        {"min_size": some_floats(draw, count, 0.1, 0.8), "scale_all_sizes": False, "step": draw.choice(-1.0, 0.0, 0.2)},
        {"fixed_size": some_floats(draw, count, 4, 25), "density": draw.sample([1.0, 2.0, 3.0], count)},
        {"fixed_size": some_floats(draw, count, 4, 25), "density": [2.0] * count, "fixed_ratio": [draw.float(0.5, 2)]},
    )
    attributes = {"step": draw.choice(0.0, 7.5), "scale_all_sizes": True} | draw.choice(*styles)
    if "fixed_ratio" not in attributes:
        attributes["aspect_ratio"] = draw.sample([1.0, 2.0, 0.5, 3.0])
    if draw.version == "v8":
        attributes["min_max_aspect_ratios_order"] = draw.bool()
    return prior_case(draw, flip=draw.bool(), **attributes)


@record("PriorBoxClustered")
def prior_box_clustered(draw):
    count = draw.int(1, 3)
    steps = draw.choice({}, {"step": 6.0}, {"step_w": 5.0, "step_h": 8.5}, {"step": 4.0, "step_h": 9.0})
    return prior_case(draw, width=some_floats(draw, count, 3, 40), height=some_floats(draw, count, 3, 40), **steps)


@record("ExperimentalDetectronPriorGridGenerator", differentiable=(0,))
def prior_grid(draw):
    rows, columns = draw.shape(2, 2)
    return Case(
        draw.floats([draw.int(1, 3), 4]),
        draw.floats([1, 2, rows, columns]),
        draw.floats([1, 2, *draw.shape(2, 2, 5, 9)]),
        flatten=draw.bool(),
        h=draw.choice(0, rows),
        w=draw.choice(0, columns),
        stride_x=draw.choice(0.0, 4.0),
        stride_y=draw.choice(0.0, 2.5),
    )


@record("DetectionOutput")
def detection_output(draw):
    images, classes, count = draw.int(1, 3), draw.int(2, 4), box_count(draw)
    on = flags(draw, "variance_encoded_in_target", "share_location", "normalized", "decrease_label_id")
    on |= flags(draw, "clip_before_nms", "clip_after_nms")
    priors = boxes(draw, [draw.choice(1, images), 1, count], 1 if on["normalized"] else 30)
    if not on["normalized"]:
        priors = np.insert(priors, 0, 0, -1)
        priors[:, :, draw.int(1, 2 * count) :, 0] = -1
    priors = priors.reshape(len(priors), 1, -1)
    if not on["variance_encoded_in_target"]:
        priors = np.concatenate([priors, draw.floats(priors.shape, 0.1, 0.5)], 1)
    deltas = draw.floats([2, images, count * 4 * (1 if on["share_location"] else classes)], -0.2, 0.2)
    first_stage = [draw.floats([images, count * 2], 0, 1), deltas[1]] if draw.bool(0.3) else []
    return Case(
        deltas[0],
        distinct_scores(draw, [images, count * classes]),
        priors,
        *first_stage,
        background_label_id=0 if on["decrease_label_id"] else draw.int(-1, 1),
        top_k=draw.choice(-1, 3, 50),
        keep_top_k=[draw.choice(-1, 4, 200)],
        code_type="caffe.PriorBoxParameter." + draw.choice("CORNER", "CENTER_SIZE"),
        nms_threshold=draw.float(0.1, 0.8),
        confidence_threshold=draw.float(0, 0.8),
        objectness_score=draw.float(0, 0.6),
        input_height=28,
        input_width=33,
        **on,
        **({"num_classes": classes} if draw.version == "v0" else {}),
    )


@record("ExperimentalDetectronDetectionOutput", atol=1e-4)
def detectron_output(draw):
    classes, count = draw.int(2, 4), box_count(draw)
    rois = boxes(draw, [count], 40)
    rois[draw.int(0, 2 * count) :, 2] = 0
    return Case(
        rois,
        draw.floats([count, classes * 4]),
        tied_scores(draw, [count, classes]) + draw.floats([classes], 0, 0.01),
        [[30.0, 35.0, 1.0]],
        score_threshold=draw.float(0, 0.6),
        nms_threshold=draw.float(0.1, 0.8),
        max_delta_log_wh=draw.choice(0.1, 4.0),
        num_classes=classes,
        post_nms_count=draw.choice(2, 100),
        max_detections_per_image=draw.choice(3, 40),
        class_agnostic_box_regression=draw.bool(),
        deltas_weights=some_floats(draw, 4, 4, 10),
    )


def index_nms_case(draw, all_boxes, extra=(), **attributes):
    images, count = all_boxes.shape[:2]
    limit = draw.either(draw.choice(1, 2, 9, 1000, 1000), draw.index_dtype())
    thresholds = [draw.either(value) for value in (draw.float(0.05, 0.9), draw.choice(-1.0, 0.0, 0.5), *extra)]
    if draw.version != "v1":
        attributes["output_type"] = draw.choice("i32", "i64")
    scores = (distinct_scores if extra else tied_scores)(draw, [images, draw.int(1, 3), count])
    return Case(all_boxes, scores, limit, *thresholds, sort_result_descending=draw.bool(), **attributes)


@record("NonMaxSuppression")
def non_max_suppression(draw):
    encoding, shape = draw.choice("corner", "center"), [draw.int(1, 2), box_count(draw)]
    soft = draw.version in ("v5", "v9") and shape[1] < 100 and draw.bool()
    all_boxes = boxes(draw, shape)[..., draw.choice([0, 1, 2, 3], [2, 1, 0, 3])]
    return index_nms_case(draw, all_boxes, [draw.float(0.1, 1)] * soft, box_encoding=encoding)


@record("NMSRotated")
def nms_rotated(draw):
    shape = [draw.int(1, 2), box_count(draw)]
    angles = draw.floats([*shape, 1], -4, 4) * draw.choice(0, 1, 1)
    all_boxes = np.concatenate([draw.floats([*shape, 2], 0, 10), draw.floats([*shape, 2], 1, 8), angles], -1)
    return index_nms_case(draw, all_boxes, clockwise=draw.bool())


def box_nms_attributes(draw):
    return flags(draw, "sort_result_across_batch", "normalized") | {
        "sort_result_type": draw.choice("classid", "score", "none"),
        "output_type": draw.choice("i32", "i64"),
        "score_threshold": draw.choice(-0.5, 0.45005),
        "nms_top_k": draw.choice(-1, 3, 40),
        "keep_top_k": draw.choice(-1, 4, 30),
        "background_class": draw.int(-1, 1),
    }


@record("MatrixNms")
def matrix_nms(draw):
    images, count = draw.int(1, 3), draw.int(1, 25)
    return Case(
        boxes(draw, [images, count], 20),
        distinct_scores(draw, [images, draw.int(2, 3), count]),
        decay_function=draw.choice("gaussian", "linear"),
        gaussian_sigma=draw.float(0.5, 3),
        post_threshold=draw.choice(0.0, 0.31),
        **box_nms_attributes(draw),
    )


@record("MulticlassNms")
def multiclass_nms(draw):
    images, classes, count = draw.int(1, 3), draw.int(2, 3), box_count(draw)
    if draw.version == "v9" and draw.bool():
        counts = draw.rng.multinomial(count, [1 / images] * images).astype(draw.index_dtype())
        inputs = boxes(draw, [classes, count], 20), distinct_scores(draw, [classes, count]), counts
    else:
        inputs = boxes(draw, [images, count], 20), tied_scores(draw, [images, classes, count]).round(4)
    eta = draw.choice(1.0, 0.9, 0.5)
    return Case(*inputs, iou_threshold=draw.float(0.2, 0.95), nms_eta=eta, **box_nms_attributes(draw))


def same_proposals(actual, expected, case):
    """Boxes under min_size all score 0 and come in any order, and the runtime leaves scores after the end unset."""
    if not case.attributes["min_size"]:
        assert_same(actual[:1], expected[:1], atol=1e-4)
    if len(actual) > 1:
        scored = actual[1] > 0
        assert_same([output[scored] for output in actual], [output[scored] for output in expected], atol=1e-4)


@record("Proposal", compare=same_proposals)
def proposal(draw):
    ratios, scales = draw.sample([0.5, 1.0, 2.5]), draw.sample([0.8, 1.0, 2.0])
    # The runtime crashes when fewer than 8 boxes reach its suppression.
    images, anchors, grid = draw.int(1, 2), len(ratios) * len(scales), draw.shape(2, 2, 3, 5)
    return Case(
        distinct_scores(draw, [images, 2 * anchors, *grid]),
        draw.floats([images, 4 * anchors, *grid], -0.5, 0.5),
        draw.either([40.0, 50.0, *some_floats(draw, draw.int(1, 2), 0.5, 2)]),
        base_size=draw.int(8, 16),
        pre_nms_topn=draw.choice(9, 300),
        post_nms_topn=draw.choice(3, 30),
        nms_thresh=draw.float(0.2, 0.8),
        feat_stride=draw.int(4, 8),
        min_size=draw.choice(0, 8) if draw.version == "v4" else 0,
        ratio=ratios,
        scale=scales,
        box_size_scale=draw.choice(1.0, 5.0),
        box_coordinate_scale=draw.choice(1.0, 10.0),
        framework=draw.choice("", "tensorflow"),
        **flags(draw, "clip_before_nms", "clip_after_nms", "normalize"),
    )


def detectron_proposal_attributes(draw):
    return {
        "min_size": draw.choice(0.0, 12.0),
        "nms_threshold": draw.float(0.2, 0.8),
        "pre_nms_count": draw.choice(5, 300),
        "post_nms_count": draw.choice(3, 30),
    }


@record("GenerateProposals", atol=1e-4)
def generate_proposals(draw):
    images, anchors, grid = draw.int(1, 3), draw.int(1, 3), draw.shape(2, 2, 1, 7)
    return Case(
        np.hstack([draw.floats([images, 2], 30, 45), draw.floats([images, draw.int(1, 2)], 0.5, 1.5)]),
        draw.either(boxes(draw, [*grid, anchors], 40)),
        draw.floats([images, 4 * anchors, *grid], -0.3, 0.3),
        distinct_scores(draw, [images, anchors, *grid]),
        normalized=draw.bool(),
        nms_eta=1.0,
        roi_num_type=draw.choice("i32", "i64"),
        **detectron_proposal_attributes(draw),
    )


@record("ExperimentalDetectronGenerateProposalsSingleImage", compare=same_proposals)
def single_image_proposals(draw):
    anchors, grid = draw.int(1, 3), draw.shape(2, 2, 1, 7)
    return Case(
        const([35.0, 42.0, 1.5]),
        boxes(draw, [anchors * grid[0] * grid[1]], 40),
        draw.floats([4 * anchors, *grid], -0.3, 0.3),
        distinct_scores(draw, [anchors, *grid]),
        **detectron_proposal_attributes(draw),
    )


@record("ExperimentalDetectronTopKROIs")
def top_k_rois(draw):
    count = draw.int(1, 9)
    return Case(boxes(draw, [count]), distinct_scores(draw, [count]), max_rois=draw.int(1, count))


@record("RegionYolo", differentiable=True)
def region_yolo(draw):
    coords, classes, regions, softmax = draw.int(4, 5), draw.int(1, 3), draw.int(1, 3), draw.bool()
    axis, end_axis = draw.choice((1, 3), (1, -1), (2, 3), (-3, 2), (0, 1))
    return Case(
        draw.floats([draw.int(1, 2), regions * (coords + 1 + classes), *draw.shape(2, 2)]),
        coords=coords,
        classes=classes,
        num=regions if softmax else 6,
        mask=[] if softmax else draw.sample(range(6), regions),
        do_softmax=softmax,
        axis=axis,
        end_axis=end_axis,
        anchors=[1.0, 2.0],
    )


@record("ReorgYolo", differentiable=True)
def reorg_yolo(draw):
    stride = draw.int(1, 3)
    shape = np.multiply(draw.shape(4, 4, 1, 2), [1, stride * stride, stride, stride])
    return Case(draw.array(shape, draw.dtype(["float32", "float16", "int32"])), stride=[stride, stride])
