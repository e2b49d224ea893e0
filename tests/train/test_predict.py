import itertools
import warnings

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from openvino.preprocess import ColorFormat, PrePostProcessor
from PIL import Image

import ovtorch
from ovtorch import IRError
from tests.graphs import parameter, write
from tests.train import samples
from tests.train.samples import DIGITS, conv, features, head, output

PHOTOS = np.random.default_rng(0).integers(256, size=(19, 8, 8, 3), dtype=np.uint8)
FED = torch.tensor(PHOTOS).permute(0, 3, 1, 2) / 255


def predicted(*arguments, **options):
    return list(ovtorch.predict(*arguments, **options))


def outputs_of(path, inputs=FED):
    model, rows = ovtorch.load(path, any_batch=True), inputs
    with torch.no_grad():
        return model(rows)


def softmax(y):
    return ops.softmax(y, 1)


def argmax(y):
    return ops.squeeze(ops.topk(y, 1, 1, "max", "value").output(1), [1])


def assert_ranked(predictions, probabilities):
    assert [each["index"] for each in predictions] == probabilities.argmax(1).tolist()
    scores = [[rank["score"] for rank in each["top"]] for each in predictions]
    np.testing.assert_allclose(scores, probabilities.sort(descending=True).values, atol=1e-5)


def test_every_form_of_an_image_gives_the_same_prediction(tmp_path):
    path = samples.classifier(tmp_path, ending=softmax)
    (tmp_path / "photos").mkdir()
    files = [tmp_path / "photos" / f"{index}.png" for index in range(len(PHOTOS))]
    for file, pixels in zip(files, PHOTOS, strict=True):
        Image.fromarray(pixels).save(file)
    np.save(tmp_path / "all.npy", PHOTOS)
    np.savez(tmp_path / "all.npz", x=FED, y=np.zeros(len(FED)))
    forms = [
        *(tmp_path / "photos", files, map(str, files), map(Image.open, files), tmp_path / "all.npy"),
        *(tmp_path / "all.npz", PHOTOS, list(PHOTOS), PHOTOS.transpose(0, 3, 1, 2), FED, list(FED), {"x": FED}),
    ]
    model, expected = ovtorch.load(path), outputs_of(path)
    for form in forms:
        assert_ranked(predicted(model, form), expected)
    mixed = predicted(model, [files[0], PHOTOS[:2], Image.open(files[0])])
    assert [each["input"] for each in mixed] == [str(files[0]), 1, 2, 3]
    assert predicted(model, []) == []


@pytest.mark.parametrize("count", [1, 3, 4, 5])
def test_a_stack_of_grey_images_is_several_examples(count):
    x, _ = samples.digits(count)
    expected = ovtorch.load(DIGITS)(x).argmax(1).tolist()
    for stack in (x[:, 0], (x[:, 0] * 255).round().byte().numpy()):
        assert [each["index"] for each in predicted(DIGITS, stack)] == expected


@pytest.mark.parametrize(("batch", "batch_size"), [(1, None), (1, 2), (4, 3)])
def test_a_fixed_batch_takes_any_number(tmp_path, batch, batch_size):
    path = samples.classifier(tmp_path, ending=softmax, batch=batch)
    assert_ranked(predicted(path, PHOTOS, batch_size=batch_size), outputs_of(path))


def test_scores_come_from_below_argmax_and_the_model_is_left_as_it_was(tmp_path):
    (tmp_path / "plain").mkdir()
    expected = outputs_of(samples.classifier(tmp_path / "plain", ending=softmax))
    model = ovtorch.load(samples.classifier(tmp_path, ending=argmax)).train()
    before = model.code, [name for name, _ in model.named_modules()], torch.get_rng_state().tolist()
    predictions = ovtorch.predict(model, PHOTOS)
    first = next(predictions)
    assert model.training and torch.is_grad_enabled()
    assert_ranked([first, *predictions], expected)
    assert (model.code, [name for name, _ in model.named_modules()], torch.get_rng_state().tolist()) == before


def test_several_heads_answer_by_name(tmp_path):
    x = parameter([-1, 3, 8, 8])
    trunk = features(x)
    path = write(tmp_path, [output(head(trunk, 1, name), name) for name in ("yaw", "roll")], [x])
    yaw, roll = (values.item() for values in outputs_of(path, FED[:1]))
    (found,) = predicted(path, PHOTOS[0])
    assert found["values"] == pytest.approx([yaw, roll])
    assert found["outputs"]["roll"]["values"] == pytest.approx([roll])
    assert predicted(path, PHOTOS[0], head="roll") == [{"input": 0, "values": pytest.approx([roll])}]


def test_several_inputs_come_by_name_or_in_order(tmp_path):
    a, b = parameter([-1, 2], name="a"), parameter([-1, 2], name="b")
    path = write(tmp_path, output(ops.subtract(a, b), "y"), [a, b])
    first, second = np.full((3, 2), 5.0), np.arange(6.0).reshape(3, 2)
    for inputs in ({"b": second, "a": first}, (first, second), zip(first, second, strict=True)):
        assert [each["values"] for each in predicted(path, inputs)] == (first - second).tolist()
    with pytest.raises(IRError, match="one row for every example"):
        predicted(path, (first, second[:2]))
    with pytest.raises(IRError, match="doesn't fit it"):
        predicted(path, Image.new("RGB", (2, 2)))


def test_open_sizes_take_each_image_as_it_is(tmp_path):
    x = parameter([-1, 3, -1, -1])
    y = ops.convolution(x, ops.constant(np.ones((4, 3, 3, 3), np.float32)), [1, 1], [0, 0], [0, 0], [1, 1])
    path = write(tmp_path, output(softmax(y), "y"), [x])
    sizes = [(9, 7), (9, 7), (2, 2), (5, 12)]
    with pytest.warns(UserWarning, match="fails at the size of 2"):
        found = predicted(path, [samples.picture((99, 99, 99), 0, size) for size in sizes])
    assert [each["mask"].shape if "mask" in each else None for each in found] == [(9, 7), (9, 7), None, (5, 12)]


def test_masks_get_files_beside_their_arrays(tmp_path):
    x = parameter([-1, 3, 8, 8])
    path = write(tmp_path, output(softmax(conv(x, 4, "head")), "y"), [x])
    found = predicted(path, iter(PHOTOS[:3]), output=tmp_path / "out")
    np.testing.assert_array_equal([each["mask"] for each in found], outputs_of(path, FED[:3]).argmax(1))
    for each in found:
        np.testing.assert_array_equal(Image.open(each["file"]), each["mask"])
    with pytest.raises(IRError, match="could overwrite the input"):
        ovtorch.predict(path, (tmp_path / "out").rglob("*.png"), output=tmp_path / "out")


def test_inputs_are_read_a_batch_at_a_time():
    read = []
    endless = (read.append(index) or np.zeros((8, 8), np.uint8) for index in itertools.count())
    assert len(list(itertools.islice(ovtorch.predict(DIGITS, endless, batch_size=4), 5))) == 5
    assert len(read) == 8


def test_a_bad_input_keeps_its_place_and_the_others(tmp_path):
    (bad := tmp_path / "bad.png").write_text("no image")
    inputs = [bad, PHOTOS[0], np.full((1, 8, 8), np.nan, np.float32), PHOTOS[1]]
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = predicted(DIGITS, inputs)
    assert ["label" in each for each in found] == [False, True, False, True]
    assert "bad.png" in found[0]["error"] and "NaN" in found[2]["error"]
    assert [str(each.message) for each in caught] == [found[0]["error"], found[2]["error"]]
    with pytest.raises(IRError, match=r"bad\.png"):
        next(ovtorch.predict(DIGITS, bad))


def test_video_frames_are_refused_by_name(tmp_path):
    steps = PrePostProcessor(ov.Core().read_model(samples.classifier(tmp_path, batch=1)))
    steps.input().tensor().set_color_format(ColorFormat.NV12_SINGLE_PLANE)
    steps.input().preprocess().convert_color(ColorFormat.RGB)
    steps.input().model().set_layout(ov.Layout("NCHW"))
    ov.save_model(steps.build(), tmp_path / "video.xml")
    with pytest.raises(IRError, match="NV12"):
        predicted(tmp_path / "video.xml", Image.fromarray(PHOTOS[0]))
    assert len(predicted(tmp_path / "video.xml", np.zeros((2, 12, 8, 1), np.uint8))) == 2


@pytest.mark.parametrize(
    ("model", "inputs", "options", "message"),
    [
        (DIGITS, 3, {}, "cannot predict on a int"),
        (DIGITS, [None], {}, "cannot predict on a NoneType"),
        (DIGITS, "nowhere.png", {}, "there is no 'nowhere.png'"),
        (DIGITS, {"other": FED}, {}, "Name them after the inputs"),
        (DIGITS, PHOTOS, {"batch_size": 0}, "batch size of 1 or more"),
        (DIGITS, PHOTOS, {"task": "segmentation"}, "doesn't suit the task"),
        (samples.MODELS / "ssd.xml", PHOTOS, {"task": "regression"}, "doesn't suit"),
    ],
)
def test_bad_input_is_refused(model, inputs, options, message):
    with pytest.raises(IRError, match=message):
        predicted(model, inputs, **options)
