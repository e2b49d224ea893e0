import copy
import os
import shutil
import signal
import tempfile

import numpy as np
import pytest
import torch
from openvino import opset13 as ops
from PIL import Image
from torch import nn

import ovtorch
from ovtorch.verify import runtime
from tests import stateful, zoo
from tests.verify.graphs import MODELS, mlp, nudge, parameter, write


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.xml")), ids=lambda path: path.stem)
def test_sample_models_agree_in_every_layer(path):
    report = ovtorch.check(path, layers=True)
    assert report and report.first_divergence is None, report
    assert report.layers and all(layer.ok for layer in report.layers)
    assert not any(report.unmatched.values())


def test_a_module_is_checked_against_its_own_save_and_a_path_against_the_file():
    model = ovtorch.load(MODELS / "digits.xml")
    nudge(model.classifier.weight, 0.5)
    assert ovtorch.check(model).ok
    assert not ovtorch.check(model, against=MODELS / "digits.xml")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*zoo.ARCHITECTURES, "stateful"])
def test_no_false_alarm_on_architectures(name):
    path = stateful.ir_path() if name == "stateful" else zoo.ir_path(name)
    model = ovtorch.load(path)
    for seed in range(2):
        report = ovtorch.check(model, against=path, seed=seed, layers=seed == 0)
        assert report and all(layer.ok for layer in report.layers), report


@pytest.mark.slow
def test_no_false_alarm_on_published_files(test_data):
    paths = sorted((test_data / "real-irs/runnable").glob("*.xml"))
    assert paths
    assert [path.name for path in paths if not ovtorch.check(path)] == []


def test_mode_state_weights_and_random_numbers_stay_and_no_file_does(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model, frame = ovtorch.load(MODELS / "stateful_rnn.xml").train(), torch.ones(1, 1, 4)
    model.cell.eval()
    model(frame)
    nudge(model.cell.bias)
    twin, random_state = copy.deepcopy(model), torch.get_rng_state()
    assert not ovtorch.check(model, against=MODELS / "stateful_rnn.xml", layers=True)
    assert ovtorch.check(model, layers=True)
    assert model.training and not model.cell.training
    assert torch.equal(model(frame), twin(frame))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert model.code == twin.code
    assert not list(tmp_path.iterdir())


def test_outputs_correspond_by_name_and_never_by_guessing(tmp_path):
    path = mlp(tmp_path / "a.xml")
    assert ovtorch.check(path, against=mlp(tmp_path / "b.xml", names=("y", "hidden")))
    report = ovtorch.check(path, against=mlp(tmp_path / "c.xml", names=("hidden", "renamed")), layers=True)
    assert not report
    assert (report.unmatched["model_outputs"], report.unmatched["reference_outputs"]) == (["y"], ["renamed"])
    assert not ovtorch.check(mlp(tmp_path / "d.xml", names=("y",)), against=path)


class Wrapper(nn.Module):
    def __init__(self, path, arrange):
        super().__init__()
        self.inner, self.arrange = ovtorch.load(path), arrange

    def forward(self, x):
        outputs = self.inner(x)
        x.zero_()  # must not reach the other side
        return self.arrange(*outputs)


@pytest.mark.parametrize(
    ("arrange", "ok"),
    [
        (lambda hidden, y: (hidden, y), True),
        (lambda hidden, y: {"y": y, "extra": y, "hidden": hidden, "cache": None}, True),
        (lambda hidden, y: (y, hidden), False),
        (lambda hidden, y: hidden, False),
        (lambda hidden, y: (hidden, y.double()), False),
        (lambda hidden, y: (hidden, y[None]), False),
    ],
)
def test_against_any_module(tmp_path, arrange, ok):
    path = mlp(tmp_path / "a.xml")
    assert ovtorch.check(path, against=Wrapper(path, arrange), rtol=None if ok else 0.5).ok == ok
    assert ovtorch.check(Wrapper(path, arrange), against=path).ok == ok


def test_forms_of_inputs(tmp_path):
    path, x = MODELS / "digits.xml", np.random.default_rng(0).random((3, 1, 8, 8))
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", image=x)
    Image.fromarray((x[0, 0] * 255).astype(np.uint8)).save(tmp_path / "x.png")
    files = [tmp_path / f"x.{suffix}" for suffix in ("npy", "npz", "png")]
    model = ovtorch.load(path)
    for given, samples in [(x, 1), ((x,), 1), ({"image": x}, 1), ([(x,), {"image": x}], 2), ([x, x], 2), (files, 3)]:
        report = ovtorch.check(model, given, against=path)
        assert report.ok and report.samples == samples


def test_the_worst_sample_decides(tmp_path):
    x = parameter([2])
    relu, leaky = (write(tmp_path / f"{n}.xml", {"y": op(x)}, [x]) for n, op in enumerate((ops.relu, ops.absolute)))
    report = ovtorch.check(relu, [torch.ones(2), -torch.ones(2), torch.ones(2)], against=leaky)
    assert not report and report.outputs[0].sample == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_cast_model_gets_its_dtypes_tolerance(tmp_path, dtype):
    path = mlp(tmp_path / "a.xml")
    assert ovtorch.check(ovtorch.load(path, dtype=dtype), against=path, layers=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"runtime_device": "TPU"}, "no device 'TPU'.*CPU"),
        ({"against": "missing.xml"}, "missing.xml"),
        ({"against": 3}, "against="),
        ({"against": nn.Linear(3, 3)}, "failed on the inputs"),
        ({"against": MODELS / "text_encoder.xml"}, "takes the inputs"),
        ({"rtol": -1}, "rtol"),
        ({"atol": float("nan")}, "atol"),
        ({"runtime_config": "f32"}, "runtime_config"),
        ({"example_inputs": {"img": torch.ones(1, 1, 8, 8)}}, "no input 'img'"),
        ({"example_inputs": torch.ones(1, 8, 8)}, "expects the shape"),
        ({"example_inputs": []}, "no value was given"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.check(MODELS / "digits.xml", **arguments)


def test_a_file_or_setting_that_the_runtime_refuses_is_no_pass(tmp_path):
    shutil.copy(MODELS / "digits.bin", tmp_path / "broken.bin")
    (tmp_path / "broken.xml").write_text((MODELS / "digits.xml").read_text().replace('type="ReLU"', 'type="Mine"'))
    report = ovtorch.check(MODELS / "digits.xml", against=tmp_path / "broken.xml", layers=True)
    assert not report and "could not read" in report.error and "Mine" in str(report)
    report = ovtorch.check(MODELS / "digits.xml", runtime_config={"NO_SUCH_KEY": "1"})
    assert not report and "NO_SUCH_KEY" in report.error


def test_a_crash_of_the_runtime_is_survived(monkeypatch):
    call = runtime._Child.call

    def crashing(child, method, *arguments):
        if method == "run":
            os.kill(child.process.pid, signal.SIGKILL)
        return call(child, method, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(runtime._Child, "call", crashing)
        report = ovtorch.check(MODELS / "digits.xml")
    assert not report and "crashed" in report.error
    assert ovtorch.check(MODELS / "digits.xml")
