import numpy as np
import pytest
import torch
from openvino import opset13 as ops

import ovtorch
from ovtorch.data.synthetic import example_inputs, example_steps
from tests import stateful
from tests.verify.graphs import MODELS, parameter, weights, write


def inputs_for(tmp_path, y, *parameters):
    return example_inputs(ovtorch.load(write(tmp_path / "a.xml", {"y": y}, list(parameters))))


def convolve(x, channels=3, kernel=3, stride=1):
    filters = weights(4, channels, kernel, kernel) / np.float32(kernel)
    return ops.convolution(x, filters, [stride] * 2, [0, 0], [0, 0], [1, 1])


def test_ids_fill_their_table_masks_are_padded_and_seeds_count():
    model = ovtorch.load(MODELS / "text_encoder.xml")
    ids, mask = example_inputs(model)
    assert ids.min() >= 0 and 128 < ids.max() < 256
    assert mask.tolist() == [[1] * 8, [1] * 6 + [0] * 2]
    assert torch.equal(ids, example_inputs(model)[0]) and not torch.equal(ids, example_inputs(model, seed=1)[0])


def test_dynamic_axes_get_the_sizes_that_the_layers_need(tmp_path):
    x = parameter([-1, -1, -1])
    assert inputs_for(tmp_path, ops.matmul(x, weights(5, 37), False, True), x)[0].shape[-1] == 37
    x = parameter([-1, -1, -1, -1])
    patches = ops.reshape(convolve(x, 5, 4, 4), [0, 4, -1], True)
    assert inputs_for(tmp_path, ops.add(patches, weights(1, 4, 169)), x)[0].shape[1:] == (5, 52, 52)


@pytest.mark.parametrize(("mean", "scale", "top"), [(120, 1 / 60, 255), (0.5, 4, 1), (None, 1 / 255, 255)])
def test_pixels_fit_the_normalisation(tmp_path, mean, scale, top):
    x = parameter([1, 3, 32, 32])
    centred = x if mean is None else ops.subtract(x, np.float32(mean))
    (image,) = inputs_for(tmp_path, convolve(ops.multiply(centred, np.float32(scale))), x)
    assert image.min() >= 0 and top / 2 < image.max() <= top


def test_a_size_is_read_from_a_reshapes_target(tmp_path):
    x = parameter([-1, 3, -1, -1])
    flat = ops.reshape(convolve(x, 3, 2, 2), [1, 4 * 23 * 23], False)
    assert inputs_for(tmp_path, flat, x)[0].shape == (1, 3, 46, 46)


@pytest.mark.parametrize("fill", [None, -np.inf, -1e4, np.finfo("f4").min])
@pytest.mark.parametrize("form", ["keys", "keys and queries", "true is padding"])
def test_padding_raises_no_false_alarm_in_attention(tmp_path, form, fill):
    x, mask = parameter([2, 2, 8, 16]), parameter([2, 8], bool, "mask")
    visible = ops.reshape(ops.logical_not(mask) if form == "true is padding" else mask, [2, 1, 1, 8], False)
    queries = ops.reshape(mask, [2, 1, 8, 1], False) if form == "keys and queries" else np.ones((8, 1), bool)
    visible = ops.logical_and(visible, queries)
    bias = visible if fill is None else ops.select(visible, np.float32(0), np.float32(fill))
    path = write(tmp_path / "a.xml", {"y": ops.scaled_dot_product_attention(x, x, x, bias)}, [x, mask])
    report = ovtorch.check(path)
    assert report and not report.outputs[0].note, report
    is_padded = len(example_inputs(ovtorch.load(path))[1].unique()) == 2
    assert is_padded == (form != "keys and queries" or fill == np.finfo("f4").min)


def test_inputs_that_give_nan_are_avoided(tmp_path):
    x = parameter([50])
    assert inputs_for(tmp_path, ops.log(x), x)[0].min() > 0


def test_a_model_that_accepts_nothing_asks_for_inputs(tmp_path):
    x = parameter([-1])
    with pytest.raises(ovtorch.IRError, match="pass your own"):
        inputs_for(tmp_path, ops.reshape(ops.concat([x, x], 0), [7], False), x)


@pytest.mark.slow
def test_masks_and_positions_grow_with_the_state():
    _, (ids, mask, positions, beams) = example_steps(ovtorch.load(stateful.ir_path()), count=2)
    assert mask.shape[1] == 2 * ids.shape[1] and positions[0, 0] == ids.shape[1] and beams.tolist() == [0, 1]
    assert mask.tolist() == [[1] * 16, [1] * 6 + [0] * 2 + [1] * 8]  # what was padding stays so
