"""`save` writes what the module computes, whatever its user has done to it."""

import copy
import pickle
import random
import weakref

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import parametrizations, prune

import ovtorch
from ovtorch.data.synthetic import example_inputs
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import is_edited, snapshot
from tests.exporting.user_edits import OTHERS, WRITABLE, step
from tests.graphs import assert_matches_runtime, named, parameter, train_a_step, weight, write

pytestmark = pytest.mark.filterwarnings("ignore:Rounding to 16 bits", "ignore:.*weight_norm:FutureWarning")
IMAGES = [torch.rand(4, 1, 8, 8, generator=torch.Generator().manual_seed(0))]


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "saved.xml"


@pytest.fixture(scope="module")
def originals():
    models = {name: ovtorch.load(f"models/{name}.xml") for name in ("digits", "text_encoder")}
    return {name: (model, example_inputs(model)) for name, model in models.items()}


@pytest.fixture
def digits(originals):
    return copy.deepcopy(originals["digits"][0])


def assert_saves(model, path, inputs):
    ovtorch.save(model, path, precision="f32")
    assert_matches_runtime(model.eval(), path, inputs)


def assert_refused(model, path, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.save(model, path)
    assert not path.exists()


CONVERTED = (pytest.param(2 * len(WRITABLE) + index, marks=pytest.mark.slow) for index in range(2 * len(OTHERS)))


@pytest.mark.parametrize("seed", [*range(2 * len(WRITABLE)), *CONVERTED])
def test_random_edits_are_saved(seed, originals, saved):
    rng, edits = random.Random(seed), WRITABLE | OTHERS
    torch.manual_seed(seed)
    model, inputs = originals["digits" if seed % 2 else "text_encoder"]
    model = copy.deepcopy(model).train(rng.random() < 0.5)
    names = [*rng.choices(list(WRITABLE), k=rng.randrange(3)), list(edits)[seed // 2 % len(edits)]]
    layers = rng.sample([each for each in model.modules() if isinstance(each, nn.Linear | nn.Conv2d)], len(names))
    for name, layer in zip(names, layers, strict=True):
        edits[name](model, layer, rng)
    assert names[-1] in OTHERS or not is_edited(model)
    ovtorch.save(model, saved)
    assert_matches_runtime(model.eval(), saved, inputs, 3e-3)  # the weights are rounded to f16


def clamp_in_place(module, args, output):
    output.clamp_(max=1e6)


def write_through_numpy(module, args, output):
    output.numpy()[0] = 0


def shrink_weight(module, args, output):
    module.weight.data *= 0.9


@pytest.mark.parametrize(
    "hook",
    [
        lambda module, args, output: output.clamp(max=1e6),
        lambda module, args, output: output.clone().clamp_(max=1e6),
        lambda module, args, output: output.flip(0),
        clamp_in_place,
    ],
)
def test_a_hook_is_saved_even_if_it_changes_only_rare_values(hook, digits, saved):
    digits.classifier.register_forward_hook(hook)
    assert_saves(digits, saved, [torch.cat([IMAGES[0], IMAGES[0] * 1e7])])


@pytest.mark.parametrize("hook", [lambda module, args, output: output[100], write_through_numpy, shrink_weight])
def test_a_hook_that_no_file_can_follow_is_refused(hook, digits, saved):
    handle = digits.classifier.register_forward_hook(hook)
    assert_refused(digits, saved, "cannot convert 'classifier'")
    handle.remove()
    assert_saves(digits, saved, IMAGES)


@pytest.mark.parametrize(
    "hook",
    [
        lambda module, args, output: output.retain_grad(),
        lambda module, args, output: print(output.numpy().max(), args[0] @ module.weight.T),
        lambda module, args, output: setattr(module, "activation", output.clone().relu_()),
        lambda module, args, output: output.detach().clone(),
    ],
)
def test_an_observer_neither_blocks_saving_nor_makes_the_model_run(hook, digits, saved, monkeypatch):
    digits.train().classifier.register_forward_hook(hook)
    monkeypatch.setattr(torch.nn.functional, "conv2d", None)
    state = torch.get_rng_state()
    ovtorch.save(digits, saved)
    assert saved.exists() and digits.classifier.training and torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digits", "loop_rnn", "ssd", "stateful_rnn", "text_encoder"])
def test_global_hooks(name, saved):
    model = ovtorch.load(f"models/{name}.xml")
    with register_module_forward_hook(lambda module, args, output: output):
        assert not is_edited(model)
    with register_module_forward_hook(
        lambda _, args, output: output * 0.87 if torch.is_tensor(output) and output.is_floating_point() else None
    ):
        assert_saves(model, saved, example_inputs(model))


def test_a_hook_on_a_wrapper_counts(digits, saved):
    wrapped = nn.DataParallel(digits)
    wrapped.register_forward_hook(lambda module, args, output: output.softmax(1))
    assert_saves(wrapped, saved, IMAGES)


def test_weights_that_a_hook_draws_anew_are_refused(digits, saved):
    def add_noise(module, args):
        module.weight.data = module.weight + torch.randn_like(module.weight)

    digits.classifier.register_forward_pre_hook(add_noise)
    assert_refused(digits, saved, "cannot convert 'classifier'.*randomness")


def test_a_patched_class_is_saved(digits, saved, monkeypatch):
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: x @ self.weight.T)
    assert_saves(digits, saved, IMAGES)


def test_accelerates_mixed_precision_is_no_patch(digits, saved):
    accelerate = pytest.importorskip("accelerate")
    try:
        ovtorch.save(accelerate.Accelerator(mixed_precision="bf16", cpu=True).prepare(digits), saved)
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    assert "forward" in vars(digits) and saved.exists()


def test_a_setting_that_repr_does_not_show_is_saved_also_after_pickling(saved):
    model = ovtorch.load("models/digits_int8.xml", quantized="trainable")
    model.classifier.quantizer.limits = (-8, 7)
    assert_saves(pickle.loads(pickle.dumps(model)), saved, IMAGES)


def test_blocks_may_change_places(originals, saved, tmp_path):
    model, inputs = copy.deepcopy(originals["text_encoder"])
    model.layers[0].mlp, model.layers[1].mlp = model.layers[1].mlp, model.layers[0].mlp
    assert not is_edited(model)  # their code is the same
    assert_saves(model, saved, inputs)
    x = y = parameter([1, 3])
    for index, activation in enumerate([ops.sin, ops.cos]):
        y = named(ops.matmul(y, weight(3, 3), False, True), f"__module.layers.{index}.fc/aten::linear/MatMul")
        y = named(activation(y), f"__module.layers.{index}/aten::act/Act")
    model = ovtorch.load(write(tmp_path, y, [x]))
    model.layers[0], model.layers[1] = model.layers[1], model.layers[0]
    assert_saves(model, saved, [torch.randn(1, 3)])


def test_a_buffer_is_written_and_takes_the_converter_only_if_it_was_folded(saved, tmp_path):
    x, table, shared = parameter([3, 3]), np.float32([[0, -1e4, 0]] * 3), ops.constant(np.float32([[-1e4, 0, 0]] * 3))
    y = ops.maximum(ops.minimum(ops.maximum(x, table), shared), ops.transpose(shared, [1, 0]))
    path, outcomes = write(tmp_path, y, [x]), []
    for key in [key for key, buffer in ovtorch.load(path).named_buffers() if buffer.numel()]:
        model = ovtorch.load(path)
        model.get_buffer(key).fill_(-0.5)
        assert_saves(model, saved, [torch.randn(3, 3)])
        outcomes.append(is_edited(model))
    assert outcomes == [False, True, True]


def test_untied_weights_are_saved(saved, tmp_path):
    x, shared = parameter([1, 3]), weight(3, 3)
    model = ovtorch.load(write(tmp_path, ops.matmul(ops.matmul(x, shared, False, True), shared, False, True), [x]))
    last = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
    last.weight = nn.Parameter(last.weight + 1)
    assert_saves(model, saved, [torch.randn(1, 3)])


@pytest.mark.parametrize("way", [lambda model: model, rebuild])
def test_edited_metadata_is_written(way, digits, saved):
    openvino = pytest.importorskip("openvino")
    removed = next(iter(digits.metadata))
    del digits.metadata[removed]
    digits.metadata |= {"model_info": {"labels": ["a cat", "dog"], "threshold": 0.5}, "1 <odd> key": 'a "b"\n&'}
    ovtorch.save(way(digits), saved)
    written = {"model_info": {"labels": "a_cat dog", "threshold": "0.5"}}
    assert ovtorch.load(saved).metadata == digits.metadata | written
    read = openvino.Core().read_model(saved)
    assert read.get_rt_info(["model_info", "labels"]).astype(str) == "a_cat dog"
    assert read.get_rt_info("1 <odd> key").astype(str) == 'a "b"\n&'


@pytest.mark.parametrize("value", [object(), "\0"])
def test_metadata_that_xml_cannot_hold_is_refused(value, digits, saved):
    digits.metadata["mine"] = {"key": value}
    assert_refused(digits, saved, r"metadata\['mine'\]\['key'\] holds")


EDITS = {
    "head": lambda model: ovtorch.replace_head(model, 3),
    "batchnorm": lambda model: ovtorch.restore_batchnorm(model, IMAGES),
    "trainable": lambda model: rebuild(model, quantized="trainable"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edits_refuse_what_they_would_drop(edit, digits):
    digits.block1.register_forward_hook(lambda module, args, output: output * 2)
    with pytest.raises(ovtorch.IRError, match="on 'block1' changes its output"):
        EDITS[edit](digits)


@pytest.mark.parametrize("edit", EDITS)
def test_edits_keep_pruning_and_parametrizations(edit, digits, saved):
    first, second, *_ = (path for path, module in digits.named_modules() if isinstance(module, nn.Conv2d))
    prune.l1_unstructured(digits.get_submodule(first), "weight", 0.5)
    step(parametrizations.weight_norm(digits.get_submodule(second)))
    new = EDITS[edit](digits)
    torch.testing.assert_close(new.get_submodule(second).weight, digits.get_submodule(second).weight)
    assert not {x.data_ptr() for x in new.parameters()} & {x.data_ptr() for x in digits.parameters()}
    train_a_step(new, IMAGES)
    assert_saves(new, saved, IMAGES)
    assert (ovtorch.load(saved).get_submodule(first).weight == 0).float().mean() == 0.5


def test_finetune_keeps_a_pruned_model_pruned(digits, saved):
    prune.l1_unstructured(digits.classifier, "weight", 0.5)
    result = ovtorch.finetune(digits, (torch.rand(32, 1, 8, 8), torch.arange(32) % 10), epochs=1, progress=False)
    assert_saves(result.model, saved, IMAGES)
    assert (ovtorch.load(saved).classifier.weight == 0).float().mean() == 0.5


def test_a_snapshot_holds_no_copy_of_parametrized_weights(digits):
    results = []
    parametrizations.weight_norm(digits.classifier).parametrizations.weight.register_forward_hook(
        lambda module, args, output: results.append(weakref.ref(output.untyped_storage()))
    )
    graph = snapshot(digits)
    assert graph.results and results and not any(result() is not None for result in results)


def test_a_patched_class_of_the_model_itself_is_saved(digits, saved):
    type(digits).forward = lambda self, x: self.block1(x)
    assert_saves(digits, saved, IMAGES)
