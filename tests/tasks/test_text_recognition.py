"""Small recognisers of each published form, on images in which each character is a bar at its own height."""

import csv
import random
import unicodedata

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from PIL import Image
from torch import nn

import ovtorch
from ovtorch import IRError
from tests.conversion import convert
from tests.graphs import named, parameter, write
from tests.train.samples import classifier, output, run_json

HEIGHT, WIDTH, STEP = 8, 48, 4
STEPS = WIDTH // STEP
KNOWN = "cab07"  # in the order of the classes, and of the bars from the top
FORMS = ["decoder", "lengths", "named blank", "time first", "softmax", "open sizes", "classes first"]
BLANK_FIRST = {"lengths", "softmax", "open sizes"}


def reader(path, form):
    """It reads the first bars without any training."""
    count, blank = len(KNOWN) + 1, 0 if form in BLANK_FIRST else len(KNOWN)
    x = parameter([-1, 1, HEIGHT, -1] if form == "open sizes" else [1, 1, HEIGHT, WIDTH])
    rows = np.eye(HEIGHT, dtype=np.float32)[:, None, :, None].repeat(STEP, 3) / STEP
    y = ops.relu(ops.convolution(x, rows, [1, STEP], [0, 0], [0, 0], [1, 1]))
    weight = np.insert(8 * np.eye(len(KNOWN), HEIGHT, dtype=np.float32), blank, -4, 0)[..., None, None]
    y = named(ops.convolution(y, weight, [1, 1], [0, 0], [0, 0], [1, 1]), "head")
    y = ops.squeeze(ops.add(y, 4 * np.eye(count, dtype=np.float32)[blank].reshape(1, -1, 1, 1)), [2])
    time_first, batch_first = ops.transpose(y, [2, 0, 1]), ops.transpose(y, [0, 2, 1])
    if form == "decoder":
        mask = ops.parameter([STEPS, 1], np.float32, name="mask")
        return write(path, output(ops.ctc_greedy_decoder(time_first, mask, True), "y"), [mask, x])
    if form in ("lengths", "named blank"):
        lengths = ops.parameter([1], np.int32, name="lengths") if form == "lengths" else np.int32([STEPS])
        decoder = output(ops.ctc_greedy_decoder_seq_len(batch_first, lengths, np.int32(blank)), "y")
        ov.save_model(ov.Model(decoder.outputs(), [x, lengths] if form == "lengths" else [x]), path, False)
        return path
    ends = {"softmax": ops.softmax(batch_first, 2), "classes first": y}
    return write(path, output(ends.get(form, time_first), "y"), [x])


def lines(folder, texts, bars=KNOWN, *, crop=False):
    folder.mkdir(parents=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "text"])
        for index, text in enumerate(texts):
            characters = unicodedata.normalize("NFC", text)
            pixels = np.zeros((HEIGHT, 2 * STEP * len(characters) if crop else WIDTH), np.uint8)
            for place, character in enumerate(characters):
                pixels[bars.index(character), 2 * STEP * place :][:STEP] = 255
            Image.fromarray(pixels).save(folder / f"{index}.png")
            table.writerow([f"{index}.png", text])
    return folder


def words(characters=KNOWN, count=24, seed=0):
    draws = random.Random(seed)
    return ["".join(draws.choices(characters, k=draws.randint(2, 6))).strip() or characters[0] for _ in range(count)]


def read(model, folder, **options):
    paths = sorted(folder.glob("*.png"), key=lambda path: int(path.stem))
    return [prediction["text"] for prediction in ovtorch.predict(model, paths, **options)]


def tuned(model, data, **options):
    return ovtorch.finetune(model, data, **{"epochs": 1, "lr": 0, "progress": False, "batchnorm": False} | options)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_with_a_given_alphabet_and_shows_its_own(tmp_path, form):
    texts = words(count=STEPS)  # as many as there are steps, so that sizes can't tell the axes apart
    model, data = reader(tmp_path / "m.xml", form), lines(tmp_path / "data", texts, crop=form == "open sizes")
    assert read(model, data, alphabet=KNOWN) == texts
    scores = ovtorch.evaluate(model, data)
    assert (scores.task, scores["cer"], scores["accuracy"]) == ("text-recognition", 0, 1)


@pytest.mark.parametrize("form", FORMS)
def test_a_new_head_keeps_the_known_characters_and_its_decoder_follows(tmp_path, form):
    model, bars = reader(tmp_path / "m.xml", form), f"{KNOWN}é "
    result = tuned(model, lines(tmp_path / "data", words(bars), bars), alphabet=KNOWN)
    ovtorch.save(result.model, saved := tmp_path / "tuned.xml")
    assert result.choices["head"].startswith("new, with 8 outputs")
    assert read(saved, lines(tmp_path / "old", texts := words(seed=1))) == texts


@pytest.mark.slow
def test_the_command_learns_a_new_alphabet_and_the_runtime_reads_it(tmp_path, capsys):
    model, bars, saved = reader(tmp_path / "m.xml", "decoder"), "Яx9 éXß", tmp_path / "tuned.xml"
    data, test = lines(tmp_path / "data", words(bars, 80), bars), lines(tmp_path / "test", words(bars, seed=1), bars)
    summary = run_json(capsys, "finetune", model, data, "-o", saved, "--lr", 0.1, "--epochs", 30)
    assert summary["before"]["cer"] > 0.1 and summary["after"]["cer"] == 0
    assert summary["labels"] == [*sorted(bars), "<blank>"]
    assert ovtorch.evaluate(saved, test, runtime=True) == {"cer": 0, "accuracy": 1}
    assert read(saved, test) == words(bars, seed=1)
    assert ovtorch.load(saved).inputs == ovtorch.load(model).inputs


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.columns = nn.Conv2d(1, 16, (HEIGHT, STEP), STEP)
        self.lstm, self.head = nn.LSTM(16, 16, bidirectional=True), nn.Linear(32, 37)

    def forward(self, x):
        steps = self.lstm(self.columns(x).relu().squeeze(2).permute(2, 0, 1))[0]
        return self.head(steps.flatten(0, 1)).view(len(steps), -1, 37)


@pytest.mark.slow
def test_a_converted_lstm_learns_from_nothing_and_gets_a_longer_schedule(tmp_path):
    torch.manual_seed(0)
    shape = [1, 1, HEIGHT, WIDTH]
    ov.save_model(convert(Recurrent(), [torch.zeros(shape)], {"x": shape}, ["y"]), model := tmp_path / "m.xml")
    data = lines(tmp_path / "data", words(count=160))
    assert tuned(model, data, epochs=None, patience=1).choices["schedule"].startswith("100 epochs")
    assert (
        tuned(reader(tmp_path / "reads.xml", "softmax"), data, epochs=None, patience=1)
        .choices["schedule"]
        .startswith("30 epochs")
    )
    result = tuned(model, data, epochs=25, lr=0.05, patience=25)
    ovtorch.save(result.model, saved := tmp_path / "tuned.xml")
    assert ovtorch.evaluate(saved, lines(tmp_path / "test", words(seed=1)), runtime=True)["cer"] < 0.1


def test_without_an_alphabet_there_are_no_made_up_letters(tmp_path):
    model, data = reader(tmp_path / "m.xml", "decoder"), lines(tmp_path / "data", ["ab7"])
    (prediction,) = ovtorch.predict(model, data / "0.png")
    assert (prediction["text"], prediction["indices"]) == ("<1><2><4>", [1, 2, 4])
    assert "--alphabet" in prediction["note"]
    with pytest.raises(IRError, match="names no alphabet"):
        ovtorch.evaluate(model, data)
    with pytest.raises(IRError, match="has 3 symbols"):
        read(model, data, alphabet="abc")
    with pytest.raises(IRError, match="reads no text"):
        read(classifier(tmp_path / "classifier.xml"), data, alphabet="abc")


def test_an_alphabet_that_the_answers_show_keeps_the_head_and_is_recorded(tmp_path):
    texts = ["007", "70", "0", "777", *words("07")]
    data = lines(tmp_path / "data", texts)
    result = tuned(reader(tmp_path / "m.xml", "time first"), data)
    assert "head" not in result.choices
    assert read(result.model, data) == texts
    assert read(result.model, lines(tmp_path / "other", ["a7"])) == ["<1>7"]


@pytest.mark.parametrize(
    ("form", "listed", "expected"),
    [
        ("time first", "cab07#", "ab7"),
        ("softmax", "#cab07", "ab7"),
        ("softmax", "c\na\nb\n0\n", "ab "),
        ("decoder", "c\r\n<Anhui>\r\nb\r\n0\r\n7", "<Anhui>b7"),
    ],
)
def test_alphabets_as_they_are_published(tmp_path, form, listed, expected):
    (file := tmp_path / "keys.txt").write_bytes(listed.encode())
    assert read(reader(tmp_path / "m.xml", form), lines(tmp_path / "data", ["ab7"]), alphabet=str(file)) == [expected]


def test_scores_count_characters(tmp_path):
    model, data = reader(tmp_path / "m.xml", "time first"), lines(tmp_path / "data", ["cabcab", "a", "", "b", "00"])
    (data / "labels.csv").write_text("image,text\n0.png,cabcab\n1.png,NA\n2.png,\n3.png,\n4.png,007\n")
    scores = ovtorch.evaluate(model, data, alphabet=KNOWN)
    assert (scores["cer"], scores["accuracy"]) == (pytest.approx(4 / 11), 0.4)
    images = torch.stack([torch.tensor(np.array(Image.open(data / f"{i}.png")))[None] / 255 for i in range(5)])
    logits, classes = ovtorch.load(model, any_batch=True)(images), torch.tensor([0, 1, 2, 0, 1, 2, 3, 3, 4])
    total = nn.functional.ctc_loss(logits.log_softmax(2), classes, [STEPS] * 5, [6, 0, 0, 0, 3], 5, "sum")
    assert scores["loss"] == pytest.approx(total.item() / 12, rel=1e-4)


def test_case_and_unicode_forms(tmp_path):
    model = reader(tmp_path / "m.xml", "softmax")
    upper = lines(tmp_path / "upper", texts := words(KNOWN.upper()), KNOWN.upper())
    result = tuned(model, upper, alphabet=KNOWN)
    assert "head" not in result.choices and read(result.model, upper) == texts
    decomposed = lines(tmp_path / "forms", ["ce\N{COMBINING ACUTE ACCENT}", "éb"], "céb07")
    assert ovtorch.evaluate(model, decomposed, alphabet="céb07")["cer"] == 0


def test_characters_of_the_test_part_alone_change_nothing_and_count_as_errors(tmp_path):
    lines(tmp_path / "data" / "train", words())
    lines(tmp_path / "data" / "test", ["abcx"], f"{KNOWN}x")
    result = tuned(reader(tmp_path / "m.xml", "decoder"), tmp_path / "data")
    assert "head" not in result.choices and "'x'" in result.choices["task"]
    assert result.test["cer"] == 0.25


def test_bad_data_is_refused_with_its_line(tmp_path):
    model, data = reader(tmp_path / "m.xml", "decoder"), lines(tmp_path / "data", words())
    (data / "labels.csv").unlink()
    (data / "gt.txt").write_text("0.png\tab\n1.png\taaaaaaa\n2.png\tc\n")
    with pytest.raises(IRError, match=r"line 2: the text needs 13 steps.* has 12"):
        tuned(model, data)
    (data / "labels.csv").write_text("image,text,font\n0.png,ab,x\n1.png,c,y\n")
    with pytest.raises(IRError, match="--columns"):
        tuned(model, data)


@pytest.mark.parametrize("form", ["decoder", "named blank", "time first"])
def test_padded_classes_as_tensors(tmp_path, form):
    images = torch.zeros(2, 1, HEIGHT, WIDTH)
    images[0, 0, 1, :STEP] = images[0, 0, 0, STEP : 2 * STEP] = images[1, 0, 3, :STEP] = 1
    data, model = (images, torch.tensor([[1, 0], [2, -100]])), reader(tmp_path / "m.xml", form)
    assert ovtorch.evaluate(model, data, task="text-recognition")["cer"] == pytest.approx(1 / 3)
    assert tuned(model, data, task="text-recognition").history[0]["train_loss"] > 1
