import numpy as np
import pytest
import torch
from openvino import opset13 as ops

import ovtorch
from ovtorch.verify import traces
from tests import zoo
from tests.verify.graphs import MODELS, kinds, mlp, nudge, parameter, write


@pytest.mark.parametrize("in_pytorch", [False, True])
@pytest.mark.parametrize(("tensor", "layer"), [("weight", "fc1/product"), ("bias", "fc1/bias")])
def test_the_fault_is_found_inside_a_fused_layer(tmp_path, tensor, layer, in_pytorch):
    path = mlp(tmp_path / "a.xml")
    model = ovtorch.load(path)
    nudge(getattr(model.get_layer(layer), tensor))
    report = ovtorch.check(
        model, torch.ones(9, 16).tril(), against=ovtorch.load(path) if in_pytorch else path, layers=True
    )
    assert report.first_divergence == layer
    assert "1 of" in report.notes[0]
    last = report.layers[-1]
    assert last.own.ok and not last.total.ok  # it only inherits the error


def test_a_wrong_op_is_named(tmp_path):
    report = ovtorch.check(mlp(tmp_path / "a.xml", activation=ops.tanh), against=mlp(tmp_path / "b.xml"), layers=True)
    assert report.first_divergence == "act"
    assert "it is a Tanh, but the reference's is a Relu" in str(report).replace("\n", " ")


def test_a_hook_or_a_changed_module_is_found():
    model = ovtorch.load(MODELS / "text_encoder.xml")
    model.layers[1].mlp_norm.eps = 0.1
    report = ovtorch.check(model, against=MODELS / "text_encoder.xml", layers=True)
    assert report.first_divergence == "__module.layers.1.mlp_norm/aten::layer_norm/MVN"
    model = ovtorch.load(MODELS / "ssd.xml")
    model.get_layer("stage0/add").register_forward_hook(lambda module, args, output: output * 1.1)
    assert ovtorch.check(model, against=MODELS / "ssd.xml", layers=True).first_divergence.startswith("stage0")


@pytest.mark.parametrize("name", ["loop_rnn", "stateful_rnn"])
def test_the_fault_is_found_in_a_body_and_behind_state(name):
    model = ovtorch.load(MODELS / f"{name}.xml")
    nudge(next(tensor for key, tensor in model.named_parameters() if key.endswith("bias")))
    assert ovtorch.check(model, against=MODELS / f"{name}.xml", layers=True).first_divergence == "cell/add"


def test_a_difference_that_reaches_no_output_is_passed_over(tmp_path):
    def build(name, floor, slope):
        x = parameter([64])
        clamped = ops.clamp(x, floor, 9, name="harmless")
        return write(
            tmp_path / name, {"y": ops.elu(ops.subtract(ops.relu(clamped), np.float32(1)), slope, name="real")}, [x]
        )

    assert (
        ovtorch.check(build("a.xml", -1, 1.0), against=build("b.xml", -0.5, 0.9), layers=True).first_divergence
        == "real"
    )
    report = ovtorch.check(tmp_path / "a.xml", against=build("c.xml", -0.5, 1.0), layers=True)
    assert report.ok and report.first_divergence is None and "'harmless'" in report.notes[0]


def test_layers_without_a_partner_are_listed(tmp_path):
    report = ovtorch.check(mlp(tmp_path / "a.xml"), against=mlp(tmp_path / "b.xml", prefix="other/"), layers=True)
    assert report.ok
    assert report.unmatched["model_layers"] == ["fc1/bias"]
    assert report.unmatched["reference_layers"] == ["other/fc1/product", "other/fc1/bias"]


def test_tensors_are_exposed_within_a_budget(monkeypatch):
    path, batches, mark = MODELS / "digits_int8.xml", [], traces._mark
    model = ovtorch.load(path)
    whole = ovtorch.check(model, against=path, layers=True)
    monkeypatch.setattr(traces, "BUDGET", 40_000)
    monkeypatch.setattr(
        traces, "_mark", lambda source, values, target: batches.append(values) or mark(source, values, target)
    )
    report = ovtorch.check(model, against=path, layers=True)
    assert len(batches) > 1 and max(map(len, batches)) < len(report.layers)
    assert [layer.name for layer in report.layers if layer.ok] == [layer.name for layer in whole.layers]


def test_a_difference_that_vanishes_without_fusion_is_told(tmp_path, monkeypatch):
    run = traces.RuntimeRunner.run  # a plain run stands for the fused one

    def fused_wrongly(side, steps):
        return [[output._replace(value=output.value * 1.1) for output in outputs] for outputs in run(side, steps)]

    monkeypatch.setattr(traces.RuntimeRunner, "run", fused_wrongly)
    report = ovtorch.check(mlp(tmp_path / "a.xml"), layers=True)
    assert not report and kinds(report) == ["fusion"] and report.first_divergence is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("bert", "encoder.layer.1.attention.self.value"),
        ("gpt2", "transformer.h.0.mlp.c_fc"),
        ("llama", "model.layers.1.mlp.up_proj"),
        ("resnet", "resnet.encoder.stages.1.layers.0.layer.1.normalization"),
    ],
)
def test_against_the_model_that_was_converted(name, module):
    model, original = ovtorch.load(zoo.ir_path(name)), zoo.stock(name)
    report = ovtorch.check(model, against=original, layers=True)
    assert report and len(report.layers) > 10 and all(layer.ok for layer in report.layers), report
    nudge(original.get_submodule(module).weight, 0.5)
    assert ovtorch.check(model, against=original, layers=True).first_divergence.startswith(f"__module.{module}/")
