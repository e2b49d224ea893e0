"""The tensor that ovtorch makes of an image is the one that the file's own client makes."""

import json
from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import transformers
import yaml
from model_api.adapters import OpenvinoAdapter, create_core
from model_api.models import ImageModel, YOLOv8
from model_api.models.parameters import ParameterRegistry
from openvino.preprocess import ColorFormat, PrePostProcessor
from PIL import Image, ImageOps

import ovtorch
from ovtorch import IRError
from ovtorch.data.files import read_inputs
from ovtorch.data.image_format import ImageFormat, with_image_format
from ovtorch.data.summary import image_lines
from ovtorch.exporting.folder import write_model
from ovtorch.graph.model_info import labels_in, with_entries
from ovtorch.ir.files import read_graph, write_graph
from ovtorch.nn.snapshot import snapshot

MEAN, STD = "123.675 116.28 103.53", "58.395 57.12 57.375"
UNIT = {"mean_values": "0.485 0.456 0.406", "scale_values": "0.229 0.224 0.225"}
SIZES = [(32, 32), (75, 41), (37, 90), (9, 14)]


def photo(size, dtype=np.uint8, channels=3):
    return np.random.default_rng(sum(size)).integers(np.iinfo(dtype).max, size=(*size, channels), dtype=dtype)


def mirror(folder, shape=(1, 3, 16, 16), output=lambda x: x, **info):
    """A file that answers with its input."""
    x = ops.parameter(list(shape), np.float32, name="x")
    y = output(ops.maximum(x, np.float32(-1e30)))
    y.output(0).set_names({"y"})
    model = ov.Model([y], [x])
    for key, value in info.items():
        model.set_rt_info(str(value), ["model_info", key])
    folder.mkdir(exist_ok=True)
    ov.save_model(model, folder / "mirror.xml", compress_to_fp16=False)
    return folder / "mirror.xml"


def format_of(path, **options):
    model = ovtorch.load(path)
    return ImageFormat.of(model, model.inputs[0], **options)


def tuned(path, image):
    graph = with_entries(with_image_format(read_graph(path), image), "model_info", {"model_type": "Classification"})
    write_graph(graph, path.with_name("tuned.xml"))
    return path.with_name("tuned.xml")


def model_api(path, wrapper=ImageModel):
    adapter = OpenvinoAdapter(create_core(), str(path), plugin_config={"INFERENCE_PRECISION_HINT": "f32"})
    client = wrapper(adapter, {}, preload=True)
    client.load()
    return client


def assert_feeds(client, image, dtype=np.uint8, handed="BGR", through=lambda x: x, channels=3, level=None):
    """To within one level of 255, since each program rounds as it resizes."""
    for size in SIZES:
        pixels = photo(size, dtype, channels)
        inputs, _ = client.base_preprocess(np.ascontiguousarray(pixels[..., ::-1] if handed == "BGR" else pixels))
        (theirs,) = client.infer_sync(inputs).values()
        ours = through(image.read(pixels)[None]).numpy()
        atol = np.ptp(ours) / 10_000 if dtype == np.uint16 else level or 1.01 / min(image.scale)
        np.testing.assert_allclose(ours, theirs.reshape(ours.shape), rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("mode", "shape"), [("LINEAR", (1, 3, 12, 20)), ("CUBIC", (1, 20, 12, 3)), ("NEAREST", (1, 3, 16, 16))]
)
@pytest.mark.parametrize("resize", ["standard", "crop", "fit_to_window", "fit_to_window_letterbox"])
def test_model_api_resizes_alike(resize, mode, shape, tmp_path):
    path = mirror(tmp_path, shape, model_type="SSD", resize_type=resize, interpolation_mode=mode, pad_value=77)
    assert_feeds(model_api(path), format_of(path))


INTENSITIES = [
    {},
    {"mean_values": MEAN, "scale_values": STD, "reverse_input_channels": True},
    {"intensity_mode": "scale_to_unit", "reverse_input_channels": True, **UNIT},
    {"intensity_mode": "scale_to_unit", "intensity_max_value": 200},
    {"intensity_mode": "window", "intensity_window_center": 130, "intensity_window_width": 220, **UNIT},
    {
        "intensity_mode": "range_scale",
        "intensity_scale_factor": 2,
        "intensity_min_value": 20,
        "intensity_max_value": 480,
    },
    {"intensity_mode": "percentile", "intensity_percentile_low": 10},
    {"input_dtype": "u16", "resize_type": "fit_to_window", "pad_value": 9000},
    {"input_dtype": "u16", "intensity_mode": "scale_to_unit", **UNIT},
    {"input_dtype": "u16", "intensity_mode": "window", "intensity_window_center": 3e4, "intensity_window_width": 2e4},
]


@pytest.mark.parametrize("info", INTENSITIES)
def test_model_api_scales_alike_before_and_after_tuning(info, tmp_path):
    path, dtype = mirror(tmp_path, model_type="SSD", **info), np.uint16 if "input_dtype" in info else np.uint8
    image = format_of(path)
    assert_feeds(model_api(path), image, dtype)
    changed = replace(image, mean=(10.0, 20.0, 30.0), color="RGB", resize="letterbox")
    for written in (image, changed):
        assert format_of(tuned(path, written)) == written
        assert_feeds(model_api(path.with_name("tuned.xml")), written, dtype)


def test_percentiles_count_at_an_open_size(tmp_path):
    path = mirror(tmp_path, (1, 3, -1, -1), model_type="SSD", intensity_mode="percentile", intensity_percentile_low=10)
    image = format_of(path)
    assert_feeds(model_api(path), image)
    assert_feeds(model_api(tuned(path, image)), image)


def test_grey_is_repeated(tmp_path):
    path = mirror(tmp_path, model_type="SSD", intensity_repeat_channels=True)
    image = format_of(path)
    assert_feeds(model_api(tuned(path, image)), image, channels=1)
    assert len(image.read(photo((16, 16))).unique(dim=0)) == 1


def test_the_defaults_depend_on_the_model_type(tmp_path, monkeypatch):
    for group in ("IMAGE_PREPROCESSING", "IMAGE_RESIZE"):  # its YOLO changes the defaults of every later model
        monkeypatch.setattr(ParameterRegistry, group, deepcopy(getattr(ParameterRegistry, group)))
    path = mirror(tmp_path, output=lambda y: ops.reshape(y, [1, 6, -1], False), model_type="YOLOv8")
    assert_feeds(model_api(path, YOLOv8), format_of(path))


@pytest.mark.parametrize(
    ("info", "color"),
    [
        ({"reverse_input_channels": False, "mean_values": MEAN, "scale_values": STD}, "RGB"),
        ({"reverse_input_channels": False, "intensity_mode": "scale_to_unit", **UNIT}, "RGB"),
        ({"reverse_input_channels": False, "otx_version": "2.4", "scale_values": "255"}, "RGB"),
        ({"reverse_input_channels": True, "otx_version": "2.4"}, "BGR"),
    ],
)
def test_otx_goes_on_handing_rgb(info, color, tmp_path):
    path = mirror(tmp_path, model_type="Classification", **info)
    image = format_of(path)
    assert image.color == color
    assert_feeds(model_api(path), image, handed="RGB")
    assert_feeds(model_api(tuned(path, image)), image, handed="RGB")


@pytest.mark.parametrize(
    ("info", "resize"),
    [(INTENSITIES[1], "crop"), (INTENSITIES[2], "fit_to_window_letterbox"), (INTENSITIES[8], "standard")],
)
def test_embedded_processing_is_not_applied_twice(info, resize, tmp_path):
    """Model API keeps ovtorch's record as it saves, although that no longer describes the input."""
    path = mirror(tmp_path, model_type="SSD", resize_type=resize, pad_value=77, **info)
    model_api(tuned(path, format_of(path))).save(str(embedded := tmp_path / "embedded.xml"))
    model, image = ovtorch.load(embedded), format_of(embedded)
    assert (image.size, image.layout) == ((16, 16), "NHWC")
    dtype = np.uint16 if "input_dtype" in info else np.uint8
    for file in (embedded, tuned(embedded, image)):
        assert_feeds(
            model_api(file),
            image,
            dtype,
            through=lambda x: model(x.to(model.inputs[0].dtype)).detach(),
            level=1.01 / 57,
        )


def test_what_was_assumed_stays_assumed(tmp_path):
    path = mirror(tmp_path, (1, 3, -1, -1))
    image = format_of(path, color="BGR", size=(8, 12))
    again = format_of(tuned(path, image))
    assert again == image
    assert again.sources == image.sources | {"color": "file", "size": "file"}
    assert (again.sources["mean"], again.sources["resize"]) == ("assumed", "assumed")


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad", "letterbox"])
def test_model_api_follows_the_options(resize, tmp_path):
    image = format_of(path := mirror(tmp_path), resize=resize, mean=(1.0, 2.0, 3.0))
    assert_feeds(model_api(tuned(path, image)), image)


def test_candidates_vary_only_what_is_assumed(tmp_path):
    path = mirror(tmp_path)
    assert len(format_of(path).candidates()) == 7
    assert {each.color for each in format_of(path, color="BGR").candidates()} == {"BGR"}
    (other,) = format_of(path, scale=(2.0,)).candidates()
    assert (other.color, other.scale) == ("BGR", (2,))
    other = replace(other, sources=other.sources | {"color": "measured"})
    assert dict(image_lines(format_of(tuned(path, other)).describe()))["colour"] == "BGR (settled on your data)"
    assert len(format_of(mirror(tmp_path, model_type="SSD")).candidates()) == 7
    assert not format_of(mirror(tmp_path, model_type="SSD", resize_type="crop")).candidates()


@pytest.mark.parametrize("resize_type", ["standard", "crop", "fit_to_window", "fit_to_window_letterbox"])
def test_files_of_the_first_release_keep_pillows_resizing(resize_type, tmp_path):
    """That release ignored the intensity mode and the pad value, and trained the weights accordingly."""
    path = mirror(tmp_path, (1, 12, 20, 3), model_type="YOLO", intensity_mode="scale_to_unit", pad_value=114)
    entries = {
        "mean_values": "0.0",
        "scale_values": "1.0",
        "reverse_input_channels": "True",
        "resize_type": resize_type,
    }
    write_graph(with_entries(read_graph(path), "model_info", entries), path)
    image = format_of(path)
    for picture in (Image.fromarray(photo(size)) for size in [*SIZES, (12, 17), (12, 19)]):
        want = {
            "standard": picture.resize((20, 12), Image.BILINEAR),
            "crop": ImageOps.fit(picture, (20, 12), Image.BILINEAR),
            "fit_to_window": ImageOps.pad(picture, (20, 12), Image.BILINEAR, centering=(0, 0)),
            "fit_to_window_letterbox": ImageOps.pad(picture, (20, 12), Image.BILINEAR),
        }[resize_type]
        np.testing.assert_array_equal(image.read(picture), want)


SQUARE, EDGE = {"height": 16, "width": 16}, {"shortest_edge": 19}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "arguments"),
    [
        ("ViT", {"size": {"height": 12, "width": 20}}),
        ("ViT", {"size": SQUARE, "resample": 1, "do_normalize": False}),
        ("ViT", {"size": SQUARE, "resample": 0, "do_rescale": False}),
        ("DeiT", {"size": {"height": 21, "width": 21}, "crop_size": SQUARE}),
        ("CLIP", {"size": EDGE, "crop_size": SQUARE}),
        ("CLIP", {"size": EDGE, "crop_size": {"height": 12, "width": 16}}),
        ("CLIP", {"size": EDGE, "do_center_crop": False}),
        ("CLIP", {"do_resize": False, "crop_size": SQUARE}),
        ("ConvNext", {"size": EDGE}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("MobileNetV2", {"size": EDGE, "crop_size": SQUARE}),
        ("MobileViT", {"size": EDGE, "crop_size": SQUARE}),
        ("MobileViT", {"size": EDGE, "crop_size": {"height": 24, "width": 24}}),
        ("Levit", {"size": EDGE, "crop_size": SQUARE}),
        ("PoolFormer", {"size": EDGE, "crop_size": SQUARE}),
        ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("Segformer", {"size": SQUARE}),
        ("Siglip", {"size": SQUARE}),
        ("RTDetr", {"size": SQUARE}),
        ("Detr", {"size": {"shortest_edge": 20, "longest_edge": 40}}),
    ],
)
def test_transformers_prepares_images_alike(family, arguments, tmp_path):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**arguments)
    processor.save_pretrained(tmp_path)
    image = format_of(mirror(tmp_path, (-1, -1, -1, -1)))
    for picture in (Image.fromarray(photo(size)) for size in SIZES):
        (theirs,) = processor(picture, return_tensors="np")["pixel_values"]
        np.testing.assert_allclose(image.read(picture), theirs, rtol=0, atol=1.01 / min(image.scale))


def saved_with(processor, folder, **options):
    """The format that these options give, and the folder that is saved with it."""
    processor.save_pretrained(folder / "old")
    (folder / "old" / "config.json").write_text('{"model_type": "vit"}')
    model = ovtorch.load(mirror(folder / "old", (-1, 3, -1, -1)))
    image = ImageFormat.of(model, model.inputs[0], **options)
    return image, write_model(with_image_format(snapshot(model), image), folder / "new", next(folder.glob("old/*.xml")))


PROCESSORS = {
    "ViT": {"size": SQUARE},
    "Segformer": {"size": SQUARE},
    "DeiT": {"size": {"height": 21, "width": 21}, "crop_size": SQUARE},
    "CLIP": {"do_resize": False, "crop_size": SQUARE},
    "ConvNext": {"size": EDGE},
    "MobileViT": {"size": EDGE, "crop_size": SQUARE},
    "EfficientNet": {"size": SQUARE, "rescale_offset": True, "rescale_factor": 1 / 127.5},
    "Detr": {"size": {"shortest_edge": 20, "longest_edge": 40}},
}


@pytest.mark.slow
@pytest.mark.parametrize("family", PROCESSORS)
@pytest.mark.parametrize(
    "options",
    [
        {"size": (24, 24)},
        {"size": (12, 20)},
        {"size": (24, 24), "resize": "stretch", "color": "RGB"},
        {"size": (16, 16), "mean": (10.0, 20.0, 30.0), "scale": (50.0,), "color": "RGB"},
    ],
    ids=str,
)
def test_the_saved_processor_prepares_images_as_in_training(family, options, tmp_path):
    image, notices = saved_with(
        getattr(transformers, f"{family}ImageProcessorPil")(**PROCESSORS[family]), tmp_path, **options
    )
    name = json.loads((tmp_path / "new" / "preprocessor_config.json").read_text())["image_processor_type"]
    processor = getattr(transformers, f"{name.removesuffix('Pil')}Pil").from_pretrained(tmp_path / "new")
    assert not notices and (family != "Segformer" or name.startswith(family))
    for picture in (Image.fromarray(photo(size)) for size in SIZES):
        (theirs,) = processor(picture, return_tensors="np")["pixel_values"]
        np.testing.assert_allclose(image.read(picture), theirs, rtol=0, atol=1.01 / min(image.scale))


@pytest.mark.parametrize("family", PROCESSORS)
def test_a_processor_that_still_holds_is_copied_as_it_is(family, tmp_path):
    saved_with(getattr(transformers, f"{family}ImageProcessorPil")(**PROCESSORS[family]), tmp_path)
    old, new = ((tmp_path / name / "preprocessor_config.json").read_bytes() for name in ("old", "new"))
    assert old == new


@pytest.mark.parametrize("options", [{"resize": "letterbox"}, {"color": "BGR"}, {"resize": "crop", "size": (8, 20)}])
def test_a_processor_that_would_mislead_is_left_out(options, tmp_path):
    image, (notice,) = saved_with(transformers.ViTImageProcessorPil(size=SQUARE), tmp_path, **options)
    assert "ovtorch info" in notice and not (tmp_path / "new" / "preprocessor_config.json").exists()
    assert format_of(tmp_path / "new") == image


def test_a_folders_files_travel_with_the_model(tmp_path):
    path = mirror(tmp_path / "folder", (-1, 3, -1, -1), lambda y: ops.reduce_mean(y, [2, 3]))
    old_style = {
        "feature_extractor_type": "ConvNextFeatureExtractor",
        "size": 224,
        "image_mean": [0.5] * 3,
        "image_std": [0.25] * 3,
    }
    path.with_name("preprocessor_config.json").write_text(json.dumps(old_style))
    path.with_name("config.json").write_text(json.dumps({"id2label": {"1": "b", "0": "tabby cat", "2": "c"}}))
    image = format_of(path.parent)
    assert (image.size, image.resize, image.crop_fraction, image.interpolation) == ((224, 224), "crop", 0.875, "cubic")
    assert set(image.sources.values()) == {"file"}
    ovtorch.save(ovtorch.load(path), tmp_path / "moved.xml")
    (tmp_path / "preprocessor_config.json").write_text('{"size": 32}')
    assert format_of(tmp_path / "moved.xml") == image
    assert labels_in(ovtorch.load(tmp_path / "moved.xml").metadata) == ["tabby_cat", "b", "c"]


@pytest.mark.parametrize("text", ["{", "[]", '{"size": {"height": -1, "width": 2}}', '{"size": 8, "resample": 9}'])
def test_a_broken_preprocessor_stops_only_the_reading_of_images(text, tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(text)
    (tmp_path / "config.json").write_text(text)
    (tmp_path / "metadata.yaml").write_text(text)
    model = ovtorch.load(mirror(tmp_path))
    with pytest.raises(IRError, match=r"preprocessor_config\.json"):
        ImageFormat.of(model, model.inputs[0])


def test_ultralytics_letterboxes_with_opencv(tmp_path):
    (tmp_path / "metadata.yaml").write_text(yaml.safe_dump({"task": "detect", "imgsz": [16, 32], "names": {0: "a b"}}))
    path, pixels = mirror(tmp_path, (1, -1, -1, 3)), photo((64, 52))
    want = cv2.copyMakeBorder(cv2.resize(pixels, (13, 16)), 0, 0, 9, 10, cv2.BORDER_CONSTANT, value=[114] * 3)
    np.testing.assert_allclose(format_of(path).read(pixels) * 255, want, rtol=0, atol=1.01)
    assert labels_in(ovtorch.load(path).metadata) == ["a_b"]


def test_an_ultralytics_classifier_takes_the_centre(tmp_path):
    (tmp_path / "metadata.yaml").write_text(yaml.safe_dump({"task": "classify", "imgsz": [16, 16]}))
    picture = Image.fromarray(photo((32, 46)))
    want = picture.resize((23, 16), Image.BILINEAR).crop((4, 0, 20, 16))
    np.testing.assert_allclose(format_of(mirror(tmp_path, (1, 16, 16, 3))).read(picture) * 255, want, atol=1e-3)


@pytest.mark.parametrize("color", ["NV12_SINGLE_PLANE", "NV12_TWO_PLANES", "I420_SINGLE_PLANE", "I420_THREE_PLANES"])
def test_video_frames_are_no_grey_images(color, tmp_path):
    steps = PrePostProcessor(ov.Core().read_model(mirror(tmp_path, (1, 16, 16, 3))))
    steps.input().tensor().set_element_type(ov.Type.u8).set_color_format(getattr(ColorFormat, color))
    steps.input().preprocess().convert_element_type(ov.Type.f32).convert_color(ColorFormat.BGR)
    model = ovtorch.load(steps.build())
    assert not any(ImageFormat.of(model, spec) for spec in model.inputs)
    with pytest.raises(IRError, match=f"{color[:4]} video frames"):
        read_inputs(model, ["photo.png"])
