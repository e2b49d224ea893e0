"""transformers' pipelines and Trainer, PEFT and TRL, each with a model as `from_pretrained` returns it."""

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, PrefixTuningConfig, PromptTuningConfig, get_peft_model
from PIL import Image

import ovtorch
from tests import optimum
from tests.pretrained_models import samples
from tests.pretrained_models.samples import assert_close

pytestmark = pytest.mark.slow

SOUND = np.sin(np.arange(16_000, dtype=np.float32) / 10)
QUIET = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "per_device_train_batch_size": 2}


def rounded(answer):
    if isinstance(answer, dict):
        return {key: rounded(value) for key, value in answer.items()}
    if isinstance(answer, list):
        return list(map(rounded, answer))
    return pytest.approx(answer, abs=1e-4) if isinstance(answer, float | np.floating) else answer


@pytest.mark.parametrize(
    ("name", "given", "options"),
    [
        ("llama", [{"role": "user", "content": "Hello"}], {"max_new_tokens": 4, "do_sample": False}),
        ("bert-classifier", ["Fine", "Not at all bad"], {"batch_size": 2}),
        ("bert-tagger", "Ada met Charles", {}),
        ("bert-embedder", "A text", {}),
        ("vit", Image.new("RGB", (50, 40), "teal"), {}),
        ("whisper", SOUND, {"generate_kwargs": {"max_new_tokens": 4, "language": "en"}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pipeline_answers_as_with_the_original(name, given, options, caplog):
    model, folder = samples.model(name), str(optimum.folder(name))
    readers = {"image_processor" if name == "vit" else "tokenizer": folder}
    if name == "whisper":
        readers["feature_extractor"] = transformers.AutoFeatureExtractor.from_pretrained(folder)
    ours, theirs = (
        transformers.pipeline(model.kind, each, **readers)(given, **options) for each in (model, samples.original(name))
    )
    assert ours == rounded(theirs)
    assert "not supported" not in caplog.text


@pytest.mark.parametrize(
    ("name", "task_type"),
    [
        ("llama", "CAUSAL_LM"),
        ("llama-int4", "CAUSAL_LM"),
        ("gpt2", "CAUSAL_LM"),
        ("t5-int8", "SEQ_2_SEQ_LM"),
        ("t5-stateless", "SEQ_2_SEQ_LM"),
        ("bart", "SEQ_2_SEQ_LM"),
        ("whisper", "SEQ_2_SEQ_LM"),
        ("bert-classifier", "SEQ_CLS"),
        ("bert-classifier-int8", "SEQ_CLS"),
        ("bert-tagger", "TOKEN_CLS"),
    ],
)
def test_lora_trains_and_is_saved(name, task_type, tmp_path):
    def adapted(model):
        targets = ["q_proj", "v_proj"] if name == "whisper" else None  # PEFT has no defaults for it
        return get_peft_model(model, LoraConfig(task_type=task_type, target_modules=targets))

    def trained_shapes(model):
        return {key: x.shape for key, x in model.named_parameters() if x.requires_grad}

    model, batch = adapted(samples.model(name)), samples.labelled(name)
    assert trained_shapes(model) == trained_shapes(adapted(samples.original(name)))
    losses = samples.train(model, batch)
    assert losses[-1] < losses[0]
    expected = model(**batch).logits

    model.save_pretrained(tmp_path / "adapter")
    assert_close(PeftModel.from_pretrained(samples.model(name), tmp_path / "adapter")(**batch).logits, expected)
    ovtorch.save(model, tmp_path / "tuned")
    loaded = ovtorch.from_pretrained(tmp_path / "tuned")
    assert_close(loaded(**batch).logits, expected)
    if task_type.endswith("LM"):
        prompt = samples.inputs(name, "left") | {"max_new_tokens": 4}
        assert torch.equal(model.generate(**prompt), model.generate(**prompt, use_cache=False))
        assert torch.equal(model.generate(**prompt), loaded.generate(**prompt))


@pytest.mark.parametrize("config", [PromptTuningConfig, PrefixTuningConfig])
def test_prompts_train_as_on_the_original(config):
    losses = []
    for base in (samples.model("llama"), samples.original("llama")):
        torch.manual_seed(0)
        model = get_peft_model(base, config(task_type="CAUSAL_LM", num_virtual_tokens=3))
        losses.append(samples.train(model, samples.labelled("llama")))
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)


def trainer(model, name, folder, **arguments):
    batch = samples.labelled(name)
    rows = [{key: x[index] for key, x in batch.items()} | {"note": "unused"} for index in (0, 1, 1, 1)]
    arguments = {"max_steps": 4, "logging_steps": 1, "save_strategy": "no", "learning_rate": 1e-2} | arguments
    arguments = transformers.TrainingArguments(folder, **QUIET, **arguments)
    return transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)


def logged_losses(trainer):
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def without_dropout(model):
    model.accepts_loss_kwargs = model.can_generate()  # BERT takes Trainer's count of labels, but ignores it
    for module in model.modules():
        module.train = lambda mode=True, module=module: module
    return model


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("llama", {"gradient_accumulation_steps": 2}),
        ("llama", {"label_smoothing_factor": 0.2}),
        ("bert-classifier", {"gradient_accumulation_steps": 2}),
    ],
)
def test_trainer_follows_the_originals_course(name, arguments, tmp_path):
    models = samples.model(name), without_dropout(samples.original(name))
    ours, theirs = (logged_losses(trainer(model, name, tmp_path, **arguments)) for model in models)
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("name", ["qwen2", "t5"])
def test_trainer_resumes_from_a_checkpoint_that_is_a_whole_folder(name, tmp_path):
    whole = trainer(samples.model(name), name, tmp_path, save_strategy="steps", save_steps=2)
    whole.train()
    resumed = trainer(samples.model(name), name, tmp_path / "resumed")
    resumed.train(str(tmp_path / "checkpoint-2"))
    assert_close(resumed.model.state_dict(), whole.model.state_dict())

    last = tmp_path / "checkpoint-4"
    loaded = ovtorch.from_pretrained(last)
    assert_close(loaded(**samples.labelled(name)).loss, whole.model(**samples.labelled(name)).loss, atol=1e-2)
    assert loaded.config.use_cache
    with pytest.raises(ValueError, match=r"openvino_\w+\.xml"):
        transformers.AutoModel.from_pretrained(last)
    ovtorch.save(loaded, last)
    assert not (last / "model.safetensors").exists()
    whole.save_model()  # above the checkpoints
    assert ovtorch.from_pretrained(tmp_path).kind == loaded.kind


@pytest.mark.parametrize(("name", "lora"), [("llama", None), ("llama-int4", LoraConfig(task_type="CAUSAL_LM"))])
def test_sft_trainer(name, lora, tmp_path):
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    chats = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}] for text in ("A?", "Is it B?")
    ]
    config = SFTConfig(str(tmp_path), max_steps=3, logging_steps=1, learning_rate=1e-2, bf16=bool(lora), **QUIET)

    def sft(model):
        return SFTTrainer(model, config, train_dataset=Dataset.from_dict({"messages": chats}), peft_config=lora)

    ours = sft(samples.model(name))
    losses = logged_losses(ours)
    assert losses[-1] < losses[0]
    if not lora:
        assert losses == pytest.approx(logged_losses(sft(samples.original(name))), rel=1e-3)
    ovtorch.save(ours.model, tmp_path / "tuned")
    batch = samples.labelled(name)
    assert_close(ovtorch.from_pretrained(tmp_path / "tuned")(**batch).loss, ours.model.eval()(**batch).loss, atol=0.02)
