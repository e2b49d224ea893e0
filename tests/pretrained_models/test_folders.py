"""What `from_pretrained` takes, and what it refuses."""

import json
import shutil
import sys

import pytest
import torch
from huggingface_hub import constants

import ovtorch
from ovtorch import IRError
from tests import optimum
from tests.pretrained_models import samples
from tests.train.samples import run_command

PLANTED = "import pathlib; pathlib.Path({!r}).touch()"


def test_a_missing_extra_names_its_install_command(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(IRError, match=r"ovtorch\[transformers\].*pip install"):
        ovtorch.from_pretrained(tmp_path)
    code, _, error = run_command(capsys, "export", tmp_path, "-o", tmp_path / "out", "--format", "transformers")
    assert code == 2
    assert "pip install" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("llama", lambda folder: (folder / "config.json").unlink(), "no config.json"),
        ("llama", lambda folder: (folder / "config.json").write_text("{"), r"cannot read .*config\.json"),
        ("llama", lambda folder: (folder / "generation_config.json").write_text("[]"), "no JSON object"),
        (
            "llama",
            lambda folder: (folder / "config.json").write_text('{"model_type": "llama", "vocab_size": "x"}'),
            "vocab_size",
        ),
        ("llama", lambda folder: (folder / "openvino_model.xml").unlink(), "optimum-cli export openvino"),
        ("llama", lambda folder: (folder / "openvino_model.bin").unlink(), "is missing"),
        ("t5", lambda folder: (folder / "openvino_encoder_model.xml").unlink(), "lacks openvino_encoder_model.xml"),
    ],
)
def test_a_broken_folder_is_explained(name, spoil, message, tmp_path):
    spoil(folder := shutil.copytree(optimum.folder(name), tmp_path / name))
    with pytest.raises(IRError, match=message):
        ovtorch.from_pretrained(folder)


@pytest.mark.slow
def test_other_paths_and_models_are_explained(tmp_path):
    with pytest.raises(IRError, match="no folder"):
        ovtorch.from_pretrained(tmp_path / "absent")
    with pytest.raises(IRError, match="is a file"):
        ovtorch.from_pretrained(optimum.folder("llama") / "openvino_model.xml")
    ovtorch.save(ovtorch.load("models/digits.xml"), tmp_path / "openvino_model.xml")
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(IRError, match=r"no kind of model.*ovtorch\.load"):
        ovtorch.from_pretrained(tmp_path)


@pytest.mark.slow
def test_no_code_from_a_folder_runs(tmp_path, capsys):
    planted = {"AutoConfig": "configuration_own.Config", "AutoModelForCausalLM": "modeling_own.Model"}
    entries = {"model_type": "own", "auto_map": planted, "attn_implementation": "someone/kernel"}
    folder = samples.edited_folder("llama", tmp_path / "own", **entries)
    (folder / "custom_generate").mkdir()
    for file in ("configuration_own.py", "modeling_own.py", "custom_generate/generate.py"):
        (folder / file).write_text(PLANTED.format(str(tmp_path / "ran")))
    model, batch = ovtorch.from_pretrained(folder), samples.inputs("llama", "left") | {"max_new_tokens": 3}
    assert torch.equal(model.generate(**batch), samples.model("llama").generate(**batch))
    model.save_pretrained(tmp_path / "saved")
    assert json.loads((tmp_path / "saved" / "config.json").read_text()).items() >= entries.items()
    code, _, error = run_command(capsys, "export", folder, "-o", tmp_path / "out", "--format", "transformers")
    assert code == 2
    assert "no code" in error
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_id_is_found_in_the_hubs_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository, commit = tmp_path / "models--someone--tagger", "1" * 40
    for part in ("refs", "blobs", f"snapshots/{commit}"):
        (repository / part).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    for index, file in enumerate(optimum.folder("bert-tagger").iterdir()):
        (repository / "snapshots" / commit / file.name).symlink_to(shutil.copy(file, repository / "blobs" / str(index)))
    model = ovtorch.from_pretrained("someone/tagger")
    assert model.config.name_or_path == "someone/tagger"
    model.save_pretrained(tmp_path / "saved")
    assert (tmp_path / "saved" / "tokenizer.json").is_file()
    with pytest.raises(IRError, match="the Hub gives no model"):
        ovtorch.from_pretrained("someone/other")


@pytest.mark.slow
def test_state_of_an_unknown_kind_is_never_carried_over(tmp_path):
    xml = shutil.copytree(optimum.folder("llama"), tmp_path / "llama") / "openvino_model.xml"
    xml.write_text(xml.read_text().replace("past_key_values.1.value", "cache_params.past.conv.1"))
    batch = samples.inputs("llama", "left") | {"max_new_tokens": 4, "num_beams": 2}
    assert torch.equal(ovtorch.from_pretrained(xml.parent).generate(**batch), samples.model("llama").generate(**batch))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "bert-classifier"])
def test_inputs_and_outputs_may_have_further_names(name, tmp_path):
    xml = shutil.copytree(optimum.folder(name), tmp_path / name) / "openvino_model.xml"
    text = xml.read_text().replace('names="input_ids"', 'names="9001,input_ids"')
    xml.write_text(text.replace('names="logits"', 'names="9002,logits"'))
    model, batch = ovtorch.from_pretrained(xml.parent), samples.labelled(name)
    assert model.networks["model"].outputs[0].name == "9002"
    assert model(**batch).loss == samples.model(name)(**batch).loss


@pytest.mark.slow
def test_a_second_decoder_with_other_weights_is_not_used(tmp_path):
    folder = shutil.copytree(optimum.folder("t5-stateless"), tmp_path / "t5")
    second = ovtorch.load(xml := folder / "openvino_decoder_with_past_model.xml")
    torch.nn.init.zeros_(second.decoder.final_layer_norm.weight)
    ovtorch.save(second, xml)
    model, batch = ovtorch.from_pretrained(folder), samples.inputs("t5") | {"max_new_tokens": 4}
    assert torch.equal(model.generate(**batch), samples.model("t5").generate(**batch))
    with pytest.warns(UserWarning, match="use_cache=False"):
        model.save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved" / xml.name).exists()
