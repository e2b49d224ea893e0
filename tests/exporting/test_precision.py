import pickle
import warnings

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from ovtorch.ir.baseline import baseline_of, rounding_erases
from ovtorch.ir.files import read_graph
from ovtorch.ir.types import ElementType
from ovtorch.nn.rebuild import rebuild
from tests.graphs import parameter, write
from tests.oracle import run_runtime

DIGITS = "models/digits.xml"
IMAGES = torch.rand(4, 1, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "saved.xml"


def nudge(weight, size=1e-5):
    weight.data += size * torch.randn_like(weight)


def wide_shapes(path):
    constants = (node.constant for node in read_graph(path) if node.constant)
    return [each.shape for each in constants if each.element_type is ElementType.f32]


def save_quietly(model, path, **options):
    with warnings.catch_warnings(action="error"):
        ovtorch.save(model, path, **options)
    return path.read_bytes(), path.with_suffix(".bin").read_bytes()


def save_wider(model, path, **options):
    with pytest.warns(UserWarning, match="keeps it in f32") as caught:
        ovtorch.save(model, path, **options)
    assert len(caught) == 1


def assert_keeps_training(model, original, saved, x):
    before = run_runtime(original, [x])[0].astype(np.float32)
    learned = model.eval()(x).detach().numpy() - before
    assert np.linalg.norm(run_runtime(saved, [x])[0] - before - learned) < 0.1 * np.linalg.norm(learned)


def half_layers(folder, version, element_type="f16"):
    """Two products that compute in 16 bits, between an input and an output in f32."""
    x = parameter([2, 32])
    y = ops.convert(x, element_type)
    for columns in (24, 16):
        values = torch.randn(y.get_output_shape(0)[1], columns).bfloat16().float().numpy()
        y = ops.matmul(y, ops.constant(values, y.get_element_type()), False, False)
    path = write(folder, ops.convert(y, "f32"), [x])
    path.write_text(path.read_text().replace('version="11"', f'version="{version}"'))
    return path


WAYS = {"direct": lambda model: model, "pickled": lambda model: pickle.loads(pickle.dumps(model)), "rebuilt": rebuild}


@pytest.mark.parametrize("way", WAYS)
def test_only_the_weight_that_would_lose_its_training_is_widened(way, saved):
    model = ovtorch.load(DIGITS)
    nudge(model.classifier.weight, 3e-5)
    nudge(next(model.parameters()), 0.1)
    save_wider(WAYS[way](model), saved)
    assert wide_shapes(saved) == [*wide_shapes(DIGITS), model.classifier.weight.shape]
    assert torch.equal(ovtorch.load(saved).classifier.weight, model.classifier.weight)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_a_cast_is_no_training(way, dtype, saved):
    model = WAYS[way](ovtorch.load(DIGITS).to(dtype))
    assert save_quietly(model, saved) == save_quietly(model, saved, precision="keep")


def test_training_after_loading_in_bf16_is_kept(saved):
    model = ovtorch.load(DIGITS, dtype=torch.bfloat16).float()
    nudge(model.classifier.weight, 1e-6)
    save_wider(model, saved)


def test_untrained_weights_that_the_file_never_held_stay_narrow(saved):
    for model in (
        ovtorch.replace_head(ovtorch.load(DIGITS), 3),
        ovtorch.load("models/digits_int8.xml", quantized="float"),
    ):
        assert save_quietly(model, saved) == save_quietly(model, saved, precision="keep")


@pytest.mark.parametrize("dtype", [ElementType.f16, ElementType.bf16])
@pytest.mark.parametrize(("size", "is_erased"), [(1e-5, True), (3e-4, True), (0.2, False)])
def test_an_update_to_one_row_of_a_large_table_is_measured(size, is_erased, dtype):
    table = torch.randn(20_000, 32, generator=torch.Generator().manual_seed(0)).to(dtype.dtype).float()
    baseline = baseline_of(table, dtype)
    table[12_345] += size
    assert rounding_erases(table, baseline, dtype.dtype) is is_erased


def test_a_sample_that_missed_the_update_errs_on_the_safe_side():
    table = torch.ones(1000, 8)
    sample = baseline_of(table, ElementType.f32)
    table[0, 1] += 1e-5
    assert rounding_erases(table, sample, torch.float16)


def test_values_beyond_the_range_of_f16_are_kept(saved):
    model = ovtorch.load(DIGITS)
    model.classifier.bias.data[0] = 66_000
    save_wider(model, saved)
    assert ovtorch.load(saved).classifier.bias[0] == 66_000


@pytest.mark.parametrize(("version", "element_type"), [(10, "f16"), (11, "f16"), (11, "bf16")])
def test_a_graph_that_computes_in_16_bits(version, element_type, saved, tmp_path):
    path, x = half_layers(tmp_path, version, element_type), torch.randint(-4, 4, (2, 32)).float()
    model = ovtorch.load(path)
    nudge(next(model.parameters()), 1e-4)
    save_wider(model, saved)
    assert wide_shapes(saved) == [(32, 24)]
    torch.testing.assert_close(ovtorch.load(saved).state_dict(), model.state_dict(), rtol=0, atol=0)
    assert_keeps_training(model, path, saved, x)


def test_what_a_restored_batchnorm_learned_is_kept(saved):
    model = ovtorch.restore_batchnorm(ovtorch.load(DIGITS), [IMAGES])
    assert save_quietly(model, saved)[1] == save_quietly(ovtorch.load(DIGITS), saved)[1]
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.data *= 1 + 1e-4
    save_wider(model, saved)
    assert_keeps_training(model, DIGITS, saved, IMAGES)


def test_a_part_keeps_its_training_in_the_whole(saved):
    relu = next(node.name for node in read_graph(DIGITS) if node.type == "Relu")
    part = ovtorch.load(DIGITS, outputs=[relu])
    nudge(weight := next(part.parameters()))
    save_wider(part, saved, into=DIGITS)
    assert torch.equal(next(ovtorch.load(saved).parameters()), weight)


@pytest.mark.parametrize("precision", ["keep", "f16"])
def test_rounding_that_was_asked_for_warns(precision, saved):
    model = ovtorch.load(DIGITS)
    nudge(model.classifier.weight)
    with pytest.warns(UserWarning, match="erases much.*precision='auto'"):
        ovtorch.save(model, saved, precision=precision)
    assert wide_shapes(saved) == wide_shapes(DIGITS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tcn-stock-fp16-v10", "face-detection-retail-0004-fp16-v10"])
def test_a_published_v10_file_keeps_its_interface_and_its_keys(name, test_data, saved):
    model = ovtorch.load(test_data / "real-irs" / "runnable" / f"{name}.xml")
    nudge(next(model.parameters()))
    save_wider(model, saved)
    again = ovtorch.load(saved)
    assert (again.inputs, again.outputs) == (model.inputs, model.outputs)
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert ovtorch.check(saved).ok


def test_a_quantized_graph_in_f16_is_widened_only_if_its_codes_keep_their_meaning(saved, tmp_path):
    def trained(product, shape):
        x, codes = parameter([1, 4, 3, 3]), ops.constant(torch.randint(-127, 127, shape, dtype=torch.int8).numpy())
        y = product(ops.convert(x, "f16"), ops.multiply(ops.convert(codes, "f16"), np.float16(0.0013)))
        bias = ops.constant(np.float16([1, 2, 3, 4]).reshape(1, -1, *[1] * (len(shape) - 2)), name="self.fc.bias")
        model = ovtorch.load(write(tmp_path, ops.convert(ops.add(y, bias), "f32"), [x]))
        nudge(next(model.parameters()), 1e-4)
        return model

    save_wider(model := trained(lambda x, w: ops.matmul(x, w, False, True), (4, 3)), saved)
    assert_keeps_training(model, tmp_path / "model.xml", saved, torch.ones(1, 4, 3, 3))
    model = trained(lambda x, w: ops.convolution(x, w, [1, 1], [0, 0], [0, 0], [1, 1]), (4, 4, 3, 3))
    with pytest.warns(UserWarning, match="must compute in f16"):
        ovtorch.save(model, saved)
    assert wide_shapes(saved) == []
    next(model.parameters()).data.fill_(1e6)
    with pytest.raises(ovtorch.IRError, match="f16, which can't hold"):
        ovtorch.save(model, saved)
