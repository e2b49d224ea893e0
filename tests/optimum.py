"""Tiny random models exported by the real `optimum-cli`, and a way to run Optimum and OpenVINO GenAI. For slow tests.

Both pin other versions of transformers and OpenVINO, so they live in the environment that OVTORCH_OPTIMUM names.
`scripts/make_optimum_env` makes one, and `python -m tests.optimum` fills the cache.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pytest
from filelock import FileLock

from tests.conversion import CACHE

EXPORTER = Path(__file__).with_name("optimum_exporter.py")
PINS = Path(__file__).parents[1] / "scripts" / "optimum-requirements.txt"
# The runtime's settings under which it rounds neither activations nor its cache.
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}


@dataclass(frozen=True)
class Recipe:
    model_class: str  # in transformers
    config: dict
    processor: str  # the repository with its tokenizer or processor
    task: str
    options: tuple = ()  # of optimum-cli


_CHAT, _BERT = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-bert/bert-base-uncased"
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_CHAT_TOKENS = {"vocab_size": 49152, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
_DECODER = _SIZES | _CHAT_TOKENS | {"num_key_value_heads": 2}
_STACKS = {"d_model": 32} | {
    f"{part}_{size}": value
    for part in ("encoder", "decoder")
    for size, value in {"layers": 2, "attention_heads": 4, "ffn_dim": 64}.items()
}
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
_GENERATE, _TRANSLATE = "text-generation-with-past", "text2text-generation-with-past"
_INT4, _INT8 = ("--weight-format", "int4", "--group-size", "16"), ("--weight-format", "int8")
_BARE = ("--disable-convert-tokenizer",)
_STATELESS = ("--disable-stateful", *_BARE)


def _labels(*names):
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}


_llama = Recipe("LlamaForCausalLM", _DECODER | {"tie_word_embeddings": True}, _CHAT, _GENERATE)
_t5 = Recipe("T5ForConditionalGeneration", _T5, "google/flan-t5-small", _TRANSLATE)
_whisper = Recipe(
    "WhisperForConditionalGeneration",
    _STACKS | {"pad_token_id": 50257, "bos_token_id": 50257, "eos_token_id": 50257, "decoder_start_token_id": 50258},
    "openai/whisper-tiny",
    "automatic-speech-recognition-with-past",
)
_classifier = Recipe(
    "BertForSequenceClassification", _SIZES | _labels("bad", "fair", "good"), _BERT, "text-classification"
)
_embedder = Recipe("BertModel", _SIZES, _BERT, "feature-extraction", ("--library", "transformers"))
_ANIMALS = _labels("cat", "dog", "bird")
_vit = Recipe(
    "ViTForImageClassification",
    _SIZES | _ANIMALS | {"patch_size": 56},
    "google/vit-base-patch16-224",
    "image-classification",
)

RECIPES = {
    "llama": _llama,
    "llama-int4": replace(_llama, options=_INT4),
    "llama-stateless": replace(_llama, options=_STATELESS),
    "llama-no-cache": replace(_llama, task="text-generation", options=_STATELESS),
    "qwen2": Recipe("Qwen2ForCausalLM", _DECODER, _CHAT, _GENERATE, ("--weight-format", "fp16")),
    "gpt2": Recipe("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 2, "n_head": 4} | _CHAT_TOKENS, _CHAT, _GENERATE),
    "bloom": Recipe(
        "BloomForCausalLM", {"hidden_size": 32, "n_layer": 2, "n_head": 4} | _CHAT_TOKENS, _CHAT, _GENERATE
    ),
    "gemma2": Recipe(
        "Gemma2ForCausalLM",
        _DECODER | {"head_dim": 8, "sliding_window": 4, "final_logit_softcapping": 2.0},
        _CHAT,
        _GENERATE,
        _BARE,
    ),
    "mixtral": Recipe("MixtralForCausalLM", _DECODER | {"num_local_experts": 4}, _CHAT, _GENERATE, _BARE),
    "t5": _t5,
    "t5-int8": replace(_t5, options=_INT8),
    "t5-stateless": replace(_t5, options=_STATELESS),
    "bart": Recipe("BartForConditionalGeneration", _STACKS, "facebook/bart-large-cnn", _TRANSLATE),
    "whisper": _whisper,
    "whisper-stateless": replace(_whisper, options=_STATELESS),
    "bert-classifier": _classifier,
    "bert-classifier-int8": replace(_classifier, options=_INT8),
    "bert-tagger": Recipe(
        "BertForTokenClassification", _SIZES | _labels("O", "B-PER", "I-PER"), _BERT, "token-classification"
    ),
    "bert-embedder": _embedder,
    "sentence-embedder": replace(_embedder, options=("--library", "sentence_transformers")),
    "bert-filler": Recipe("BertForMaskedLM", _SIZES, _BERT, "fill-mask", _BARE),
    "bert-answerer": Recipe("BertForQuestionAnswering", _SIZES, _BERT, "question-answering", _BARE),
    "vit": _vit,
    "resnet": replace(
        _vit,
        model_class="ResNetForImageClassification",
        config={"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"} | _ANIMALS,
    ),
    "convnext": replace(
        _vit,
        model_class="ConvNextForImageClassification",
        config={"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]} | _ANIMALS,
    ),
}


def folder(name):
    """What `optimum-cli export openvino` wrote. It is shared: don't write to it."""
    return _exported(name) / "openvino"


def checkpoint(name):
    """The transformers checkpoint that `folder(name)` was exported from."""
    return _exported(name) / "checkpoint"


def run(script, *arguments):
    """Run Python source where Optimum and GenAI are installed. Returns what it assigns to `result`, through JSON."""
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "result.json")
        ending = f"import json, pathlib; pathlib.Path({str(answer)!r}).write_text(json.dumps(result))"
        _python("-c", f"result = None\n{textwrap.dedent(script)}\n{ending}", *arguments)
        return json.loads(answer.read_text())


def _python(*arguments):
    if not (environment := os.environ.get("OVTORCH_OPTIMUM")):
        pytest.skip("OVTORCH_OPTIMUM does not name an environment with Optimum; scripts/make_optimum_env makes one")
    command = [Path(environment, "bin", "python"), "-I", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-6000:]


def _place(name):
    digest = hashlib.sha256(repr((RECIPES[name], PINS.read_text(), EXPORTER.read_text())).encode()).hexdigest()[:12]
    return CACHE / f"optimum-{name}-{digest}"


def _exported(name):
    """All that are missing are made at once, since importing Optimum takes longer than an export."""
    if not _place(name).exists():
        CACHE.mkdir(exist_ok=True)
        with FileLock(CACHE / "optimum.lock"):
            if missing := {str(_place(n)): asdict(recipe) for n, recipe in RECIPES.items() if not _place(n).exists()}:
                _python(EXPORTER, json.dumps(missing))
    return _place(name)


if __name__ == "__main__":
    for _name in sys.argv[1:] or RECIPES:
        print(folder(_name))
