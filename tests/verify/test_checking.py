import copy
import os
import shutil
import signal
import tempfile
import time

import numpy as np
import pytest
import torch
from openvino import opset13 as ops
from PIL import Image
from torch import nn

import ovtorch
from ovtorch.verify import checking, runtime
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
    paths = sorted([*test_data.glob("real-irs/runnable/*.xml"), *test_data.glob("detection/*/*.xml")])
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
        ({"runtime_timeout": 0}, "runtime_timeout"),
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

    def crashing(child, seconds, method, *arguments):
        if method == "run":
            os.kill(child.process.pid, signal.SIGKILL)
        return call(child, seconds, method, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(runtime._Child, "call", crashing)
        report = ovtorch.check(MODELS / "digits.xml")
    assert not report and "crashed" in report.error
    assert ovtorch.check(MODELS / "digits.xml")


def test_a_runtime_that_hangs_is_given_up(monkeypatch):
    call = runtime._Child.call

    def hanging(child, seconds, method, *arguments):
        if method != "run":
            return call(child, 60, method, *arguments)
        os.kill(child.process.pid, signal.SIGSTOP)
        return call(child, seconds, method, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(runtime._Child, "call", hanging)
        report = ovtorch.check(MODELS / "digits.xml", runtime_timeout=0.2)
    assert not report and "no answer" in report.error and "runtime_timeout" in report.error
    assert ovtorch.check(MODELS / "digits.xml")


def test_the_time_limit_grows_with_what_pytorch_needs(monkeypatch):
    call, limits = runtime._Child.call, {}

    def noting(child, seconds, method, *arguments):
        limits[method] = seconds
        return call(child, seconds, method, *arguments)

    monkeypatch.setattr(runtime._Child, "call", noting)
    model = ovtorch.load(MODELS / "digits.xml")
    model.register_forward_hook(lambda *_: time.sleep(0.2))
    assert ovtorch.check(model, torch.ones(1, 1, 8, 8), against=MODELS / "digits.xml")
    assert limits["run"] >= 60 + 100 * 0.2


def test_the_runtime_waits_for_a_slow_load_and_ends_only_when_idle(tmp_path, monkeypatch):
    impatient = tmp_path / "worker.py"
    impatient.write_text(f"import runpy; serve = runpy.run_path({str(runtime._WORKER)!r})['serve']\n"
                         "serve.__globals__['IDLE_SECONDS'] = 0.05; serve()")  # fmt: skip
    monkeypatch.setattr(runtime, "_WORKER", impatient)
    monkeypatch.setattr(runtime, "_idle", [])
    with runtime.Runtime() as session:
        child = session.start()
        session.call("release")
        time.sleep(0.3)
        assert child.process.poll() is None
    assert child.process.wait(30) == 0
    child.close()


def test_a_setting_that_the_device_lacks_is_left_out_only_if_it_is_optional():
    with runtime.Runtime() as session:
        session.call("read", str(MODELS / "digits.xml"), str(MODELS / "digits.bin"), [])
        config, example = {**runtime.EXACT, "UNKNOWN": "1"}, [np.ones((1, 1, 8, 8), "f4")]
        session.call("compile", "CPU", config, list(config), example)
        with pytest.raises(runtime.RuntimeFailure, match="UNKNOWN"):
            session.call("compile", "CPU", config, list(runtime.EXACT), example)


def test_nothing_to_compare_is_no_pass(tmp_path):
    x, zeros = parameter([4]), torch.zeros(4)
    void = {"nan": ops.divide(x, x), "infinite": ops.log(x), "empty": ops.non_zero(x)}
    for name, y in void.items():
        report = ovtorch.check(write(tmp_path / f"{name}.xml", {"y": y}, [x]), zeros)
        assert not report and report.verdict == "Not checked" and "nothing to compare" in report.error
    assert ovtorch.check(tmp_path / "nan.xml", [zeros, zeros + 1])
    report = ovtorch.check(write(tmp_path / "both.xml", {"a": ops.log(x), "b": ops.cos(x)}, [x]), zeros)
    assert report and "'a' has no finite value" in report.notes[0]


def test_a_model_that_ignores_its_mask_fails():
    model = ovtorch.load(path := MODELS / "text_encoder.xml")
    model.register_forward_pre_hook(lambda _, inputs: (inputs[0], torch.ones_like(inputs[1])))
    assert not ovtorch.check(model, against=path)


def trained_in_f16(tmp_path, step):
    model, generator = ovtorch.load(mlp(tmp_path / "a.xml", f16=True)), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.data += step * torch.randn(weight.shape, generator=generator)
    return model


def test_a_module_is_checked_as_save_writes_it_and_rounding_is_stated(tmp_path):
    model, x = trained_in_f16(tmp_path, 0.1), torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
    ovtorch.save(model, saved := tmp_path / "saved.xml")
    gap = max(output.relative_l2 for output in ovtorch.check(model, x, against=saved).outputs)
    report = ovtorch.check(model, x, layers=True)
    assert report and gap > 1e-4 and f"{gap:.1e}" in report.notes[0]
    assert max(output.relative_l2 for output in report.outputs) == pytest.approx(gap)
    strict = ovtorch.check(model, x, rtol=1e-5)
    assert not strict and [cause.kind for cause in strict.causes] == ["f16_weights"]


def test_what_save_warns_of_becomes_a_note(tmp_path):
    report = ovtorch.check(trained_in_f16(tmp_path, 1e-5))
    assert report and "f32" in report.notes[0] and report.outputs[0].relative_l2 < 1e-5


def test_a_save_that_loses_more_than_rounding_fails(tmp_path, monkeypatch):
    model = trained_in_f16(tmp_path, 0.1)
    nudge((stale := copy.deepcopy(model)).get_layer("fc1/bias").bias)
    real = checking.graph_to_save
    monkeypatch.setattr(
        checking, "graph_to_save", lambda _, *f32, **given: real(model if f32 else stale, *f32, **given)
    )
    assert not ovtorch.check(model)


def test_an_edited_model_is_checked_as_save_converts_it():
    model = ovtorch.load(MODELS / "digits.xml")
    model.classifier = nn.Sequential(model.classifier, nn.Softsign())
    report = ovtorch.check(model, [torch.rand(size, 1, 8, 8) for size in (1, 3)], layers=True)
    assert report and report.samples == 2 and report.layers[-1].type == "Divide"
    assert not ovtorch.check(model, against=MODELS / "digits.xml", layers=True)


def test_an_edit_that_the_file_does_not_follow_is_found():
    model = ovtorch.load(MODELS / "digits.xml")
    model.block2.conv.register_forward_hook(lambda module, inputs, output: output.numpy().fill(1))
    assert "block2.conv" in ovtorch.check(model, layers=True).first_divergence
