"""Calling a loaded model, and finding one's way around it."""

import copy
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

import ovtorch
from tests import stateful
from tests.graphs import assert_matches_runtime, load_checked, named, parameter, weight, write
from tests.oracle import compiled, relative_l2, to_numpy


@pytest.fixture
def pair(tmp_path):
    a, b = parameter([-1, 3], name="a"), parameter([-1, 1], np.int32, "b:0")
    total = named(a + ops.convert(b, np.float32), "total")
    total.output(0).set_names({"sum/0"})
    return ovtorch.load(write(tmp_path, [total, named(ops.relu(total), "act"), a], [a, b]))


def test_ways_to_call(pair):
    a, b = np.ones((2, 3)), np.uint8([[1], [2]])[::-1]
    for outputs in (pair(a, b), pair({"b:0": b, "a": a}), pair(torch.ones(2, 3), **{"b:0": b})):
        assert outputs["sum/0"] is outputs[0] is outputs.sum_0
        assert outputs[0].dtype == torch.float32
        assert outputs[0][:, 0].tolist() == [3, 2]
        assert outputs["a"].tolist() == a.tolist()
    assert type(copy.deepcopy(outputs)) is type(outputs)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones((1, 3)),), r"no value was given for 'b:0'.*'a': float32\[\?, 3\]"),
        ((1, 2, 3), "got 3 inputs.*expects 2"),
        (({"aa": 1},), "no input 'aa'.*Did you mean 'a'"),
        ((np.ones(3), [[1]]), r"expects the shape \[\?, 3\], but got \[3\].*batch axis"),
        ((np.ones((1, 4)), [[1]]), r"expects the shape \[\?, 3\], but got \[1, 4\]"),
        ((np.ones((1, 3)), [[0.5]]), r"expects 'b:0': int32.*but got torch.float64"),
        (("text", [[1]]), "expects 'a'.*array of numbers"),
        ((np.ones((2, 3)), [[1], [2], [3]]), r"(?s)layer 'total'.*'a': \[2, 3\], 'b:0': \[3, 1\]"),
    ],
)
def test_wrong_inputs_say_what_is_expected(pair, args, message):
    with pytest.raises(ovtorch.IRError, match=message):
        pair(*args)


def test_get_layer_gives_inline_layers_a_module(pair):
    twin, seen = copy.deepcopy(pair), []
    assert pair.get_layer("total") is pair.get_layer("sum/0")
    assert pair.get_layer("act") is pair.act
    pair.get_layer("total").register_forward_hook(lambda _, __, output: seen.append(output) or -output)
    assert pair([[1, 2, 3]], [[1]])[1].tolist() == [[0, 0, 0]]
    assert seen[0].tolist() == twin([[1, 2, 3]], [[1]])[1].tolist() == [[2, 3, 4]]
    with pytest.raises(ovtorch.IRError, match="Did you mean 'total'"):
        pair.get_layer("totl")


def test_any_layer_name_gives_a_working_module(tmp_path):
    names = ["forward", "training", "0", "a.b", "a_b", "a", "a.0", "a.b.weight", "x'); exit() #\"[", "class", "self"]
    names += ["code", "inputs", "_modules", "ünï", "模型", "", "a/b", "to", "weight", "torch", "7.x", "a.00", "a"]
    y = x = parameter([1, 2], name="self")
    for name in names:
        y = named(ops.matmul(y, weight(2, 2, name=name or "w"), False, True), name)
        y.output(0).set_names({name + "1"})
    path = write(tmp_path, y, [x])
    model = load_checked(path, torch.randn(1, 2))
    assert len(model.state_dict()) == len(names)
    assert "exit(" not in model.code
    assert isinstance(model.get_layer("forward"), torch.nn.Linear)
    assert model.training is False
    assert model({"self": torch.ones(1, 2)}).shape == (1, 2)
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, [torch.randn(1, 2)])


def test_a_scope_that_cannot_be_cut_out_keeps_its_modules(tmp_path):
    y = x = parameter([1, 2])
    for name in ("a/first", "b/only", "a/second"):
        y = named(ops.matmul(y, weight(2, 2, name=name), False, True), name)
    model = load_checked(write(tmp_path, y, [x]), torch.randn(1, 2))
    assert set(model.state_dict()) == {"a.first.weight", "a.second.weight", "b.only.weight"}


def test_outputs_share_no_memory_with_constants(tmp_path):
    x = parameter([-1])
    model = ovtorch.load(write(tmp_path, [weight(2), ops.broadcast(np.float32([3]), ops.shape_of(x))], [x]))
    before = [output.clone() for output in model([1.0])]
    for output in model([1.0]):
        output.zero_()
    torch.testing.assert_close(list(model([1.0])), before)


def test_a_layer_that_cannot_work_is_named_at_load(tmp_path):
    x = parameter([2, 3])
    path = write(tmp_path, named(ops.matmul(x, weight(3, 4), False, False), "fc"), [x])
    path.write_text(path.read_text().replace('transpose_b="false"', 'transpose_b="true"'))
    with pytest.raises(ovtorch.IRError, match=r"model\.xml.*layer 'fc' \(MatMul\).*float32\[2, 3\]"):
        ovtorch.load(path)
    path.write_text(path.read_text().replace('transpose_b="true"', 'transpose_b="maybe"'))
    with pytest.raises(ovtorch.IRError, match=r"layer 'fc'.*transpose_b='maybe'"):
        ovtorch.load(path)


def test_loading_and_running_import_no_openvino_and_draw_no_random_numbers():
    script = """if True:
        import sys, torch, ovtorch
        state = torch.get_rng_state()
        ovtorch.load("models/digits.xml")(torch.zeros(1, 1, 8, 8))
        print("openvino" in sys.modules, torch.equal(state, torch.get_rng_state()))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_state_is_private_detached_and_survives_a_failed_call(tmp_path):
    x = parameter([-1])
    total = ops.read_value(ops.broadcast(np.float32(0), ops.shape_of(x)), "sum") + x
    model = ovtorch.load(write(tmp_path, total, [x], sinks=[ops.assign(total, "sum")]))
    model(torch.ones(2, requires_grad=True)).detach().zero_()
    with pytest.raises(ovtorch.IRError):
        model(torch.ones(3))
    second = model(torch.ones(2))
    assert (second.tolist(), second.requires_grad, model.state_dict()) == ([2, 2], False, {})
    model.reset_state()
    assert model(torch.ones(3)).tolist() == [1, 1, 1]


@pytest.mark.slow
def test_a_stateful_decoder_generates_the_runtimes_tokens():
    path = stateful.ir_path("llama")
    model, request = ovtorch.load(path), compiled(path).create_infer_request()
    ids, past = torch.tensor([[5, 6, 7], [8, 9, 10]]), 0
    for step in range(6):
        inputs = {
            "input_ids": ids,
            "attention_mask": torch.ones(2, past + ids.shape[1], dtype=torch.long),
            "position_ids": torch.arange(past, past + ids.shape[1]).expand(2, -1),
            "beam_idx": torch.tensor([1, 0] if step % 2 else [0, 1], dtype=torch.int32),
        }
        logits, expected = model(inputs), request.infer({k: to_numpy(v).copy() for k, v in inputs.items()})[0]
        assert relative_l2(logits, expected) < 1e-4
        past, ids = past + ids.shape[1], logits[:, -1:].argmax(-1)
        assert ids.tolist() == expected[:, -1:].argmax(-1).tolist()


def test_reset_state_rewinds_seeded_random_layers(tmp_path):
    x = parameter([4])
    noise = ops.random_uniform(np.int64([4]), np.float32(0), np.float32(1), "f32", global_seed=3, op_seed=5)
    model = ovtorch.load(write(tmp_path, ops.add(x, noise), [x]))
    first, second = model(torch.zeros(4)), model(torch.zeros(4))
    model.reset_state()
    assert torch.equal(model(torch.zeros(4)), first) and not torch.equal(first, second)


@pytest.mark.parametrize("wrap", [lambda model, _: model, ovtorch.optimize], ids=["eager", "optimized"])
def test_a_mask_that_does_not_cover_the_cache_is_refused(wrap):
    prompt, token, *_ = stateful.steps()
    model = wrap(ovtorch.load(stateful.ir_path()), prompt)
    model(*prompt)
    expected = model(*token)
    model.reset_state()
    for ids, mask, positions, beams in (token, prompt):  # a mask beyond an empty cache, and then a new sequence
        if ids is prompt[0]:
            model(*prompt)
        with pytest.raises(ovtorch.IRError, match=r"reset_state\(\)|Check that they fit"):
            model(ids, mask, positions, beams)
    with pytest.raises(ovtorch.IRError, match=r"reset_state\(\)"):
        model(token[0], token[1][:, :1], *token[2:])
    assert torch.equal(model(*token), expected)


@pytest.mark.parametrize(("name", "refused"), [("attention_mask", True), ("bias", False)])
def test_a_mask_that_would_broadcast_over_the_cache_is_refused(name, refused, tmp_path):
    x, mask = parameter([1, -1, 4]), parameter([1, -1], name=name)
    cache = ops.concat([ops.read_value(ops.constant(np.zeros((1, 0, 4), np.float32)), "keys", "f32", [1, -1, 4]), x], 1)
    scores = ops.softmax(ops.matmul(x, cache, False, True) + mask, -1)
    model = ovtorch.load(write(tmp_path, scores, [x, mask], sinks=[ops.assign(cache, "keys")]))
    model(torch.ones(1, 3, 4), torch.zeros(1, 3))
    with pytest.raises(ovtorch.IRError, match=r"covers 1 tokens.*holds 4.*reset_state") if refused else nullcontext():
        assert model(torch.ones(1, 1, 4), torch.zeros(1, 1)).shape == (1, 1, 4)
