import pickle

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.nn.quantization_summary import describe_quantization
from tests.graphs import parameter, weight, write
from tests.oracle import kernel_types, relative_l2, run_runtime
from tests.quantized import constant, fake_quantize, ranged, rounded, scaled
from tests.train import samples

INT8 = samples.MODELS / "digits_int8.xml"


def network(path, weights, tail=lambda logits: logits):
    x = parameter([-1, 16])
    logits = ops.add(ops.matmul(fake_quantize(x, 0, 1, name="features"), weights, False, True), weight(1, 4))
    return write(path, tail(logits), [x])


def grown(path, count=3):
    """With a new head that has left the range of its random start, by another factor for each output."""
    model = ovtorch.replace_head(ovtorch.load(path), count)
    with torch.no_grad():
        (matrix,) = (p for p in model.parameters() if p.ndim == 2 and p.size(0) == count)
        matrix.mul_(torch.logspace(0, 2, count)[:, None])
    return model


def saved(model, folder, **options):
    ovtorch.save(model, folder / "new.xml", **options)
    assert "ovtorch_int8" not in (folder / "new.xml").read_text()
    return folder / "new.xml"


def schemes(path):
    return [
        (each["type"], each["per"], each["rounding"]) for each in describe_quantization(ovtorch.load(path))["weights"]
    ]


@pytest.mark.parametrize(
    ("weights", "scheme"),
    [
        (lambda: scaled((4, 16)), ("i8", "channel", None)),
        (lambda: scaled((4, 16), "u4", per="group", zero_point=True, kind="compressed"), ("i8", "channel", None)),
        (lambda: ranged((4, 16)), ("i8", "channel", "255 levels")),
        (lambda: rounded((4, 16)), ("f32", "channel", "255 levels")),
    ],
)
def test_the_head_is_saved_in_the_files_form_with_ranges_of_its_own(weights, scheme, tmp_path):
    model, x = grown(network(tmp_path, weights())), torch.rand(50, 16)
    path = saved(pickle.loads(pickle.dumps(model)), tmp_path)
    assert (schemes(path), kernel_types(path)) == ([scheme], ["u8"])
    for ours, theirs in zip(model(x).detach().T, run_runtime(path, [x])[0].T, strict=True):
        assert relative_l2(theirs, ours) < 0.02


def test_check_puts_the_difference_down_to_saving(tmp_path):
    assert ovtorch.check(grown(network(tmp_path, scaled((4, 16))))).ok


def test_a_head_of_seven_bits_is_followed_by_one(tmp_path):
    codes = constant(np.linspace(-64, 63, 64).reshape(4, 16), "i8")
    weights = ops.multiply(ops.convert(codes, "f32"), constant(np.full((4, 1), 0.01), "f32"))
    state = ovtorch.load(saved(grown(network(tmp_path, weights)), tmp_path)).state_dict()
    assert [codes.abs().amax(1).tolist() for key, codes in state.items() if key.endswith("codes")] == [[63] * 3]


def test_the_head_stays_float_where_the_old_one_was_or_on_request(tmp_path):
    assert schemes(saved(grown(network(tmp_path, weight(4, 16))), tmp_path)) == []
    assert schemes(saved(grown(network(tmp_path, scaled((4, 16)))), tmp_path, precision="f32")) == []


def codes_of(logits):
    return ops.convert(fake_quantize(logits, -1, 1.55, (0, 255), name="codes"), "u8")


TAILS = {
    "one": lambda y: fake_quantize(y, -1, 1),
    "one on each branch": lambda y: [fake_quantize(y, -1, 1), ops.negative(fake_quantize(y, -2, 2, name="other"))],
    "through codes": lambda y: ops.multiply(
        ops.subtract(ops.convert(codes_of(y), "f32"), np.float32(100)), np.float32(0.01)
    ),
    "into codes": lambda y: ops.unsqueeze(codes_of(y), 1),
}


@pytest.mark.parametrize("tail", TAILS)
def test_no_old_quantizer_clips_the_new_logits(tail, tmp_path):
    x, results = torch.rand(50, 16), []
    for each in (lambda y: y, TAILS[tail]):
        torch.manual_seed(0)
        results.append(run_runtime(saved(grown(network(tmp_path, scaled((4, 16)), each)), tmp_path), [x]))
    (expected,), outputs = results
    assert np.abs(expected).max() > 5
    for output in outputs:
        np.testing.assert_allclose(np.abs(output).reshape(50, 3), np.abs(expected), atol=1e-4)


def test_a_trained_head_runs_in_int8_and_its_keys_are_a_float_layers(tmp_path):
    model, (x, y) = ovtorch.replace_head(ovtorch.load(INT8), 2), samples.digits(300)
    result = ovtorch.finetune(model, (x, y % 2), epochs=4, lr=3e-3, progress=False)
    for each in (model, result.model):
        assert [key for key in each.state_dict() if "classifier" in key] == ["classifier.weight", "classifier.bias"]
    path = saved(result.model, tmp_path)
    assert kernel_types(path) == kernel_types(INT8)
    assert kernel_types(path)[-1] == "u8"
    assert (run_runtime(path, [x])[0].argmax(1) == y.numpy() % 2).mean() > 0.9


@pytest.mark.parametrize("name", ["landmarks-regression-retail-0009", "gaze-estimation-adas-0002"])
def test_published_files_keep_their_int8_kernels(name, test_data, tmp_path):
    path = test_data / "real-irs" / "runnable" / f"{name}-int8-v11.xml"
    assert kernel_types(saved(ovtorch.replace_head(ovtorch.load(path), 4), tmp_path)) == kernel_types(path)
