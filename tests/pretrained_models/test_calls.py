"""A model from a folder against the checkpoint that the folder was exported from."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import ovtorch
from ovtorch import IRError
from ovtorch.pretrained import loss
from tests import optimum
from tests.pretrained_models import samples
from tests.pretrained_models.samples import CAUSAL, GENERATIVE, HEADS, SEQ2SEQ, WHISPER, assert_close

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", [*GENERATIVE, *HEADS])
def test_loss_logits_and_gradients_are_the_originals(name):
    model, original, batch = samples.model(name), samples.original(name), samples.labelled(name)
    ours, theirs = model(**batch), original(**batch)
    assert isinstance(model, transformers.PreTrainedModel)
    assert type(model).__name__ == type(original).__name__
    assert_close(ours.loss, theirs.loss)
    real = batch["labels"] != -100
    assert_close(ours.logits[real], theirs.logits[real])
    ours.loss.backward()
    theirs.loss.backward()
    table = model.get_input_embeddings() if name != "vit" else model.classifier
    expected = original.get_input_embeddings() if name != "vit" else original.classifier
    assert_close(table.weight.grad, expected.weight.grad)  # the sum over all that are tied to it


@pytest.mark.parametrize("name", [*GENERATIVE, "bert-classifier", "bert-tagger", "bert-embedder", "sentence-embedder"])
def test_keys_are_the_originals(name):
    ours, theirs = set(samples.model(name).state_dict()), set(samples.original(name).state_dict())
    assert ours <= theirs
    folded = ("shared.weight", "lm_head.weight", "final_logits_bias", "encoder.embed_positions.weight")
    assert [key for key in theirs - ours if not key.endswith(folded) and "pooler" not in key] == []


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("name", GENERATIVE)
def test_generate_gives_the_originals_tokens(name, beams):
    batch = samples.inputs(name, "left" if name in CAUSAL else "right")
    options = {"max_new_tokens": 6, "num_beams": beams, "return_dict_in_generate": True, "output_logits": True}
    ours, theirs = (each.generate(**batch, **options) for each in (samples.model(name), samples.original(name)))
    assert torch.equal(ours.sequences, theirs.sequences)
    assert_close(ours.logits, theirs.logits)


@pytest.mark.parametrize("options", [{"do_sample": True, "num_return_sequences": 2}, {"use_cache": False}])
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_other_ways_to_generate(name, options):
    answers = []
    for model in (samples.model(name), samples.original(name)):
        torch.manual_seed(0)
        answers.append(model.generate(**samples.inputs(name, "left"), max_new_tokens=5, **options))
    assert torch.equal(*answers)


def test_a_draft_model_assists():
    ids = samples.inputs("llama")["input_ids"][:1]
    model = samples.model("llama")
    assisted = model.generate(ids, assistant_model=samples.model("llama-int4"), max_new_tokens=8)
    assert torch.equal(assisted, model.generate(ids, max_new_tokens=8))


def test_threads_stream_their_own_answers():
    model, tokenizer = samples.model("llama"), transformers.AutoTokenizer.from_pretrained(optimum.folder("llama"))

    def streamed(text):
        streamer = transformers.TextIteratorStreamer(tokenizer)
        model.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=12, streamer=streamer)
        return "".join(streamer)

    texts = ["One", "Two little birds", "Three of them came to town"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(streamed, texts)) == [streamed(text) for text in texts]


@pytest.mark.parametrize("options", [{"language": "de", "task": "translate"}, {"return_timestamps": True}])
def test_whisper_takes_languages_and_timestamps(options):
    batch = samples.inputs("whisper") | {"max_new_tokens": 6}
    ours, theirs = (
        each.generate(**batch, **options) for each in (samples.model("whisper"), samples.original("whisper"))
    )
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("name", [*SEQ2SEQ, *WHISPER])
def test_a_step_does_not_project_the_encoders_output_again(name):
    counts = []
    for model in (samples.model(name), samples.original(name)):
        batch = samples.inputs(name) | {"decoder_input_ids": torch.ones(2, 1, dtype=torch.long)}
        first = model(**batch, use_cache=True)
        with FlopCounterMode(display=False) as counter:
            model(**batch, cache=first.cache, encoder_outputs=(first.encoder_last_hidden_state,))
        counts.append(sum(n for op, n in counter.get_flop_counts()["Global"].items() if "bmm" not in str(op)))
    assert counts[0] <= counts[1] + 4 * 2 * 2 * 32 * 32  # one position through each of four layers


@pytest.mark.parametrize("name", ["llama", "llama-stateless"])
def test_only_a_cache_that_is_passed_carries_over(name):
    model, ids = samples.model(name), samples.inputs(name)["input_ids"]
    whole = model(ids).logits
    cache = model(ids[:, :4]).cache
    assert torch.equal(model(ids).logits, whole)
    assert_close(model(ids[:, 4:], cache=cache).logits, whole[:, 4:])
    assert cache.get_seq_length() == 7
    assert model.train()(ids).cache is None


@pytest.mark.parametrize("name", ["llama", "gpt2", "t5", "bert-classifier"])
def test_embeddings_stand_in_for_ids(name):
    model, batch = samples.model(name), samples.labelled(name)
    expected = model(**batch).logits
    assert torch.equal(
        model(inputs_embeds=model.get_input_embeddings()(batch.pop("input_ids")), **batch).logits, expected
    )


def test_packed_texts_do_not_see_each_other():
    model, ids = samples.model("llama"), samples.inputs("llama")["input_ids"][:1]
    packed = model(ids, position_ids=torch.tensor([[0, 1, 2, 0, 1, 2, 3]])).logits
    assert_close(packed, torch.cat([model(ids[:, :3]).logits, model(ids[:, 3:]).logits], 1))


@pytest.mark.parametrize("name", ["llama", "t5", "whisper-stateless"])
def test_the_decoder_is_the_originals(name):
    ours, theirs = (each.get_decoder().state_dict() for each in (samples.model(name), samples.original(name)))
    assert ours.keys() == theirs.keys()


def test_question_answering():
    batch = samples.inputs("bert-answerer") | {
        "start_positions": torch.tensor([1, 2]),
        "end_positions": torch.tensor([5, 3]),
    }
    assert_close(dict(samples.model("bert-answerer")(**batch)), dict(samples.original("bert-answerer")(**batch)))


def test_embedders():
    batch = samples.inputs("bert-embedder")
    expected = samples.original("bert-embedder")(**batch).last_hidden_state
    assert_close(samples.model("bert-embedder")(**batch).last_hidden_state, expected)
    pooled = samples.model("sentence-embedder")(**batch)
    assert_close(pooled.last_hidden_state, expected)
    assert_close(pooled.sentence_embedding[1], expected[1, :4].mean(0))


@pytest.mark.parametrize("name", ["llama", "llama-int4", "t5-stateless", "bart"])
def test_the_loss_alone_comes_in_chunks(name, monkeypatch):
    model, batch = samples.model(name), samples.labelled(name)
    parameters = list(model.parameters())
    expected = model(**batch).loss
    monkeypatch.setattr(loss, "LOGITS_AT_ONCE", 2 * model.config.vocab_size)
    lengths = []
    model.get_output_embeddings().register_forward_hook(lambda _, args, logits: lengths.append(logits[..., 0].numel()))
    chunked = model(**batch, skip_logits=True)
    assert chunked.logits is None
    assert max(lengths) == 2
    assert_close(chunked.loss, expected)
    assert_close(torch.autograd.grad(chunked.loss, parameters), torch.autograd.grad(expected, parameters))


@pytest.mark.parametrize("skip_logits", [False, True])
def test_a_batch_without_targets_has_no_loss(skip_logits):
    batch = samples.inputs("llama") | {"labels": torch.full((2, 7), -100)}
    result = samples.model("llama")(**batch, skip_logits=skip_logits).loss
    result.backward()
    assert result == 0


@pytest.mark.parametrize("name", ["llama", "t5", "whisper", "bert-classifier", "vit"])
def test_checkpointing_keeps_less_and_gives_the_same_gradients(name):
    def step(model):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            result = model(**samples.labelled(name)).loss
        return len(kept), torch.autograd.grad(result, list(model.parameters()))

    model = samples.model(name).train()
    count, expected = step(model)
    model.activation_checkpointing_enable()
    fewer, gradients = step(model)
    assert fewer < count * 0.6
    assert_close(gradients, expected)
    model.activation_checkpointing_disable()
    assert step(model)[0] == count


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("name", ["llama-int4", "t5", "whisper-stateless"])
def test_a_copy_trains_by_itself(name, duplicate):
    model, batch = samples.model(name), samples.labelled(name)
    twin, before = duplicate(model), model(**batch).loss
    assert type(twin) is type(model)
    assert len(list(twin.parameters())) == len(list(model.parameters()))
    losses = samples.train(twin, batch)
    assert losses[-1] < losses[0] == before == model(**batch).loss


@pytest.mark.parametrize("name", ["llama", "t5", "whisper-stateless"])
def test_a_cast_reaches_every_ir(name):
    model, batch = samples.model(name), samples.labelled(name)
    expected = model(**batch).loss
    assert model.to(torch.bfloat16).dtype == model(**batch).logits.dtype == torch.bfloat16
    assert_close(model(**batch).loss, expected, atol=0.05)
    assert len(model.generate(**samples.inputs(name), max_new_tokens=3)) == 2


IDS = torch.ones(1, 3, dtype=torch.long)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("llama", lambda model: model(IDS * 50_000), "token 50000"),
        ("llama", lambda model: model(IDS[0]), r"\[batch, length\]"),
        ("llama", lambda model: model(IDS, IDS[:, :2]), "must cover"),
        ("llama", lambda model: model(IDS, labels=IDS[:, :2]), "labels must"),
        ("llama", lambda model: model(IDS, output_hidden_states=True), "output_hidden_states"),
        ("llama", lambda model: model.generate(IDS, cache_implementation="static", max_new_tokens=2), "DynamicCache"),
        ("llama", lambda model: model.resize_token_embeddings(50_000), "--format transformers"),
        ("gpt2", lambda model: model(IDS.repeat(1, 400)), "1024 tokens at most"),
        ("t5", lambda model: model(IDS), "decoder_input_ids or labels"),
        ("t5", lambda model: model(IDS, None, IDS, torch.tensor([[0, 1, 1]])), "on the right"),
        ("t5", lambda model: setattr(model, "encoder", torch.nn.Identity()), "as a whole"),
        ("llama", lambda model: ovtorch.replace_head(model, 3), "no classes"),
        ("sentence-embedder", lambda model: model(IDS, token_type_ids=IDS), "no pairs"),
        ("whisper", lambda model: model.generate(torch.ones(1, 80, 3000), return_token_timestamps=True), "times words"),
    ],
)
def test_what_an_ir_cannot_do_is_refused(name, call, message):
    with pytest.raises(IRError, match=message):
        call(samples.model(name))
