"""Whatever happens to a run, what it has learned is kept."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import ovtorch
from ovtorch.train import loop
from ovtorch.train.command import curves, workflow
from ovtorch.verify.runtime import Runtime, RuntimeFailure
from tests.train import samples
from tests.train.samples import class_folders, run_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and links")
SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(curves, "can_draw", lambda: False)
    class_folders(Path("data"), count=5)
    Path("model").mkdir()
    return samples.classifier(Path("model"))


@pytest.fixture
def tune(model, capsys):
    def run(*options, source=model, output="out/tuned.xml"):
        return run_command(capsys, "finetune", source, "data", "-o", output, "--epochs=3", "--lr=0.03", *options)

    return run


def before_calls(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: (action(), original(*args, **named))[1])


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def is_trained(path, model):
    x = torch.rand(2, 3, 8, 8)
    return not torch.allclose(ovtorch.load(path)(x), ovtorch.load(model)(x))


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_in_training_saves_the_work(name, tune, model, monkeypatch):
    steps = iter(range(100))
    before_calls(
        monkeypatch, loop.Loop, "_step", lambda: next(steps) == 5 and signal.raise_signal(signal.Signals[name])
    )
    code, out, _ = tune("--epochs=50", "--json")
    assert (code, json.loads(out)["stopped"], len(json.loads(out)["history"]) < 8) == (0, "interrupted", True)
    assert is_trained("out/tuned.xml", model)


@pytest.mark.parametrize("name", SIGNALS)
@pytest.mark.parametrize("stage", ["save_somewhere", "drift"])
def test_a_signal_in_saving_or_scoring_loses_nothing(stage, name, tune, model, monkeypatch):
    before_calls(monkeypatch, workflow, stage, lambda: signal.raise_signal(signal.Signals[name]))
    code, out, _ = tune()
    assert (code, "Saved out/tuned.xml" in out, is_trained("out/tuned.xml", model)) == (0, True, True)


def test_a_second_ctrl_c_ends_the_scoring_and_names_the_file(tune, monkeypatch):
    for stage in ("save_somewhere", "drift"):
        before_calls(monkeypatch, workflow, stage, lambda: signal.raise_signal(signal.SIGINT))
    code, _, err = tune("--json")
    assert (code, "it is saved in 'out/tuned.xml'" in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("channel", "name"), [("openpty", "SIGHUP"), ("pipe", "SIGTERM")])
def test_the_work_is_saved_when_nothing_can_be_printed_any_more(channel, name, model):
    reader, writer = getattr(os, channel)()
    arguments = ["finetune", model, "data", "-o", "tuned.xml", "--epochs=99999", "--lr=0.03", "--checkpoint-dir=kept"]
    environment = os.environ | {"PYTHONPATH": str(Path(ovtorch.__file__).parents[1]), "TERM": "xterm"}
    command, shown = [sys.executable, "-m", "ovtorch", *arguments], b""
    child = subprocess.Popen(command, stdout=writer, stderr=writer, env=environment)
    try:
        os.close(writer)
        while b"epoch 9/" not in shown:
            chunk = os.read(reader, 4096)
            assert chunk, shown
            shown += chunk
        os.close(reader)
        time.sleep(0.5)  # for some lines that go nowhere
        child.send_signal(signal.Signals[name])
        child.wait(120)
    finally:
        child.kill()
    assert is_trained("tuned.xml", model)


@pytest.mark.parametrize("obstacle", ["out", "out/tuned.bin/file", "out/tuned.float.xml/file"])
def test_an_output_that_cannot_be_written_is_found_before_training(obstacle, tune):
    Path(obstacle).parent.mkdir(parents=True, exist_ok=True)
    Path(obstacle).touch()
    code, _, err = tune("--precision=int8")
    assert (code, "epoch" in err, "'out/tuned" in err) == (2, False, True)


def test_if_the_last_write_fails_the_model_is_kept_elsewhere(tune, model, monkeypatch):
    before_calls(monkeypatch, loop.Loop, "run", lambda: Path("out/tuned.bin").mkdir(parents=True, exist_ok=True))
    code, _, err = tune()
    assert (code, "cannot write 'out/tuned.xml'" in err) == (2, True)
    assert is_trained(re.search("is kept in '(.*?)'", err)[1], model)


def test_a_failed_checkpoint_does_not_end_the_run(tune, model, monkeypatch):
    before_calls(monkeypatch, loop.Loop, "run", lambda: Path("kept/checkpoint.pt").mkdir(exist_ok=True))
    with pytest.warns(UserWarning, match="A checkpoint was not written"):
        code, _, err = tune("--checkpoint-dir=kept")
    assert (code, "epoch 3/3" in err, is_trained("out/tuned.xml", model)) == (0, True, True)


def test_curves_that_cannot_be_drawn_are_only_a_warning(tune, monkeypatch):
    monkeypatch.setattr(curves, "can_draw", lambda: True)
    monkeypatch.setattr(curves, "draw_curves", raising(ImportError("matplotlib is broken")))
    code, out, _ = tune()
    assert (code, "Saved out/tuned.xml" in out, "matplotlib is broken" in out) == (0, True, True)


@pytest.mark.parametrize("error", [RuntimeFailure("it crashed"), OSError(errno.ENOSPC, "No space left")])
def test_a_check_that_cannot_run_is_no_verdict(error, tune, monkeypatch):
    monkeypatch.setattr(Runtime, "call", raising(error))
    monkeypatch.setattr(Runtime, "start", lambda _: None)
    code, out, _ = tune()
    assert (code, "Saved out/tuned.xml" in out, "could not be checked" in out) == (1, True, True)
    assert "outputs" not in out


def test_data_that_vanishes_before_the_scoring_does_not_hide_the_file(tune, monkeypatch):
    before_calls(monkeypatch, workflow, "save_somewhere", lambda: Path("data").rename("gone"))
    code, _, err = tune("--json")
    assert (code, "it is saved in 'out/tuned.xml'" in err) == (2, True)


@pytest.mark.parametrize("source", ["model", "model/{}.xml", "model/{}.bin"])
@pytest.mark.parametrize("output", ["model/{}.xml", "new/../model/{}.xml", "folder/{}.xml", "link.xml", "model/{}.XML"])
def test_the_model_itself_is_not_replaced_unasked(source, output, tune, model):
    Path("folder").symlink_to("model")
    Path("link.xml").symlink_to(model)
    code, _, err = tune(source=source.format(model.stem), output=output.format(model.stem))
    assert (code, "epoch" in err, "--overwrite" in err) == (2, False, True)


def test_nor_by_the_float_file_of_an_int8_run(tune, model):
    ovtorch.save(ovtorch.load(model), "a.float.xml")
    code, _, err = tune("--precision=int8", source="a.float.xml", output="a.xml")
    assert (code, "--overwrite" in err) == (2, True)


def test_overwrite_replaces_it(tune, model):
    ovtorch.save(ovtorch.load(model), "copy.xml")
    code, out, _ = tune("--overwrite", output=model)
    assert (code, is_trained(model, "copy.xml"), "--against" in out) == (0, True, False)
