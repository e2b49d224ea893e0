import numpy as np
import openvino.opset13 as ops
import pytest
from PIL import Image

import ovtorch
from ovtorch.data.image_format import ImageFormat
from ovtorch.train.feeding.data import DataOptions, training_data
from tests.graphs import parameter, write
from tests.train.samples import run_json

COLORS = np.array([(200, 60, 90), (70, 90, 210), (120, 190, 50)])


def nearest_color(folder, as_trained):
    """A classifier that knows the colours only in the form that `as_trained` gives them."""
    centres = np.float32(as_trained(COLORS))
    x = parameter([1, 3, 8, 8])
    products = ops.matmul(ops.reduce_mean(x, [2, 3], False), ops.constant(2 * centres), False, True)
    return write(folder, (products - ops.constant((centres**2).sum(1))) * ops.constant(1 / centres.var()), [x])


def photos(root, colors):
    generator = np.random.default_rng(0)
    for label, color in enumerate(colors):
        (root / str(label)).mkdir(parents=True)
        for index in range(15):
            pixels = np.broadcast_to(color + generator.integers(-30, 30, 3), (8, 8, 3))
            Image.fromarray(np.uint8(pixels)).save(root / str(label) / f"{index}.png")
    return root


def settled(model, data, **options):
    options = DataOptions(image=options)
    return training_data(ovtorch.load(model), data, options, validation=None, test=None, seed=0).image


@pytest.mark.parametrize(
    ("as_trained", "expected"),
    [
        (lambda rgb: rgb[:, ::-1], ("BGR", (0,), (1,))),
        (lambda rgb: rgb, ("RGB", (0,), (1,))),
        (lambda rgb: rgb[:, ::-1] / 255, ("BGR", (0,), (255,))),
    ],
)
def test_the_data_finds_the_format_that_the_model_was_trained_on(as_trained, expected, tmp_path):
    image = settled(nearest_color(tmp_path, as_trained), photos(tmp_path / "data", COLORS))
    assert (image.color, image.sources["color"]) == (expected[0], "measured")
    if expected[2] == (1,):  # to this model, the small scalings are one another's multiples
        assert (image.mean, image.scale, image.sources["scale"]) == (*expected[1:], "measured")


def test_data_that_the_model_knows_nothing_about_settles_nothing(tmp_path):
    image = settled(nearest_color(tmp_path, lambda rgb: rgb), photos(tmp_path / "data", [np.full(3, 128)] * 3))
    assert (image.color, image.scale, image.sources["color"], image.sources["scale"]) == (
        ("RGB", (255,), "assumed", "assumed")
    )


def test_an_option_is_not_put_on_trial(tmp_path):
    model = nearest_color(tmp_path, lambda rgb: rgb[:, ::-1])
    assert settled(model, photos(tmp_path / "data", COLORS), color="RGB").color == "RGB"


def test_the_tuned_file_records_what_was_settled_and_what_is_still_assumed(capsys, tmp_path):
    model, data = nearest_color(tmp_path, lambda rgb: rgb[:, ::-1]), photos(tmp_path / "data", COLORS)
    found = run_json(capsys, "finetune", model, data, "-o", tmp_path / "tuned.xml", "--epochs=1")
    tuned = ovtorch.load(found["file"])
    image = ImageFormat.of(tuned, tuned.inputs[0])
    assert (found["before"]["accuracy"], image.color) == (1, "BGR")
    assert (image.sources["color"], image.sources["resize"]) == ("measured", "assumed")
