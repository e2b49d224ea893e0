import os
import sys
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest

import ovtorch
from ovtorch.train.command import curves, int8
from ovtorch.verify import runtime
from tests.graphs import parameter, write
from tests.oracle import kernel_types
from tests.tasks import test_image_to_image as images
from tests.tasks import test_text_recognition as texts
from tests.train import samples
from tests.train.samples import MODELS, class_folders, run_command, run_json


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(curves, "can_draw", lambda: False)


def arguments(model, data, *options):
    return "finetune", model, data, "-o", "small.xml", "--precision=int8", "--epochs=15", "--lr=0.03", *options


def assert_is_the_float_file_in_int8(found):
    small, floats = ovtorch.load(found["file"]), ovtorch.load(found["int8"]["float_file"])
    assert (small.inputs, small.outputs) == (floats.inputs, floats.outputs)
    for section in ("model_info", "ovtorch"):
        assert small.metadata.get(section) == floats.metadata.get(section)
    assert {*kernel_types(found["file"])} <= {"u8", "i8"}
    assert not int8.is_quantized(floats)
    assert found["matches_runtime"]


def argmax(y):
    return ops.convert(ops.topk(y, 1, 1, "max", "value").output(1), "i64")


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "ending"), [(-1, lambda y: ops.softmax(y, 1)), (5, argmax)])
def test_a_classifier_is_scored_as_floats_and_in_the_runtime(batch, ending, capsys, tmp_path):
    model = samples.classifier(tmp_path, 7, batch=batch, ending=ending)
    test = class_folders(Path("test"), count=4)
    found = run_json(capsys, *arguments(model, class_folders(Path("data")), "--test", test, "--color=bgr"))
    assert_is_the_float_file_in_int8(found)
    assert ovtorch.load("small.xml").inputs == ovtorch.load(model).inputs
    assert (found["int8"]["float"]["accuracy"], found["int8"]["int8"]["accuracy"]) == (1, 1)
    assert found["test"]["metrics"] == ovtorch.evaluate("small.xml", test, runtime=True)
    sizes = [Path(name).stat().st_size for name in ("small.bin", "small.float.bin")]
    assert [found["int8"]["bytes"], found["int8"]["float_bytes"]] == sorted(sizes) == sizes
    assert not found["int8"]["costs_much"]


@pytest.mark.slow
def test_several_inputs_and_heads(capsys, tmp_path):
    inputs = [parameter([1, 3, 8, 8], name=name) for name in ("left", "right")]
    shared = samples.features(ops.concat(inputs, 1))
    model = write(tmp_path, [samples.output(samples.head(shared, 2, name), name) for name in ("side", "mood")], inputs)
    side = np.arange(60) % 2
    left, right = np.random.default_rng(0).random((2, 60, 3, 8, 8), np.float32)
    np.savez("data.npz", left=left + np.float32(side)[:, None, None, None], right=right * 3, y=side)
    found = run_json(capsys, *arguments(model, "data.npz", "--head=side"))
    assert_is_the_float_file_in_int8(found)
    assert found["int8"]["int8"]["accuracy"] >= found["int8"]["float"]["accuracy"] - 0.1
    assert 0 < found["drift"]["mood"] < 0.05


@pytest.mark.slow
def test_a_ctc_decoder_and_its_second_input(capsys):
    model, data = texts.reader(Path("m.xml"), "decoder"), texts.lines(Path("data"), texts.words())
    found = run_json(capsys, *arguments(model, data, "--epochs=1", "--lr=1e-4"))
    assert_is_the_float_file_in_int8(found)
    assert found["int8"]["int8"]["cer"] == 0


@pytest.mark.slow
def test_super_resolution_is_calibrated_on_tiles(capsys):
    model, data = images.upscaler(Path("m.xml")), images.pairs(Path("data"), images.halved)
    found = run_json(capsys, *arguments(model, data, "--epochs=1"))
    assert_is_the_float_file_in_int8(found)
    assert found["int8"]["int8"]["psnr"] == pytest.approx(found["int8"]["float"]["psnr"], abs=0.2)


@pytest.mark.slow
def test_a_transformer(capsys):
    ids = np.random.default_rng(0).integers(1, 20, (40, 6))
    np.savez("data.npz", input_ids=ids, attention_mask=np.ones_like(ids), y=ids % 32)
    found = run_json(capsys, *arguments(MODELS / "text_encoder.xml", "data.npz", "--lr=0.01", "--keep-head"))
    assert (found["matches_runtime"], found["int8"]["costs_much"]) == (True, False)
    assert {"u8", "i8"} & {*kernel_types("small.xml")}


@pytest.mark.slow
def test_a_published_v10_file_keeps_its_names(capsys, test_data):
    model = test_data / "real-irs" / "runnable" / "landmarks-regression-retail-0009-fp32-v10.xml"
    found = run_json(capsys, *arguments(model, class_folders(Path("data")), "--epochs=1", "--lr=1e-4"))
    assert_is_the_float_file_in_int8(found)


def test_an_int8_file_keeps_its_form_without_nncf(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "nncf", None)
    x, y = samples.digits(100)
    np.savez("data.npz", x=x, y=y % 2)
    found = run_json(capsys, *arguments(MODELS / "digits_int8.xml", "data.npz", "--epochs=1", "--new-head"))
    assert (found["int8"], found["new_head"], found["matches_runtime"]) == (None, 2, True)
    assert kernel_types("small.xml") == kernel_types(MODELS / "digits_int8.xml")
    assert not Path("small.float.xml").exists()


def test_that_nncf_is_missing_is_found_before_training(capsys, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "nncf", None)
    code, _, err = run_command(capsys, *arguments(samples.classifier(tmp_path), class_folders(Path("data"))))
    assert (code, "epoch" in err, "pip install nncf" in err) == (2, False, True)


def test_if_nncf_fails_the_float_model_is_kept_and_telemetry_was_off(capsys, monkeypatch, tmp_path):
    switches = ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI")
    Path("broken").mkdir()
    Path("broken/nncf.py").write_text(f"import os\nraise ValueError([os.getenv(name) for name in {switches}])")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"), prepend=os.pathsep)
    monkeypatch.setattr(runtime, "_idle", [])
    monkeypatch.setenv("NNCF_CI", "")
    code, _, err = run_command(capsys, *arguments(samples.classifier(tmp_path), class_folders(Path("data"))))
    runtime._dismiss_idle()
    assert (code, "['1', '1']" in err, "saved in 'small.float.xml'" in err) == (2, True, True)
    assert ovtorch.evaluate("small.float.xml", "data")["accuracy"] == 1
    assert not Path("small.xml").exists()


@pytest.mark.slow
def test_a_high_cost_is_told(capsys, tmp_path):
    """One feature is so large that the one which tells the classes apart rounds to nothing."""
    x = parameter([-1, 2])
    model = write(tmp_path, ops.matmul(x, np.float32([[0, -9], [0, 9]]), False, True), [x])
    y = np.arange(100) % 2
    np.savez("data.npz", x=np.float32([np.linspace(-1e4, 1e4, 100), y - 0.5]).T, y=y)
    code, out, _ = run_command(capsys, *arguments(model, "data.npz", "--epochs=1", "--lr=0"))
    assert (code, "notably worse" in out, "kept in small.float.xml" in out) == (0, True, True)
