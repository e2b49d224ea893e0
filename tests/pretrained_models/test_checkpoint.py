"""`ovtorch export --format transformers`."""

import json
import shutil

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

import ovtorch
from tests import optimum
from tests.pretrained_models import samples
from tests.pretrained_models.samples import assert_close
from tests.train.samples import run_command, run_json

pytestmark = pytest.mark.slow

POOLER = ["pooler.dense.weight", "pooler.dense.bias"]


def export(capsys, source, folder):
    return run_json(capsys, "export", source, "-o", folder, "--format", "transformers")


def opened(name, folder):
    model_class = getattr(transformers, optimum.RECIPES[name].model_class)
    model, report = model_class.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model


@pytest.mark.parametrize(
    "name",
    [
        "llama",
        "gpt2",
        "bloom",
        "gemma2",
        "mixtral",
        "t5",
        "bart",
        "whisper-stateless",
        "bert-filler",
        "vit",
        "convnext",
    ],
)
def test_the_checkpoint_has_the_originals_weights(name, tmp_path, capsys):
    report = export(capsys, optimum.folder(name), tmp_path)
    assert (report["file"], report["ok"], report["dropped"], report["left_out"]) == (str(tmp_path), True, [], [])
    assert_close(opened(name, tmp_path).state_dict(), samples.original(name).state_dict(), atol=1e-6)
    assert not list(tmp_path.glob("openvino*"))


def test_folded_batch_norms_come_back_neutral(tmp_path, capsys):
    report, batch = export(capsys, optimum.folder("resnet"), tmp_path), samples.inputs("resnet")
    assert "resnet.embedder.embedder.normalization.bias" in report["restored"]
    assert_close(opened("resnet", tmp_path)(**batch).logits, samples.original("resnet")(**batch).logits)


@pytest.mark.parametrize("name", ["bert-embedder", "sentence-embedder"])
def test_a_dropped_weight_is_named_and_not_random(name, tmp_path, capsys):
    code, out, _ = run_command(capsys, "export", optimum.folder(name), "-o", tmp_path, "--format", "transformers")
    assert code == 0
    assert all(key in out for key in POOLER)
    assert json.loads((tmp_path / "ovtorch_export.json").read_text())["dropped"] == POOLER
    assert not any(weight.any() for weight in opened(name, tmp_path).pooler.parameters())


@pytest.mark.parametrize("targets", [["q_proj"], ["q_proj", "lm_head"]])
def test_a_tuned_int4_folder_opens_with_its_adapters_and_tokenizer(targets, tmp_path, capsys):
    model = get_peft_model(samples.model("llama-int4"), LoraConfig(target_modules=targets))
    batch = samples.labelled("llama")
    samples.train(model, batch)
    ovtorch.save(model, tmp_path / "tuned")
    export(capsys, tmp_path / "tuned", tmp_path / "out")
    stock = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    ids = batch["input_ids"]
    assert_close(stock(ids).logits, ovtorch.from_pretrained(tmp_path / "tuned")(ids).logits)
    assert stock.config.tie_word_embeddings == ("lm_head" not in targets)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "out").chat_template


def test_a_config_that_contradicts_the_ir_fails_the_check(tmp_path, capsys):
    source = samples.edited_folder("llama", tmp_path / "source", hidden_act="relu")
    code, out, _ = run_command(capsys, "export", source, "-o", tmp_path / "out", "--format", "transformers")
    assert code == 1
    assert "differ" in out


def test_only_an_unchanged_export_is_replaced(tmp_path, capsys):
    source = shutil.copytree(optimum.folder("bert-tagger"), tmp_path / "source")
    for _ in range(2):
        export(capsys, source, tmp_path / "out")
    tuned = opened("bert-tagger", tmp_path / "out")
    torch.nn.init.zeros_(tuned.classifier.weight)
    tuned.save_pretrained(tmp_path / "out")
    for taken in (tmp_path / "out", source):
        before = {file: file.read_bytes() for file in taken.iterdir()}
        code, _, error = run_command(capsys, "export", source, "-o", taken, "--format", "transformers")
        assert (code, before) == (2, {file: file.read_bytes() for file in taken.iterdir()})
        assert "new folder" in error
