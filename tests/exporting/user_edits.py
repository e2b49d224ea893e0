"""What PyTorch users do to a model. Each edit takes the model, one of its weighted layers and a `random.Random`."""

import copy

import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

WRITABLE, OTHERS = {}, {}


def writable(edit):
    WRITABLE[edit.__name__] = edit
    return edit


def other(edit):
    OTHERS[edit.__name__] = edit
    return edit


def step(module):
    """As an optimizer's, with no forward after it."""
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)


def any_module(model, rng):
    """The model, a block, a layer, or the module of an inline layer."""
    inline = [call.nodes[-1].name for call in model._program.calls if call.nodes and call.outputs[0].source]
    return rng.choice([model, rng.choice(list(model.modules())), model.get_layer(rng.choice(inline))])


def first_tensor(values):
    return values if isinstance(values, torch.Tensor) else first_tensor(values[0])


def halved(values):
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda x: x / 2 if x.is_floating_point() else x // 2, values)


@writable
def trained(model, layer, rng):
    step(layer)


@writable
def pruned(model, layer, rng):
    prune.random_unstructured(layer, "weight", 0.5)
    step(layer)


@writable
def normalized(model, layer, rng):
    ways = [nn.utils.weight_norm, nn.utils.spectral_norm, parametrizations.weight_norm, parametrizations.spectral_norm]
    step(rng.choice(ways)(layer))


@writable
def parametrized(model, layer, rng):
    step(parametrize.register_parametrization(layer, "weight", nn.Sequential(nn.Dropout(), nn.Tanh())))


@writable
def masked_by_a_hook(model, layer, rng):
    mask = torch.rand_like(layer.weight) > 0.5

    def apply_mask(module, args):
        layer.weight.data.mul_(mask)

    rng.choice([model, layer]).register_forward_pre_hook(apply_mask)


@writable
def observed(model, layer, rng):
    module, seen = any_module(model, rng), []
    module.register_forward_hook(lambda module, args, output: seen.append(first_tensor(output).detach()))
    module.register_forward_hook(lambda module, args, output: output)
    module.register_forward_pre_hook(lambda module, args, kwargs: (args, kwargs), with_kwargs=True)


@writable
def given_a_new_weight(model, layer, rng):
    layer.weight = nn.Parameter(layer.weight.detach().flip(0))


@writable
def annotated(model, layer, rng):
    layer.note = model.metadata["note"] = str(rng.random())


@other
def hooked(model, layer, rng):
    any_module(model, rng).register_forward_hook(lambda module, args, output: halved(output))


@other
def pre_hooked(model, layer, rng):
    rng.choice([model, layer]).register_forward_pre_hook(lambda module, args: halved(args))


@other
def hooked_in_place(model, layer, rng):
    def halve(module, args, output):
        output.data /= 2

    layer.register_forward_hook(halve)


@other
def bias_toggled(model, layer, rng):
    layer.bias = nn.Parameter(torch.ones(len(layer.weight))) if layer.bias is None else None


@other
def setting_changed(model, layer, rng):
    norms = [module for module in model.modules() if hasattr(module, "eps")]
    if norms:
        rng.choice(norms).eps = 0.5
    else:
        layer.padding_mode = "circular"


@other
def forward_patched(model, layer, rng):
    module = any_module(model, rng)
    forward = module.forward
    module.forward = lambda *args: halved(forward(*args))


@other
def subclassed(model, layer, rng):
    base = type(layer)
    layer.__class__ = type("Twice", (base,), {"forward": lambda self, x: 2 * base.forward(self, x)})


@other
def swapped(model, layer, rng):
    """Two modules that hold tensors of the same shapes, or one with its copy."""
    kinds = {}
    for path, module in list(model.named_modules())[1:]:
        kinds.setdefault(repr([(key, x.shape) for key, x in module.named_parameters()]), []).append(path)
    kinds.pop("[]", None)
    paths = rng.choices(rng.choice(list(kinds.values())), k=2)
    modules = [model.get_submodule(path) for path in paths]
    for path, module in zip(paths, modules[::-1], strict=True):
        model.set_submodule(
            path, copy.copy(module) if paths[0] == paths[1] and not parametrize.is_parametrized(module) else module
        )


@other
def buffer_edited(model, layer, rng):
    if buffers := [x for x in model.buffers() if x.numel() and x.is_floating_point()]:
        rng.choice(buffers).mul_(0.5)
