"""Whole quantized models: published ones, and those that NNCF makes."""

from pathlib import Path

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.nn.introspection import blueprint_of, tapped
from ovtorch.nn.quantization_summary import describe_quantization
from ovtorch.nn.rebuild import free_batch
from tests import pretrained, zoo
from tests.graphs import assert_matches_runtime, train_a_step
from tests.oracle import as_list, compiled, core, relative_l2, run_runtime, to_numpy
from tests.quantized import compress_weights, held_bytes, nncf, quantize, stored_constants

MODELS = Path(__file__).parents[2] / "models"
PUBLISHED = [
    "landmarks-regression-retail-0009-int8-v11",
    "head-pose-estimation-adas-0001-int8-v10",
    pytest.param("gaze-estimation-adas-0002-int8-v11", marks=pytest.mark.slow),
    pytest.param("face-detection-retail-0004-int8-v11", marks=pytest.mark.slow),
    pytest.param("horizontal-text-detection-0002-int8-v11", marks=pytest.mark.slow),
]


def images_for(model):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(spec.shape, generator=generator) * (255 if len(spec.shape) == 4 else 9) for spec in model.inputs]


def bin_size(path):
    return path.with_suffix(".bin").stat().st_size


def reference_for(path):
    """The runtime miscomputes a SmoothQuant scale between a Gather and a quantizer, unless it is an output as well."""
    model = core().read_model(path)
    scales = [op for op in model.get_ordered_ops() if op.get_friendly_name().endswith("/nncf_smooth_quant")]
    model.add_outputs([op.output(0) for op in scales if op.input_value(0).get_node().get_type_name() == "Gather"])
    return model


def assert_within_a_step_layer_by_layer(model, path, inputs):
    """Each quantizer's output is compared, then replaced by the runtime's so that a flipped level doesn't spread."""
    reference = reference_for(path)
    quantizers = [op for op in reference.get_ordered_ops() if op.get_type_name() == "FakeQuantize"]
    ports = reference.add_outputs([op.output(0) for op in quantizers])
    results = compiled(reference)([to_numpy(x) for x in inputs])
    theirs = {
        op.get_friendly_name(): results[reference.get_result_index(p)] for op, p in zip(quantizers, ports, strict=True)
    }
    graph, seen = blueprint_of(model).graph, []

    def compare(node, port, ours):
        if node.type != "FakeQuantize":
            return ours
        low, high = (graph.producer(value).constant.values() for value in node.inputs[3:])
        expected = torch.tensor(theirs[node.name]).float()
        steps = (ours - expected).abs() / ((high - low).abs() / (int(node.attrs["levels"]) - 1)).clamp_min(1e-30)
        assert steps.max() < 1.5, node.name
        assert (steps > 0.5).sum() <= max(0.02 * steps.numel(), 1), node.name
        seen.append(node.name)
        return expected

    with torch.no_grad(), tapped(model, compare):
        model(*inputs)
    assert set(seen) == set(theirs)


def assert_within_the_runtimes_sensitivity(model, path, inputs):
    """Noise of one part in a million flips a few levels in the runtime too, though not in every try."""
    runtime, generator = compiled(reference_for(path)), torch.Generator().manual_seed(0)

    def run(noise):
        moved = [
            x * (1 + noise * torch.randn(x.shape, generator=generator)) if x.is_floating_point() else x for x in inputs
        ]
        return runtime([x.numpy() for x in moved]).to_tuple()[: len(model.outputs)]

    def distance(outputs):
        pairs = zip(outputs, expected, strict=True)
        return max(relative_l2(a, b) if a.shape == b.shape else np.inf for a, b in pairs)

    expected = run(0)
    with torch.no_grad():
        error = distance(as_list(model(*inputs)))
    assert error < 1e-4 or any(error <= 2 * distance(run(1e-6)) for _ in range(30))


def assert_trains_and_saves(path, inputs, tmp_path):
    model, saved = ovtorch.load(path, quantized="trainable"), tmp_path / "saved.xml"
    ovtorch.save(model, saved)
    assert stored_constants(saved) == stored_constants(path)
    train_a_step(model, inputs, lr=1e-3)
    layers = [module for module in model.modules() if hasattr(module, "quantizer")]
    assert layers and all(layer.weight.grad.any() for layer in layers)
    ovtorch.save(model, saved, precision="f32")  # for the biases, which some files hold in f16
    assert bin_size(saved) < 1.15 * bin_size(path)
    with torch.no_grad():
        torch.testing.assert_close(ovtorch.load(saved)(*inputs), model(*inputs))
    return model, saved


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_match_the_runtime(name, test_data):
    path = test_data / "real-irs" / "runnable" / f"{name}.xml"
    model = ovtorch.load(path)
    assert not describe_quantization(model)["unrecognized"]
    assert held_bytes(model)[1] < 1.2 * bin_size(path)
    assert_within_a_step_layer_by_layer(model, path, images_for(model))
    assert_within_the_runtimes_sensitivity(model, path, images_for(model))


def test_a_published_file_trains_and_takes_any_batch(test_data, tmp_path):
    path = test_data / "real-irs" / "runnable" / f"{PUBLISHED[0]}.xml"
    (image,) = images_for(model := ovtorch.load(path))
    torch.testing.assert_close(free_batch(model)(image.repeat(3, 1, 1, 1))[2:], model(image), atol=5e-3, rtol=0)
    assert_within_a_step_layer_by_layer(*assert_trains_and_saves(path, [image], tmp_path), [image])


@pytest.mark.parametrize("mode", ["packed", "trainable", "float"])
def test_module_paths_are_those_of_the_float_model(mode):
    paths = [
        {path for path, _ in model.named_modules() if "quantize" not in path}
        for model in (ovtorch.load(MODELS / "digits.xml"), ovtorch.load(MODELS / "digits_int8.xml", quantized=mode))
    ]
    assert paths[0] == paths[1]


@pytest.mark.parametrize("precision", ["keep", "f32", "f16"])
def test_a_new_head_leaves_the_other_weights_quantized(precision, tmp_path):
    model = ovtorch.replace_head(ovtorch.load(MODELS / "digits_int8.xml"), 3)
    ovtorch.save(model, tmp_path / "saved.xml", precision=precision)
    saved = ovtorch.load(tmp_path / "saved.xml")
    schemes = [(scheme["type"], scheme["tensors"]) for scheme in describe_quantization(saved)["weights"]]
    assert schemes == [("i8", 3 if precision == "f32" else 4)]  # the new head is one of them
    assert saved(torch.rand(2, 1, 8, 8)).shape == (2, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2", "bert", "vit"])
def test_models_that_nncf_quantizes(name, tmp_path):
    inputs = zoo.inputs(name)
    options = {} if name == "mobilenet_v2" else {"model_type": nncf().ModelType.TRANSFORMER}
    path = quantize(zoo.ir_path(name), tmp_path / "int8.xml", [inputs], **options)
    model = ovtorch.load(path)
    paths = [
        {p for p, m in each.named_modules() if hasattr(m, "in_features")}
        for each in (model, ovtorch.load(zoo.ir_path(name)))
    ]
    assert paths[0] == paths[1]
    assert_within_a_step_layer_by_layer(model, path, inputs)
    assert_within_the_runtimes_sensitivity(model, path, inputs)
    assert_trains_and_saves(path, inputs, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["int8_asym", "int4_sym", "int3_sym", "cb4", "mxfp4", "mxfp8_e4m3", "nvfp4"])
def test_weights_that_nncf_compresses(mode, tmp_path):
    options = {} if "int8" in mode else {"group_size": 32 if "mx" in mode else 16, "all_layers": True}
    path = compress_weights(MODELS / "text_encoder.xml", tmp_path / "small.xml", mode, **options)
    inputs = [torch.arange(14).view(2, 7) * 9, torch.ones(2, 7, dtype=torch.long)]
    tolerance = 1e-3 if mode == "nvfp4" else 1e-5  # the runtime rounds the product of its two scales to f16
    assert_matches_runtime(ovtorch.load(path), path, inputs, tolerance)
    assert_matches_runtime(*assert_trains_and_saves(path, inputs, tmp_path), inputs, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["int8_asym", "int4_sym", "int4_asym", "nf4"])
def test_smollm2(mode, tmp_path):
    options = {} if "int8" in mode else {"group_size": 64}
    path = compress_weights(pretrained.ir_path("smollm2"), tmp_path / "small.xml", mode, **options)
    model, inputs = ovtorch.load(path), pretrained.inputs("smollm2")
    with torch.no_grad():
        error = relative_l2(model(*inputs), run_runtime(path, inputs)[0])
    print(f"{mode}: error {error:.0e}, size {max(held_bytes(model)) / bin_size(path):.3f} of the .bin")
    assert error < 1e-3
    assert max(held_bytes(model)) < 1.2 * bin_size(path)
