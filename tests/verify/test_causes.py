import numpy as np
import openvino as ov
import pytest
import torch
from openvino import opset13 as ops

import ovtorch
from ovtorch.verify.runners import RuntimeRunner
from tests import stateful
from tests.quantized import scaled
from tests.verify.graphs import MODELS, kinds, mlp, nudge, parameter, weights, write


def test_weights_rounded_to_f16_on_either_side(tmp_path):
    wide, narrow = mlp(tmp_path / "wide.xml"), mlp(tmp_path / "narrow.xml", f16=True)
    for model, against in ((wide, narrow), (narrow, wide)):
        report = ovtorch.check(model, against=against)
        assert not report and kinds(report) == ["f16_weights"] and "closes the gap" in report.causes[0].finding
        assert ovtorch.check(model, against=against, rtol=max(output.passing_rtol for output in report.outputs))
    assert kinds(ovtorch.check(narrow, against=torch.nn.Sequential(ovtorch.load(wide)))) == ["f16_weights"]


def test_a_fault_is_not_put_down_to_f16_or_int8(tmp_path):
    model = ovtorch.load(mlp(tmp_path / "wide.xml"))
    nudge(model.get_layer("fc1/bias").bias, 1.0)
    assert kinds(ovtorch.check(model, against=mlp(tmp_path / "narrow.xml", f16=True))) == []
    model = ovtorch.load(MODELS / "digits.xml")
    nudge(model.classifier.bias, 10.0)
    assert kinds(ovtorch.check(model, against=MODELS / "digits_int8.xml")) == []


def test_int8_rounding_on_either_side():
    float_path, int8_path = MODELS / "digits.xml", MODELS / "digits_int8.xml"
    for model, against in ((float_path, int8_path), (int8_path, float_path)):
        report = ovtorch.check(model, against=against)
        assert kinds(report) == ["int8_rounding"]
        assert report.outputs[0].relative_l2 < 0.1  # the inputs stay within the first quantizer's range


def test_a_healthy_int8_file_reads_as_healthy_and_names_its_costliest_modules():
    model = ovtorch.load(MODELS / "digits_int8.xml")
    report = ovtorch.check(model, against=MODELS / "digits.xml", layers=True)
    headline, advice = str(report).splitlines()[:2]
    assert f"{100 * report.outputs[0].relative_l2:.2g}% apart" in headline and advice.startswith("What to do")
    assert report.first_divergence is None and "differs" not in str(report) and ">differs<" not in report.to_html()
    assert report.costliest[0].own.relative_l2 == max(row.own.relative_l2 for row in report.layers)
    assert all(model.get_submodule(row.module) is not model and row.module in str(report) for row in report.costliest)
    assert ovtorch.check(model, against=MODELS / "digits.xml").costliest == report.costliest


@pytest.mark.slow
def test_a_published_int8_detector_is_healthy_until_a_layer_is_broken(test_data):
    stem = test_data / "real-irs/runnable/face-detection-retail-0004"
    model, source = ovtorch.load(f"{stem}-int8-v11.xml"), f"{stem}-fp16-v10.xml"
    assert kinds(ovtorch.check(model, against=source)) == ["int8_rounding"]
    model.get_layer("fc7_mbox_conf").bias.data[1::2] += 8
    assert kinds(ovtorch.check(model, against=source)) == []


def test_a_query_without_keys_is_explained(tmp_path):
    x, mask = parameter([1, 1, 4, 8]), parameter([4, 4], name="mask")
    path = write(tmp_path / "a.xml", {"y": ops.scaled_dot_product_attention(x, x, x, mask)}, [x, mask])
    report = ovtorch.check(path, (torch.ones(1, 1, 4, 8), torch.full((4, 4), -torch.inf).triu()))
    assert kinds(report) == ["known_difference"] and "no key" in report.causes[0].finding


def test_overflow_in_f16(tmp_path):
    path = mlp(tmp_path / "a.xml", gain=3e4)
    report = ovtorch.check(ovtorch.load(path, dtype=torch.float16), 10 * torch.ones(1, 16), against=path)
    assert kinds(report) == ["f16_overflow"] and "fc1" in report.causes[0].finding
    x, matrix = parameter([1, 16]), weights(8, 16)
    matrix[0, 0] = 1e6
    y = ops.matmul(x, matrix, False, True)
    wide, narrow = (write(tmp_path / f"{f16}.xml", {"y": y}, [x], f16=f16) for f16 in (False, True))
    assert "f16_overflow" in kinds(ovtorch.check(narrow, against=wide))


def test_a_known_difference(tmp_path):
    x = parameter([2], np.int64)
    path = write(tmp_path / "a.xml", {"y": ops.add(x, np.int64(1))}, [x])
    report = ovtorch.check(path, torch.tensor([2**40 + 5, 1]))
    assert not report and kinds(report) == ["known_difference"] and "32 bits" in report.causes[0].finding


def test_the_bf16_default(tmp_path):
    if "BF16" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        pytest.skip("this CPU has no bf16")
    report = ovtorch.check(mlp(tmp_path / "a.xml"), runtime_config={"INFERENCE_PRECISION_HINT": "bf16"})
    assert kinds(report) == ["inference_precision"] and "'INFERENCE_PRECISION_HINT': 'f32'" in report.advice


def test_dynamic_quantization(tmp_path):
    x = parameter([-1, 8, 128])
    weight = scaled((64, 128), "u8", zero_point=True)
    path = write(tmp_path / "a.xml", {"y": ops.matmul(x, weight, False, True)}, [x])
    if report := ovtorch.check(path, runtime_config={"INFERENCE_PRECISION_HINT": "f32"}):
        pytest.skip("the runtime does not quantize activations on this CPU")
    assert kinds(report) == ["dynamic_quantization"]


@pytest.mark.slow
def test_the_u8_kv_cache():
    report = ovtorch.check(stateful.ir_path(), runtime_config={"INFERENCE_PRECISION_HINT": "f32"})
    assert kinds(report) == ["kv_cache"] and "closes the gap" in report.causes[0].finding


def test_the_setting_that_closes_the_gap_is_told_from_those_that_do_not(tmp_path, monkeypatch):
    """Which defaults bite depends on the CPU, so here a stand-in runtime rounds unless it is told not to."""
    run = RuntimeRunner.run

    def in_bf16_by_default(side, steps):
        is_exact = side.config is None or side.config.get("INFERENCE_PRECISION_HINT") == "f32"
        dtype = torch.float32 if is_exact else torch.bfloat16
        return [[y._replace(value=y.value.to(dtype).float()) for y in outputs] for outputs in run(side, steps)]

    monkeypatch.setattr(RuntimeRunner, "run", in_bf16_by_default)
    path = mlp(tmp_path / "a.xml")
    for against in (None, torch.nn.Sequential(ovtorch.load(path))):
        report = ovtorch.check(path, against=against, runtime_config={})
        assert kinds(report) == ["inference_precision"] and "{'INFERENCE_PRECISION_HINT': 'f32'}" in report.advice
