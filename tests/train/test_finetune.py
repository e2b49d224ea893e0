import random
from functools import partial

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import ovtorch
from ovtorch import IRError
from ovtorch.train.loop import schedule
from tests.graphs import named, parameter, write
from tests.oracle import run_runtime
from tests.train import samples
from tests.train.samples import DIGITS, MODELS, digits

finetune = partial(ovtorch.finetune, progress=False)


@pytest.fixture(scope="module")
def model():
    return ovtorch.load(DIGITS)


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["digits", "digits_int8"])
def test_the_saved_file_has_learned(name, tmp_path):
    x, y = digits()
    result = finetune(ovtorch.load(MODELS / f"{name}.xml"), (x[:480], y[:480]), (x[480:], y[480:]), epochs=5)
    ovtorch.save(result.model, tmp_path / "tuned.xml")
    accuracy = (run_runtime(tmp_path / "tuned.xml", [x[480:]])[0].argmax(1) == y[480:].numpy()).mean()
    assert result.baseline["val_accuracy"] < 0.6 < 0.9 < accuracy
    assert accuracy == pytest.approx(result.history[result.best_epoch - 1]["val_accuracy"], abs=0.02)
    assert (tmp_path / "tuned.bin").stat().st_size < 1.15 * (MODELS / f"{name}.bin").stat().st_size
    assert ("quantization" in result.choices, "BatchNorm" in result.choices) == ("int8" in name, "int8" not in name)


def test_the_callers_model_and_generators_are_left_alone(model):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = states()
    with torch.no_grad():
        result = finetune(model, digits(32), epochs=1, batchnorm=False)
    assert states() == before
    assert_same_weights(model, ovtorch.load(DIGITS))
    assert not torch.equal(result.model.classifier.weight, model.classifier.weight)
    assert not result.model.training
    assert all(parameter.grad is None for parameter in result.model.parameters())


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: (x.numpy(), y.numpy().astype(np.uint8)),
        lambda x, y: [x, y[:, None].float()],
        lambda x, y: ({"image": x}, y),
        lambda x, y: ((x,), {"logits": y}),
        lambda x, y: {"image": x, "labels": y},
        lambda x, y: TensorDataset(x, y),
        lambda x, y: [{"image": image, "label": int(label)} for image, label in zip(x, y, strict=True)],
        lambda x, y: DataLoader(TensorDataset(x, y), 32, shuffle=True),
    ],
)
def test_all_forms_of_data_train_alike(model, form):
    assert_same_weights(finetune(model, form(*digits(64)), epochs=1).model, finetune(model, digits(64), epochs=1).model)


def test_the_seed_decides_the_run(model):
    first, again, other = (finetune(model, digits(64), epochs=1, seed=seed).history for seed in (1, 1, 2))
    assert first == again != other


def test_accumulation_equals_one_large_batch(model):
    train = partial(finetune, model, digits(44), epochs=2, batchnorm=False)
    assert_same_weights(train(batch_size=8, gradient_accumulation_steps=4).model, train(batch_size=32).model, 2e-5)


def test_steps_are_those_of_adamw_with_clipping_and_the_schedule():
    torch.manual_seed(0)
    plain, x, y = nn.Linear(4, 2), torch.randn(8, 4), 9 * torch.randn(8, 2)
    result = finetune(plain, (x, y), epochs=12, lr=0.1, weight_decay=0.5)
    optimizer = torch.optim.AdamW(
        [{"params": plain.weight}, {"params": plain.bias, "weight_decay": 0}], weight_decay=0.5
    )
    for step in range(12):
        optimizer.zero_grad()
        F.mse_loss(plain(x), y).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 1)
        for group in optimizer.param_groups:
            group["lr"] = 0.1 * schedule(step, 12)
        optimizer.step()
    assert_same_weights(result.model, plain, 1e-5)


def test_the_schedule_warms_up_and_decays():
    shares = [schedule(step, 100) for step in range(100)]
    assert (shares[0], shares[9], schedule(0, 1)) == (0.1, 1, 1)
    assert shares[9:] == sorted(shares[9:], reverse=True)
    assert 0 < shares[-1] < 0.001


def test_frozen_layers_stay(model):
    tuned = finetune(model, digits(64), epochs=1, freeze=["*", "!block3", "!classifier.bias"]).model.state_dict()
    changed = {name for name, old in model.state_dict().items() if not torch.equal(old, tuned[name])}
    assert changed == {"block3.conv.weight", "block3.conv.bias", "classifier.bias"}


def test_the_best_epoch_is_kept_and_patience_stops(model):
    x, y = digits(96)
    scores = iter([0, 1, 3, 2, 1])
    result = finetune(model, (x, y), (x, y), epochs=20, batch_size=96, patience=2, metric=lambda *_: next(scores))
    assert (result.stopped, result.best_epoch, len(result.history)) == ("early", 2, 4)
    assert F.cross_entropy(result.model(x), y).item() == pytest.approx(result.history[1]["val_loss"], rel=1e-5)


def test_training_that_only_harms_gives_the_starting_weights_back(model):
    x, y = digits(96)
    result = finetune(model, (x, (y + 1) % 10), (x, y), epochs=2, lr=1e-2, batchnorm=False)
    assert result.best_epoch == 0
    assert_same_weights(result.model, model)


def test_a_metric_of_torchmetrics_picks_the_epoch(model):
    from torchmetrics.classification import MulticlassHingeLoss

    (x, y), hinge = digits(96), MulticlassHingeLoss(10)
    result = finetune(model, (x, y), (x, y), epochs=3, metric=hinge)
    assert hinge(result.model(x), y).item() == pytest.approx(min(each["val_metric"] for each in result.history))


def test_collate_fn_makes_the_batches():
    def pad(examples):
        tokens, tags = zip(*examples, strict=True)
        return pad_sequence(tokens, True), pad_sequence(tags, True, -100)

    torch.manual_seed(0)
    tagger, data = nn.Embedding(5, 3), [(torch.arange(n) % 5, torch.arange(n) % 3) for n in (2, 9, 4, 1, 7)]
    result = finetune(tagger, data, data, epochs=1, batch_size=2, collate_fn=pad)
    tokens, tags = (torch.cat(side) for side in zip(*data, strict=True))
    assert result.baseline["val_loss"] == pytest.approx(F.cross_entropy(tagger(tokens), tags).item())


def test_a_wrapper_changes_nothing(tmp_path):
    model = ovtorch.load(samples.classifier(tmp_path, ending=lambda y: ops.softmax(y, 1), batch=1))
    bare, wrapped = (finetune(each, colors(), colors(), epochs=2) for each in (model, nn.Sequential(model)))
    assert (bare.history, bare.choices) == (wrapped.history, wrapped.choices)


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float32)])
def test_a_cpu_computes_in_bf16_but_not_fp16_and_keeps_32_bits(precision, dtype):
    layer, seen = nn.Linear(4, 1), set()
    layer.register_forward_hook(lambda module, args, output: seen.add(output.dtype) if module.training else None)
    x = torch.linspace(-1, 1, 64).view(16, 4)
    result = finetune(layer, (x, x.sum(1)), epochs=30, lr=0.1, mixed_precision=precision, device="cpu")
    assert (seen, result.model.weight.dtype) == ({dtype}, torch.float32)
    assert result.history[-1]["train_loss"] < result.history[0]["train_loss"] / 4


def test_a_half_model_trains_in_float32():
    result = finetune(ovtorch.load(DIGITS, dtype=torch.float16), digits(32), epochs=3)
    assert result.history[-1]["train_loss"] < result.history[0]["train_loss"]
    assert "float32" in result.choices["weights"]


def test_a_last_batch_of_one_row_passes_batchnorm():
    network = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    result = finetune(network, (torch.randn(9, 2), torch.randn(9)), batch_size=8, epochs=2)
    assert result.model[1].num_batches_tracked == 2


def test_a_baked_batch_is_freed(tmp_path):
    result = finetune(ovtorch.load(samples.classifier(tmp_path, batch=1)), colors(), epochs=1)
    assert result.choices["batch"] == "freed from the file's size of 1"
    assert result.model(colors()[0]).shape == (48, 3)
    ovtorch.save(result.model, tmp_path / "tuned.xml")
    assert ovtorch.load(tmp_path / "tuned.xml").inputs[0].shape == (1, 3, 8, 8)


def test_a_model_that_mixes_rows_runs_them_one_by_one(tmp_path):
    x = parameter([1, 3, 8, 8])
    centered = ops.subtract(x, ops.reduce_mean(x, [0, 1, 2, 3], True))
    model = ovtorch.load(write(tmp_path, samples.head(samples.features(centered), 3), [x]))
    images, classes = colors(6)
    result = finetune(model, (images, classes), (images, classes), epochs=1)
    alone = F.cross_entropy(torch.cat([model(image[None]) for image in images]), classes)
    assert result.baseline["val_loss"] == pytest.approx(alone.item(), rel=1e-5)


def colors(count=48):
    classes = torch.arange(count) % 3
    noise = torch.rand(count, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    return F.one_hot(classes).float()[..., None, None] + noise / 4, classes


def spelled_out_softmax(y):
    exp = ops.exp(y)
    return ops.divide(exp, ops.reduce_sum(exp, [1], True))


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("ending", [lambda y: ops.softmax(y, 1), spelled_out_softmax, ops.sigmoid])
def test_training_is_on_the_logits(ending, loss, tmp_path):
    plain = finetune(ovtorch.load(samples.classifier(tmp_path)), colors(), epochs=2)
    result = finetune(ovtorch.load(samples.classifier(tmp_path, ending=ending)), colors(), epochs=2, loss=loss)
    assert result.history[-1] == pytest.approx(plain.history[-1], rel=1e-4)
    assert "on the logits" in result.choices["loss"]
    ovtorch.save(result.model, tmp_path / "tuned.xml")
    for scores in (result.model(colors()[0]), run_runtime(tmp_path / "tuned.xml", colors()[:1])[0]):
        assert 0 < scores.min() < scores.max() < 1


def test_another_loss_gets_the_models_own_outputs(tmp_path):
    model = ovtorch.load(samples.classifier(tmp_path, ending=ops.sigmoid))
    images, target = colors()[0], torch.zeros(48, 3)
    result = finetune(model, (images, target), (images, target), loss=F.l1_loss, epochs=1)
    assert result.baseline == {"val_loss": pytest.approx(model(images).mean().item())}


def test_each_output_has_its_own_loss(tmp_path):
    x = parameter([-1, 3, 8, 8])
    shared = samples.features(x)
    kind, size = ops.softmax(samples.head(shared, 3, "a"), 1), samples.head(shared, 1, "b")
    model = ovtorch.load(write(tmp_path, [samples.output(kind, "kind"), samples.output(size, "size")], [x]))
    images, classes = colors()
    data = images, {"kind": classes, "size": classes / 3}
    result = finetune(model, data, data, epochs=10, lr=0.03)
    assert result.history[-1]["val_accuracy/kind"] == 1
    assert result.history[-1]["val_mean_absolute_error/size"] < result.baseline["val_mean_absolute_error/size"] / 2
    with pytest.raises(IRError, match=r"outputs \['kind', 'size'\].*mapping by output name"):
        finetune(model, (images, classes))


def best_class(y):
    return ops.convert(named(ops.topk(samples.output(y, "scores"), 1, 1, "max", "value"), "best").output(1), "i64")


def test_a_file_that_ends_in_argmax_trains_below_it_and_is_saved_whole(tmp_path):
    images, classes = colors()
    result = finetune(ovtorch.load(samples.classifier(tmp_path, ending=best_class)), colors(), epochs=20, lr=0.03)
    ovtorch.save(result.model, tmp_path / "tuned.xml")
    assert run_runtime(tmp_path / "tuned.xml", [images])[0].ravel().tolist() == classes.tolist()


def test_a_loss_without_gradient_names_the_layer_and_the_cut(tmp_path):
    model = ovtorch.load(samples.classifier(tmp_path, ending=best_class))
    with pytest.raises(IRError, match=r"layer 'best' \(TopK\) stops it.*outputs=\['scores'\]"):
        finetune(model, colors(), loss=lambda classes, _: classes.float().mean())


def test_a_detector_says_where_to_cut():
    with pytest.raises(IRError, match=r"\(DetectionOutput\) stops it.*outputs=\['.+', '.+'\]"):
        finetune(ovtorch.load(MODELS / "ssd.xml"), (torch.rand(2, 3, 32, 32), torch.zeros(2, 4)))


def test_a_packed_model_with_nothing_to_train_says_how_to_load_it():
    wrapper = nn.Sequential(ovtorch.load(MODELS / "digits_int8.xml").requires_grad_(False))
    with pytest.raises(IRError, match=r"nothing to train.*quantized='trainable'"):
        finetune(wrapper, digits(8))


class Endless(IterableDataset):
    def __iter__(self):
        return zip(*digits(8), strict=True)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (digits(8)[0], {}, "cannot train on a Tensor"),
        (TensorDataset(digits(8)[0]), {}, "no targets"),
        (Endless(), {}, "no length"),
        (digits(0), {}, "empty"),
        ((digits(8)[0], digits(7)[1]), {}, r"\[8, 7\] rows"),
        ((digits(2)[0], np.array(["a", "b"])), {}, "class names into ids"),
        ((digits(2)[0], torch.tensor([3, 10])), {}, "the class 10.*replace_head"),
        ((digits(2)[0], torch.rand(2, 4)), {}, r"\[2, 4\] don't fit an output of shape \[2, 10\]"),
        (digits(8), {"freeze": "block9"}, "Did you mean 'block"),
        (digits(8), {"freeze": "*"}, "nothing to train"),
        (digits(8), {"epochs": 0}, "epochs must be a whole number from 1"),
        (digits(8), {"lr": float("nan")}, "lr must be a number"),
        (digits(8), {"patience": 2}, "Pass val_data"),
        (digits(8), {"resume": True}, "nothing to resume"),
        (digits(8), {"loss": "mse"}, "takes a function"),
        (digits(8), {"loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        (digits(8), {"device": "abacus"}, "no device 'abacus'"),
    ],
)
def test_bad_input_is_named(model, data, options, message):
    with pytest.raises(IRError, match=message):
        finetune(model, data, **options)
