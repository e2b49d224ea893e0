"""Image to image: the output's format, tiles and patches, and the second input of super-resolution."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import ovtorch
from ovtorch.data.tiling import Tiling
from tests.graphs import parameter, write
from tests.train.samples import conv, output, run_json, with_rt_info


def photo(seed, size=(20, 28)):
    coarse = np.random.default_rng(seed).integers(20, 236, (4, 5, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BILINEAR))


def halved(image):
    return np.asarray(Image.fromarray(image).reduce(2))


def pairs(root, degrade, sizes=((20, 28), (24, 18), (40, 36)), count=6):
    for index in range(count):
        clean = photo(index, sizes[index % len(sizes)])
        for side, image in (("input", degrade(clean)), ("target", clean)):
            (root / side).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / side / f"{index}.png")
    return root


def number(value):
    return ops.constant(np.float32(value))


def copier(path, ending=lambda x: x, shape=(1, 3, 16, 16)):
    """It is taken to get RGB from 0 to 1."""
    x = parameter(list(shape))
    return write(path, output(ending(ops.add(x, ops.multiply(conv(x, 3, "conv"), number(1e-4)))), "y"), [x])


def upscaler(path):
    """As the published one, it has the large input first."""
    large, small = parameter([1, 3, 24, 24]), parameter([1, 3, 12, 12])
    large, small = output(large, "large"), output(small, "small")
    large.set_friendly_name("large"), small.set_friendly_name("small")
    detail = ops.depth_to_space(conv(small, 12, "conv"), "depth_first", 2)
    return write(path, output(ops.add(large, ops.multiply(detail, number(0.1))), "y"), [large, small])


ENDINGS = {
    "0 to 1": lambda x: x,
    "0 to 255": lambda x: ops.multiply(x, number(255)),
    "-1 to 1": lambda x: ops.add(ops.multiply(x, number(2)), number(-1)),
    "BGR": lambda x: ops.gather(x, [2, 1, 0], 1),
    "NHWC": lambda x: ops.transpose(x, [0, 2, 3, 1]),
    "Sigmoid": lambda x: ops.sigmoid(ops.log(ops.divide(x, ops.subtract(number(1), x)))),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_untuned_file_gives_the_right_picture_at_any_size(tmp_path, ending):
    images = [photo(0), photo(1, (7, 9)), photo(2, (10, 50))]
    predictions = list(ovtorch.predict(copier(tmp_path / "m.xml", ENDINGS[ending]), images))
    assert all(np.array_equal(each["image"], image) for each, image in zip(predictions, images, strict=True))


def test_a_blank_first_image_does_not_mislead(tmp_path):
    images = [np.full((16, 16, 3), 128, np.uint8), photo(0)]
    predictions = list(ovtorch.predict(copier(tmp_path / "m.xml", ENDINGS["0 to 255"]), images))
    assert all(np.array_equal(each["image"], image) for each, image in zip(predictions, images, strict=True))


def test_the_converter_reverses_only_the_input(tmp_path):
    path = copier(tmp_path / "m.xml", lambda x: ops.subtract(number(1), ENDINGS["BGR"](x)))  # like nothing it is given
    with_rt_info(path, "conversion_parameters", reverse_input_channels="True")
    assert np.array_equal(next(ovtorch.predict(path, photo(0)))["image"], 255 - photo(0))


def test_a_model_of_any_size_gets_the_multiple_that_it_needs(tmp_path):
    def through_blocks(x):
        return ops.depth_to_space(ops.space_to_depth(x, "depth_first", 4), "depth_first", 4)

    path, image = copier(tmp_path / "m.xml", through_blocks, (-1, 3, -1, -1)), photo(0, (13, 22))
    assert np.array_equal(next(ovtorch.predict(path, image))["image"], image)


def test_tiles_leave_no_seams():
    def network(x):
        return F.interpolate(F.avg_pool2d(x, 5, 1, 2), scale_factor=2)

    image = torch.rand(1, 3, 150, 170)
    tiled = Tiling(2, (64, 64), 1, 1).run(network, image, (64, 64))
    assert (tiled - network(image)).abs().max() < 0.5 / 255


@pytest.mark.parametrize("ending", ["0 to 255", "BGR", "NHWC"])
def test_psnr_is_the_mean_over_whole_images(tmp_path, ending):
    data = pairs(tmp_path / "data", lambda image: image + np.uint8(10))
    scores = ovtorch.evaluate(copier(tmp_path / "m.xml", ENDINGS[ending]), data)
    assert (scores.task, scores["psnr"]) == ("image-to-image", pytest.approx(20 * np.log10(25.5), abs=0.05))


def test_super_resolution_trains_on_patches_and_keeps_the_files_shapes(tmp_path, capsys):
    path, data, tuned = upscaler(tmp_path / "m.xml"), pairs(tmp_path / "data", halved), tmp_path / "tuned.xml"
    report = run_json(capsys, "finetune", path, data, "-o", tuned, "--epochs", 3, "--lr", 0.02, "--augment")
    assert report["after"]["psnr"] > report["before"]["psnr"] + 1
    assert report["matches_runtime"]
    assert "10x9" in report["choices"]["patches"]
    assert ovtorch.load(tuned).inputs == ovtorch.load(path).inputs
    predictions = ovtorch.predict(tuned, data / "input")
    errors = [
        (each["image"] - 1.0 * np.asarray(Image.open(each["input"].replace("input", "target")))) for each in predictions
    ]
    expected = np.mean([10 * np.log10(255**2 / np.mean(error**2)) for error in errors])
    assert ovtorch.evaluate(tuned, data, runtime=True)["psnr"] == pytest.approx(expected, abs=0.1)


def test_arrays_of_pixels_need_no_second_input(tmp_path):
    clean = np.stack([photo(seed, (24, 24)) for seed in range(3)])
    np.savez(tmp_path / "data.npz", x=np.stack(list(map(halved, clean))), y=clean)
    folders = pairs(tmp_path / "data", halved, [(24, 24)], 3)
    path = upscaler(tmp_path / "m.xml")
    assert ovtorch.evaluate(path, tmp_path / "data.npz") == ovtorch.evaluate(path, folders)


def test_a_stretched_image_takes_its_target_along_and_is_recorded(tmp_path, capsys):
    path, tuned = copier(tmp_path / "m.xml", ENDINGS["-1 to 1"]), tmp_path / "tuned.xml"
    data = pairs(tmp_path / "data", lambda image: image)
    report = run_json(capsys, "finetune", path, data, "-o", tuned, "--epochs", 1, "--resize", "letterbox")
    assert report["before"]["psnr"] > 35
    assert "patches" not in report["choices"]
    image = next(ovtorch.predict(tuned, photo(0)))["image"]
    assert np.abs(image - 1.0 * photo(0)).mean() < 6


def test_targets_of_another_scale_are_refused(tmp_path):
    with pytest.raises(ovtorch.IRError, match=r"0\.png' has 20x28 pixels, but the model makes 40x56"):
        ovtorch.evaluate(upscaler(tmp_path / "m.xml"), pairs(tmp_path / "data", lambda image: image))


def test_float_tensors_are_regressed_unless_the_task_is_named(tmp_path):
    path, x = copier(tmp_path / "m.xml"), torch.rand(4, 3, 16, 16) * 0.8
    data = (x, x + 0.1)
    plain = ovtorch.finetune(path, data, data, epochs=1, progress=False)
    assert plain.baseline == pytest.approx({"val_loss": 0.01, "val_mean_absolute_error": 0.1}, rel=0.01)
    named = ovtorch.finetune(path, data, data, task="image-to-image", epochs=1, progress=False)
    assert named.baseline == pytest.approx({"val_loss": 0.01, "val_psnr": 20}, rel=0.01)


def test_a_first_layer_that_holds_the_division_by_255_takes_steps_of_its_own_size():
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Conv2d(inner, outer, 3) for inner, outer in [(3, 4), (4, 4), (4, 3)]))
    model[0].weight.data /= 255
    data = torch.rand(4, 3, 12, 12) * 255, torch.rand(4, 3, 6, 6)
    tuned = ovtorch.finetune(model, data, epochs=1, progress=False).model
    first, second = ((tuned[i].weight - model[i].weight).norm() / model[i].weight.norm() for i in (0, 1))
    assert second / 2 < first < second * 2
