"""A folder in, a folder out."""

import json
import shutil
import warnings
from pathlib import Path

import pytest
import torch
import yaml
from torch import nn

import ovtorch
from ovtorch import IRError
from ovtorch.ir import atomic
from ovtorch.train.command import curves
from tests.train import samples

CONFIG = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "id2label": {"0": "a", "1": "b c", "2": "d"},
    "label2id": {"a": 0, "b c": 1, "d": 2},
}
EXPORT = {"task": "classify", "imgsz": [8, 8], "stride": 1, "names": {0: "a", 1: "b c", 2: "d"}}
EXTRAS = ("tokenizer.json", "openvino_tokenizer.bin", "source.spm", "additional_chat_templates/a.jinja", "README.md")
X = torch.rand(2, 3, 8, 8)


def folder_with(folder, name, files):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).parent.mkdir(exist_ok=True)
    xml = samples.classifier((folder / name).parent)
    xml.with_suffix(".bin").rename((folder / name).with_suffix(".bin"))
    xml.rename(folder / name)
    for file, text in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)
    return folder


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def trained(source):
    model = ovtorch.load(source)
    with torch.no_grad():
        next(model.parameters()).add_(0.5)
    return model


@pytest.fixture
def optimum(tmp_path):
    files = {"config.json": json.dumps(CONFIG), "openvino_tokenizer.xml": "<net/>"} | {name: name for name in EXTRAS}
    return folder_with(tmp_path / "optimum", "openvino_model.xml", files)


@pytest.fixture
def yolo(tmp_path):
    return folder_with(tmp_path / "a_openvino_model", "yolo.xml", {"metadata.yaml": yaml.safe_dump(EXPORT)})


@pytest.mark.parametrize("name", ["tuned", "Qwen2.5-0.5B", "deep/er/"])
def test_the_other_files_come_along_unchanged(name, optimum, tmp_path):
    before = contents(optimum)
    for stranger in ("model.safetensors", "chats.jsonl", ".env.json", "openvino_model_qint8.xml"):
        (optimum / stranger).write_text("<net/>")
    ovtorch.save(model := trained(optimum / "openvino_model.xml"), f"{tmp_path}/{name}")
    after = contents(tmp_path / name)
    assert after.keys() == before.keys()
    assert {name for name in after if after[name] != before[name]} == {"openvino_model.xml", "openvino_model.bin"}
    torch.testing.assert_close(ovtorch.load(tmp_path / name)(X), model(X))


def test_nothing_travels_with_a_loose_file(tmp_path):
    beside = {
        "config.json": '{"key": 1}',
        "metadata.yaml": "a: 1",
        "secrets.json": "{}",
        "README.md": "",
        "b.xml": "<net/>",
    }
    ovtorch.save(ovtorch.load(folder_with(tmp_path / "home", "net.xml", beside) / "net.xml"), tmp_path / "out")
    assert contents(tmp_path / "out").keys() == {"net.xml", "net.bin"}


def test_nor_do_the_files_of_a_neighbour(optimum, tmp_path):
    ovtorch.save(ovtorch.replace_head(ovtorch.load(optimum), 2, labels=["x", "y"]), tmp_path / "net.xml")
    for name in ("net.xml", "net.bin"):
        (tmp_path / name).rename(optimum / name)
    ovtorch.save(ovtorch.load(optimum / "net.xml"), tmp_path / "out")
    assert contents(tmp_path / "out").keys() == {"net.xml", "net.bin"}


def test_an_ir_in_a_subfolder_stays_there(tmp_path):
    files = {"config.json": json.dumps(CONFIG), "1_Pooling/config.json": "{}", "modules.json": "[]"}
    source = folder_with(tmp_path / "in", "openvino/openvino_model.xml", files)
    for _ in range(2):
        ovtorch.save(ovtorch.load(source), tmp_path / "out")
        assert contents(tmp_path / "out").keys() == contents(source).keys()


def test_new_labels_reach_config_json(optimum, tmp_path):
    ovtorch.save(ovtorch.replace_head(ovtorch.load(optimum), 2, labels=["b c", "é"]), tmp_path / "out")
    changes = {"id2label": {"0": "b c", "1": "é"}, "label2id": {"b c": 0, "é": 1}}
    assert json.loads((tmp_path / "out/config.json").read_text()) == CONFIG | changes


@pytest.mark.parametrize(("labels", "names"), [(["no", "1"], ["no", "1"]), (None, ["class0", "class1"])])
def test_new_labels_and_the_record_reach_metadata_yaml(labels, names, yolo, tmp_path):
    model = ovtorch.replace_head(ovtorch.load(yolo), 2, labels=labels)
    model.metadata["ovtorch"]["ultralytics"] = json.dumps({"task": "classify", "imgsz": [4, 4]})
    ovtorch.save(model, out := tmp_path / "b_openvino_model")
    assert yaml.safe_load((out / "metadata.yaml").read_text()) == EXPORT | {
        "imgsz": [4, 4],
        "names": dict(enumerate(names)),
    }


def test_a_name_that_ultralytics_would_not_open_is_pointed_out(yolo, tmp_path):
    with pytest.warns(UserWarning, match="tuned_openvino_model"):
        ovtorch.save(ovtorch.load(yolo), tmp_path / "tuned")


def test_saving_over_the_xml_updates_its_sidecar(yolo):
    ovtorch.save(ovtorch.replace_head(ovtorch.load(yolo), 2, labels=["x", "y"]), yolo / "yolo.xml")
    assert yaml.safe_load((yolo / "metadata.yaml").read_text())["names"] == {0: "x", 1: "y"}


def test_the_sidecar_of_another_model_is_left_alone_and_named(yolo):
    before, model = contents(yolo), ovtorch.load(yolo)
    with warnings.catch_warnings(action="error"):
        ovtorch.save(model, yolo / "same.xml")
    with pytest.warns(UserWarning, match="metadata.yaml beside 'new.xml'"):
        ovtorch.save(ovtorch.replace_head(model, 2, labels=["x", "y"]), yolo / "new.xml")
    assert before.items() <= contents(yolo).items()


def test_an_earlier_save_is_replaced_and_the_users_files_stay(optimum, tmp_path):
    ovtorch.save(ovtorch.load(optimum), out := tmp_path / "out")
    for name in ("README.md", "scores.json", "chat_template.jinja"):
        (out / name).write_text("mine")
    ovtorch.save(model := trained(optimum), out)
    assert {name for name, data in contents(out).items() if data == b"mine"} == {"README.md", "scores.json"}
    torch.testing.assert_close(ovtorch.load(out)(X), model(X))


def test_saving_into_the_source_folder(optimum):
    before = contents(optimum)
    ovtorch.save(model := trained(optimum), optimum)
    assert contents(optimum).keys() == before.keys()
    torch.testing.assert_close(ovtorch.load(optimum)(X), model(X))


@pytest.mark.parametrize("name", ["config.json", "other.xml", "openvino_model.xml", "openvino_model.bin"])
def test_what_is_not_ours_is_never_replaced(name, optimum, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("<net/>")
    with pytest.raises(IRError, match=f"it holds '{name}'"):
        ovtorch.save(ovtorch.load(optimum), out)
    assert contents(out) == {name: b"<net/>"}


@pytest.mark.parametrize("killed", [False, True])
def test_an_interruption_at_any_move_leaves_the_old_folder(killed, optimum, tmp_path, monkeypatch):
    ovtorch.save(ovtorch.load(optimum), out := tmp_path / "out")
    before, model, move = contents(out), ovtorch.replace_head(ovtorch.load(optimum), 2, labels=["x", "y"]), atomic._move
    (optimum / "additional_chat_templates/a.jinja").write_text("new")
    (optimum / "additional_chat_templates/b.jinja").write_text("new")
    for last in range(9):  # four files leave and five arrive
        moves = iter(range(99))

        def failing(source, target):
            if next(moves) == last:  # noqa: B023
                raise KeyboardInterrupt
            move(source, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(atomic, "_move", failing)
            if killed:
                patch.setattr(atomic, "_undo", lambda *_: False)
            ovtorch.save(model, out)
        with warnings.catch_warnings(action="ignore"):
            ovtorch.load(out)
        assert {name: data for name, data in contents(out).items() if name[0] != "."} == before


def test_a_module_with_several_irs(tmp_path):
    source = folder_with(tmp_path / "in", "openvino_encoder_model.xml", {"config.json": json.dumps(CONFIG)})
    folder_with(source, "openvino_decoder_model.xml", {"generation_config.json": "{}"})

    class Pair(nn.ModuleDict):
        def folder_parts(self):
            return list(self.values())

        def folder_files(self, folder):
            return {"extra.json": "[]", "generation_config.json": None}

    pair = Pair({part: trained(source / f"openvino_{part}_model.xml") for part in ("encoder", "decoder")})
    ovtorch.save(pair, out := tmp_path / "out")
    assert contents(out).keys() ^ contents(source).keys() == {"extra.json", "generation_config.json"}
    for part, model in pair.items():
        torch.testing.assert_close(ovtorch.load(out / f"openvino_{part}_model.xml")(X), model(X))
    with pytest.raises(IRError, match="whole folder"):
        ovtorch.save(pair, tmp_path / "one.xml")


def test_a_source_that_is_gone_is_named(optimum, tmp_path):
    model = ovtorch.load(optimum)
    shutil.rmtree(optimum)
    with pytest.warns(UserWarning, match="is gone"):
        ovtorch.save(model, tmp_path / "out")
    assert contents(tmp_path / "out").keys() == {"openvino_model.xml", "openvino_model.bin"}


@pytest.mark.slow
def test_the_command(yolo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(curves, "can_draw", lambda: False)
    samples.class_folders(Path("data"), ["x ray", "y"], count=5)
    code, _, err = samples.run_command(capsys, "finetune", yolo, "data", "-o", yolo)
    assert (code, "--overwrite" in err) == (2, True)
    code, out, _ = samples.run_command(capsys, "finetune", yolo, "data", "-o", "tuned/", "--epochs=1")
    assert (code, "tuned_openvino_model" in out) == (0, True)
    assert contents(Path("tuned")).keys() == contents(yolo).keys()
    assert yaml.safe_load(Path("tuned/metadata.yaml").read_text())["names"] == {0: "x ray", 1: "y"}


@pytest.mark.slow
def test_quantizing_keeps_the_float_model_in_a_folder_of_its_own(yolo, tmp_path, monkeypatch, capsys):
    pytest.importorskip("nncf")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(curves, "can_draw", lambda: False)
    samples.class_folders(Path("data"), ["x", "y"], count=5)
    code, out, _ = samples.run_command(
        capsys, "finetune", yolo, "data", "-o", "tuned", "--epochs=1", "--precision=int8"
    )
    assert (code, "tuned_openvino_model" in out) == (0, True)
    assert contents(Path("tuned")).keys() == contents(Path("tuned.float")).keys() == contents(yolo).keys()
    assert b"FakeQuantize" in contents(Path("tuned"))["yolo.xml"]
    assert yaml.safe_load(Path("tuned/metadata.yaml").read_text())["names"] == {0: "x", 1: "y"}
