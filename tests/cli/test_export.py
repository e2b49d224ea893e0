"""`ovtorch export`."""

import json
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino as ov
import openvino.opset14 as ops
import pytest
import torch

import ovtorch
from ovtorch.cli import main
from ovtorch.exporting import onnx as translating
from tests import zoo
from tests.graphs import named, parameter, weight, write
from tests.oracle import relative_l2, run_runtime
from tests.processes import in_child, limit

MODELS = Path(__file__).parents[2] / "models"
slow = pytest.mark.slow


@pytest.fixture
def export(capsys):
    def run(model, target, *options):
        with pytest.raises(SystemExit) as stop:
            main(["export", str(model), "-o", str(target), "--json", *map(str, options)])
        return stop.value.code, json.loads(capsys.readouterr().out)

    return run


def run_onnx(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {port.name: np.asarray(x) for port, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_matches_runtime(path, xml, inputs):
    for ours, theirs in zip(run_onnx(path, inputs), run_runtime(xml, inputs), strict=True):
        assert ours.dtype == theirs.dtype
        assert relative_l2(ours, theirs) < 1e-4


def small(folder):
    x = parameter([-1, 3])
    return write(folder, ops.matmul(x, weight(3, 2), False, False), [x])


@slow
def test_a_pt2_runs_where_ovtorch_cannot_be_imported(export, tmp_path):
    code, fields = export(zoo.ir_path("bert"), tmp_path / "bert.pt2")
    assert (code, fields["ok"], [trial["refusal"] for trial in fields["trials"]]) == (0, True, [None] * 5)
    inputs = zoo.inputs("bert")
    torch.save((inputs, tuple(ovtorch.load(zoo.ir_path("bert"))(*inputs))), tmp_path / "call.pt")
    script = """
import sys
sys.modules["ovtorch"] = sys.modules["openvino"] = None
import torch
inputs, expected = torch.load("call.pt")
outputs = torch.export.load("bert.pt2").module()(*inputs)
assert type(outputs) is tuple
torch.testing.assert_close(outputs, expected)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@slow
@pytest.mark.parametrize("name", ["resnet", "vit", "bert", "llama", "t5", "whisper"])
def test_onnx_matches_the_runtime_at_other_sizes(name, export, tmp_path):
    code, fields = export(zoo.ir_path(name), tmp_path / "net.onnx")
    assert (code, {trial["refusal"] for trial in fields["trials"]}) == (0, {None}), fields
    assert list(fields["inputs"]) == list(zoo.ARCHITECTURES[name].shapes)
    assert_matches_runtime(tmp_path / "net.onnx", zoo.ir_path(name), zoo.inputs(name))


@slow
def test_onnx_keeps_awkward_names(export, tmp_path):
    x, unused = parameter([-1, -1, 3], name="relu"), parameter([2], np.int32, name="größe:0")
    inner = ops.relu(x)
    outputs = [ops.tanh(inner), ops.sin(inner), ops.convert(x, "f32")]
    for output, name in zip(outputs, ("sin", "a/b:0", "same"), strict=True):
        output.output(0).set_names({name})
    xml = write(tmp_path, outputs, [x, unused])
    code, fields = export(xml, tmp_path / "net.ONNX")
    assert (code, fields["inputs"]) == (0, {"relu": ["batch", "size_relu_1", 3], "größe:0": [2]})
    model = onnx.load(tmp_path / "net.ONNX", format="protobuf")
    onnx.checker.check_model(model, full_check=True)
    assert [output.name for output in model.graph.output] == ["sin", "a/b:0", "same"]
    assert_matches_runtime(tmp_path / "net.ONNX", xml, [torch.randn(2, 5, 3), torch.zeros(2, dtype=torch.int32)])


@slow
def test_onnx_takes_ties_in_topk_and_attention_with_five_axes(export, tmp_path):
    x = parameter([2, 2, 3, 5, 4])
    best = ops.topk(ops.floor(x), 3, 4, "max", "value")
    code, fields = export(
        write(tmp_path, [*best.outputs(), ops.scaled_dot_product_attention(x, x, x)], [x]), tmp_path / "net.onnx"
    )
    assert code == 0, fields


@slow
def test_onnx_takes_packed_weights(export, tmp_path):
    x, outputs = parameter([2, 16]), []
    for element_type, lowest in ((ov.Type.u4, 0), (ov.Type.i4, -8)):
        codes = ov.op.Constant(element_type, ov.Shape([8, 16]), (np.arange(128) * 7 % 16 + lowest).tolist())
        outputs.append(ops.matmul(x, ops.convert(codes, "f32") * weight(8, 1), False, True))
    code, fields = export(write(tmp_path, outputs, [x]), tmp_path / "net.onnx")
    assert code == 0, fields


@slow
def test_the_suggested_cut_works(export, tmp_path):
    x = parameter([3, 3])
    floored = named(ops.floor(ops.exp(x)), "it's floored")
    xml = write(tmp_path, named(ops.inverse(floored), "inverse"), [x])
    code, fields = export(xml, tmp_path / "net.onnx")
    assert code == 2
    assert "layer 'inverse' (Inverse): torch.onnx says" in fields["error"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.bin", "model.xml"]
    options = shlex.split(fields["error"].partition("give the command ")[2])
    assert options == ["--outputs", "it's floored"]
    assert export(xml, tmp_path / "net.onnx", *options)[0] == 0


@slow
def test_a_kernel_that_onnxruntime_lacks_is_traced_to_its_layer(export, tmp_path):
    x = parameter([1, 2, 4, 4], np.float64)
    kernel = ops.constant(np.ones((2, 2, 3, 3)))
    convolution = ops.convolution(named(ops.exp(x), "exp"), kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    code, fields = export(write(tmp_path, named(convolution, "conv"), [x]), tmp_path / "net.onnx")
    assert code == 2
    assert "layer 'conv' (Convolution): onnxruntime says" in fields["error"]
    assert fields["error"].endswith("--outputs exp")


@slow
def test_a_wrong_translation_exits_with_1(tmp_path, monkeypatch, capsys):
    from onnxscript import opset18

    def wrong_tanh(x):
        return opset18.Sin(x)

    monkeypatch.setattr(translating, "_translations", lambda: {torch.ops.aten.tanh.default: wrong_tanh})
    x = parameter([-1, 3])
    np.save(tmp_path / "x.npy", np.full((1, 3), 2, np.float32))
    with pytest.raises(SystemExit, match="1"):
        main(["export", str(write(tmp_path, ops.tanh(x), [x])), str(tmp_path / "x.npy"), "-o", f"{tmp_path}/a.onnx"])
    assert "differs: 3 of 3" in capsys.readouterr().out


@slow
@pytest.mark.parametrize(
    ("name", "writer"), [("net.pt2", "torch.export.save"), ("net.onnx", "torch.onnx.ONNXProgram.save")]
)
def test_an_interrupted_export_leaves_the_old_file(name, writer, export, tmp_path, monkeypatch):
    def interrupted(_, file, **options):
        file.write_bytes(b"half") if isinstance(file, Path) else file.write(b"half")
        raise KeyboardInterrupt

    target = tmp_path / "out" / name
    target.parent.mkdir()
    target.write_bytes(b"old")
    monkeypatch.setattr(writer, interrupted)
    with pytest.raises(SystemExit, match="130"):
        main(["export", str(small(tmp_path)), "-o", str(target)])
    assert [(path.name, path.read_bytes()) for path in target.parent.iterdir()] == [(name, b"old")]


def test_a_missing_extra_names_its_install(export, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    code, fields = export(small(tmp_path), tmp_path / "net.onnx")
    assert code == 2
    assert "needs onnxscript. Run: pip install onnxscript" in fields["error"]


@pytest.mark.parametrize(
    ("model", "target", "options", "message"),
    [
        ("digits", "net.xml", [], "ends in .pt2 or .onnx"),
        ("digits", "net.pt2", ["--outputs", "logit"], "Did you mean 'logits'"),
        ("stateful_rnn", "net.onnx", [], "keeps state between calls"),
    ],
)
def test_bad_input_writes_nothing(model, target, options, message, export, tmp_path):
    code, fields = export(MODELS / f"{model}.xml", tmp_path / target, *options)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert message in fields["error"]


@slow
@pytest.mark.parametrize(
    "name", ["face-detection-retail-0004-fp16-v10", "ovms-dummy-fp64-fp32-v11", "ovms-summator-fp32-v10"]
)
def test_published_files_export_whole_or_at_the_suggested_cut(name, export, test_data, tmp_path):
    xml = test_data / "real-irs" / "runnable" / f"{name}.xml"
    code, fields = export(xml, tmp_path / "net.onnx")
    if code == 2:
        code, fields = export(xml, tmp_path / "net.onnx", *shlex.split(fields["error"].split("give the command ")[1]))
    assert code == 0, fields


def stored_metadata(path):
    if path.suffix == ".onnx":
        return onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    torch.export.load(path, extra_files=(extra := {"metadata.json": ""}))
    return json.loads(extra["metadata.json"])


@slow
@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_a_file_holds_the_labels_and_the_image_format_but_not_the_example(name, export, tmp_path):
    example = np.random.default_rng(0).random((2, 1, 8, 8), np.float32)
    np.save(tmp_path / "x.npy", example)
    assert export(MODELS / "digits.xml", tmp_path / name, tmp_path / "x.npy")[0] == 0
    metadata = stored_metadata(tmp_path / name)
    assert metadata["model_info labels"].split()[:3] == ["zero", "one", "two"]
    image = json.loads(metadata["ovtorch images"])["image"]
    assert (image["size"], image["scale"], image["layout"]) == ([8, 8], [255], "NCHW")
    assert example[0, 0, 0].tobytes() not in (tmp_path / name).read_bytes()


@slow
def test_onnx_gives_zeros_for_a_query_that_sees_no_key(export, tmp_path):
    x, visible, bias = parameter([2, 3, 4]), parameter([2, 3, 3], bool, "visible"), parameter([3, 3], name="bias")
    outputs = [ops.scaled_dot_product_attention(x, x, x, mask) for mask in (visible, bias)]
    xml = write(tmp_path, outputs, [x, visible, bias])
    assert export(xml, tmp_path / "net.onnx")[0] == 0
    mask = torch.ones(3, 3, dtype=torch.bool).tril(-1)
    inputs = [torch.randn(2, 3, 4), mask.repeat(2, 1, 1), torch.randn(3, 3).where(mask, -torch.inf)]
    for actual, expected in zip(run_onnx(tmp_path / "net.onnx", inputs), ovtorch.load(xml)(*inputs), strict=True):
        assert not actual[:, 0].any()
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps the file size of a forked child")
@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_a_full_disk_is_named_and_leaves_the_old_file(name, export, tmp_path):
    assert export(MODELS / "digits.xml", tmp_path / name)[0] == 0
    old = (tmp_path / name).read_bytes()

    def child(room):
        limit(file_bytes=room)
        code, fields = export(MODELS / "digits.xml", tmp_path / name)
        assert (code, "Free some space" in fields["error"]) == (2, True), fields

    for room in (5000, len(old) - 500):
        assert in_child(partial(child, room)) == 0
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
