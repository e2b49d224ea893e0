"""Whole networks in the native kernels. OVTORCH_TEST_EXAMPLES sets how many random ones are drawn."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import openvino as ov
import pytest
import torch

import ovtorch
from ovtorch.kernels.devices import has_matrix_units
from tests.compiler import needs_compiler
from tests.freezing.frozen import assert_planned, assert_same, kernels, segments
from tests.freezing.random_networks import Network
from tests.graphs import ops, parameter, weight, write
from tests.ops.cases import save_case
from tests.ops.records import all_records
from tests.oracle import as_list
from tests.quantized import fake_quantize, seeded

EXAMPLES = int(os.environ.get("OVTORCH_TEST_EXAMPLES", "10"))
NATIVE_OPS = ("Interpolate", "MaxPool", "AvgPool", "DetectionOutput", "MVN", "GroupNormalization", "TensorIterator")

pytestmark = [
    pytest.mark.filterwarnings("error:The (kernel|optimized output)"),
    needs_compiler,
]


def images(*shape):
    return (seeded(*shape) * 16).round() / 16


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("seed", range(3 * EXAMPLES))
def test_a_random_network_is_planned_at_any_size_and_keeps_nan(tmp_path, seed, int8):
    model = ovtorch.load(Network(seed, int8).write(tmp_path))
    fast = ovtorch.optimize(model, [images(1, 3, 16, 16)])
    for x in (images(1, 3, 16, 16), images(3, 3, 6, 22), images(2, 3, 30, 34)):
        assert_same(fast, model, [x])
    assert_planned(fast)
    x[1, 0, 3, 4] = math.nan
    assert_same(fast, model, [x])


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_a_random_network_in_bf16_is_as_close_to_f32_as_the_eager_one(tmp_path, seed):
    path, x = Network(seed, int8=False).write(tmp_path), images(2, 3, 12, 20)
    fast = ovtorch.optimize(ovtorch.load(path, dtype=torch.bfloat16), [x])
    with torch.no_grad():
        runs = [as_list(model(x))[0].float() for model in (ovtorch.load(path), ovtorch.load(path).bfloat16(), fast)]
    assert (runs[2] - runs[0]).norm() <= 2 * (runs[1] - runs[0]).norm()
    assert_planned(fast)


@pytest.mark.parametrize("record", [r for r in all_records().values() if r.op_type in NATIVE_OPS], ids=lambda r: r.name)
def test_the_cases_of_an_op_agree(record, tmp_path):
    for seed in range(2 * EXAMPLES):
        case = record.draw(seed)
        model, inputs = ovtorch.load(save_case(record, case, tmp_path)), [torch.from_numpy(x) for x in case.feeds]
        assert_same(ovtorch.optimize(model, inputs), model, inputs)


def test_an_ssd_lists_the_same_boxes(tmp_path):
    deltas, scores = parameter([-1, 4 * 300], name="deltas"), parameter([-1, 3 * 300], name="scores")
    corners = torch.rand(300, 2, generator=torch.Generator().manual_seed(0))
    priors = torch.stack([torch.cat([corners, corners + 0.2], 1).flatten(), torch.full([1200], 0.1)])[None]
    attrs = {"keep_top_k": [40], "nms_threshold": 0.3, "top_k": 90, "normalized": True, "confidence_threshold": 0.1}
    attrs |= {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "clip_after_nms": True}
    model = ovtorch.load(write(tmp_path, ops.detection_output(deltas, scores, priors.numpy(), attrs), [deltas, scores]))
    inputs = [seeded(3, 1200), seeded(3, 900).sigmoid().round(decimals=2)]  # with ties
    inputs[1][1] = 0
    fast = ovtorch.optimize(model, [x[:1] for x in inputs])
    assert "detections" in fast.code
    assert_same(fast, model, inputs, 1e-6)
    rounded = [x.bfloat16() for x in inputs]
    if not has_matrix_units():  # in bf16 it still selects in f32
        rows = ovtorch.optimize(model.bfloat16(), rounded)(*rounded)
        assert rows.dtype == torch.bfloat16 and torch.equal(rows[..., :10, :3].float(), fast(*rounded)[..., :10, :3])


CELLS = {"rnn": (1, 1), "gru": (3, 3), "gru_linear_before_reset": (3, 4), "lstm": (4, 4)}  # gates, and rows of biases


def recurrent_weights(kind, *directions):
    gates, biases = CELLS[kind]
    shapes = (gates * 20, 7), (gates * 20, 20), (biases * 20,)
    return [ops.constant(weight(*directions, *shape).data / 4) for shape in shapes]


def recurrent_op(kind, form):
    make = getattr(ops, f"{kind.split('_')[0]}_{form}")
    return partial(make, linear_before_reset=True) if "linear" in kind else make


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("kind", CELLS)
def test_a_sequence_agrees_at_any_length(tmp_path, kind, direction):
    count, x, lengths = 1 + (direction == "bidirectional"), parameter([-1, -1, 7]), parameter([-1], np.int32, "lengths")
    states = [parameter([-1, count, 20], name=name) for name in ("h", "c")[: 1 + (kind == "lstm")]]
    node = recurrent_op(kind, "sequence")(x, *states, lengths, *recurrent_weights(kind, count), 20, direction)
    model = ovtorch.load(write(tmp_path, node.outputs(), [x, lengths, *states]))

    def inputs(*lengths):
        first = seeded(len(states), len(lengths), count, 20)
        return [seeded(len(lengths), max(lengths), 7), torch.tensor(lengths, dtype=torch.int32), *first]

    fast = ovtorch.optimize(model, inputs(5))
    for given in (inputs(5), inputs(*[9] * 40), inputs(4, 0, 2)):
        assert_same(fast, model, given, 1e-5)
    assert [all(kernel.run._plans.values()) for kernel in kernels(fast)] == [True]


@pytest.mark.parametrize(("axis", "stride"), [(0, 1), (1, 1), (1, -1)])
@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_a_loop_over_a_cell_runs_as_a_sequence(tmp_path, kind, axis, stride):
    shape, names = [6, 3, 7] if axis == 0 else [3, 6, 7], ("h", "c")[: 1 + (kind == "lstm")]
    x, piece = parameter(shape), parameter([1 if at == axis else size for at, size in enumerate(shape)], name="piece")
    firsts, states = ([parameter([3, 20], name=prefix + name) for name in names] for prefix in ("first_", ""))
    cell = recurrent_op(kind, "cell")(ops.squeeze(piece, [axis]), *states, *recurrent_weights(kind), 20)
    *lasts, history = map(ops.result, (*cell.outputs(), ops.unsqueeze(cell.output(0), [axis])))
    node, slices = ops.tensor_iterator(), (0, 1, 1, -1, axis) if stride > 0 else (-1, -1, 1, 0, axis)
    node.set_function(ov.Model([history, *lasts], [piece, *states]))
    node.set_sliced_input(piece, x.output(0), *slices)
    for state, first, last in zip(states, firsts, lasts, strict=True):
        node.set_merged_input(state, first.output(0), last.output(0))
    outputs = [node.get_concatenated_slices(history.output(0), *slices), node.get_iter_value(lasts[-1].output(0), -1)]
    node.validate_and_infer_types()
    model, inputs = ovtorch.load(write(tmp_path, outputs, [x, *firsts])), [seeded(*shape), *seeded(len(names), 3, 20)]
    fast = ovtorch.optimize(model, inputs)
    assert_same(fast, model, inputs, 1e-5)
    assert [all(kernel.run._plans.values()) for kernel in kernels(fast)] == [True]


def test_a_single_cell_agrees(tmp_path):
    given = [parameter([-1, size], name=name) for name, size in (("x", 7), ("h", 20), ("c", 20))]
    model = ovtorch.load(write(tmp_path, ops.lstm_cell(*given, *recurrent_weights("lstm"), 20).outputs(), given))
    fast = ovtorch.optimize(model, inputs := [seeded(2, 7), *seeded(2, 2, 20)])
    assert kernels(fast)
    assert_same(fast, model, inputs, 1e-5)


@pytest.mark.parametrize("int8", [False, True])
def test_attention_as_the_yolos_write_it_stays_in_one_call(tmp_path, int8):
    def quantized(x, name, low=-8.0, high=7.9375):
        return fake_quantize(x, low, high, name=name) if int8 else x

    x = parameter([-1, 3, -1, -1])
    features = quantized(ops.convolution(x, weight(48, 3, 1, 1), [1, 1], [0, 0], [0, 0], [1, 1]), "features")
    query, key, value = ops.variadic_split(ops.reshape(features, [0, 2, 24, -1], True), 2, [4, 4, 16]).outputs()
    shares = quantized(ops.softmax(ops.matmul(query, key, True, False) * np.float32([0.5]), -1), "shares", 0.0, 1.0)
    model = ovtorch.load(write(tmp_path, ops.relu(ops.matmul(value, shares, False, True)), [x]))
    fast = ovtorch.optimize(model, [images(1, 3, 6, 6)])
    assert len(segments(fast)) == 1 and "@" not in fast.code and "softmax" not in fast.code
    for shape in ((1, 3, 6, 6), (3, 3, 2, 3), (2, 3, 13, 9)):
        assert_same(fast, model, [images(*shape)], 2e-3 if int8 else 1e-5)  # rounding may decide a level
    assert_planned(fast)


@pytest.mark.parametrize("axes", [1, 3])
def test_a_network_over_sequences_or_volumes_is_one_call(tmp_path, axes):
    x, ones, twos = parameter([-1, 3, *[-1] * axes]), [1] * axes, [2] * axes
    y = ops.relu(ops.convolution(x, weight(20, 3, *[3] * axes), ones, ones, ones, ones))
    y = ops.max_pool(y, twos, ones, ones, ones, [3] * axes).output(0)
    y = ops.group_convolution(y, weight(20, 1, 1, *[3] * axes, name="depthwise"), ones, ones, ones, ones)
    y = ops.avg_pool(ops.mvn(y, [*range(2, 2 + axes)], True, 1e-2, "inside_sqrt"), ones, ones, ones, twos, True)
    model = ovtorch.load(write(tmp_path, [y, ops.reduce_mean(ops.relu(y), [*range(2, 2 + axes)], False)], [x]))
    fast = ovtorch.optimize(model, [images(1, 3, *[6] * axes)])
    assert len(segments(fast)) == 1 and len(kernels(fast)) >= 6
    assert_same(fast, model, [images(2, 3, *(9, 4, 7)[:axes])], 1e-5)
    assert_planned(fast)


def test_outputs_outlive_later_calls_and_threads_keep_apart(tmp_path):
    model = ovtorch.load(Network(3, int8=False).write(tmp_path))
    fast, inputs = ovtorch.optimize(model, [images(1, 3, 32, 32)]), images(24, 1, 3, 32, 32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fast, inputs))
    for x, result in zip(inputs, results, strict=True):
        assert all(map(torch.equal, as_list(result), as_list(fast(x))))


def test_sizes_that_do_not_fit_name_the_layer(tmp_path):
    x = parameter([1, 3, -1, -1])
    small = ops.convolution(x, weight(16, 3, 1, 1), [2, 2], [0, 0], [0, 0], [1, 1])
    up = ops.interpolate(small, np.float32([2, 2]), "nearest", "scales", axes=[2, 3])
    same = ops.convolution(x, weight(16, 3, 1, 1, name="w"), [1, 1], [0, 0], [0, 0], [1, 1])
    fast = ovtorch.optimize(
        ovtorch.load(write(tmp_path, ops.concat([up, same], 1, name="join"), [x])), [images(1, 3, 8, 8)]
    )
    with pytest.raises(ovtorch.IRError, match=r"'join'.* failed"):
        fast(images(1, 3, 7, 8))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov8n-int8", "yolox-nano-armor", "armor-yolov5"])
def test_a_published_yolo_is_one_call_that_agrees(test_data, name):
    model = ovtorch.load(next((test_data / "detection" / name).glob("*.xml")))
    x = seeded(*model.inputs[0].shape).sigmoid()
    fast = ovtorch.optimize(model, [x])
    assert len(segments(fast)) == 1 and len(fast.code.splitlines()) <= 4
    assert_same(fast, model, [x], 2e-2 if "int8" in name else 1e-5)
    assert_planned(fast)


def test_another_rank_than_the_examples_broadcasts_as_in_the_model(tmp_path):
    x = parameter(ov.PartialShape.dynamic())
    model = ovtorch.load(write(tmp_path, fake_quantize(x * weight(4, 1, 1), -2, 2), [x]))
    fast = ovtorch.optimize(model, [seeded(2, 4, 4, 4)])
    assert segments(fast)
    assert_same(fast, model, [seeded(4, 4, 4)])
