import cv2
import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from PIL import Image

import ovtorch
from ovtorch import IRError
from ovtorch.data.image_format import ImageFormat
from ovtorch.data.images import checked_size, load_image
from ovtorch.data.normalization import Normalization
from tests.graphs import parameter, write
from tests.train import samples

GREY = np.arange(0, 240, 5, dtype=np.uint8).reshape(6, 8)
MEAN, SCALE = (120.0, 110.0, 100.0), (60.0, 50.0, 40.0)


def per_channel(values):
    return ops.constant(np.array(values, np.float32).reshape(1, 3, 1, 1))


def normalized(x):
    return ops.divide(ops.subtract(x, per_channel(MEAN)), per_channel(SCALE))


def format_of(folder, front=lambda x: x, section="model_info", outputs=3, options=None, **entries):
    x = parameter([1, 3, 6, 8])
    path = write(folder, samples.head(samples.features(front(x)), outputs), [x])
    model = ovtorch.load(samples.with_rt_info(path, section, **entries))
    return ImageFormat.of(model, model.inputs[0], **options or {})


def rotated():
    image = Image.fromarray(np.rot90(GREY))
    image.getexif()[0x0112] = 6
    return image


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("rgb.PNG", Image.fromarray(GREY).convert("RGB")),
        ("palette.gif", Image.fromarray(GREY).convert("RGB").quantize(64)),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA")),
        ("alpha.png", Image.fromarray(GREY).convert("LA")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tif", Image.fromarray(GREY / np.float32(255))),
        ("cmyk.tif", Image.fromarray(GREY).convert("CMYK")),
        ("rotated.png", rotated()),
    ],
)
def test_every_kind_of_file_gives_the_same_pixels(name, image, channels, tmp_path):
    image.save(tmp_path / name, **({"exif": image.getexif()} if name == "rotated.png" else {}))
    pixels = ImageFormat("NCHW", channels, (6, 8)).read(tmp_path / name)
    assert torch.equal(pixels, torch.tensor(GREY).float().expand(channels, -1, -1))
    assert checked_size(tmp_path / name) == (6, 8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_the_quick_check_finds_the_upright_size_and_a_cut_file(suffix, orientation, tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8))
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"photo.{suffix}", exif=image.getexif())
    assert checked_size(path) == load_image(path).shape[:2] == ((130, 90) if orientation > 4 else (90, 130))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(IRError, match=r"cannot read the image.*photo"):
        checked_size(path)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("name", "compression"), [("deep.png", None), ("plain.tif", 1), ("packed.tif", 5)])
def test_sixteen_bits_keep_every_level(name, compression, channels, tmp_path):
    levels = np.random.default_rng(0).integers(2**16, size=(6, 8, channels), dtype=np.uint16)
    levels[..., 3:] = 2**16 - 1
    cv2.imwrite(tmp_path / name, levels, [cv2.IMWRITE_TIFF_COMPRESSION, compression] if compression else [])
    np.testing.assert_array_equal((load_image(tmp_path / name) * 257).round(), levels[..., :3][..., ::-1])


def test_arrays_and_pictures_load_as_files_do():
    rgb = np.stack([GREY, GREY // 2, GREY // 3], -1)
    for source in (rgb, rgb.transpose(2, 0, 1), rgb.astype(np.uint16) * 257, Image.fromarray(rgb)):
        np.testing.assert_array_equal(load_image(source), rgb)
    for source in (GREY, GREY[None], rotated()):
        np.testing.assert_array_equal(load_image(source), GREY[..., None])


@pytest.mark.parametrize("array", [np.zeros((6, 8)), np.zeros((6, 8, 5), np.uint8), np.zeros((0, 8), np.uint8)])
def test_other_arrays_are_refused(array):
    with pytest.raises(IRError, match="is no image"):
        load_image(array)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_the_way_back_to_pixels(layout):
    rgb = np.stack([GREY, GREY // 2, GREY // 3], -1)
    image = ImageFormat(layout, 3, None, "BGR", MEAN, SCALE)
    np.testing.assert_array_equal(image.pixels(image.tensor(rgb)), rgb)


def test_what_is_transparent_is_white():
    assert ImageFormat("NHWC", 3, None).read(Image.new("RGBA", (1, 1), (9, 9, 9, 0))).tolist() == [[[255] * 3]]


def test_mean_and_scale_are_in_the_models_channel_order():
    image = ImageFormat("NHWC", 3, (1, 1), "BGR", MEAN, SCALE)
    assert image.read(Image.new("RGB", (4, 4), (220, 210, 180))).tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize(
    ("resize", "column"), [("stretch", [9] * 4), ("crop", [9] * 4), ("pad", [9, 9, 0, 0]), ("letterbox", [0, 9, 9, 0])]
)
def test_ways_to_resize(resize, column):
    assert ImageFormat("NCHW", 1, (4, 4), resize=resize).read(Image.new("L", (8, 4), 9))[0, :, 0].tolist() == column


def test_model_info_is_for_the_application_to_apply(tmp_path):
    image = format_of(
        tmp_path, mean_values="120 110 100", scale_values="60 50 40", reverse_input_channels="YES", resize_type="crop"
    )
    assert (image.color, image.mean, image.scale, image.resize, image.size) == ("RGB", MEAN, SCALE, "crop", (6, 8))
    assert set(image.sources.values()) == {"file"}


@pytest.mark.parametrize("section", ["model_info", "conversion_parameters"])
def test_normalization_in_the_graph_is_not_applied_twice(section, tmp_path):
    def front(x):
        return normalized(ops.gather(x, [2, 1, 0], 1))

    entries = {"mean_values": "[120,110,100]", "scale_values": "[60,50,40]", "reverse_input_channels": "True"}
    image = format_of(tmp_path, front, section, **entries)
    assert (image.color, image.mean, image.scale) == ("BGR", (0,), (1,))
    assert image.in_graph == Normalization(MEAN[::-1], SCALE[::-1], reverses_channels=True)


def test_a_scale_that_the_converter_folded_into_the_weights_is_not_applied_again(tmp_path):
    image = format_of(tmp_path, section="conversion_parameters", scale_values="x[255.0]")
    assert (image.scale, image.sources["scale"], image.in_graph) == ((1,), "file", None)


def test_what_is_assumed(tmp_path):
    def unit_range(x):
        return ops.multiply(ops.add(x, per_channel([-0.5] * 3)), per_channel([4] * 3))

    plain, imagenet = format_of(tmp_path), format_of(tmp_path, outputs=1000)
    assert (plain.color, plain.scale, plain.sources["scale"]) == ("RGB", (255,), "assumed")
    assert imagenet.mean == (123.675, 116.28, 103.53)
    inside = format_of(tmp_path, unit_range, outputs=1000)
    assert (inside.mean, inside.scale, inside.in_graph) == ((0,), (255,), Normalization((0.5,), (0.25,), False))


@pytest.mark.parametrize("options", [{"mean": (1, 2)}, {"scale": (0,)}, {"layout": "NHWC"}, {"color": "YUV"}])
def test_wrong_options_are_named(options, tmp_path):
    with pytest.raises(IRError, match=f"the {next(iter(options))}"):
        format_of(tmp_path, options=options)


@pytest.mark.parametrize(
    ("name", "color_source", "mean"),
    [
        ("face-detection-adas-0001-fp16-v11", "assumed", (88, 107, 102)),
        ("open-closed-eye-0001-fp16-v11", "assumed", (127,)),
        ("horizontal-text-detection-0002-int8-v11", "file", (0,)),
    ],
)
def test_published_files_take_plain_bgr(name, color_source, mean, test_data):
    model = ovtorch.load(test_data / "real-irs" / "runnable" / f"{name}.xml", device="meta")
    image = ImageFormat.of(model, model.inputs[0])
    assert (image.color, image.mean, image.scale, image.in_graph.mean) == ("BGR", (0,), (1,), mean)
    assert (image.sources["color"], image.sources["scale"]) == (color_source, "file")
