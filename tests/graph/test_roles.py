import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from torch import nn

import ovtorch
from tests.graphs import assert_matches_runtime, load_checked, named, parameter, train_a_step, weight, write


def linear(x, inputs, outputs, name=None):
    return ops.matmul(x, weight(outputs, inputs, name=name), False, True)


def shapes(model):
    return sorted(tuple(parameter.shape) for parameter in model.parameters())


def test_input_normalisation_scales_masks_and_anchors_are_not_learned(tmp_path):
    x = parameter([2, 4, 3])
    y = linear((x - weight(3)) * weight(1, 3), 3, 4)
    mask = ops.constant(np.triu(np.full((4, 4), -100, np.float32), 1))
    y = linear(ops.softmax(y * ops.constant(np.float32(0.125)) + mask, -1), 4, 2) + weight(2)
    model = load_checked(write(tmp_path, ops.sigmoid(y) * weight(1, 2) + weight(4, 2), [x]), torch.randn(2, 4, 3))
    assert shapes(model) == [(2,), (2, 4), (4, 3)]


def test_tokens_and_position_embeddings_are_learned_but_sinusoids_are_not(tmp_path):
    x = parameter([1, 7, 3])
    waves = np.sin(np.arange(8)[:, None] / [1, 10, 100, 1000]).astype(np.float32)
    y = ops.concat([weight(1, 1, 4), linear(x, 3, 4)], 1) + weight(1, 8, 4) + ops.constant(waves)
    model = load_checked(write(tmp_path, linear(y, 4, 1) + weight(1), [x]), torch.randn(1, 7, 3))
    assert shapes(model) == [(1,), (1, 1, 4), (1, 4), (1, 8, 4), (4, 3)]


def test_rotary_frequencies_are_not_learned(tmp_path):
    positions = parameter([1, 1, 5], np.int64)
    angles = ops.matmul(weight(1, 4, 1), ops.convert(positions, np.float32), False, False)
    path = write(tmp_path, linear(ops.cos(ops.transpose(angles, [0, 2, 1])), 4, 2), [positions])
    assert shapes(load_checked(path, torch.arange(5).view(1, 1, 5))) == [(2, 4)]


@pytest.mark.parametrize(("slope", "layer"), [(0.2, nn.LeakyReLU), (0.01, nn.LeakyReLU), (-0.0563, nn.PReLU)])
def test_a_round_slope_is_leaky_relu(slope, layer, tmp_path):
    x = parameter([2, 3])
    path = write(tmp_path, named(ops.prelu(x, np.float32([slope])), "act"), [x], compress=True)
    assert type(load_checked(path, torch.randn(2, 3)).act) is layer


def test_a_left_operand_is_a_parameter(tmp_path):
    x = parameter([3, 2])
    model = load_checked(write(tmp_path, ops.matmul(weight(4, 3), x, False, False), [x]), torch.randn(3, 2))
    assert shapes(model) == [(4, 3)]


@pytest.mark.parametrize("transposed", [True, False])
def test_a_table_used_by_gather_and_matmul_is_one_parameter(transposed, tmp_path):
    ids, table = parameter([2, 3], np.int64), weight(5, 5)
    path = write(tmp_path, ops.matmul(ops.gather(table, ids, 0), table, False, transposed), [ids])
    inputs = [torch.tensor([[0, 4, -1], [9, 2, -7]])]
    model = load_checked(path, *inputs)
    assert shapes(model) == [(5, 5)]
    train_a_step(model, inputs)
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, inputs)


def test_equal_bytes_do_not_tie_weights(tmp_path):
    x = parameter([1, 3])
    first, second = ovtorch.load(write(tmp_path, linear(linear(x, 3, 3), 3, 3), [x])).parameters()
    assert (tmp_path / "model.bin").stat().st_size == 36
    first.data.zero_()
    assert second.all()


def test_batch_norm_keeps_its_statistics_in_training(tmp_path):
    x, images = parameter([2, 3, 2, 2]), torch.randn(2, 3, 2, 2)
    y = ops.batch_norm_inference(x, weight(3, name="g"), weight(3, name="b"), weight(3), np.float32([1, 2, 3]), 1e-3)
    path = write(tmp_path, named(y, "bn"), [x])
    model = ovtorch.load(path).train()
    assert isinstance(model.bn, nn.BatchNorm2d)
    assert shapes(model) == [(3,), (3,)]
    for _ in range(2):
        assert_matches_runtime(model, path, [images])


def test_trainable_overrides_roles(tmp_path):
    x = parameter([1, 3])
    y = named(linear(x * weight(3, name="std"), 3, 4, name="w1"), "body")
    path = write(tmp_path, named(linear(y * ops.constant(np.float32(0.5)), 4, 2), "head"), [x])

    def trained(rules):
        return sorted(tuple(p.shape) for p in ovtorch.load(path, trainable=rules).parameters() if p.requires_grad)

    assert trained({"*": False, "head": True}) == trained({"w1": False}) == [(2, 4)]
    assert trained({"std": True}) == trained({"*": True}) == [(2, 4), (3,), (4, 3)]
    with pytest.raises(ovtorch.IRError, match=r"'haed' matches no.*Did you mean 'head'"):
        trained({"haed": False})


def test_weights_in_and_passed_to_bodies_train_and_are_saved(tmp_path):
    x, outer = parameter([1, 3]), weight(3, 3, name="outer")
    state, passed, step = parameter([1, 3], name="h"), parameter([3, 3], name="w"), parameter([], np.int64, "i")
    new = ops.tanh(linear(ops.matmul(state, passed, False, False), 3, 3))
    body = ov.Model([new, ops.constant(True)], [step, state, passed])
    loop = ops.loop(ops.constant(np.int64(3)).output(0), ops.constant(True).output(0))
    loop.set_function(body)
    loop.set_special_body_ports([0, 1])
    loop.set_merged_input(state, x.output(0), new.output(0))
    loop.set_invariant_input(passed, outer.output(0))
    path, inputs = write(tmp_path, loop.get_iter_value(new.output(0), -1), [x]), [torch.randn(1, 3)]
    model = load_checked(path, *inputs)
    assert shapes(model) == [(3, 3), (3, 3)]
    train_a_step(model, inputs)
    assert all(parameter.grad.any() for parameter in model.parameters())
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, inputs)
