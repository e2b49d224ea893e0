"""Edits that users make, and what the tests ask of a converted file."""

from collections import Counter

import torch
from torch import nn

import ovtorch
from ovtorch.ir.files import read_graph
from tests.graphs import assert_matches_runtime


class Then(nn.Module):
    """A model with a function or a module behind it."""

    def __init__(self, model, step):
        super().__init__()
        self.model, self.step = model, step

    def forward(self, *inputs):
        return self.step(self.model(*inputs))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def touched(model):
    """`model` with a forward of the user's own that changes nothing, so that all of it takes the converter."""
    forward = model.forward
    model.forward = lambda *inputs: forward(*inputs)
    return model


def census(path):
    """How many layers of each type a file has, and how many constants of each element type beyond the small ones."""
    layers = list(read_graph(path).walk())
    return Counter(node.type for node in layers if not node.constant) + Counter(
        node.constant.element_type.name for node in layers if node.constant and node.constant.numel > 32
    )


def saved_and_loaded(model, path, *calls, tolerance=1e-5, **options):
    """The file's model, once the runtime has agreed with `model` on the inputs of each call."""
    ovtorch.save(model, path, **options)
    for inputs in calls:
        assert_matches_runtime(model.eval(), path, inputs, tolerance)
    return ovtorch.load(path)


def images(count=3):
    return [torch.rand(count, 1, 8, 8, generator=torch.Generator().manual_seed(count))]


def tokens(batch, length):
    ids = torch.randint(256, (batch, length), generator=torch.Generator().manual_seed(length))
    return [ids, (torch.arange(length) < length - torch.arange(batch)[:, None]).long()]


def sliced(conv, outputs=slice(None), inputs=slice(None)):
    """A plain convolution with some channels of another."""
    weight = conv.weight[outputs][:, inputs].clone()
    new = nn.Conv2d(
        weight.size(1) * conv.groups,
        weight.size(0),
        conv.kernel_size,
        conv.stride,
        conv.padding,
        conv.dilation,
        conv.groups,
        conv.bias is not None,
    )
    new.load_state_dict({"weight": weight} | ({} if conv.bias is None else {"bias": conv.bias[outputs]}))
    return new


def pruned(digits):
    keep = torch.arange(0, 32, 2)
    digits.block2.conv, digits.block3.conv = sliced(digits.block2.conv, keep), sliced(digits.block3.conv, inputs=keep)
    return digits
