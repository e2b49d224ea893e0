"""`finetune`, `eval`, `predict` and `info` on tiny folders from the real optimum-cli."""

import contextlib
import csv
import json
import math
import shutil

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer

import ovtorch
from ovtorch import IRError
from ovtorch.layers.adapters import is_tuner
from ovtorch.tasks.language.generation import TextGeneration
from ovtorch.train import adapters, memory
from ovtorch.train.command import workflow
from tests import optimum
from tests.language import samples
from tests.language.samples import chat, jsonl, table
from tests.pretrained_models import samples as models
from tests.train.samples import MODELS, class_folders, digits, run_command, run_json

pytestmark = pytest.mark.slow
QUIET = {"progress": False}


def size(folder):
    return (folder / "openvino_model.bin").stat().st_size


def test_chats_tune_an_int4_folder_that_genai_runs_as_predict_does(tmp_path, capsys):
    source, data, tuned = optimum.folder("llama-int4"), samples.chats(tmp_path / "chats.jsonl"), tmp_path / "tuned"
    found = run_json(capsys, "finetune", source, data, "-o", tuned, "--lr", 0.02, "--epochs", 3)
    assert (
        found["task"] == "text-generation"
        and found["matches_runtime"]
        and found["choices"]["LoRA"].startswith("rank 8")
    )
    assert found["after"]["perplexity"] < found["before"]["perplexity"] / 1.5

    scores = run_json(capsys, "eval", tuned, data, "--against", source, "--runtime", "--html", tmp_path / "page.html")
    assert scores["metrics"]["perplexity"] == pytest.approx(ovtorch.evaluate(tuned, data)["perplexity"], rel=0.02)
    assert scores["against"]["differences"]["perplexity"]["beyond_chance"] and scores["latency_ms"]
    assert "line 3: Question 2?" in (tmp_path / "page.html").read_text()

    questions = ["Question 77?", "  Ünï  2024\n\n- and a//b"]
    ours = run_json(capsys, "predict", tuned, *questions, "--max-new-tokens", 4)["predictions"]
    theirs = optimum.run(
        """
        import sys, openvino_genai
        exact = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, "KV_CACHE_PRECISION": "f32"}
        pipeline = openvino_genai.LLMPipeline(sys.argv[1], "CPU", **exact)
        tokenizer, result = pipeline.get_tokenizer(), []
        for text in sys.argv[2:]:
            answer = pipeline.generate([text], max_new_tokens=4)
            prompt = tokenizer.apply_chat_template([{"role": "user", "content": text}], True)
            ids = tokenizer.encode(prompt, add_special_tokens=False).input_ids.data[0].tolist()
            assert len(ids) == answer.perf_metrics.get_num_input_tokens()
            result.append([answer.texts[0], ids])
        """,
        tuned,
        *questions,
    )
    task = TextGeneration.of(models.model("llama-int4"))
    learned = [task.encode(text, "A")[0].tokens["input_ids"][:-1].tolist() for text in questions]
    assert [each["input"] for each in ours] == questions
    assert theirs == [[each["text"], ids] for each, ids in zip(ours, learned, strict=True)]

    ovtorch.save(ovtorch.finetune(tuned, data, epochs=1, **QUIET).model, tmp_path / "again")
    assert size(source) < size(tmp_path / "again") == size(tuned)


def test_perplexity_is_the_originals_on_the_answers_alone(tmp_path):
    data = jsonl(tmp_path / "data.jsonl", [chat("Hi", "Hello there", "Why?", "Because"), {"text": "Plain text."}])
    tokenizer, original, losses = AutoTokenizer.from_pretrained(optimum.folder("llama")), models.original("llama"), []
    system = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    first = f"{system}<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    second = f"{first}Hello there<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n"
    for prompt, answer in [(first, "Hello there"), (second, "Because"), ("Pl", "ain text.")]:
        ids = tokenizer(f"{prompt}{answer}<|im_end|>", return_tensors="pt").input_ids
        each = torch.nn.functional.cross_entropy(original(ids).logits[0, :-1], ids[0, 1:], reduction="none")
        losses += each[len(tokenizer(prompt).input_ids) - 1 :].tolist()
    scores = ovtorch.evaluate(models.model("llama"), data)
    assert scores["perplexity"] == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)


def test_exact_match_counts_the_answers_that_predict_gives(tmp_path):
    folder = samples.edited_copy("llama", tmp_path / "model")
    data = jsonl(tmp_path / "data.jsonl", [{"prompt": x, "completion": "Yes sir"} for x in "abcd"])
    other = jsonl(tmp_path / "other.jsonl", [chat("e", "Yes sir"), chat("f", "Yes"), chat("g", "No")])
    tuned = ovtorch.finetune(folder, data, other, epochs=14, lr=0.02, batch_size=2, patience=14, **QUIET)
    model = ovtorch.finetune(tuned.model, data, data, epochs=8, lr=0.02, batch_size=2, **QUIET).model
    assert not any(map(is_tuner, model.modules()))
    assert list(ovtorch.predict(model, other)) == [{"input": x, "text": "Yes sir"} for x in "efg"]
    scores = ovtorch.evaluate(model, other)
    assert scores["exact_match"] == pytest.approx(1 / 3) and scores.intervals["perplexity"][0] >= 1
    assert next(ovtorch.predict(model, "e", max_new_tokens=1)) == {"input": "e", "text": "Yes", "truncated": True}


@pytest.mark.parametrize("name", ["llama", "gpt2", "llama-no-cache", "bart"])
def test_padding_changes_no_answer(name):
    texts, model = ["Hi", "A much longer question than the first one", "Why not?"], models.model(name)
    together, alone = (list(ovtorch.predict(model, texts, max_new_tokens=3, batch_size=size)) for size in (3, 1))
    assert together == alone


@pytest.mark.parametrize("name", ["t5-int8", "t5-stateless"])
def test_text_to_text(name, tmp_path, capsys):
    data = table(tmp_path / "t.csv", [("source", "target"), *((f"say {index}", "a b") for index in range(10))])
    found = run_json(
        capsys, "finetune", optimum.folder(name), data, "-o", tmp_path / "out", "--epochs", 2, "--lr", 0.01
    )
    assert (
        found["task"] == "text-to-text" and found["matches_runtime"] and ("LoRA" in found["choices"]) == ("8" in name)
    )
    ours, theirs = (ovtorch.evaluate(tmp_path / "out", data, runtime=runtime) for runtime in (False, True))
    assert theirs["loss"] == pytest.approx(ours["loss"], rel=0.01) and ours["loss"] < found["before"]["loss"] - 0.1


def test_the_loss_of_text_to_text_is_transformers_own(tmp_path):
    pairs = [("one two three", "a"), ("four", "b c d")]
    batch = AutoTokenizer.from_pretrained(optimum.folder("bart"))(
        [x for x, _ in pairs], text_target=[y for _, y in pairs], padding=True, return_tensors="pt"
    )
    batch["labels"][batch["labels"] == 1] = -100
    scores = ovtorch.evaluate(models.model("bart"), table(tmp_path / "t.tsv", [("en", "de"), *pairs], "\t"))
    assert scores["loss"] == pytest.approx(models.original("bart")(**batch).loss.item(), rel=1e-4)


@pytest.mark.parametrize("name", ["bert-classifier", "bert-classifier-int8"])
def test_other_classes_get_a_new_head(name, tmp_path, capsys):
    data, tuned = samples.colors(tmp_path / "t.csv", labels=("warm one", "cold")), tmp_path / "tuned"
    found = run_json(capsys, "finetune", optimum.folder(name), data, "-o", tuned, "--lr", 0.01, "--epochs", 20)
    assert (found["task"], found["new_head"], found["matches_runtime"]) == ("text-classification", 2, True)
    assert json.loads((tuned / "config.json").read_text())["id2label"] == {"0": "cold", "1": "warm one"}
    assert run_json(capsys, "eval", tuned, data, "--runtime")["metrics"]["accuracy"] == 1
    said = run_json(capsys, "predict", tuned, "it is red", "=it is green", "-o", tmp_path / "said")["predictions"]
    assert [(each["label"], each["index"], len(each["top"])) for each in said] == [("warm one", 1, 2), ("cold", 0, 2)]
    with (tmp_path / "said" / "predictions.csv").open() as file:
        assert [row["input"] for row in csv.DictReader(file)] == ["it is red", "'=it is green"]


def test_known_classes_keep_the_head_and_the_callers_model_stays(tmp_path):
    model, data = models.model("bert-classifier"), samples.colors(tmp_path / "t.csv", 4, ("Good", "bad", "fair"))
    before = {key: value.clone() for key, value in model.state_dict().items()}
    result = ovtorch.finetune(model, data, epochs=1, lora=2, **QUIET)
    assert "head" not in result.choices and result.model.config.id2label == model.config.id2label
    assert result.model.classifier.weight.requires_grad and not any(map(is_tuner, model.modules()))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(IRError, match="doesn't know 'blue', 'green', 'red'"):
        ovtorch.evaluate(model, samples.colors(tmp_path / "other.csv"))


def test_pairs_reach_the_model_as_pairs():
    tokenizer = AutoTokenizer.from_pretrained(optimum.folder("bert-classifier"))
    expected = models.original("bert-classifier")(**tokenizer("one", "two", return_tensors="pt")).logits.softmax(1)
    (found,) = ovtorch.predict(optimum.folder("bert-classifier"), [("one", "two")])
    assert found["score"] == pytest.approx(expected.max().item(), abs=1e-6)


@pytest.fixture
def whisper(tmp_path):
    languages = {"lang_to_id": {"<|en|>": 50259, "<|de|>": 50261}, "task_to_id": {"transcribe": 50359}}
    settings = {"max_length": 8, "is_multilingual": True, "no_timestamps_token_id": 50363, "_from_model_config": False}
    return samples.edited_copy("whisper", tmp_path / "whisper", generation_config=languages | settings)


def test_speech_at_any_rate(whisper, tmp_path, capsys):
    forms = [(8_000, 1, "wav"), (44_100, 2, "flac"), (16_000, 1, "ogg"), (22_050, 2, "wav"), (48_000, 1, "mp3")]
    files = [samples.tone(tmp_path / "data" / f"{rate}.{end}", rate=rate, channels=count) for rate, count, end in forms]
    files.append(samples.tone(tmp_path / "data" / "long.wav", seconds=31))
    table(tmp_path / "data" / "metadata.csv", [("file_name", "transcription"), *((x.name, "Beep!") for x in files)])
    tuned, options = tmp_path / "tuned", ("--epochs", 7, "--lr", 0.03, "--batch-size", 1, "--patience", 7)
    found = run_json(capsys, "finetune", whisper, tmp_path / "data", "-o", tuned, *options)
    assert found["task"] == "speech-recognition" and found["matches_runtime"]
    assert found["before"]["wer"] >= 1 and found["after"]["wer"] == 0
    assert found["examples"] == {"train": 4, "validation": 1} and "line 7" in found["too_long"][0]
    (tmp_path / "data" / "long.wav").write_text("no sound")
    code, out, err = run_command(capsys, "predict", tuned, tmp_path / "data")
    assert code == 2 and out.count("Beep") == 5 and "long.wav' as audio" in err
    array = {"array": np.zeros((4000, 2), np.int16), "sampling_rate": 8000}
    assert next(ovtorch.predict(tuned, array))["input"] == 0


def test_bad_speech_data_is_named_with_its_line(whisper, tmp_path):
    model = ovtorch.from_pretrained(whisper)
    samples.tone(tmp_path / "a.wav")
    (tmp_path / "b.wav").write_bytes(b"RIFF")
    for row, problem in [(("b.wav", "x", ""), "as audio"), (("a.wav", "x", "elvish"), "no language 'elvish'")]:
        data = table(tmp_path / "t.csv", [("audio", "text", "language"), ("a.wav", "x", "German"), row])
        with pytest.raises(IRError, match=f"line 3: .*{problem}"):
            ovtorch.finetune(model, data, **QUIET)
    with pytest.raises(IRError, match="need generated text"):
        ovtorch.evaluate(model, table(tmp_path / "t.csv", [("a.wav", "x")]), runtime=True)


def test_long_examples_are_counted(tmp_path):
    rows = [chat("Hi", "ok"), chat("Hi", "word " * 50), chat("word " * 50, "ok"), {"text": "word " * 90}]
    data, model = jsonl(tmp_path / "data.jsonl", rows), models.model("llama")
    with pytest.warns(UserWarning) as caught:
        assert ovtorch.evaluate(model, data, max_length=40).examples == 2 + 3
    cut, dropped = (str(each.message) for each in caught)
    assert cut.startswith("1 example cut to 40 tokens") and cut.endswith("line 2")
    assert dropped.startswith("1 example left out") and dropped.endswith("line 3")
    with pytest.raises(IRError, match="line 1 and all other examples are longer than 40 tokens"):
        ovtorch.evaluate(model, jsonl(data, rows[2:3]), max_length=40)


def test_checkpointing_small_batches_and_resuming_change_no_result(tmp_path, monkeypatch):
    data, model = samples.chats(tmp_path / "chats.jsonl", 80), models.model("llama-int4")
    few = samples.chats(tmp_path / "few.jsonl", 2)
    plain = ovtorch.finetune(model, data, few, epochs=1, **QUIET)
    monkeypatch.setattr(memory, "_ON_THE_CPU", 0)
    monkeypatch.setattr("ovtorch.train.feeding.texts._TOKENS_AT_ONCE", 200)
    options = {"epochs": 1, "checkpoint_dir": tmp_path / "run", **QUIET}
    lean = ovtorch.finetune(model, data, few, **options)
    assert "memory" in lean.choices and "2 batches in a step" in lean.choices["batch size"]
    assert lean.history[0] == pytest.approx(plain.history[0], rel=1e-3) and not lean.model.is_activation_checkpointing
    resumed = ovtorch.finetune(model, data, few, resume=True, **options)
    torch.testing.assert_close(resumed.model.state_dict(), lean.model.state_dict())
    data.write_text(data.read_text().replace("Question 1?", "Question 2?"))
    with pytest.raises(IRError, match="other training data"):
        ovtorch.finetune(model, data, few, resume=True, **options)


def test_who_gets_adapters(tmp_path, monkeypatch):
    assert [adapters.lora_rank(models.model(name), None) for name in ("llama", "llama-int4")] == [0, 8]
    monkeypatch.setattr(adapters, "_LARGE", 1_000_000)
    assert [adapters.lora_rank(models.model("llama"), asked) for asked in (None, 0, 4)] == [8, 0, 4]
    data = samples.chats(tmp_path / "chats.jsonl", 3)
    own = get_peft_model(models.model("llama-int4"), LoraConfig(r=2, target_modules=["q_proj"], task_type="CAUSAL_LM"))
    result = ovtorch.finetune(own, data, data, epochs=1, **QUIET)
    assert sum(map(is_tuner, result.model.modules())) == 2 and result.best_epoch == 1
    assert "text" in next(ovtorch.predict(result.model, chat("Hi")["messages"], max_new_tokens=1))
    with pytest.raises(IRError, match="quantized='trainable'"):
        ovtorch.finetune(models.model("llama-int4"), data, lora=0, **QUIET)
    assert "LoRA" not in ovtorch.finetune(optimum.folder("llama-int4"), data, data, lora=0, epochs=1, **QUIET).choices


@pytest.mark.parametrize("name", ["digits.xml", "digits_int8.xml"])
def test_adapters_on_a_single_ir(name, tmp_path):
    images, classes = digits(64)
    result = ovtorch.finetune(MODELS / name, (images, (classes + 1) % 10), lora=2, epochs=4, lr=0.01, **QUIET)
    assert (
        any(map(is_tuner, result.model.modules()))
        and result.history[-1]["train_loss"] < result.history[0]["train_loss"]
    )
    ovtorch.save(result.model, tmp_path / "tuned.xml", precision="f32")
    torch.testing.assert_close(ovtorch.load(tmp_path / "tuned.xml")(images), result.model(images), rtol=0.02, atol=0.2)


def test_missing_parts_are_named(tmp_path, monkeypatch):
    data, folder = samples.chats(tmp_path / "chats.jsonl"), samples.edited_copy("llama", tmp_path / "model")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(IRError, match="has no tokenizer"):
        ovtorch.evaluate(folder, data)
    monkeypatch.setattr(adapters, "find_spec", lambda name: None)
    with pytest.raises(IRError, match="pip install peft"):
        ovtorch.finetune(models.model("llama-int4"), data, **QUIET)


def test_a_classifier_that_cannot_pad_gets_one_text_at_a_time(tmp_path):
    model, data = (
        models.model("bert-classifier"),
        table(tmp_path / "t.csv", [("text", "label"), ("a", "1.0"), ("b c", 2)]),
    )
    expected = ovtorch.evaluate(model, data)
    model.config.pad_token_id = None
    assert ovtorch.evaluate(model, data) == pytest.approx(expected)
    with pytest.raises(IRError, match="batch size of 1"):
        ovtorch.finetune(model, data, data, batch_size=2, **QUIET)


def test_info_names_the_task(capsys):
    tasks = dict.fromkeys(["llama-int4", "llama-no-cache"], "text-generation") | {"t5": "text-to-text"}
    tasks |= {"whisper": "speech-recognition", "bert-classifier": "text-classification", "vit": "classification"}
    assert {name: run_json(capsys, "info", optimum.folder(name))["task"] for name in tasks} == tasks


def test_images_and_arrays_still_go_to_the_one_ir(tmp_path, capsys):
    ids = np.random.default_rng(0).integers(10, 99, (6, 5))
    np.savez(tmp_path / "d.npz", input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0, y=ids[:, 0] % 3)
    for command in ("eval", "predict"):
        assert (
            run_json(capsys, command, optimum.folder("bert-classifier"), tmp_path / "d.npz")["task"] == "classification"
        )
    tuned = ovtorch.finetune(models.model("vit"), class_folders(tmp_path / "images", "ab", 3), epochs=1, **QUIET).model
    assert tuned.config.id2label == {0: "a", 1: "b"}
    assert next(ovtorch.predict(tuned, tmp_path / "images"))["label"] in "ab"


@pytest.mark.parametrize(
    ("name", "options", "problem"),
    [
        ("llama", ("-o", "tuned.xml"), "must be a folder's name"),
        ("llama", ("--precision", "int8"), "--weight-format int8"),
        ("llama", ("--task", "text-to-text"), "is for text-generation"),
        ("llama", ("--size", "224"), "--size doesn't apply"),
        ("llama", ("--max-length", "99999"), "2048 tokens at most"),
        ("bert-tagger", (), "is for token-classification"),
    ],
)
def test_refusals(name, options, problem, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = samples.chats(tmp_path / "chats.jsonl")
    code, _, err = run_command(capsys, "finetune", optimum.folder(name), data, "-o", "tuned", *options)
    assert code == 2 and problem in err and not list(tmp_path.rglob("*.xml"))


def test_tokens_are_not_trained_on_unshifted():
    ids = torch.randint(100, (4, 5))
    with pytest.raises(IRError, match="Trainer"):
        ovtorch.finetune(models.model("llama"), {"input_ids": ids, "labels": ids}, **QUIET)


def test_a_folders_code_is_not_run(tmp_path):
    custom = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    folder = samples.edited_copy("llama", tmp_path / "model", tokenizer_config=custom)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with contextlib.suppress(IRError):
        list(ovtorch.predict(folder, "Hi", max_new_tokens=1))
    assert not (tmp_path / "ran").exists()


def test_a_save_that_loses_the_training_is_not_called_good(tmp_path, capsys, monkeypatch):
    source = optimum.folder("llama")
    monkeypatch.setattr(workflow, "save_somewhere", lambda _, to, how: shutil.copytree(source, to, dirs_exist_ok=True))
    data = samples.chats(tmp_path / "chats.jsonl")
    code, out, _ = run_command(capsys, "finetune", source, data, "-o", tmp_path / "out", "--lr", 0.03, "--epochs", 2)
    assert code == 1 and "Saving has changed the model" in out
