import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from tests import stateful, zoo
from tests.conversion import cached_ir, convert
from tests.graph.edits.support import assert_survives_save, conv, graph_of, ints, linear, reshape, weights
from tests.graphs import named
from tests.oracle import as_list, relative_l2, run_runtime


def assert_rows_match(source, folder, inputs=None, *, size=1, axes=None, output_axes=None, tolerance=1e-4):
    """A batch equals its parts run at the file's batch size in the runtime, and so does a single row."""
    model = ovtorch.load(source, any_batch=True)
    axes = axes or [0] * len(model.inputs)
    torch.manual_seed(0)
    inputs = inputs or [torch.randn([3 * size if n is None else n for n in spec.shape]) for spec in model.inputs]
    parts = zip(*(x.split(size, axis) for x, axis in zip(inputs, axes, strict=True)), strict=True)
    columns = list(zip(*(run_runtime(source, [x.contiguous() for x in part]) for part in parts), strict=True))
    first = as_list(model(*(x.narrow(axis, 0, 1) for x, axis in zip(inputs, axes, strict=True))))
    model.reset_state()
    for index, (actual, column) in enumerate(zip(as_list(model(*inputs)), columns, strict=True)):
        axis = output_axes[index] if output_axes else 0
        assert relative_l2(actual, np.concatenate(column, axis)) < tolerance
        assert relative_l2(first[index], np.split(column[0], size, axis)[0]) < tolerance
    assert_survives_save(model, inputs, folder, tolerance)
    return model


def attention(x, n):
    heads = reshape(ops.transpose(reshape(linear(x, 8), n, 5, 2, 4), ints(0, 2, 1, 3)), n * 2, 5, 4)
    mixed = ops.matmul(ops.softmax(ops.matmul(heads, heads, False, True), -1), heads, False, False)
    return reshape(ops.transpose(reshape(mixed, n, 2, 5, 4), ints(0, 2, 1, 3)), n, 5, 8)


def tiled(n, *shape):
    return ops.constant(np.tile(weights(1, *shape).data, (n, *[1] * len(shape))))


BAKED = {
    "flatten": lambda x, n: linear(reshape(x, n, 40), 3),
    "flatten with -1": lambda x, n: ops.concat([reshape(x, n, -1), reshape(ops.relu(x), n, -1)], 1),
    "tokens as rows": lambda x, n: reshape(linear(reshape(x, n * 5, 8), 3), n, 5, 3),
    "merged heads": attention,
    "sequence first": lambda x, n: ops.transpose(
        reshape(linear(reshape(ops.transpose(x, ints(1, 0, 2)), 5 * n, 8), 3), 5, n, 3), ints(1, 0, 2)
    ),
    "class token": lambda x, n: linear(ops.concat([tiled(n, 1, 8), x], 1), 3),
    "tiled positions": lambda x, n: ops.add(x, tiled(n, 5, 8)),
    "strict shapes": lambda x, n: ops.add(x, tiled(n, 5, 8), auto_broadcast="NONE"),
    "broadcast": lambda x, n: ops.broadcast(ops.reduce_mean(x, ints(1), True), ints(n, 4, 8)),
    "slice": lambda x, n: ops.strided_slice(x, ints(0, 1, 0), ints(n, 3, 8), ints(1, 1, 1), [0] * 3, [0] * 3),
    "generous slice": lambda x, n: ops.slice(x, ints(0, 1), ints(n + 1, 3), ints(1, 1), ints(0, 1)),
    "partly computed target": lambda x, n: ops.reshape(
        x, ops.concat([ints(n), ops.gather(ops.shape_of(x), ints(1), 0), ints(2, 4)], 0), False
    ),
    "squeeze": lambda x, n: reshape(ops.relu(ops.squeeze(ops.reduce_max(x, ints(1), True), ints())), n, 8),
    "flat lookup": lambda x, n: ops.gather(reshape(x, n * 5, 8), ints(*range(2, n * 5, 5)), 0),
    "lookup in a column": lambda x, n: ops.gather(
        reshape(ops.reduce_sum(x, ints(2)), -1, 1), ints(*range(2, n * 5, 5)), 0
    ),
    "lookup by content": lambda x, n: ops.gather(
        reshape(x, n * 5, 8),
        ops.add(
            reshape(ops.topk(ops.reduce_sum(x, ints(2)), 1, 1, "max", "value", "i64").output(1), n),
            ints(*range(0, n * 5, 5)),
        ),
        0,
    ),
}


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("case", BAKED)
def test_baked_batch_sizes(case, size, tmp_path):
    assert_rows_match(graph_of(lambda x: BAKED[case](x, size), x=[size, 5, 8]), tmp_path, size=size)


MIXING = {
    "mean": lambda x: ops.reduce_mean(x, ints(0), True),
    "softmax": lambda x: ops.softmax(x, 0),
    "running sum": lambda x: ops.cum_sum(x, np.int64(0)),
    "all pairs": lambda x: ops.matmul(x, x, False, True),
    "first row": lambda x: ops.gather(x, np.int64(0), 0),
    "count": lambda x: ops.non_zero(ops.relu(ops.subtract(x, np.float32(0.5)))),
    "divided by the batch size": lambda x: ops.divide(x, ops.convert(ops.gather(ops.shape_of(x), ints(0), 0), "f32")),
}


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("case", MIXING)
def test_a_layer_that_mixes_rows_is_named(case, size):
    source = graph_of(lambda x: ops.abs(named(MIXING[case](x), "culprit")), x=[size, 6])
    with pytest.raises(ovtorch.IRError, match=r"layer 'culprit'.*outputs="):
        ovtorch.load(source, any_batch=True)


def test_mixing_is_found_behind_layers_that_ignore_the_trial_inputs():
    source = graph_of(lambda x: named(ops.softmax(ops.clamp(x, 100, 200), 0), "culprit"), x=[1, 6])
    with pytest.raises(ovtorch.IRError, match="culprit"):
        ovtorch.load(source, any_batch=True)


def test_a_constant_that_differs_by_row_is_refused():
    with pytest.raises(ovtorch.IRError, match="culprit"):
        ovtorch.load(graph_of(lambda x: named(ops.add(x, weights(4, 6)), "culprit"), x=[4, 6]), any_batch=True)


def test_a_scalar_input_has_no_batch():
    with pytest.raises(ovtorch.IRError, match="no input has a batch axis"):
        ovtorch.load(graph_of(ops.relu, x=[]), any_batch=True)


def test_the_layout_tells_the_axis(tmp_path):
    source = graph_of(lambda x: reshape(x, 1, 2, 2, 3), x=[1, 2, 6])
    source.get_parameters()[0].set_layout(ov.Layout("CNW"))
    assert_rows_match(source, tmp_path, size=2, axes=[1], output_axes=[1])


def test_loading_leaves_the_random_numbers_alone():
    before = torch.get_rng_state()
    ovtorch.load("models/ssd.xml", any_batch=True)
    assert torch.equal(before, torch.get_rng_state())


def test_a_class_token_stays_one_parameter():
    model = ovtorch.load(
        graph_of(lambda x: linear(ops.concat([weights(1, 1, 8), linear(x, 8)], 1), 3), x=[1, 5, 8]), any_batch=True
    )
    model(torch.randn(3, 5, 8)).sum().backward()
    assert [p.grad.shape for p in model.parameters() if p.ndim == 3] == [(1, 1, 8)]


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = kind(4, 6, **options)

    def forward(self, x, *state):
        y, last = self.rnn(x, *state)
        return y, last[0] if isinstance(last, tuple) else last


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"batch_first": True}),
        (nn.LSTM, {"num_layers": 2, "bidirectional": True}),
        (nn.GRU, {"batch_first": True, "bidirectional": True}),
        (nn.RNN, {}),
    ],
)
def test_recurrent_initial_states(kind, options, size, tmp_path):
    axis = 0 if options.get("batch_first") else 1
    shape = [size, 5, 4] if axis == 0 else [5, size, 4]
    source = convert(Recurrent(kind, **options).eval(), [torch.zeros(shape)], {"x": shape}, ["y", "last"])
    assert_rows_match(source, tmp_path, size=size, axes=[axis], output_axes=[axis, 1])


def test_an_initial_state_among_the_inputs(tmp_path):
    shapes = {"x": [1, 5, 4], "h": [1, 1, 6]}
    network = Recurrent(nn.GRU, batch_first=True).eval()
    source = convert(network, [torch.zeros(shape) for shape in shapes.values()], shapes, ["y", "last"])
    assert_rows_match(source, tmp_path, axes=[0, 1], output_axes=[0, 1])


def test_a_loop_carries_a_row_for_each_input(tmp_path):
    assert_rows_match("models/loop_rnn.xml", tmp_path, [torch.randn(3, 5, 4)])


def test_each_row_keeps_its_own_state(tmp_path):
    batched = assert_rows_match("models/stateful_rnn.xml", tmp_path)
    single, frames = ovtorch.load("models/stateful_rnn.xml"), torch.randn(4, 3, 1, 4)
    batched.reset_state()
    last = [batched(frame) for frame in frames][-1]
    for row in range(3):
        single.reset_state()
        torch.testing.assert_close([single(frame[row, None]) for frame in frames][-1], last[row, None])


def detections_of(output, image):
    rows = torch.as_tensor(output).flatten(0, 2)
    return rows[(rows[:, 0] == image) & ((rows[:, 0] == -1).cumsum(0) == 0), 1:]


def test_detections_carry_their_image(tmp_path):
    model, images = ovtorch.load("models/ssd.xml", any_batch=True), torch.randn(3, 3, 32, 32)
    for index in range(3):
        expected = detections_of(run_runtime("models/ssd.xml", [images[index, None]])[0], 0)
        assert len(expected)
        torch.testing.assert_close(detections_of(model(images), index), expected)
    assert_survives_save(model, [images], tmp_path)


def suppressed(x):
    features = conv(x, 5)
    boxes, scores = ops.variadic_split(reshape(features, 1, 5, 16), 1, ints(4, 1)).outputs()
    boxes = ops.transpose(boxes, ints(0, 2, 1))
    return named(ops.non_max_suppression(boxes, ops.sigmoid(scores), np.int64(3), np.float32(0.5)), "nms").output(0)


def test_final_nms_indices_carry_their_image():
    source, images = graph_of(suppressed, x=[1, 3, 4, 4]), torch.randn(3, 3, 4, 4)
    picks = ovtorch.load(source, any_batch=True)(images)
    for index in range(3):
        expected = run_runtime(source, [images[index, None]])[0]
        assert picks[picks[:, 0] == index, 1:].tolist() == expected[:, 1:].tolist()


def test_nms_is_named_where_its_picks_are_used():
    source = graph_of(lambda x: ops.gather(suppressed(x), np.int64(2), 1), x=[1, 3, 4, 4])
    with pytest.raises(ovtorch.IRError, match="layer 'nms'"):
        ovtorch.load(source, any_batch=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"), [("roberta", 1), ("qwen2", 1), ("bloom", 1), ("bart", 1), ("swin", 1), ("dinov2", 2)]
)
def test_transformers_with_static_shapes(name, size, tmp_path):
    architecture, examples = zoo.ARCHITECTURES[name], zoo.inputs(name, batch=size)
    shapes = {key: list(x.shape) for key, x in zip(architecture.shapes, examples, strict=True)}
    path = cached_ir(
        f"{name}-static", shapes, lambda: convert(zoo.original(name), examples, shapes, architecture.outputs)
    )
    assert_rows_match(path, tmp_path, list(zoo.inputs(name, batch=3 * size)), size=size)


@pytest.mark.slow
def test_a_decoder_with_a_cache_for_one_sequence(tmp_path):
    reference = ovtorch.load(stateful.ir_path())
    shapes = {spec.name: [1, *spec.shape[1:]] for spec in reference.inputs}
    ovtorch.save(ovtorch.load(stateful.ir_path(), shapes=shapes), tmp_path / "single.xml")
    model = ovtorch.load(tmp_path / "single.xml", any_batch=True)
    for step in stateful.steps():
        torch.testing.assert_close(model(*step), reference(*step))
    assert_survives_save(model, stateful.steps()[0], tmp_path)
