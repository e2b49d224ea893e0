from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.ir.files import read_graph, write_graph
from tests.graph.edits.support import assert_survives_save, graph_of, ints, linear
from tests.graphs import named
from tests.oracle import core, run_runtime


def network(x, y):
    hidden = named(ops.relu(linear(x, 6)), "relu")
    hidden.output(0).set_names({"hidden", "also,hidden"})
    halves = named(ops.split(hidden, 1, 2), "halves")
    return named(ops.add(named(ops.tanh(halves.output(1)), "tanh"), y), "sum"), halves.output(0)


@pytest.fixture(params=[10, 11], ids=["v10", "v11"])
def path(request, tmp_path):
    ovtorch.save(ovtorch.load(graph_of(network, x=[-1, 4], y=[-1, 3])), tmp_path / "net.xml", precision="f16")
    graph = read_graph(tmp_path / "net.xml")
    graph.version = request.param
    write_graph(graph, tmp_path / "net.xml")
    return tmp_path / "net.xml"


@pytest.mark.parametrize("name", ["relu", "hidden", "also,hidden"])
def test_the_two_sides_of_a_cut_make_the_whole(path, name, tmp_path):
    x, y = torch.randn(2, 4), torch.randn(2, 3)
    front, back = ovtorch.load(path, outputs=name), ovtorch.load(path, inputs=[name])
    assert [spec.name for spec in front.inputs] == ["x"]
    assert [(spec.name, spec.shape) for spec in back.inputs] == [(name, (None, 6)), ("y", (None, 3))]
    assert not list(back.parameters())
    torch.testing.assert_close(back(front(x), y), ovtorch.load(path)(x, y))
    assert name in core().read_model(assert_survives_save(front, [x], tmp_path)).output().names
    assert name in core().read_model(assert_survives_save(back, [front(x), y], tmp_path)).input(0).names


def test_outputs_come_in_the_given_order(path, tmp_path):
    model, inputs = ovtorch.load(path, outputs=["sum", "halves"]), [torch.randn(2, 4), torch.randn(2, 3)]
    outputs = model(*inputs)
    torch.testing.assert_close(outputs["sum"], outputs["halves.1"].tanh() + inputs[1])
    assert outputs[1] is outputs["halves.0"]
    assert_survives_save(model, inputs, tmp_path)


def test_every_name_of_an_output_selects_it(path):
    whole, inputs = ovtorch.load(path), {"x": torch.randn(2, 4), "y": torch.randn(2, 3)}
    for spec, expected in zip(whole.outputs, whole(inputs), strict=True):
        for name in {spec.name, *spec.names}:
            part = ovtorch.load(path, outputs=[name])
            assert torch.equal(part(*(inputs[s.name] for s in part.inputs)), expected)


def test_a_cut_gets_around_an_unknown_op(path):
    path.write_text(path.read_text().replace('type="Tanh" version="opset1"', 'type="Mystery" version="extension"'))
    with pytest.raises(ovtorch.IRError, match="Mystery"):
        ovtorch.load(path)
    assert ovtorch.load(path, outputs=["halves:1"], any_batch=True)(torch.ones(2, 4)).shape == (2, 3)
    assert ovtorch.load(path, inputs=["tanh"], outputs=["sum"])(torch.ones(1, 3), torch.ones(1, 3)).sum() == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["hiden"]}, "Did you mean 'hidden'"),
        ({"outputs": ["relu", "hidden"]}, "same tensor"),
        ({"inputs": ["tanh"], "outputs": ["relu"]}, "no output depends on 'tanh'"),
        ({"outputs": []}, "one or more names"),
        ({"inputs": [3]}, "one or more names"),
    ],
)
def test_bad_cuts(path, options, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.load(path, **options)


def test_a_shape_from_above_the_cut_needs_no_input():
    source = graph_of(
        lambda x: ops.reshape(named(ops.reshape(x, ints(-1), False), "flat"), ops.shape_of(x), False), x=[2, 3]
    )
    assert ovtorch.load(source, inputs="flat")(torch.arange(6.0)).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_state_that_a_cut_reads_is_still_updated():
    graph, frames = read_graph("models/stateful_rnn.xml"), torch.randn(2, 1, 1, 4)
    joined = next(node.name for node in graph if node.type == "Concat")
    part, hidden = (
        ovtorch.load("models/stateful_rnn.xml", outputs=joined),
        ovtorch.load("models/stateful_rnn.xml")(frames[0]),
    )
    part(frames[0])
    torch.testing.assert_close(part(frames[1])[..., 4:], hidden)


def below_detection_output(path):
    graph = read_graph(path)
    return [graph.producer(value).name for value in graph.producer(graph.results[0].inputs[0]).inputs]


def test_a_trained_part_is_saved_as_the_whole_detector(tmp_path):
    names, images = below_detection_output("models/ssd.xml"), torch.rand(4, 3, 32, 32)
    part = ovtorch.restore_batchnorm(ovtorch.load("models/ssd.xml", outputs=names, any_batch=True), [images]).train()
    optimizer = torch.optim.Adam(part.parameters(), 1e-2)
    sum(output.square().mean() for output in part(images)[:2]).backward()
    optimizer.step()
    ovtorch.save(part.eval(), tmp_path / "whole.xml", into="models/ssd.xml", precision="f32")

    before, after = ovtorch.load("models/ssd.xml"), ovtorch.load(tmp_path / "whole.xml")
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)
    assert after.state_dict().keys() == before.state_dict().keys()
    torch.testing.assert_close(ovtorch.load(tmp_path / "whole.xml", outputs=names)(images[:1]), part(images[:1]))
    assert not np.allclose(*(run_runtime(p, [images[:1]])[0] for p in (tmp_path / "whole.xml", "models/ssd.xml")))
    assert_survives_save(after, [images[:1]], tmp_path)


def test_a_part_goes_back_behind_its_inputs_and_beside_unknown_ops(tmp_path):
    source = graph_of(lambda x: named(linear(named(ops.tanh(linear(x, 5)), "tanh"), 2), "y"), x=[1, 4])
    ovtorch.save(ovtorch.load(source), path := tmp_path / "net.xml")
    known, unknown = 'type="Tanh" version="opset1"', 'type="Mystery" version="extension"'
    path.write_text(path.read_text().replace(known, unknown))
    part = ovtorch.replace_head(ovtorch.load(path, inputs="tanh"), 7)
    ovtorch.save(part, path, into=path)
    path.write_text(path.read_text().replace(unknown, known))
    x = torch.randn(1, 4)
    torch.testing.assert_close(ovtorch.load(path)(x), part(ovtorch.load(source, outputs="tanh")(x)))


def test_into_another_model_is_refused(tmp_path):
    with pytest.raises(ovtorch.IRError, match="the file that the model was cut from"):
        ovtorch.save(ovtorch.load("models/digits.xml"), tmp_path / "net.xml", into=Path("models/ssd.xml"))
    assert not list(tmp_path.iterdir())
