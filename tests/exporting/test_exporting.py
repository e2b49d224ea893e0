"""`ovtorch.export`."""

import ast
import io
import re
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests import stateful, zoo
from tests.graphs import named, parameter, weight, write
from tests.ops.samples.control import branch, loop
from tests.oracle import as_list

pytestmark = pytest.mark.slow
MODELS = Path(__file__).parents[2] / "models"


def assert_alike(program, model, *calls):
    module = program.module()
    for inputs in calls:
        with torch.no_grad():
            torch.testing.assert_close(as_list(module(*inputs)), as_list(model(*inputs)))


def suggested_cut(model, example=None):
    with pytest.raises(ovtorch.IRError) as caught:
        ovtorch.export(model, example)
    options = re.findall(r"(inputs|outputs)=(\[.*?\])", str(caught.value))
    return str(caught.value), {side: ast.literal_eval(names) for side, names in options}


@pytest.mark.parametrize("name", ["resnet", "vit", "bert", "llama", "t5", "whisper"])
def test_a_batch_of_one_keeps_every_axis_open(name):
    model = ovtorch.load(zoo.ir_path(name))
    program = ovtorch.export(model, zoo.inputs(name, batch=1, length=3))
    assert_alike(program, model, *(zoo.inputs(name, *sizes) for sizes in ((1, 1), (4, 4), (3, 17))))
    assert program.state_dict.keys() == model.state_dict().keys()


def test_the_interface_is_plain_and_the_model_is_left_alone(tmp_path):
    a, b = parameter([-1, 3], name="a:0"), parameter([-1, 3], name="self")
    model = ovtorch.load(write(tmp_path, [a - b, ops.matmul(a, weight(3, 2), False, False)], [a, b])).train()
    x = torch.randn(3, 3)
    program = ovtorch.export(model, {"self": x, "a:0": x})
    assert type(program.module()(x, x)) is tuple
    assert list(program.graph_signature.user_inputs) == ["a_0", "self_"]
    assert_alike(program, model, torch.randn(2, 5, 3))
    assert model.training
    assert hasattr(model(x, x), "_fields")


def test_bounds_hold(tmp_path):
    x = parameter(ov.PartialShape("[3..8,..16]"))
    model = ovtorch.load(write(tmp_path, ops.tanh(x), [x]))
    program = ovtorch.export(model, np.zeros((4, 1), np.float32))
    assert_alike(program, model, [torch.randn(3, 1)], [torch.randn(8, 16)])
    for shape in ((9, 4), (2, 4), (4, 17)):
        with pytest.raises((RuntimeError, AssertionError)):
            program.module()(torch.zeros(shape))


def test_a_size_of_one_may_be_there_to_be_broadcast(tmp_path):
    x, y = parameter([-1, 3]), parameter([-1, 3], name="y")
    model, example = ovtorch.load(write(tmp_path, x + y, [x, y])), [torch.randn(2, 3), torch.randn(1, 3)]
    with pytest.warns(UserWarning, match="axis 0 of 'y' is dynamic in the IR, but the export takes only the size 1"):
        program = ovtorch.export(model, example)
    assert_alike(program, model, example, [torch.randn(5, 3), torch.randn(1, 3)])


def test_a_size_that_changes_the_computation_is_refused_rather_than_wrong(tmp_path):
    x = parameter([-1, 3])
    is_single = ops.equal(ops.gather(ops.shape_of(x), 0, 0), np.int64(1))
    model = ovtorch.load(write(tmp_path, x * ops.select(is_single, np.float32(2), np.float32(3)), [x]))
    program = ovtorch.export(model, torch.ones(4, 3))
    assert_alike(program, model, [torch.randn(2, 3)])
    with pytest.raises(AssertionError, match="!= 1"):
        program.module()(torch.ones(1, 3))


def test_a_quantized_model_exports():
    model = ovtorch.load(MODELS / "digits_int8.xml")
    assert_alike(ovtorch.export(model), model, [torch.rand(5, 1, 8, 8)])


@pytest.mark.parametrize(("sequence", "gates"), [(ops.lstm_sequence, 4), (ops.gru_sequence, 3), (ops.rnn_sequence, 1)])
def test_recurrent_layers_keep_their_length_open(sequence, gates, tmp_path):
    x, state, lengths = parameter([2, -1, 3]), weight(2, 1, 4), parameter([2], np.int64, "lengths")
    weights = weight(1, 4 * gates, 3), weight(1, 4 * gates, 4), weight(1, 4 * gates)
    node = sequence(x, *[state] * (2 if gates == 4 else 1), lengths, *weights, 4, "reverse")
    model = ovtorch.load(write(tmp_path, node.outputs(), [x, lengths]))
    calls = [(torch.randn(2, steps, 3), torch.tensor([steps, steps // 2])) for steps in (4, 1, 7)]
    assert_alike(ovtorch.export(model, calls[0]), model, *calls)


def test_a_loop_over_a_dynamic_axis_keeps_it_open():
    model = ovtorch.load(MODELS / "loop_rnn.xml")
    assert_alike(ovtorch.export(model), model, *([torch.randn(1, steps, 4)] for steps in (1, 6)))


def test_a_backward_iterator_keeps_its_length_open(tmp_path):
    x, piece = parameter([2, -1]), parameter([2, 2], name="piece")
    results = [ops.result(ops.tanh(piece)), ops.result(ops.exp(piece))]
    node = ops.tensor_iterator()
    node.set_function(ov.Model(results, [piece]))
    node.set_sliced_input(piece, x.output(0), -1, -2, 2, 0, 1)
    outputs = [
        node.get_concatenated_slices(results[0].output(0), -1, -2, 2, 0, 1),
        node.get_iter_value(results[1].output(0), -1),
    ]
    node.validate_and_infer_types()
    model = ovtorch.load(write(tmp_path, outputs, [x]))
    assert_alike(ovtorch.export(model), model, *([torch.randn(2, steps)] for steps in (2, 6)))


def test_both_branches_of_an_if_are_exported(tmp_path):
    x = parameter([-1, 4])
    positive = ops.greater(ops.reduce_sum(x, [0, 1]), np.float32(0))
    outputs = branch(positive, x.output(0), ops.sin(x).output(0), lambda a, b: [a * b, b], lambda a, b: [a - b, a])
    model = ovtorch.load(write(tmp_path, outputs, [x]))
    assert_alike(ovtorch.export(model), model, [torch.rand(3, 4)], [-torch.rand(1, 4)])


def test_a_loop_that_watches_its_data_is_named_with_a_cut(tmp_path):
    def go_on(_, state):
        return ops.less(ops.reduce_sum(state, [0]), np.float32(50))

    x = parameter([3])
    first = named(ops.exp(x), "first")
    last, _ = loop(ops.constant(9), ops.constant(True), first.output(0), lambda _, state: state + state, go_on)
    named(last.get_node(), "doubling")
    message, cut = suggested_cut(ovtorch.load(write(tmp_path, ops.relu(last), [x])))
    assert "layer 'doubling' (Loop): what it does depends on the values" in message
    assert cut == {"outputs": ["first"]}


def test_a_detector_exports_up_to_its_boxes(capfd):
    message, cut = suggested_cut(ovtorch.load(MODELS / "ssd.xml"))
    assert "(DetectionOutput)" in message
    assert capfd.readouterr().err == ""
    model = ovtorch.load(MODELS / "ssd.xml", **cut)
    assert_alike(ovtorch.export(model), model, [torch.rand(1, 3, 32, 32)])


def test_a_decoder_exports_with_its_state_made_explicit():
    model = ovtorch.load(stateful.ir_path())
    message, cut = suggested_cut(model)
    assert "keeps state between calls" in message
    explicit, steps = ovtorch.load(stateful.ir_path(), **cut), stateful.steps()
    state = [torch.zeros(3, 2, 0, 8) for _ in cut["inputs"]]
    program = ovtorch.export(explicit, [*state, *steps[0]]).module()
    with torch.no_grad():
        for inputs in steps:
            logits, *state = program(*state, *inputs)
            torch.testing.assert_close(logits, model(*inputs))


def test_bad_examples_are_refused():
    with pytest.raises(ovtorch.IRError, match="expects the shape"):
        ovtorch.export(ovtorch.load(MODELS / "digits.xml"), torch.zeros(1, 3, 8, 8))
    with pytest.raises(ovtorch.IRError, match=r"expected a model from ovtorch\.load"):
        ovtorch.export(torch.nn.ReLU(), [torch.zeros(1)])


@pytest.mark.parametrize("batch", [1, 3])
def test_the_program_holds_none_of_the_example(batch):
    example = torch.rand(batch, 1, 8, 8)
    program = ovtorch.export(ovtorch.load(MODELS / "digits.xml"), example)
    torch.export.save(program, file := io.BytesIO())
    assert not program.example_inputs[0][0].any()
    assert example[0, 0, 0].numpy().tobytes() not in file.getvalue()
    with pytest.raises((RuntimeError, AssertionError)):
        program.module()(torch.zeros(2, 1, 9, 9))
