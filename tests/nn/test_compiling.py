"""Loaded models under torch.compile."""

import copy
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

import ovtorch
from tests import zoo
from tests.graphs import parameter, weight, write
from tests.ops.samples.control import branch
from tests.oracle import as_list

pytestmark = pytest.mark.slow
MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def counted(model, backend="eager", **options):
    counter = CompileCounterWithBackend(backend)
    return torch.compile(model, backend=counter, **{"fullgraph": True} | options), counter


def outputs_and_gradients(model, inputs):
    outputs = as_list(model(*inputs))
    loss = sum((output * torch.linspace(-1, 1, output.shape[-1])).mean() for output in outputs)
    return outputs, torch.autograd.grad(loss, [weight for weight in model.parameters() if weight.requires_grad])


def assert_trains_alike(compiled, model, inputs):
    expected = outputs_and_gradients(model, inputs)
    torch.testing.assert_close(outputs_and_gradients(compiled, inputs), expected, rtol=1e-4, atol=1e-5)


def two_outputs(folder, width=3):
    x = parameter([-1, width])
    y = ops.matmul(x, weight(width, 4), False, False)
    outputs = [ops.relu(y), ops.tanh(y)]
    for output, name in zip(outputs, ("head/relu:0", "tanh"), strict=True):
        output.output(0).set_names({name})
    return ovtorch.load(write(folder, outputs, [x]))


@pytest.mark.parametrize("name", ["resnet", "vit", "bert", "llama", "t5", "whisper"])
def test_one_graph_serves_all_sizes(name):
    model = ovtorch.load(zoo.ir_path(name))
    backend = "aot_eager" if name in ("resnet", "vit") else "eager"  # tracing the backward takes several times as long
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    assert_trains_alike(compiled, model, zoo.inputs(name, 5, 13))
    with torch.compiler.set_stance("fail_on_recompile"):
        for batch, length in ((2, 19), (7, 6)):
            assert_trains_alike(compiled, model, zoo.inputs(name, batch, length))


def test_inductor_trains_a_cnn():
    model = ovtorch.load(MODELS / "digits.xml")
    assert_trains_alike(torch.compile(model, fullgraph=True), model, [torch.rand(4, 1, 8, 8)])


def test_outputs_keep_their_names_inside_and_outside_the_graph(tmp_path):
    model, x = two_outputs(tmp_path), torch.randn(2, 3)
    expected, outputs = model(x), counted(model)[0]({"x": x})
    assert type(outputs) is type(expected)
    assert torch.equal(outputs["head/relu:0"], expected[0])

    def total(x):
        relu, _ = outputs = model(x=x)
        return relu + outputs["head/relu:0"] + outputs.tanh + outputs[1] + model.forward(x)[0]

    assert torch.equal(counted(total)[0](x), total(x))


def test_many_models_do_not_count_as_recompilations(tmp_path):
    for width in range(2, torch._dynamo.config.recompile_limit + 4):
        model, x = two_outputs(tmp_path, width), torch.randn(width, width)
        compiled, counter = counted(model)
        assert torch.equal(compiled(x).tanh, model(x).tanh)
        assert not any(
            isinstance(node.meta.get("example_value"), torch.SymInt) for node in counter.graphs[0].graph.nodes
        )


def test_equal_blocks_share_a_graph():
    model, inputs = ovtorch.load(zoo.ir_path("bert")), zoo.inputs("bert")
    twin, counter = copy.deepcopy(model), CompileCounterWithBackend("eager")
    for block in twin.encoder.layer:
        block.intermediate.compile(backend=counter, fullgraph=True)
    assert torch.equal(twin(*inputs)[0], model(*inputs)[0])
    assert counter.frame_count == 1


def test_a_model_compiles_inside_another_module():
    model, x = nn.Sequential(ovtorch.load(MODELS / "digits_int8.xml"), nn.Softmax(1)), torch.rand(2, 1, 8, 8)
    assert torch.equal(counted(model)[0](x), model(x))


def test_state_is_carried_and_reset():
    model, frames = ovtorch.load(MODELS / "stateful_rnn.xml"), torch.randn(4, 1, 1, 4)
    expected = [model(frame) for frame in frames]
    compiled, counter = counted(model, "aot_eager")
    for _ in range(2):
        model.reset_state()
        torch.testing.assert_close([compiled(frame) for frame in frames], expected)
    assert counter.frame_count == 2  # with and without a state


def test_a_counting_loop_is_unrolled():
    model = ovtorch.load(MODELS / "loop_rnn.xml")
    assert_trains_alike(counted(model, "aot_eager", dynamic=True)[0], model, [torch.randn(1, 3, 4)])


def test_an_if_is_one_graph_for_both_branches(tmp_path):
    x = parameter([2, 4])
    y, positive = ops.matmul(x, weight(4, 4), False, False), ops.greater(ops.reduce_sum(x, [0, 1]), np.float32(0))
    outputs = branch(positive, x.output(0), y.output(0), lambda a, b: [a * b], lambda a, b: [b])
    model = ovtorch.load(write(tmp_path, outputs, [x]))
    compiled, counter = counted(model, "aot_eager")
    for sign in (1, -1):
        assert_trains_alike(compiled, model, [sign * torch.rand(2, 4)])
    assert counter.frame_count == 1


@pytest.mark.parametrize(("sequence", "gates"), [(ops.lstm_sequence, 4), (ops.gru_sequence, 3)])
def test_recurrent_layers_compile(sequence, gates, tmp_path):
    x, state = parameter([2, 3, 5]), weight(2, 1, 4)
    weights = weight(1, 4 * gates, 5), weight(1, 4 * gates, 4), weight(1, 4 * gates)
    node = sequence(x, *[state] * (gates - 2), ops.constant([3, 2]), *weights, 4, "forward")
    model = ovtorch.load(write(tmp_path, node.outputs(), [x]))
    assert_trains_alike(counted(model, "aot_eager")[0], model, [torch.randn(2, 3, 5)])


def test_layers_that_read_their_data_run_between_graphs():
    model, x = ovtorch.load(MODELS / "ssd.xml"), torch.rand(1, 3, 32, 32)
    compiled, counter = counted(model, fullgraph=False)
    torch.testing.assert_close(as_list(compiled(x)), as_list(model(x)))
    assert counter.frame_count > 0


def test_bad_input_gets_the_usual_error(tmp_path):
    with pytest.raises(ovtorch.IRError, match=r"expects the shape \[\?, 3\], but got \[2, 5\]"):
        counted(two_outputs(tmp_path), fullgraph=False)[0](torch.ones(2, 5))
