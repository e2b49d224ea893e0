"""Tuned folders, in `from_pretrained` and in the programs that deploy them."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer

import ovtorch
from tests import optimum
from tests.pretrained_models import samples
from tests.pretrained_models.samples import assert_close

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["llama", "llama-int4", "t5-stateless", "bart", "whisper", "bert-tagger", "vit"])
def test_a_trained_model_comes_back_from_its_folder(name, tmp_path):
    model, batch = samples.model(name), samples.labelled(name)
    model.activation_checkpointing_enable()
    samples.train(model, batch)
    model.save_pretrained(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in optimum.folder(name).iterdir()}
    loaded = ovtorch.from_pretrained(tmp_path)
    assert_close(loaded(**batch).logits, model(**batch).logits)
    assert loaded.networks.keys() == model.networks.keys()
    assert len(list(loaded.parameters())) == len(list(model.parameters()))


def test_only_what_has_changed_in_the_configs_is_written(tmp_path):
    folder = shutil.copytree(optimum.folder("llama"), tmp_path / "llama")
    before = [json.loads((folder / name).read_text()) for name in ("config.json", "generation_config.json")]
    model = ovtorch.from_pretrained(folder)
    model.config.pad_token_id, model.generation_config.eos_token_id = 7, [2, 9]
    ovtorch.save(model, folder)
    assert json.loads((folder / "config.json").read_text()) == before[0] | {"pad_token_id": 7}
    assert json.loads((folder / "generation_config.json").read_text()) == before[1] | {"eos_token_id": [2, 9]}


def test_a_tokenizer_that_was_saved_first_stays(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(optimum.folder("llama"))
    tokenizer.chat_template = "{{ messages[0].content }}"
    tokenizer.save_pretrained(tmp_path)
    samples.model("llama").save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template == tokenizer.chat_template


def test_renamed_classes_reach_the_config_and_the_ir(tmp_path):
    model = samples.model("bert-classifier")
    model.config.id2label = {0: "very bad", 1: "so so", 2: "good"}
    ovtorch.save(model, tmp_path)
    assert ovtorch.from_pretrained(tmp_path).config.label2id == {"very bad": 0, "so so": 1, "good": 2}
    assert ovtorch.load(tmp_path).metadata["model_info"]["labels"] == "very_bad so_so good"


def test_a_gathered_state_dict_is_what_is_saved(tmp_path):
    trained, batch = samples.model("t5-stateless"), samples.labelled("t5")
    samples.train(trained, batch)
    samples.model("t5-stateless").save_pretrained(tmp_path, state_dict=trained.state_dict())
    loaded = ovtorch.from_pretrained(tmp_path)
    assert "decoder_with_past" in loaded.networks
    assert_close(loaded(**batch).logits, trained(**batch).logits)


DEPLOY = """
    import json, sys, torch, openvino_genai as genai
    from optimum import intel

    exact = json.loads(sys.argv[3])
    result = {}
    for name, (folder, model_class) in json.loads(sys.argv[1]).items():
        model = getattr(intel, model_class).from_pretrained(folder, ov_config=exact)
        batch = torch.load(f"{folder}.pt")
        if model.can_generate():
            result[name] = [model.generate(**batch, max_new_tokens=5, num_beams=beams).tolist() for beams in (1, 3)]
        else:
            result[name] = model(**batch).logits.tolist(), model.config.id2label

    def answer(folder, **options):
        pipeline = genai.LLMPipeline(folder, "CPU", **exact, **options)
        return pipeline.generate("Hi there", max_new_tokens=5, apply_chat_template=False)

    tuned = json.loads(sys.argv[1])["llama-int4"][0]
    adapter = genai.AdapterConfig(genai.Adapter(f"{tuned}/genai_adapter.safetensors"))
    result["genai"] = [answer(tuned), answer(sys.argv[2], adapters=adapter), answer(sys.argv[2])]
"""


def test_tuned_folders_answer_alike_in_optimum_and_genai(tmp_path):
    classes = {
        "llama-int4": "OVModelForCausalLM",
        "t5-int8": "OVModelForSeq2SeqLM",
        "t5-stateless": "OVModelForSeq2SeqLM",
        "whisper": "OVModelForSpeechSeq2Seq",
        "bert-classifier-int8": "OVModelForSequenceClassification",
    }
    models, batches = {}, {}
    for name in classes:
        model = samples.model(name)
        if "classifier" in name:
            model = ovtorch.replace_head(model, 4, labels=["a", "b b", "c", "d"])
        elif "int" in name:
            model = get_peft_model(model, LoraConfig(lora_alpha=64))
        samples.train(model, samples.labelled(name))
        ovtorch.save(model, tmp_path / name)
        models[name], batches[name] = model, samples.inputs(name, "left" if "llama" in name else "right")
        torch.save(batches[name], tmp_path / f"{name}.pt")
    folders = {name: (str(tmp_path / name), model_class) for name, model_class in classes.items()}
    theirs = optimum.run(DEPLOY, json.dumps(folders), optimum.folder("llama-int4"), json.dumps(optimum.EXACT))

    logits, labels = theirs.pop(name := "bert-classifier-int8")
    assert_close(torch.tensor(logits), ovtorch.from_pretrained(tmp_path / name)(**batches[name]).logits)
    assert labels == {"0": "a", "1": "b b", "2": "c", "3": "d"}
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "llama-int4")
    tokens = models["llama-int4"].generate(**tokenizer("Hi there", return_tensors="pt"), max_new_tokens=5)
    tuned, switched_on, untuned = theirs.pop("genai")
    assert tuned == switched_on == tokenizer.decode(tokens[0, -5:]) != untuned
    for name, answers in theirs.items():
        ours = [models[name].generate(**batches[name], max_new_tokens=5, num_beams=beams).tolist() for beams in (1, 3)]
        assert ours == answers, name
