import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.ir.opsets import resolve
from tests.graphs import load_checked, parameter, weight, write
from tests.oracle import core


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (("SoftMax", "opset7"), ("Softmax", "v1")),
        (("SOFTMAX", "opset8"), ("Softmax", "v8")),
        (("Const", "opset1"), ("Constant", "v0")),
        (("MVN", "opset1"), ("MVN", "v0")),
        (("Proposal", "experimental"), ("Proposal", "v4")),
        (("Relu", "opset17"), ("Relu", "opset17")),
        (("Threshold", "extension"), ("Threshold", "extension")),
    ],
)
def test_opsets_resolve_to_op_versions(written, meant):
    assert resolve(*written) == meant


def test_names_bounds_layouts_and_rt_info_survive(tmp_path):
    x = ops.parameter(ov.PartialShape("[1..4,?,3]"), np.float32)
    x.output(0).set_names({"a,b", " c"})
    x.set_layout(ov.Layout("NTC"))
    source = ov.Model([ops.matmul(x, weight(3, 2), False, False)], [x], "net")
    source.output().set_names({"y"})
    source.set_rt_info("cat dog", ["model_info", "labels"])
    source.set_rt_info("1", ["3d", "name"])
    ov.save_model(source, tmp_path / "in.xml")
    model = ovtorch.load(tmp_path / "in.xml")
    (spec,) = model.inputs
    assert (spec.name, set(spec.names), spec.shape, spec.layout) == (" c", {"a,b", " c"}, (None, None, 3), "NTC")
    assert (model.outputs[0].name, model.outputs[0].shape) == ("y", (None, None, 2))
    assert model.metadata["model_info"] == {"labels": "cat dog"}
    assert model.metadata["3d"] == {"name": "1"}
    ovtorch.save(model, tmp_path / "out.xml")
    saved = core().read_model(tmp_path / "out.xml")
    assert saved.input().partial_shape == x.get_partial_shape()
    assert saved.input().names == {"a,b", " c"}
    assert saved.get_parameters()[0].get_layout() == ov.Layout("NTC")
    assert saved.get_rt_info(["3d", "name"]).astype(str) == "1"


def test_what_we_do_not_understand_is_kept(tmp_path):
    x = parameter([2])
    path = write(tmp_path, ops.softmax(x, 0), [x])
    text = (
        path.read_text()
        .replace('axis="0"', 'axis="0" mood="calm"')
        .replace("</net>", '<notes by="me">hi</notes></net>')
    )
    path.write_text(text)
    ovtorch.save(ovtorch.load(path), path)
    assert 'mood="calm"' in path.read_text()
    assert '<notes by="me">hi</notes>' in path.read_text()


def test_wrong_port_shapes_are_ignored(tmp_path):
    x = parameter([2, 6])
    y = ops.relu(x)
    path = write(tmp_path, ops.reshape(x, ops.gather(ops.shape_of(y), [1, 0], 0), False), [x])
    path.write_text(path.read_text().replace("<dim>6</dim>", "<dim>7</dim>"))
    assert load_checked(path, torch.randn(2, 6)).outputs[0].shape == (6, 2)


def test_v10_presents_the_runtimes_types_and_names(tmp_path):
    x = parameter([3], np.float16)
    path = write(tmp_path, [ops.greater(x, np.float16(0)), ops.convert(x, np.int64)], [x])
    path.write_text(path.read_text().replace('version="11"', 'version="10"'))
    model, expected = load_checked(path, torch.tensor([-1.0, 0.0, 2.0])), core().read_model(path)
    assert [spec.dtype for spec in model.inputs + model.outputs] == [torch.float32, torch.float32, torch.int32]
    assert [set(spec.names) for spec in model.outputs] == [output.names for output in expected.outputs]


def test_pre_process_means_are_subtracted(tmp_path):
    x = parameter([1, 2, 2, 2])
    path = write(tmp_path, ops.relu(x), [x])
    channels = "".join(f'<channel id="{index}"><mean value="{index + 1}"/></channel>' for index in range(2))
    block = f'<pre-process reference-layer-name="x" mean-precision="FP32">{channels}</pre-process>'
    path.write_text(path.read_text().replace("</net>", f"{block}</net>"))
    model = load_checked(path, torch.full((1, 2, 2, 2), 5.0))
    ovtorch.save(model, path)
    assert load_checked(path, torch.randn(1, 2, 2, 2))(torch.full((1, 2, 2, 2), 5.0))[0, :, 0, 0].tolist() == [4, 3]
