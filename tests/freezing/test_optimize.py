import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import ovtorch
from ovtorch.data.synthetic import example_inputs
from ovtorch.freezing import portable_choice
from ovtorch.kernels.devices import has_matrix_units
from ovtorch.kernels.frozen import integer, portable
from ovtorch.kernels.native.library import native_library
from ovtorch.kernels.native.linear import PackedLinear
from tests import quantized, stateful, zoo
from tests.compiler import needs_compiler
from tests.freezing.frozen import assert_planned, assert_same, kernels, segments
from tests.graphs import ops, parameter, weight, write
from tests.oracle import as_list

MODELS = Path(__file__).parents[2] / "models"
QUICK = ("bert", "gpt2", "llama", "t5", "resnet", "mobilenet_v2")

pytestmark = pytest.mark.filterwarnings("error:The (kernel|optimized output)")


@pytest.fixture(params=[pytest.param("compiler", marks=needs_compiler), "no compiler"])
def toolchain(request, monkeypatch):
    if request.param == "no compiler":
        monkeypatch.setenv("CXX", "/no/such/compiler")
        monkeypatch.setattr(portable_choice, "_WORTH_ONEDNN", 1 << 14)
    return request.param


@pytest.fixture
def digits():
    return ovtorch.load(MODELS / "digits.xml"), quantized.seeded(5, 1, 8, 8).abs()


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in zoo.ARCHITECTURES]
)
def test_other_sizes_than_the_example_give_the_models_outputs(name, toolchain):
    model = ovtorch.load(zoo.ir_path(name))
    fast = ovtorch.optimize(model, zoo.inputs(name, 1, 7))
    assert kernels(fast)
    assert_same(fast, model, zoo.inputs(name, 3, 11))
    assert_planned(fast)


@pytest.mark.slow
def test_published_float_models_agree(test_data, toolchain):
    for path in sorted((test_data / "real-irs" / "runnable").glob("*-fp*.xml")):
        model = ovtorch.load(path)
        inputs = example_inputs(model)
        assert_same(ovtorch.optimize(model, inputs), model, inputs, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gaze-estimation", "head-pose", "landmarks-regression"])
def test_published_int8_models_agree_within_their_sensitivity(name, test_data, toolchain):
    model = ovtorch.load(next((test_data / "real-irs" / "runnable").glob(f"{name}*-int8-*.xml")))
    inputs = example_inputs(model)
    assert_same(ovtorch.optimize(model, inputs), model, inputs, 5e-2)


def test_a_loop_and_a_detector_agree(toolchain):
    for name, shape in (("loop_rnn", (1, 5, 4)), ("ssd", (1, 3, 32, 32))):
        model, x = ovtorch.load(MODELS / f"{name}.xml"), quantized.seeded(*shape)
        assert_same(ovtorch.optimize(model, {model.inputs[0].name: x.numpy()}), model, [x])


def test_a_decoder_keeps_a_state_of_its_own_and_reorders_beams(toolchain):
    model, steps = ovtorch.load(stateful.ir_path()), stateful.steps()
    steps[2] = (*steps[2][:3], torch.tensor([2, 0, 0], dtype=torch.int32))
    fast = ovtorch.optimize(model, stateful.steps(batch=1)[0])
    assert all(word in fast.code for word in ("grouped_attention", "reorder", "store"))
    assert_same(fast, model, steps[0])
    twin, model_twin = copy.deepcopy(fast), copy.deepcopy(model)
    for pair in ((fast, model), (twin, model_twin)):
        for step in steps[1:]:
            assert_same(*pair, step)
    fast.reset_state(), model.reset_state()
    assert_same(fast, model, steps[0])


def test_a_growing_cache_needs_no_new_plans():
    steps = stateful.steps(1, (4, 1, 1, 1, 1))
    fast = ovtorch.optimize(ovtorch.load(stateful.ir_path()), steps[0])
    for step in steps:
        fast(*step)
    assert all(len(segment.planned._plans) == 2 for segment in segments(fast))


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_an_int8_graph_uses_the_integer_kernel(digits, mode, toolchain):
    model, x = ovtorch.load(MODELS / "digits_int8.xml", quantized=mode), digits[1]
    fast = ovtorch.optimize(model, [x])
    if toolchain == "compiler":
        exact = [largest <= native_library().largest_code() for largest in (64, 127, 127, 127)]  # of each weight
        assert [bool(each.grid) for each in kernels(fast) if hasattr(each, "grid")] == exact
    else:
        assert (integer.OneDnnInteger in map(type, kernels(fast))) == integer.onednn_is_exact(64)
    assert_same(fast, model, [x[:3]], 1e-2)


def test_an_int8_graph_that_computes_in_f16_multiplies_integers_too(tmp_path):
    x = parameter([1, 8, 9, 9])
    filters = quantized.scaled((16, 8, 3, 3), kind="f16")
    y = ops.convolution(quantized.fake_quantize(x, 0, 2.55), filters, [1, 1], [1, 1], [1, 1], [1, 1])
    model, inputs = ovtorch.load(write(tmp_path, y, [x])), [quantized.seeded(1, 8, 9, 9)]
    model.fc.quantizer.gives_f16 = True  # as in a v10 file
    fast = ovtorch.optimize(model, inputs)
    assert any(getattr(each, "grid", None) for each in kernels(fast)) == (native_library().largest_code() >= 128)
    assert_same(fast, model, inputs, 2**-11)


def test_an_int8_graph_in_bf16_multiplies_as_many_integers(digits):
    models = (ovtorch.load(MODELS / "digits_int8.xml", dtype=dtype) for dtype in (torch.float32, torch.bfloat16))
    counts = [sum(bool(getattr(each, "grid", 0)) for each in kernels(ovtorch.optimize(m, [digits[1]]))) for m in models]
    assert counts[0] == counts[1] or has_matrix_units()


@pytest.mark.parametrize("element_type", ["u4", "i4", "u8", "i8"])
@pytest.mark.parametrize("transposed", [False, True])
def test_packed_weights_stay_packed(tmp_path, element_type, transposed, toolchain):
    x = parameter([-1, 64])
    matrix = quantized.scaled((64, 64), element_type, zero_point=element_type[0] == "u")
    model = ovtorch.load(write(tmp_path, ops.matmul(x, matrix, False, not transposed), [x]))
    fast = ovtorch.optimize(model, [quantized.seeded(1, 64)])
    assert transposed or (PackedLinear in map(type, kernels(fast))) == (toolchain == "compiler")
    for rows in (1, 9):
        assert_same(fast, model, [quantized.seeded(rows, 64)], 1e-5)


def test_bf16_uses_torchs_int4_kernel_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    x = parameter([-1, 64])
    matrix = quantized.scaled((32, 64), "u4", zero_point=True)
    model = ovtorch.load(write(tmp_path, ops.matmul(x, matrix, False, True), [x]), dtype=torch.bfloat16)
    fast = ovtorch.optimize(model, [quantized.seeded(1, 64)])
    assert [type(each) for each in kernels(fast)] == [portable.Int4Linear]
    assert_same(fast, model, [quantized.seeded(3, 64)], 2e-2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_cast_model_keeps_its_dtype(digits, dtype):
    model, x = digits[0].to(dtype), digits[1]
    assert_same(ovtorch.optimize(model, [x]), model, [x], 2e-2 if dtype == torch.bfloat16 else 1e-10)


@pytest.mark.parametrize("name", ["bert", "llama", "t5"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_cast_transformer_keeps_its_positions_and_masks_precise(name, dtype):
    model = ovtorch.load(zoo.ir_path(name), dtype=dtype)
    assert_same(ovtorch.optimize(model, zoo.inputs(name, 1, 7)), model, zoo.inputs(name, 3, 11), 3e-2)


def test_seeded_random_layers_start_afresh_in_the_copy_and_go_on_in_the_model(tmp_path):
    x, zeros = parameter([3]), torch.zeros(3)
    low, high = (ops.constant(np.float32(bound)) for bound in (0, 1))
    path = write(tmp_path, x + ops.random_uniform([3], low, high, "f32", 1, 2), [x])
    model, twin = ovtorch.load(path), ovtorch.load(path)
    first, second = twin(zeros), twin(zeros)
    assert torch.equal(model(zeros), first)
    fast = ovtorch.optimize(model, [zeros])
    assert torch.equal(model(zeros), second) and torch.equal(fast(zeros), first)
    fast.reset_state()
    assert torch.equal(fast(zeros), first) and torch.equal(fast(zeros), second)


def test_a_residual_may_broadcast_in_later_calls(tmp_path, toolchain):
    x, other = parameter([-1, 4, 6, 6]), parameter([-1, 8, 6, 6], name="other")
    y = ops.convolution(x, weight(8, 4, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1])
    model = ovtorch.load(write(tmp_path, ops.relu(y + other), [x, other]))
    fast = ovtorch.optimize(model, [torch.ones(2, 4, 6, 6), torch.ones(2, 8, 6, 6)])
    for first, second in ((1, 3), (3, 1), (0, 0)):
        inputs = [quantized.seeded(first, 4, 6, 6), quantized.seeded(second, 8, 6, 6)]
        assert_same(fast, model, inputs)


def test_the_copy_shares_nothing_with_the_model_or_its_outputs(tmp_path, toolchain):
    x = parameter([-1, 4])
    model = ovtorch.load(write(tmp_path, [ops.matmul(x, w := weight(4, 4), False, False), ops.relu(w)], [x])).train()
    fast, ones = ovtorch.optimize(model, [torch.ones(1, 4)]), torch.ones(1, 4)
    assert model.training and all(p.requires_grad for p in model.parameters())
    expected = [output.clone() for output in fast(ones)]
    for tensor in (*fast(ones), *model.parameters()):
        tensor.data.zero_()
    assert all(map(torch.equal, fast(ones), expected))


def test_hooks_and_replaced_modules_are_kept(digits):
    model, x = digits
    first, *_, last = (path for path, module in model.named_modules() if isinstance(module, nn.Conv2d))
    model.get_submodule(first).register_forward_hook(lambda _, __, y: y.view(-1).view_as(y) * 2)
    model.set_submodule(last, nn.Sequential(model.get_submodule(last), nn.Tanh()))
    assert_same(ovtorch.optimize(model, [x]), model, [x[:2]])


def test_a_kernel_that_is_wrong_is_left_out(digits, monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    monkeypatch.setattr(portable.Linear, "layer", lambda self, x: x @ self.weight.T + 1)
    model, x = digits
    with pytest.warns(UserWarning, match="failed its check"):
        fast = ovtorch.optimize(model, [x])
    assert_same(fast, model, [x])


def test_autocast_and_inference_mode_change_nothing(digits):
    model, x = digits
    with torch.inference_mode(), torch.autocast("cpu"):
        fast = ovtorch.optimize(model, [x])
        inside = fast(x.double().numpy())
    assert torch.equal(inside, fast(x))


def test_what_a_frozen_copy_cannot_do_names_the_remedy(digits, tmp_path):
    fast, x = ovtorch.optimize(digits[0], [digits[1]]), digits[1]
    attempts = [fast.train, fast.state_dict, fast.double, fast.requires_grad_, lambda: pickle.dumps(fast)]
    attempts += [lambda: ovtorch.save(fast, tmp_path / "a.xml"), lambda: fast(x.clone().requires_grad_())]
    attempts += [lambda: ovtorch.finetune(fast, [(x, torch.zeros(5).long())]), lambda: ovtorch.replace_head(fast, 3)]
    attempts += [lambda: ovtorch.optimize(fast, [x]), lambda: ovtorch.export(fast, [x])]
    for attempt in attempts:
        with pytest.raises(ovtorch.IRError, match="module that it came from"):
            attempt()
    with pytest.raises(ovtorch.IRError, match="expects the shape"):
        fast.eval().cpu()(x[..., :5])


def test_check_compares_a_frozen_copy_with_its_file(digits):
    model, x = digits
    assert ovtorch.check(ovtorch.optimize(model, [x]), [x], against=MODELS / "digits.xml")


@pytest.mark.parametrize("name", QUICK)
def test_a_forward_pass_reads_no_values_on_the_host(name):
    """Meta tensors have none, so this holds on any device."""
    model = ovtorch.load(zoo.ir_path(name)).to("meta")
    assert as_list(model(*zoo.inputs(name)))[0].is_meta


def test_a_failed_build_names_the_cause_the_cost_and_the_remedy(digits, monkeypatch):
    monkeypatch.setenv("CXX", "c++ -include no-such-header.h")
    with pytest.warns(UserWarning, match=r"could not build.*(no-such-header|No such file).*three times.*CXX"):
        assert_same(ovtorch.optimize(digits[0], [digits[1]]), digits[0], [digits[1]])
