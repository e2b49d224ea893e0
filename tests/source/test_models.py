"""Whole models as files. With OVTORCH_TEST_ALL_SOURCES set, every published IR and architecture is exported."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest
import torch

import ovtorch
from ovtorch.data.other_sizes import at_other_sizes
from ovtorch.data.synthetic import example_steps
from tests import pretrained, stateful, zoo
from tests.oracle import relative_l2, run_runtime
from tests.source.files import assert_passes_ruff, assert_same_model, from_source

MODELS = Path(__file__).parents[2] / "models"
EVERYTHING = "OVTORCH_TEST_ALL_SOURCES" in os.environ
ARCHITECTURES = [
    "clip",
    "deberta_v2",
    "gpt2",
    "mistral",
    "mobilenet_v2",
    "resnet",
    "segformer",
    "swin",
    "t5",
    "whisper",
]
PUBLISHED = ["face-detection-retail-0004-int8", "license-plate", "ovms-", "tcn-stock", "text-image", "yolov8n"]
_DATA = Path(os.environ.get("OVTORCH_TEST_DATA", "unset"))
_FILES = sorted([*_DATA.glob("real-irs/runnable/*.xml"), *_DATA.glob("detection/*/*.xml")])
slow = pytest.mark.slow


def check(model, folder, calls):
    """Returns the file's text."""
    net, text = from_source(model, folder), (folder / "net.py").read_text()
    for inputs in calls:
        assert_same_model(net, model, inputs)
    assert_passes_ruff(folder / "net.py")
    nodes = list(ast.walk(ast.parse(text)))
    imports = {
        node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert {name.partition(".")[0] for name in imports} <= {"torch", "safetensors", *sys.stdlib_module_names}
    assert not any(isinstance(node, ast.Delete) for node in nodes)
    assert not re.search(r"\b(constant|x)_\d", model.code)
    signatures = [node.args.args for node in ast.walk(ast.parse(model.code)) if isinstance(node, ast.FunctionDef)]
    assert max(map(len, signatures)) <= 12
    return text


def calls_for(model):
    steps = example_steps(model, count=2)
    return steps if model._state else [steps[0], *list(at_other_sizes(model, steps[0]))[-2:]]


@pytest.mark.parametrize(
    ("name", "quantized"),
    [(path.stem, "packed") for path in sorted(MODELS.glob("*.xml"))]
    + [("digits_int8", "trainable"), ("digits_int8", "float")],
)
def test_our_own_models(tmp_path, name, quantized):
    model = ovtorch.load(MODELS / f"{name}.xml", quantized=quantized)
    assert model.code in check(model, tmp_path, calls_for(model))


@slow
@pytest.mark.parametrize("name", zoo.ARCHITECTURES if EVERYTHING else ARCHITECTURES)
def test_architectures(tmp_path, name):
    check(ovtorch.load(zoo.ir_path(name)), tmp_path, [zoo.inputs(name), zoo.inputs(name, batch=1, length=30)])


@slow
@pytest.mark.parametrize(
    "path", [x for x in _FILES if EVERYTHING or x.stem.startswith(tuple(PUBLISHED))], ids=lambda x: x.stem
)
def test_published_files(tmp_path, path):
    model = ovtorch.load(path, quantized="trainable")
    check(model, tmp_path, calls_for(model)[-2:] if model._state else calls_for(model)[-1:])


@slow
@pytest.mark.parametrize(("name", "most_lines", "classes"), [("resnet18", 120, 2), ("minilm", 150, 9)])
def test_well_known_models_are_as_short_as_their_originals(tmp_path, name, most_lines, classes):
    text = check(ovtorch.load(pretrained.ir_path(name)), tmp_path, [pretrained.inputs(name, batch=2)])
    assert len(text.splitlines()) <= most_lines and text.count("\nclass ") == classes


@slow
@pytest.mark.parametrize("name", ["deberta_v2", "swin"])
def test_the_file_that_keeps_every_op_is_right_too(tmp_path, name):
    model = ovtorch.load(zoo.ir_path(name))
    assert_same_model(from_source(model, tmp_path, literal=True), model, zoo.inputs(name))


@slow
def test_a_decoder_has_one_class_for_its_layers_and_keeps_its_cache(tmp_path):
    model = ovtorch.load(stateful.ir_path())
    steps = example_steps(model)
    assert check(model, tmp_path, steps).count("class SelfAttention") == 1
    net = from_source(model, tmp_path)
    first = net(*steps[0])
    net(*steps[1])
    net.reset_state()
    assert torch.equal(net(*steps[0]), first)


@slow
@pytest.mark.parametrize("name", ["digits_int8", "ssd", "stateful_rnn", "text_encoder", "decoder"])
def test_the_files_model_saves_as_the_ir_that_it_came_from(tmp_path, name):
    xml, saved = stateful.ir_path() if name == "decoder" else MODELS / f"{name}.xml", tmp_path / "saved.xml"
    model = ovtorch.load(xml)
    ovtorch.save(from_source(model, tmp_path), saved, like=xml)
    inputs = example_steps(model, count=1)[0]
    for actual, expected in zip(run_runtime(saved, inputs), run_runtime(xml, inputs), strict=True):
        assert relative_l2(actual, expected) < 1e-5
