"""Casts, autocast and the meta device."""

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import ovtorch
from tests import stateful, zoo
from tests.graphs import assert_matches_runtime, named, parameter, weight, write
from tests.oracle import as_list, relative_l2

FAMILIES = ["resnet", "vit", "bert", "llama", "t5", "whisper"]
EVERY = [pytest.param(name, marks=[pytest.mark.slow] * (name not in FAMILIES)) for name in zoo.ARCHITECTURES]
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 8e-2, torch.float64: 1e-5}
WAYS = ["bfloat16", "half", "load", "autocast"]


def run(way, path, *inputs):
    model = ovtorch.load(path, dtype=torch.bfloat16 if way == "load" else None)
    model = getattr(model, way)() if way in ("bfloat16", "half") else model
    with torch.autocast("cpu", enabled=way == "autocast"):
        return model(*inputs)


def f32(values):
    return ops.constant(np.array(values, np.float32))


def assert_close(outputs, expected, tolerance):
    for actual, wanted in zip(as_list(outputs), as_list(expected), strict=True):
        assert relative_l2(actual.double(), wanted) <= tolerance


@pytest.mark.parametrize("name", EVERY)
def test_architectures_in_every_dtype_and_back_from_meta(name):
    # With more padding, a query in a sliding window sees no key, and what it then gives depends on the dtype.
    model, inputs = ovtorch.load(zoo.ir_path(name)), zoo.inputs(name, batch=2)
    expected, weights = model(*inputs), {key: value.clone() for key, value in model.state_dict().items()}
    count = len(list(model.parameters()))
    with torch.autocast("cpu"):
        outputs = model(*inputs)
    assert_close(outputs, expected, TOLERANCES[torch.bfloat16])
    sum(output.float().sum() for output in as_list(outputs)).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
    for dtype, tolerance in TOLERANCES.items():
        model.to(dtype).load_state_dict(weights)
        outputs = model(*inputs)
        assert {output.dtype for output in as_list(outputs)} == {dtype}
        assert_close(outputs, expected, tolerance)
    outputs = as_list(model.float().to("meta")(*inputs))
    assert [(y.is_meta, y.shape) for y in outputs] == [(True, y.shape) for y in as_list(expected)]
    model.to_empty(device="cpu").load_state_dict(weights)
    assert_close(model(*inputs), expected, 0)
    assert len(list(model.parameters())) == count


@pytest.mark.parametrize("outer_product", [ops.multiply, lambda a, b: ops.matmul(a, b, False, False)])
@pytest.mark.parametrize("way", WAYS)
def test_rotary_angles_at_2048_positions(way, outer_product, tmp_path):
    x, positions = parameter([-1, 16]), parameter([-1, 1], np.int64, "positions")
    frequencies = (10_000 ** -(np.arange(16) / 16))[None].astype(np.float32)
    cos = ops.cos(outer_product(ops.convert(positions, "f32"), f32(frequencies)))
    path = write(tmp_path, [ops.multiply(x, cos), cos], [x, positions])
    places = torch.arange(2048)[:, None]
    for output in run(way, path, torch.ones(2048, 16), places):
        assert (output - (places * torch.tensor(frequencies)).cos()).abs().max() <= 2**-9  # one rounding


def test_a_decoder_in_bf16_is_as_good_at_position_2048_as_at_the_start():
    model, inputs = ovtorch.load(zoo.ir_path("llama")), zoo.inputs("llama", batch=1, length=2048)
    with torch.no_grad():
        expected, actual = model(*inputs)[0], model.bfloat16()(*inputs)[0].float()
    assert relative_l2(actual[-64:], expected[-64:]) < 2 * relative_l2(actual[:64], expected[:64]) < 0.05


def test_a_stateful_decoder_keeps_its_cache_in_the_models_dtype():
    plain, cast = (ovtorch.load(stateful.ir_path(), dtype=dtype) for dtype in (None, torch.bfloat16))
    for inputs in stateful.steps(batch=1):
        assert_close(cast(*inputs), plain(*inputs), TOLERANCES[torch.bfloat16])
    assert {variable.value.dtype for variable in cast._state.values()} == {torch.bfloat16}


@pytest.mark.parametrize("form", ["select", "add", "two masks"])
@pytest.mark.parametrize("way", WAYS)
def test_a_row_that_is_masked_throughout_stays_finite(way, form, tmp_path):
    x, keep, lowest = parameter([2, 4]), parameter([2, 4], bool, "keep"), np.finfo(np.float32).min
    scores = ops.matmul(x, f32(-30 * np.eye(4)), False, False)
    mask = ops.select(keep, f32(0), f32(-65504 if form == "two masks" else lowest))
    scores = ops.select(keep, scores, f32(lowest)) if form == "select" else ops.add(scores, mask)
    path = write(tmp_path, ops.softmax(ops.add(scores, mask) if form == "two masks" else scores, 1), [x, keep])
    result = run(way, path, torch.ones(2, 4), torch.tensor([[True, True, False, False], [False] * 4]))
    assert result.tolist() == [[0.5, 0.5, 0, 0], [0.25] * 4]


@pytest.mark.parametrize("form", ["add", "maximum", "clamp"])
def test_epsilons_and_squares_survive_f16(form, tmp_path):
    x = parameter([2, 4])
    square = ops.reduce_mean(ops.power(x, f32(2)), [1], True)
    square = ops.clamp(square, 1e-12, 3e38) if form == "clamp" else getattr(ops, form)(square, f32(1e-12))
    path = write(tmp_path, ops.divide(x, ops.sqrt(square)), [x])
    result = run("half", path, torch.tensor([[0.0], [1000.0]]).expand(2, 4))
    assert result.dtype == torch.float16 and result.tolist() == [[0] * 4, [1] * 4]


def test_a_layer_that_is_hooked_after_the_cast_keeps_its_casts(tmp_path):
    x = parameter([2])
    model = ovtorch.load(write(tmp_path, named(ops.add(x, f32([0, -1e30])), "masked"), [x])).half()
    seen = []
    model.get_layer("masked").register_forward_hook(lambda module, args, output: seen.append(output))
    assert model(torch.ones(2)).tolist() == seen[0].tolist() == [1, -65504]


def test_a_failure_in_a_cast_model_names_its_layer(tmp_path):
    x = parameter([-1])
    model = ovtorch.load(write(tmp_path, named(ops.add(x, f32([0, -1e30])), "masked"), [x])).half()
    with pytest.raises(ovtorch.IRError, match="'masked'"):
        model(torch.ones(3))


def test_a_cast_and_back_leaves_fixed_constants_alone(tmp_path):
    x = parameter([3])
    path = write(tmp_path, ops.multiply(x, f32([1e-9, 0.1, 1e9])), [x])
    model = ovtorch.load(path).half().float()
    assert_matches_runtime(model, path, [torch.ones(3)], tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_can_be_assigned_to_a_model_that_was_loaded_on_meta(dtype):
    source, inputs = ovtorch.load(zoo.ir_path("t5"), dtype=dtype), zoo.inputs("t5")
    with torch.device("meta"):
        model = ovtorch.load(zoo.ir_path("t5"))
    assert all(tensor.is_meta for tensor in (*model.parameters(), *model.buffers()))
    model.load_state_dict(source.state_dict(), assign=True)
    assert torch.equal(model(*inputs), source(*inputs))
    assert len(list(model.parameters())) == len(list(source.parameters()))


def test_no_tensor_is_made_on_the_default_device():
    inputs = zoo.inputs("llama")
    with torch.device("meta"):
        actual = ovtorch.load(zoo.ir_path("llama"), device="cpu")(*inputs)
    assert torch.equal(actual, ovtorch.load(zoo.ir_path("llama"))(*inputs))


@pytest.mark.slow
def test_the_casts_compile_into_one_graph(tmp_path):
    x, positions = parameter([4, 4]), parameter([4, 1], np.int64, "positions")
    cos = ops.cos(ops.matmul(ops.convert(positions, "f32"), f32([[1, 0.1, 0.01, 0.001]]), False, False))
    y = ops.add(ops.multiply(ops.matmul(x, weight(4, 4), False, False), cos), f32([0, 0, 0, -1e30]))
    model, inputs = ovtorch.load(write(tmp_path, y, [x, positions])), (torch.ones(4, 4), torch.full((4, 1), 2047))
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True)
    assert torch.equal(compiled(*inputs), model(*inputs))
    with torch.autocast("cpu"):
        assert torch.equal(compiled(*inputs), model(*inputs))
    model.half()
    assert torch.equal(compiled(*inputs), model(*inputs))
    assert counter.frame_count == 3
