"""Quantized layers under PEFT and DistributedDataParallel."""

import copy
import pickle
import warnings

import openvino.opset13 as ops
import pytest
import torch
from torch import distributed, nn

import ovtorch
from tests.graphs import assert_matches_runtime, named, parameter, train_a_step, weight, write
from tests.oracle import relative_l2, run_runtime
from tests.quantized import ranged, rounded, scaled, seeded, stored_constants

peft = pytest.importorskip("peft")
X = seeded(4, 32)
FORMS = {
    "int4": lambda: scaled((16, 32), "u4", per="group", zero_point=True, kind="f16"),
    "int8": lambda: scaled((16, 32)),
    "ranged": lambda: ranged((16, 32)),
    "rounded": lambda: rounded((16, 32)),
}


def one_layer(folder, matrix, bias=False):
    x = parameter([-1, 32])
    y = named(ops.matmul(x, matrix, False, True), "__module.fc/aten::linear/MatMul")
    return write(folder, ops.add(y, weight(1, 16)) if bias else y, [x])


def with_lora(model, size):
    torch.manual_seed(0)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["fc"]))
    model.fc.lora_B["default"].weight.data.normal_(0, size)
    return tuned


@pytest.mark.parametrize("safe_merge", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_merging_keeps_what_adapters_learned(form, safe_merge, tmp_path):
    path, saved = one_layer(tmp_path, FORMS[form]()), tmp_path / "saved.xml"
    model = ovtorch.load(path, quantized="trainable")
    before = model(X)
    tuned = with_lora(model, 1e-3)
    learned = tuned(X) - before
    merged = pickle.loads(pickle.dumps(tuned)).merge_and_unload(safe_merge=safe_merge)
    assert relative_l2(merged(X) - before, learned) < 0.01
    with pytest.warns(UserWarning, match=r"adapters merged into the weight 'fc\.weight'") as caught:
        ovtorch.save(pickle.loads(pickle.dumps(merged)), saved)
    assert len(caught) == 1
    assert relative_l2(run_runtime(saved, [X])[0] - before.detach().numpy(), learned) < 0.1
    assert ovtorch.load(saved).state_dict().keys() == {"fc.weight"}


def test_adapters_that_change_nothing_leave_the_weight_quantized(tmp_path):
    path, saved = one_layer(tmp_path, FORMS["int4"]()), tmp_path / "saved.xml"
    for finish in (lambda model: with_lora(model, 1.0).unload(), lambda model: with_lora(model, 0).merge_and_unload()):
        model = finish(ovtorch.load(path, quantized="trainable")).requires_grad_()
        train_a_step(model, [X])
        with warnings.catch_warnings(action="error"):
            ovtorch.save(model, saved)
        assert ovtorch.load(saved).state_dict().keys() == ovtorch.load(path).state_dict().keys()
        assert_matches_runtime(model, saved, [X])


def test_adapters_train_on_a_model_without_parameters(tmp_path):
    model = ovtorch.load(one_layer(tmp_path, FORMS["int4"]()))
    assert not list(model.parameters())
    before, tuned = model(X), with_lora(model, 0)
    train_a_step(tuned, [X])
    assert relative_l2(tuned(X), before) > 1e-4
    tuned.save_pretrained(tmp_path / "adapters")
    again = peft.PeftModel.from_pretrained(ovtorch.load(tmp_path / "model.xml"), tmp_path / "adapters")
    assert torch.equal(again(X), tuned(X))


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_modules_to_save_train(mode):
    model = ovtorch.load("models/digits_int8.xml", quantized=mode)
    target = next(path for path, module in model.named_modules() if isinstance(module, nn.Conv2d))
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=[target], modules_to_save=["classifier"]))
    before = tuned.classifier.dequantized().clone()
    train_a_step(tuned, [seeded(2, 1, 8, 8)])
    assert not torch.equal(tuned.classifier.dequantized(), before)


@pytest.mark.parametrize(("name", "dtype"), [("f8e4m3", torch.float8_e4m3fn), ("f8e5m2", torch.float8_e5m2)])
def test_f8_codes_are_bytes_everywhere_but_in_state_dict(name, dtype, tmp_path):
    path = one_layer(tmp_path, scaled((16, 32), name))
    model, other = ovtorch.load(path), ovtorch.load(path)
    state = copy.deepcopy(model.state_dict())
    assert (state["fc.quantizer.codes"].dtype, state["fc.quantizer.codes"].shape) == (dtype, (16, 32))
    for assign in (False, True):
        other.fc.quantizer.codes.zero_()
        other.load_state_dict(state, assign=assign)
        assert torch.equal(other(X), model(X)) and other.fc.quantizer.codes.dtype == torch.uint8
    ovtorch.save(pickle.loads(pickle.dumps(other)).half(), tmp_path / "saved.xml")
    assert stored_constants(tmp_path / "saved.xml") == stored_constants(path)


def train_under_ddp(rank, model, folder):
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    train_a_step(wrapped := nn.parallel.DistributedDataParallel(copy.deepcopy(model)), [X.chunk(2)[rank]])
    ovtorch.save(wrapped, folder / f"{rank}.xml")
    distributed.destroy_process_group()


@pytest.mark.slow
def test_f8_weights_train_under_ddp(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = ovtorch.load(one_layer(tmp_path, scaled((16, 32), "f8e4m3"), bias=True))
    torch.multiprocessing.spawn(train_under_ddp, (model, tmp_path), nprocs=2)
    train_a_step(model, [X])
    assert_matches_runtime(model, tmp_path / "1.xml", [X])


@pytest.mark.slow
def test_f8_weights_export_to_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = ovtorch.load(one_layer(tmp_path, scaled((16, 32), "f8e4m3")))
    program = torch.onnx.export(model, (X,), dynamo=True)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    assert relative_l2(session.run(None, {session.get_inputs()[0].name: X.numpy()})[0], model(X)) < 1e-6
