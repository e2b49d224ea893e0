"""The edits on published IRs."""

import numpy as np
import pytest
import torch

import ovtorch
from tests.graph.edits.support import assert_survives_save
from tests.graph.edits.test_batching import detections_of
from tests.graph.edits.test_cutting import below_detection_output
from tests.oracle import as_list, relative_l2

WITH_BATCH = [
    "face-detection-adas-0001-fp16-v11",
    "face-detection-retail-0004-fp16-v10",
    "face-detection-retail-0004-int8-v11",
    "face-reidentification-retail-0095-fp16-v11",
    "fast-neural-style-candy9-onnx-fp16-v10",
    "gaze-estimation-adas-0002-int8-v11",
    "gesture-embedder-fp16-v11",
    "head-pose-estimation-adas-0001-int8-v10",
    "landmarks-regression-retail-0009-fp16-v11",
    "landmarks-regression-retail-0009-fp32-v10",
    "landmarks-regression-retail-0009-int8-v11",
    "license-plate-recognition-barrier-0001-fp16-v10",
    "open-closed-eye-0001-fp16-v11",
    "ovms-dummy-fp64-fp32-v11",
    "ovms-no-name-output-fp32-v11",
    "ovms-summator-fp32-v10",
    "road-segmentation-adas-0001-fp32-v11",
    "single-image-super-resolution-1032-fp16-v10",
    "tcn-stock-fp16-v10",
    "text-image-super-resolution-0001-fp32-v10",
]
SMALLER = {
    "face-detection-adas-0001-fp16-v11": {"data": [1, 3, 128, 160]},
    "fast-neural-style-candy9-onnx-fp16-v10": {"input1": [1, 3, 32, 48]},
    "road-segmentation-adas-0001-fp32-v11": {"data": [1, 3, 128, 256]},
    "single-image-super-resolution-1032-fp16-v10": {"0": [1, 3, 16, 24], "1": [1, 3, 64, 96]},
    "text-image-super-resolution-0001-fp32-v10": {"0": [1, 1, 24, 32]},
}


def path_of(test_data, name):
    return test_data / "real-irs" / "runnable" / f"{name}.xml"


def inputs_for(model, batch):
    generator = torch.Generator().manual_seed(0)
    shapes = ([batch if size is None else size for size in spec.shape] for spec in model.inputs)
    values = (torch.rand(shape, generator=generator) * (255 if len(shape) == 4 else 5) for shape in shapes)
    return [x.to(spec.dtype) for x, spec in zip(values, model.inputs, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_BATCH)
@torch.no_grad()
def test_any_batch(name, test_data, tmp_path):
    # Quantizers turn rounding noise into whole steps, so rows are compared without them.
    path, options = path_of(test_data, name), {"shapes": SMALLER.get(name), "quantized": "float"}
    single, batched = ovtorch.load(path, **options), ovtorch.load(path, any_batch=True, **options)
    inputs = inputs_for(batched, 3)
    outputs = as_list(batched(*inputs))
    for row in range(3):
        single.reset_state()
        parts = (x.narrow(spec.shape.index(None), row, 1) for x, spec in zip(inputs, batched.inputs, strict=True))
        for actual, expected in zip(outputs, as_list(single(*parts)), strict=True):
            if "face-detection" in name:  # the order of nearly equal scores may differ
                found = [detections_of(*pair)[:, 1].sort().values for pair in ((actual, row), (expected, 0))]
                torch.testing.assert_close(*found, rtol=0, atol=1e-4)
            else:
                scale = max(1, expected.abs().max().item())
                torch.testing.assert_close(actual[row, None], expected, rtol=0, atol=1e-4 * scale)
    if "face-detection" not in name:
        assert_survives_save(batched, inputs, tmp_path, 1e-3)


@pytest.mark.slow
def test_a_detector_whose_rows_vary_in_number_is_refused(test_data):
    with pytest.raises(ovtorch.IRError, match=r"cannot be freed, because layer .*outputs="):
        ovtorch.load(path_of(test_data, "horizontal-text-detection-0002-int8-v11"), any_batch=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "gaze-estimation-adas-0002-int8-v11",
        "landmarks-regression-retail-0009-fp16-v11",
        "landmarks-regression-retail-0009-fp32-v10",
        "landmarks-regression-retail-0009-int8-v11",
        "license-plate-recognition-barrier-0001-fp16-v10",
        "open-closed-eye-0001-fp16-v11",
        "road-segmentation-adas-0001-fp32-v11",
    ],
)
@torch.no_grad()
def test_batchnorm_and_a_new_head(name, test_data, tmp_path):
    old = ovtorch.load(path_of(test_data, name), shapes=SMALLER.get(name), any_batch=True, quantized="float")
    inputs = inputs_for(old, 2)
    restored = ovtorch.restore_batchnorm(old, [inputs])
    assert relative_l2(restored(*inputs), old(*inputs)) < 1e-4
    assert restored.state_dict().keys() > old.state_dict().keys()
    model = ovtorch.replace_head(restored, 5)
    assert "plate" in name or model(*inputs).shape[1] == 5
    saved = ovtorch.load(assert_survives_save(model, inputs, tmp_path, 1e-3))
    assert [spec.names for spec in saved.outputs] == [spec.names for spec in old.outputs]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["face-detection-retail-0004-fp16-v10", "face-detection-retail-0004-int8-v11"])
@torch.no_grad()
def test_a_detector_is_cut_and_saved_whole(name, test_data, tmp_path):
    path = path_of(test_data, name)
    whole, part = ovtorch.load(path), ovtorch.load(path, outputs=below_detection_output(path)[:2], any_batch=True)
    assert part.state_dict().keys() == whole.state_dict().keys()
    ovtorch.save(part, tmp_path / "whole.xml", into=path)
    saved, inputs = ovtorch.load(tmp_path / "whole.xml"), inputs_for(whole, 1)
    assert (saved.inputs, saved.outputs) == (whole.inputs, whole.outputs)
    assert np.array_equal(saved(*inputs), whole(*inputs))
