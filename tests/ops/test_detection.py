"""Corners of the detection ops that random cases can't compare with the runtime."""

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.ops.attributes import parse_attributes
from ovtorch.ops.registry import Registry
from tests.oracle import as_list, run_runtime

BOXES = torch.tensor([[[0, 0, 1, 1], [0, 0, 1, 0.5], [5, 5, 6, 6]]])
SCORES = torch.tensor([[[0.9, 0.8, 0.7]]])


def op(op_type, version, **attributes):
    op_class = Registry().classes[op_type, version]
    return op_class(parse_attributes(op_class.Attributes, {k: str(v) for k, v in attributes.items()}), version)


@pytest.mark.parametrize(("threshold", "kept"), [(0.51, [0, 1, 2]), (0.5, [0, 2]), (0.0, [0])])
def test_nms_suppresses_at_the_threshold_itself(threshold, kept):
    indices, _, count = op("NonMaxSuppression", "v9")(BOXES, SCORES, 5, threshold)
    assert (indices[:, 2].tolist(), count.tolist()) == (kept, [len(kept)])


@pytest.mark.parametrize("sigma", [0.0, 0.5])
@pytest.mark.parametrize(("count", "limit", "least"), [(3, 0, 0.0), (3, -1, 0.0), (3, 5, 1.0), (0, 5, 0.0)])
def test_nms_can_select_nothing(count, limit, least, sigma):
    outputs = op("NonMaxSuppression", "v9")(BOXES[:, :count], SCORES[..., :count], limit, 0.5, least, sigma)
    assert [outputs[0].shape, outputs[1].shape, outputs[2].tolist()] == [(0, 3), (0, 3), [0]]


def test_nms_takes_the_largest_limit_and_half_precision_boxes_whose_area_overflows():
    indices, scores, _ = op("NonMaxSuppression", "v9")(BOXES.half() * 1000, SCORES.half(), 2**63 - 1, 0.4)
    assert (indices[:, 2].tolist(), scores.dtype) == ([0, 2], torch.float16)


@pytest.mark.parametrize("op_type", ["MatrixNms", "MulticlassNms"])
def test_images_without_boxes_are_counted(op_type):
    rows, indices, counts = op(op_type, "v8", score_threshold=1)(BOXES.expand(2, 3, 4), SCORES.expand(2, 1, 3))
    assert (rows.shape, indices.shape, counts.tolist()) == ((0, 6), (0, 1), [0, 0])


def test_multiclass_nms_compares_a_score_at_the_threshold_with_every_survivor():
    nms = op("MulticlassNms", "v9", iou_threshold=0.6, nms_eta=0.8, score_threshold=0.5)
    assert nms(BOXES, torch.tensor([[[0.9, 0.5, 0.7]]]))[1].tolist() == [[0], [2]]


def test_detection_output_ends_its_list_and_has_no_gradient():
    detect = op("DetectionOutput", "v8", keep_top_k=4, nms_threshold=0.4, normalized=1, variance_encoded_in_target=1)
    scores = torch.tensor([[0, 0.5, 0, 0.25, 0, 0.75]], requires_grad=True)
    rows = detect(torch.zeros(1, 12), scores, BOXES.view(1, 1, 12))
    assert rows[0, 0].tolist() == [[0, 1, 0.75, 5, 5, 6, 6], [0, 1, 0.5, 0, 0, 1, 1], [-1, *[0] * 6], [0] * 7]
    assert not rows.requires_grad


def test_proposal_keeps_only_the_best_before_suppression():
    sizes = {"base_size": 4, "feat_stride": 8, "ratio": 1, "scale": 1}
    proposal = op("Proposal", "v4", pre_nms_topn=2, post_nms_topn=3, nms_thresh=0.5, **sizes)
    scores = torch.tensor([0, 0, 0, 0.5, 0.25, 0.75]).view(1, 2, 1, 3)
    rois, best = proposal(scores, torch.zeros(1, 4, 1, 3), torch.tensor([32.0, 32, 1]))
    assert rois.tolist() == [[0, 16, 0, 20, 4], [0, 0, 0, 4, 4], [-1, 0, 0, 0, 0]]
    assert best.tolist() == [0.75, 0.5, 0]


def test_top_k_rois_pads_with_zeros():
    rois = op("ExperimentalDetectronTopKROIs", "v6", max_rois=3)(BOXES[0, ::2], torch.tensor([0.1, 0.2]))
    assert rois.tolist() == [[5, 5, 6, 6], [0, 0, 1, 1], [0, 0, 0, 0]]


def test_a_prior_grid_smaller_than_the_feature_map_comes_first():
    grid = op("ExperimentalDetectronPriorGridGenerator", "v6", w=1)
    assert grid(BOXES[0, :1], torch.zeros(1, 1, 1, 2), torch.zeros(1, 1, 4, 8)).tolist() == [[4, 2, 5, 3], [0] * 4]


ALIGN = {"pooled_h": 2, "pooled_w": 2, "spatial_scale": 1, "sampling_ratio": 0}
POSITION = {"output_dim": 4, "group_size": 2, "spatial_scale": 1}


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(
    ("op_type", "version", "attributes"),
    [
        ("ROIAlign", "v9", ALIGN | {"mode": "avg", "aligned_mode": "half_pixel"}),
        ("ROIAlign", "v9", ALIGN | {"mode": "max"}),
        ("ROIAlignRotated", "v15", ALIGN),
        ("ROIPooling", "v0", ALIGN | {"method": "max"}),
        ("ROIPooling", "v0", ALIGN | {"method": "bilinear"}),
        ("PSROIPooling", "v0", POSITION),
        ("PSROIPooling", "v0", POSITION | {"mode": "bilinear", "spatial_bins_x": 4}),
        ("DeformablePSROIPooling", "v1", POSITION),
    ],
)
def test_no_regions_and_regions_without_area_have_finite_gradients(op_type, version, attributes, count):
    features = torch.ones(1, 16, 3, 3, dtype=torch.bfloat16, requires_grad=True)
    rois = [torch.zeros(count, 4 if op_type == "ROIAlign" else 5, dtype=torch.bfloat16)]
    pooled = op(op_type, version, **attributes)(features, *rois, *[torch.zeros(count).long()] * ("Align" in op_type))
    pooled.sum().backward()
    assert (pooled.shape, pooled.dtype) == ((count, attributes.get("output_dim", 16), 2, 2), torch.bfloat16)
    assert pooled.isfinite().all()
    assert features.grad.isfinite().all()


@pytest.mark.parametrize(
    ("op_type", "attributes", "cause"),
    [
        ("PriorBox", {"variance": "0.1,0.2"}, "one value or four"),
        ("PriorBox", {"aspect_ratio": "0"}, "must be positive"),
        ("PriorBox", {"fixed_size": "8"}, "needs a density"),
        ("DetectionOutput", {"keep_top_k": "", "nms_threshold": 0.5}, "needs a value"),
    ],
)
def test_impossible_attributes_are_refused(op_type, attributes, cause):
    with pytest.raises(ovtorch.IRError, match=cause):
        op(op_type, "v8", **attributes)


@pytest.mark.parametrize("name", ["face-detection-retail-0004-fp16-v10", "face-detection-adas-0001-fp16-v11"])
def test_published_detectors_match_row_for_row(name, test_data):
    path = test_data / "real-irs" / "runnable" / f"{name}.xml"
    height, width = (300, 300) if "retail" in name else (384, 672)
    blobs = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    image = torch.nn.functional.interpolate(blobs * 255, (height, width), mode="bilinear")
    with torch.no_grad():
        (rows,) = as_list(ovtorch.load(path)(image))
    (expected,) = run_runtime(path, [image])
    assert (expected[..., 2] > 0).sum() > 10
    np.testing.assert_allclose(rows, expected, atol=1e-4)
