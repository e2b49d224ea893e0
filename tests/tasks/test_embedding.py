"""Embeddings: the loss, the metric, the batches, and when the task is chosen."""

import math

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.tasks import embedding
from ovtorch.tasks.embedding import Embedding
from ovtorch.tasks.head import Head
from ovtorch.train.feeding.data import DataOptions, training_data
from tests.train.samples import classifier, picture, run_json, with_rt_info

TASK = Embedding(head=Head(0, "y", (None, 2)))


def people(root, first=0, count=8, images=5):
    for person in range(first, first + count):
        (root / f"p{person}").mkdir(parents=True)
        color = np.random.default_rng(person).integers(60, 200, 3)
        for index in range(images):
            picture(color, 100 * person + index).save(root / f"p{person}" / f"{index}.png")
    return root


def scored(vectors, identities):
    return TASK.conclude(TASK.record(torch.as_tensor(vectors), torch.as_tensor(identities)))


def test_the_loss_is_the_papers():
    losses = TASK.losses(torch.tensor([[2.0, 0], [3, 4], [0, 1]]), torch.tensor([7, 7, 8]))
    assert losses.tolist() == pytest.approx([math.log1p(math.exp(-6)), math.log1p(math.exp(2)), 0], abs=1e-5)


@pytest.mark.parametrize("identities", [[0], [0, 1], [0, 0], [0, 0, 1]])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_small_batches_and_zero_vectors_give_finite_gradients(identities, value):
    vectors = torch.full([len(identities), 2], value, requires_grad=True)
    (loss := TASK.losses(vectors, torch.tensor(identities)).sum()).backward()
    assert loss.isfinite()
    assert vectors.grad.isfinite().all()


def test_ranks_are_those_of_a_full_sort_in_any_chunks(monkeypatch):
    vectors, identities = torch.randn(40, 2, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 25
    cosines = torch.cosine_similarity(vectors[:, None], vectors, 2).fill_diagonal_(-2)
    is_match = identities[cosines.argsort(1, descending=True)[:, :-1]] == identities[:, None]
    monkeypatch.setattr(embedding, "_MOST_SIMILARITIES", 130)
    records = scored(vectors, identities)
    assert records["rank"].tolist() == ((is_match.long().argmax(1) + 1) * is_match.any(1)).tolist()
    assert TASK.score(records)["rank1"] == pytest.approx(is_match[:, 0].sum() / 30)


def test_collapsed_vectors_score_nothing():
    assert TASK.score(scored(torch.ones(4, 2), [0, 0, 1, 1]))["rank1"] == 0


def test_batches_hold_every_example_once_and_matches_for_each():
    identities = [index // 8 for index in range(800)]
    batches = list(TASK.batch_sampler(identities, 16))
    assert sorted(index for batch in batches for index in batch) == list(range(800))
    assert min(np.unique([identities[i] for i in batch], return_counts=True)[1].min() for batch in batches) == 4


def test_identities_are_held_out_whole_unless_they_are_few():
    identities = [index // 5 for index in range(50)] + list(range(10, 30))  # the last have one example each
    held = [identities[index] for index in TASK.hold_out(identities, 0.2, np.random.default_rng(0))]
    assert np.unique(held, return_counts=True)[1].tolist() == [5, 5]
    few = [identities[index] for index in TASK.hold_out(identities[:15], 0.2, np.random.default_rng(0))]
    assert sorted(few) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("person-reidentification-retail-0277", {}, "embedding"),
        ("osnet_reid", {}, "embedding"),
        ("osnet_reid", {"task": "classification"}, "classification"),
        ("osnet_reid", {"new_head": True}, "classification"),
        ("resnet_backbone", {}, "classification"),
        ("resnet_backbone", {"task": "embedding"}, "embedding"),
    ],
)
def test_only_a_name_or_the_user_chooses_it(tmp_path, name, options, expected):
    path = with_rt_info(classifier(tmp_path / "m.xml", 64), "conversion_parameters", input_model=f"DIR/{name}.onnx")
    folder = people(tmp_path / "data", count=5)
    data = training_data(ovtorch.load(path), folder, DataOptions(**options), validation=None, test=None, seed=0)
    assert (data.tasks[0].name, data.tasks[0].new_outputs) == (expected, None if expected == "embedding" else 5)
    assert options or "--task" in data.tasks[0].found


def test_a_tuned_file_keeps_its_output_and_matches_new_identities(tmp_path, capsys):
    path, tuned = classifier(tmp_path / "m.xml", 16), tmp_path / "tuned.xml"
    people(people(tmp_path / "data/train"), 50, count=2, images=1)
    test = people(tmp_path / "data/test", 20)
    report = run_json(capsys, "finetune", path, tmp_path / "data", "-o", tuned, "--task", "embedding", "--epochs", 5)
    assert (report["task"], report["new_head"], report["labels"]) == ("embedding", None, None)
    assert report["history"][-1]["train_loss"] < report["history"][0]["train_loss"]
    assert "p3" not in tuned.read_text()
    vectors = [each["values"] for each in ovtorch.predict(tuned, test)]
    expected = TASK.score(scored(vectors, torch.arange(40) // 5))["rank1"]
    assert np.shape(vectors) == (40, 16)
    assert ovtorch.evaluate(tuned, tmp_path / "data", batch_size=3)["rank1"] == expected > 0.8


def test_data_without_a_match_is_refused(tmp_path):
    with pytest.raises(ovtorch.IRError, match="nothing to match"):
        ovtorch.evaluate(classifier(tmp_path / "m.xml", 16), people(tmp_path / "data", images=1), task="embedding")


def test_tensors_are_classes_unless_the_task_is_named(tmp_path):
    path, data = classifier(tmp_path / "m.xml", 16), (torch.rand(12, 3, 8, 8), torch.arange(12) // 3)
    assert "val_accuracy" in ovtorch.finetune(path, data, data, epochs=1, progress=False).baseline
    assert "val_rank1" in ovtorch.finetune(path, data, data, task="embedding", epochs=1, progress=False).baseline
