"""Loaded models in the real libraries, through the code that the manual shows."""

import copy
import pickle
import weakref

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ovtorch
from tests import pretrained, stateful, zoo
from tests.graphs import assert_matches_runtime
from tests.oracle import relative_l2, run_runtime
from tests.tools import blocks_of, run_section, train, train_in_parallel

pytestmark = pytest.mark.slow

LORA_TARGETS = {
    "resnet": ["convolution"],
    "vit": ["q_proj", "v_proj", "query", "value"],
    "roberta": ["query", "value", "word_embeddings"],
    "llama": ["q_proj", "v_proj"],
    "t5": ["q", "v"],
    "whisper": ["q_proj", "v_proj"],
}


@pytest.fixture(scope="module")
def models():
    return {name: ovtorch.load(zoo.ir_path(name)) for name in LORA_TARGETS}


@pytest.fixture(params=LORA_TARGETS)
def name(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.fixture
def model(models, name):
    return copy.deepcopy(models[name])


@pytest.fixture
def inputs(name):
    return zoo.inputs(name, batch=4)


def test_lora_trains_merges_and_saves(name, model, inputs):
    before = model(*inputs)
    run_section("PEFT", model=model, names=LORA_TARGETS[name], train=lambda tuned: train(tuned, inputs))
    assert model(*inputs).square().mean() < before.square().mean()
    assert_matches_runtime(model, "tuned.xml", inputs, 1e-4)


def test_a_model_with_adapters_pickles(models):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    tuned, inputs = get_peft_model(copy.deepcopy(models["llama"]), config), zoo.inputs("llama")
    twin = pickle.loads(pickle.dumps(tuned))
    assert torch.equal(twin(*inputs), tuned(*inputs))
    assert relative_l2(twin.merge_and_unload()(*inputs), tuned(*inputs)) < 1e-5


@pytest.mark.parametrize("trainer", ["Lightning", "Hugging Face Trainer"])
def test_trainers(trainer, model, inputs):
    def loss():
        return cross_entropy(model(*inputs).flatten(0, -2), labels.flatten())

    labels = torch.ones(model(*inputs).shape[:-1], dtype=torch.long)
    columns = {spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)} | {"labels": labels}
    dataset, before = [{key: x[row] for key, x in columns.items()} for row in range(4)], loss()
    run_section(trainer, model=model, dataset=dataset, loader=torch.utils.data.DataLoader(dataset, 4))
    assert loss() < before
    assert_matches_runtime(model, "tuned.xml", inputs, 1e-4)


def test_hooks_fire_in_both_directions(model, inputs):
    calls, layers = [], [*blocks_of(model), next(m for m in model.modules() if isinstance(m, nn.Linear))]
    paths = [path for path, module in model.named_modules() if module in layers]
    for path in paths:
        model.get_layer(path).register_forward_hook(lambda *_, path=path: calls.append(("forward", path)))
        model.get_layer(path).register_full_backward_hook(lambda *_, path=path: calls.append(("backward", path)))
    model(*inputs).sum().backward()
    assert len(paths) > 2 and sorted(calls) == sorted((way, path) for way in ("forward", "backward") for path in paths)


def test_torchinfo_counts_the_parameters(model, inputs):
    from torchinfo import summary

    info = summary(model, input_data=list(inputs), depth=9, verbose=0)
    counts = [sum(p.numel() for _, p in model.named_parameters(remove_duplicate=tied)) for tied in (True, False)]
    assert counts[0] <= info.total_params <= counts[1]  # it may count a tied weight for each layer
    assert info.total_mult_adds > 0


def test_per_sample_gradients(model, inputs):
    def loss(parameters, *row):
        return torch.func.functional_call(model, parameters, tuple(x[None] for x in row)).square().mean()

    parameters = dict(model.named_parameters())
    gradients = torch.vmap(torch.func.grad(loss), (None, *[0] * len(inputs)))(parameters, *inputs)
    model(*(x[1:2] for x in inputs)).square().mean().backward()
    actual = torch.cat([gradients[key][1].flatten() for key in parameters])
    assert relative_l2(actual, torch.cat([p.grad.flatten() for p in parameters.values()])) < 1e-4


def test_grad_cam_is_that_of_the_original():
    from captum.attr import LayerGradCam

    (images,), original = pretrained.inputs("resnet18", batch=1), pretrained.stock("resnet18")
    heatmap = run_section("Hooks", model=ovtorch.load(pretrained.ir_path("resnet18")), images=images)["heatmap"]
    assert relative_l2(heatmap, LayerGradCam(original, original.layer4).attribute(images, target=285)) < 1e-4


class PeakMemory(TorchDispatchMode):
    """The most bytes that the results of ops held at one time."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            self.live[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize("name", ["convnext", *list(LORA_TARGETS)[1:]])  # the tiny ResNet peaks in its stem
def test_checkpointing_lowers_peak_memory(name, tmp_path):
    def backward(model):
        with PeakMemory() as memory:
            model(*inputs).square().mean().backward()
        return memory.peak, torch.cat([p.grad.flatten() for p in model.parameters()])

    model = ovtorch.load(zoo.ir_path(name))
    inputs, plain = zoo.inputs(name, batch=16, length=32), copy.deepcopy(model)
    run_section("Activation checkpointing", model=model, blocks=blocks_of(model))
    (peak, gradients), (plain_peak, expected) = backward(model), backward(plain)
    assert peak < plain_peak and relative_l2(gradients, expected) < 1e-6
    ovtorch.save(model, tmp_path / "saved.xml")
    assert_matches_runtime(model, tmp_path / "saved.xml", inputs, 1e-4)


def test_two_processes_train_as_one(models, tmp_path):
    jobs = {name: (copy.deepcopy(model), zoo.inputs(name, batch=4)) for name, model in models.items()}
    torch.multiprocessing.spawn(train_in_parallel, (jobs, tmp_path), nprocs=2)
    for name, (model, inputs) in jobs.items():
        train(model, inputs)
        for way in ("ddp", "fsdp"):
            saved = ovtorch.load(tmp_path / f"{name}-{way}-1.xml")
            torch.testing.assert_close(saved.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)
        assert_matches_runtime(model, tmp_path / f"{name}-fsdp-0.xml", inputs, 1e-4)


def test_generation_and_lora_on_a_stateful_decoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prompt = ids, mask, *_ = stateful.steps()[0]
    variables = run_section("Generating text", folder=stateful.ir_path(), ids=ids, mask=mask, batches=[(ids, mask)] * 5)
    options = {"max_new_tokens": 8, "do_sample": False, "eos_token_id": None}
    assert torch.equal(variables["answer"], stateful.original().generate(ids, attention_mask=mask, **options)[:, -8:])
    variables["model"].reset_state()
    assert_matches_runtime(variables["model"], saved := f"tuned/{stateful.ir_path().name}", prompt, 1e-4)
    paths = (saved, stateful.ir_path())
    after, before = (cross_entropy(torch.tensor(run_runtime(path, prompt)[0])[0, :-1], ids[0, 1:]) for path in paths)
    assert after < before
