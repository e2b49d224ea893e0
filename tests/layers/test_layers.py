"""Quantized layers as PyTorch modules."""

import copy
import pickle

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import ovtorch
from tests.graphs import named, parameter, train_a_step, weight, write
from tests.oracle import relative_l2
from tests.quantized import constant, fake_quantize, held_bytes, scaled, seeded, stored_constants

IDS = torch.tensor([[3, 200, -1], [0, 7, 7]])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A language model in small: a tied int4 table, a quantizer and an nf4 layer."""
    ids = parameter([-1, -1], np.int64)
    table = scaled((256, 32), "u4", per="group", zero_point=True, kind="f16", name="self.table.weight")
    hidden = fake_quantize(ops.gather(table, ids, 0), -0.5, 0.5)
    hidden = ops.add(ops.matmul(hidden, scaled((32, 32), "nf4", kind="f16"), False, True), weight(1, 1, 32))
    head = named(ops.matmul(ops.tanh(hidden), table, False, True), "__module.head/aten::linear/MatMul")
    return write(tmp_path_factory.mktemp("model"), head, [ids])


def test_state_dict_keys_and_sizes(path):
    model = ovtorch.load(path)
    assert {key: (tuple(x.shape), x.dtype) for key, x in model.state_dict().items() if "quantizer" in key} == {
        "table.quantizer.codes": ((256, 16), torch.uint8),
        "table.quantizer.scale": ((256, 8, 1), torch.float16),
        "table.quantizer.zero_point": ((256, 8, 1), torch.uint8),
        "fc.quantizer.codes": ((32, 16), torch.uint8),
        "fc.quantizer.scale": ((32, 1), torch.float16),
    }
    assert max(held_bytes(model)) < 1.2 * path.with_suffix(".bin").stat().st_size


def test_the_backward_pass_keeps_no_unpacked_weight(path):
    packed, plain, saved = ovtorch.load(path), ovtorch.load(path, quantized="trainable"), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        output = packed(IDS)
    assert max(saved) < 32 * 32
    output.square().sum().backward()
    plain(IDS).square().sum().backward()
    torch.testing.assert_close(packed.fc.bias.grad, plain.fc.bias.grad)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def test_an_embedding_unpacks_only_its_rows_and_a_weight_only_when_used(path):
    table, floats = ovtorch.load(path).table, ovtorch.load(path, quantized="float").table
    with LargestTensor() as largest:
        rows = table(IDS)
        assert (table.weight.shape, table.weight.dtype, table.weight.is_cpu) == ((256, 32), torch.float32, True)
    assert largest.size == rows.numel()
    assert torch.equal(rows, floats(IDS))
    assert torch.equal(table.weight, floats.weight)
    assert np.array_equal(table.weight.detach().numpy(), floats.weight.detach().numpy())
    assert table(IDS[:0]).shape == (0, 3, 32)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.data.add_(1),
        lambda layer: setattr(layer.weight, "data", torch.zeros(32, 32)),
        lambda layer: layer.weight.__setitem__(0, 1),
        lambda layer: layer.weight[0].zero_(),
        lambda layer: layer.weight.requires_grad_(),
        lambda layer: setattr(layer.weight, "requires_grad", True),
        lambda layer: setattr(layer, "weight", torch.nn.Parameter(torch.zeros(32, 32))),
        lambda layer: layer.reset_parameters(),
    ],
)
def test_changing_a_packed_weight_names_the_remedy(path, change):
    with pytest.raises(ovtorch.IRError, match="quantized='trainable'"):
        change(ovtorch.load(path).fc)


def test_training_with_nothing_to_train_names_the_remedy(path):
    with pytest.warns(UserWarning, match="quantized='trainable'"):
        ovtorch.load(path, trainable={"*": False}).train()


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_copies_and_casts(path, mode, tmp_path):
    model = ovtorch.load(path, quantized=mode)
    expected = model(IDS)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(IDS), expected)
        assert twin.table.quantizer is twin.head.quantizer is not model.table.quantizer
        assert twin.bfloat16()(IDS).dtype == twin.fc.weight.dtype == torch.bfloat16
        assert relative_l2(twin(IDS).float(), expected) < 0.03
        ovtorch.save(twin, tmp_path / "saved.xml")
        saved = stored_constants(tmp_path / "saved.xml")
        assert all(saved[name] == stored for name, stored in stored_constants(path).items() if "self." in name)
    with torch.autocast("cpu"):
        model(IDS).sum().backward()
    assert model.fc.bias.grad.ne(0).all()
    assert model.to("meta")(IDS.to("meta")).shape == expected.shape


@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_function_transforms(path, mode):
    model = ovtorch.load(path, quantized=mode)
    gradients = torch.func.grad(lambda p: torch.func.functional_call(model, p, IDS).sum())(
        dict(model.named_parameters())
    )
    model(IDS).sum().backward()
    torch.testing.assert_close(gradients, {name: x.grad for name, x in model.named_parameters()})


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_compile_and_export(path, mode):
    model, twin = ovtorch.load(path, quantized=mode), ovtorch.load(path, quantized=mode)
    compiled = torch.compile(twin, fullgraph=True)(IDS)
    torch.testing.assert_close(compiled, model(IDS))
    (compiled.sum() + model(IDS).sum()).backward()
    torch.testing.assert_close([x.grad for x in twin.parameters()], [x.grad for x in model.parameters()])
    sizes = torch.export.ShapesCollection()
    sizes[IDS] = (torch.export.Dim.DYNAMIC,) * 2
    program = torch.export.export(model, (IDS,), dynamic_shapes=sizes)
    torch.testing.assert_close(program.module()(IDS.repeat(2, 3)), model(IDS.repeat(2, 3)))


@pytest.mark.slow
def test_lora_trains_on_packed_weights_and_merges_into_floats(path):
    peft = pytest.importorskip("peft")
    packed, floats = (
        peft.get_peft_model(ovtorch.load(path, quantized=mode), peft.LoraConfig(r=2, target_modules=["fc"]))
        for mode in ("packed", "trainable")
    )
    before = packed(IDS)
    train_a_step(packed, [IDS], lr=0.1)
    assert relative_l2(packed(IDS), before) > 1e-3
    peft.set_peft_model_state_dict(floats, peft.get_peft_model_state_dict(packed))
    torch.testing.assert_close(floats(IDS), packed(IDS))
    assert not torch.equal(floats.merge_and_unload().fc.weight, packed.base_model.model.fc.weight)
    with pytest.raises(ovtorch.IRError, match="pass the PEFT model"):
        packed.merge_and_unload()


def test_weights_that_keep_to_seven_bits_still_do_after_training(tmp_path):
    x = parameter([-1, 4])
    values = ops.multiply(ops.convert(constant([[-63, 64, 0, 9]] * 2, "i8"), "f32"), np.float32(0.01))
    model = ovtorch.load(write(tmp_path, ops.matmul(x, values, False, True), [x]), quantized="trainable")
    next(model.parameters()).data *= 2
    torch.testing.assert_close(model(torch.eye(4))[:, 0], torch.tensor([-0.64, 0.64, 0, 0.18]))


def test_weights_that_diverged_are_not_saved(path, tmp_path):
    model = ovtorch.load(path, quantized="trainable")
    model.fc.weight.data[0] = seeded(32) / 0
    with pytest.raises(ovtorch.IRError, match=r"fc\.weight.*infinity"):
        ovtorch.save(model, tmp_path / "saved.xml")
