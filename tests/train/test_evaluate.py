import copy

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from sklearn import metrics
from torch import nn

import ovtorch
from tests.graphs import parameter, write
from tests.train.samples import (
    COLORS,
    DIGITS,
    MODELS,
    class_folders,
    classifier,
    colors_network,
    digits,
    picture,
    segmenter,
)

ENDINGS = {
    "logits": None,
    "Softmax": lambda y: ops.softmax(y, 1),
    "Sigmoid": ops.sigmoid,
    "ArgMax": lambda y: ops.topk(y, 1, 1, "max", "value").output(1),
}


def noise(count, *shape, seed=0):
    return torch.rand(count, *shape, generator=torch.Generator().manual_seed(seed))


def outputs(path, x):
    return ovtorch.load(path)(x).detach()


def test_classification_is_scored_as_scikit_learn_does():
    x, y = digits()
    probabilities = outputs(DIGITS, x).double().softmax(1)
    said, scores = probabilities.argmax(1), ovtorch.evaluate(DIGITS, (x, y))
    expected = {
        "accuracy": metrics.accuracy_score(y, said),
        "f1": metrics.f1_score(y, said, average="macro"),
        "loss": metrics.log_loss(y, probabilities),
    }
    assert scores == pytest.approx(expected, rel=1e-5)
    assert (scores.task, scores.examples, scores.by_class[3]["label"]) == ("classification", 597, "three")
    _, recall, f1, support = metrics.precision_recall_fscore_support(y, said)
    rows = [[row["accuracy"], row["f1"], row["examples"]] for row in scores.by_class]
    np.testing.assert_allclose(rows, np.stack([recall, f1, support], 1), rtol=1e-5)
    assert all(scores.intervals[name][0] < value < scores.intervals[name][1] for name, value in scores.items())
    assert ovtorch.evaluate(DIGITS, MODELS / "digits.npz", batch_size=50) == pytest.approx(scores, rel=1e-5)


def test_flags_numbers_and_masks_are_scored_as_scikit_learn_does(tmp_path):
    x, path = noise(40, 3, 1, 1).expand(-1, -1, 8, 8), colors_network(tmp_path / "m.xml", ending=ops.sigmoid)
    flags, said = (noise(40, 3, seed=1) > 0.5).float(), outputs(path, x) > 0.5
    scores = ovtorch.evaluate(path, (x, flags))
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(flags, said))
    assert scores["f1"] == pytest.approx(metrics.f1_score(flags, said, average="macro"))

    numbers, path = noise(40, 3, seed=2), classifier(tmp_path / "r.xml")
    scores, said = ovtorch.evaluate(path, (x, numbers)), outputs(path, x)
    assert scores["mean_absolute_error"] == pytest.approx(metrics.mean_absolute_error(numbers, said))
    assert scores["loss"] == pytest.approx(metrics.mean_squared_error(numbers, said))

    masks, path = (noise(40, 8, 8) * 3).long(), segmenter(tmp_path / "s.xml")
    expected = metrics.jaccard_score(masks.flatten(), outputs(path, x).argmax(1).flatten(), average="macro")
    assert ovtorch.evaluate(path, (x, masks))["mean_iou"] == pytest.approx(expected)


@pytest.mark.parametrize("batch", [-1, 1, 4])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_runtime_agrees_for_every_ending_and_batch_size(tmp_path, ending, batch):
    x, y = noise(13, 3, 1, 1).expand(-1, -1, 8, 8), torch.arange(13) % 3
    expected = ovtorch.evaluate(colors_network(tmp_path / "plain.xml"), (x, y))
    path = colors_network(tmp_path / "m.xml", ending=ENDINGS[ending], batch=batch)
    assert 0 < expected["accuracy"] < 1
    assert ovtorch.evaluate(path, (x, y), batch_size=10) == pytest.approx(expected, rel=1e-4)
    if ending == "ArgMax":
        del expected["loss"]  # the runtime shows no logits
    assert ovtorch.evaluate(path, (x, y), batch_size=10, runtime=True) == pytest.approx(expected, rel=1e-4)


def test_the_runtime_agrees_on_masks_behind_argmax(tmp_path):
    x = parameter([1, 3, 8, 8])
    path = write(tmp_path, ops.topk(x, 1, 1, "max", "value").output(1), [x])
    images, masks = noise(5, 3, 8, 8), (noise(5, 8, 8, seed=1) * 3).long()
    expected = metrics.jaccard_score(masks.flatten(), images.argmax(1).flatten(), average="macro")
    for runtime in (False, True):
        assert ovtorch.evaluate(path, (images, masks), runtime=runtime)["mean_iou"] == pytest.approx(expected)


def test_the_runtime_agrees_on_int8_and_scores_a_module_as_it_now_is():
    path, data = MODELS / "digits_int8.xml", digits()
    expected = ovtorch.evaluate(path, data)
    # A value on the edge between two int8 levels may round either way.
    assert ovtorch.evaluate(path, data, runtime=True) == pytest.approx(expected, abs=0.01)
    model = ovtorch.load(DIGITS)
    list(model.parameters())[-1].data.view(-1)[3] += 64
    assert ovtorch.evaluate(model, data, runtime=True)["accuracy"] == pytest.approx(
        float((data[1] == 3).float().mean())
    )


@pytest.mark.parametrize("ending", ["Softmax", "ArgMax"])
def test_scoring_leaves_no_trace(tmp_path, ending):
    model = ovtorch.load(colors_network(tmp_path / "m.xml", ending=ENDINGS[ending])).train()
    data, text, weights = (noise(9, 3, 8, 8), torch.arange(9) % 3), repr(model), copy.deepcopy(model.state_dict())
    generator = torch.get_rng_state()
    for runtime in (False, True):
        ovtorch.evaluate(model, data, runtime=runtime)
    assert repr(model) == text and all(module.training and not module._forward_pre_hooks for module in model.modules())
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_stateful_model_starts_afresh_for_each_example_and_keeps_its_state():
    path = MODELS / "stateful_rnn.xml"
    model, twin = ovtorch.load(path), ovtorch.load(path)
    x = noise(10, *(size or 3 for size in model.inputs[0].shape[1:]))
    data = x, torch.cat([outputs(path, row[None]) for row in x])
    model(x[:1]), twin(x[:1])
    for runtime in (False, True):
        assert ovtorch.evaluate(model, data, runtime=runtime)["mean_absolute_error"] < 1e-5
    torch.testing.assert_close(model(x[1:2]), twin(x[1:2]))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_wrapper_changes_nothing(tmp_path, ending):
    model = ovtorch.load(colors_network(tmp_path / "m.xml", ending=ENDINGS[ending], batch=1))
    data, folder = (noise(9, 3, 1, 1).expand(-1, -1, 8, 8), torch.arange(9) % 3), class_folders(tmp_path / "d", count=2)
    expected = ovtorch.evaluate(model, data)
    scores = ovtorch.evaluate(nn.Sequential(model), data)
    assert scores == pytest.approx(expected, rel=1e-5) and scores.by_class == expected.by_class
    assert ovtorch.evaluate(nn.DataParallel(model), folder) == ovtorch.evaluate(model, folder)


def test_classes_are_found_by_name(tmp_path):
    path = colors_network(tmp_path / "m.xml", ("dark_red", "sky_blue", "green"), order=(0, 2, 1))
    scores = ovtorch.evaluate(path, class_folders(tmp_path / "all", ("Sky Blue", "GREEN", "dark red"), 2))
    assert scores["accuracy"] == 1 and scores.intervals["accuracy"][0] < 0.7 and scores.intervals["f1"][0] < 0.7
    scores = ovtorch.evaluate(path, class_folders(tmp_path / "two", ("sky blue", "Dark red"), 2))
    assert [(row["label"], row["accuracy"]) for row in scores.by_class] == [("dark_red", 0), ("sky_blue", 1)]
    with pytest.raises(ovtorch.IRError, match=r"doesn't know .*teal"):
        ovtorch.evaluate(path, class_folders(tmp_path / "new", ("sky blue", "teal", "dark red"), 2))


@pytest.mark.parametrize("columns", [["red", "blue"], ["green"]])
def test_flags_that_a_table_lacks_are_not_scored(tmp_path, columns):
    lines = [",".join(["image", *columns])]
    for name, color in COLORS.items():
        picture(color, 0).save(tmp_path / f"{name}.png")
        lines.append(",".join([f"{name}.png", *(str(int(name == column)) for column in columns)]))
    (tmp_path / "flags.csv").write_text("\n".join(lines))
    scores = ovtorch.evaluate(colors_network(tmp_path / "m.xml", ending=ops.sigmoid), tmp_path / "flags.csv")
    assert (scores.task, scores["accuracy"], scores["f1"]) == ("multi-label", 1, 1) and scores["loss"] < 0.2
    assert [row["label"] for row in scores.by_class] == sorted(columns)


def test_bad_arguments_are_refused(tmp_path):
    path, folder = colors_network(tmp_path / "m.xml"), class_folders(tmp_path / "d", count=1)
    for data, options, message in [
        (folder, {"split": "test"}, "no splits"),
        (folder, {"batch_size": 0}, "at least 1"),
        ((noise(2, 3, 8, 8), torch.arange(2)), {"split": "test"}, "at a path"),
        ((noise(0, 3, 8, 8), torch.arange(0)), {}, "empty"),
    ]:
        with pytest.raises(ovtorch.IRError, match=message):
            ovtorch.evaluate(path, data, **options)


def test_batches_may_differ_in_length():
    batches = [(noise(2, length, 1), noise(2, length, 1) + 0.5) for length in (3, 5)]
    scores = ovtorch.evaluate(nn.Identity(), torch.utils.data.DataLoader(batches, batch_size=None))
    assert scores == pytest.approx({"mean_absolute_error": 0.5, "loss": 0.25}) and scores.examples == 4
