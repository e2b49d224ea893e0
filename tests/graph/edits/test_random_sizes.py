"""Random PyTorch modules, converted at one size and loaded at another, give their own outputs or an IRError.

`python -m tests.graph.edits.test_random_sizes 500` tries more of them.
"""

import random
import sys
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ovtorch
from tests.conversion import convert
from tests.oracle import relative_l2

C = 6


def tokens(x):
    return x.flatten(2).transpose(1, 2)


def grid(h, w):
    return torch.stack(torch.meshgrid(torch.arange(h), torch.arange(w), indexing="ij")).float()


def attention(m, x, h, w):
    t = m.linear(tokens(x))
    return ((t @ t.transpose(1, 2)).softmax(-1) @ t).transpose(1, 2).reshape(1, C, h, w)


def windows(m, x, h, w):
    t = x.view(1, C, h // 2, 2, w // 2, 2).permute(0, 2, 4, 1, 3, 5).reshape(-1, C, 4).softmax(-1)
    return t.view(1, h // 2, w // 2, C, 2, 2).permute(0, 3, 1, 4, 2, 5).reshape(1, C, h, w)


def class_token(m, x, h, w):
    t = torch.cat([m.linear.bias.view(1, 1, C), tokens(x)], 1).softmax(1)
    return t[:, 1:].transpose(1, 2).reshape(1, C, h, w)


def two_levels(m, x, h, w):
    rows = torch.cat([x.flatten(2), m.down(x).flatten(2)], 2).softmax(2)
    return rows[:, :, : h * w].reshape(1, C, h, w)


# From one feature map to another.
BLOCKS = {
    "conv": lambda m, x, h, w: m.conv(x).relu(),
    "strided": lambda m, x, h, w: m.down(x),
    "pool": lambda m, x, h, w: F.max_pool2d(x, 2),
    "reflect": lambda m, x, h, w: F.pad(x, (1, 1, 1, 1), mode="reflect"),
    "scale": lambda m, x, h, w: F.interpolate(x, scale_factor=2.0),
    "pyramid": lambda m, x, h, w: x + F.interpolate(m.down(x), size=(h, w)),
    "decoder": lambda m, x, h, w: F.interpolate(m.down(x), size=(h, w), mode="bilinear"),
    "u-net": lambda m, x, h, w: m.merge(torch.cat([x, m.up(m.down(x))], 1)),
    "image pooling": lambda m, x, h, w: x + F.interpolate(x.mean((2, 3), True), size=(h, w)),
    "excite": lambda m, x, h, w: x * F.avg_pool2d(x, (int(h), int(w))).sigmoid(),
    "expand": lambda m, x, h, w: m.merge(torch.cat([x, x.amax((2, 3), True).expand(1, C, h, w)], 1)),
    "repeat": lambda m, x, h, w: x * x.mean(2, True).repeat(1, 1, h, 1),
    "shuffle": lambda m, x, h, w: x.view(1, 2, C // 2, h, w).transpose(1, 2).reshape(1, C, h, w),
    "spatial softmax": lambda m, x, h, w: x.view(1, C, -1).softmax(-1).reshape(1, C, h, -1),
    "transposed": lambda m, x, h, w: x.transpose(2, 3).reshape(1, C, -1).softmax(-1).view(1, C, w, h),
    "groups": lambda m, x, h, w: F.normalize(x.reshape(1, 2, -1), dim=2).view(1, C, h, w),
    "attention": attention,
    "windows": windows,
    "class token": class_token,
    "two levels": two_levels,
    "trim": lambda m, x, h, w: x[:, :, 1:-1, 1:-1],
    "every other": lambda m, x, h, w: x[:, :, 0:h:2, 0:w:2],
    "difference": lambda m, x, h, w: x[:, :, 1:] - x[:, :, : h - 1],
    "half": lambda m, x, h, w: x[:, :, : h // 2],
    "corner": lambda m, x, h, w: x[:, :, :3, :3],
    "halves": lambda m, x, h, w: torch.cat(x.split([w // 2, w - w // 2], 3)[::-1], 3),
    "roll": lambda m, x, h, w: x.roll(h // 2, 2),
    "flip": lambda m, x, h, w: x[:, :, torch.arange(h - 1, -1, -1)],
    "pad to multiple": lambda m, x, h, w: F.pad(x, (0, 7 - w % 7, 0, 7 - h % 7)),
    "coordinates": lambda m, x, h, w: x + grid(h, w).sum(0),
    "flat coordinates": lambda m, x, h, w: (x.flatten(2) + grid(h, w)[1].flatten()).view(1, C, h, w),
    "fixed resize": lambda m, x, h, w: F.interpolate(x, size=(7, 7)),
    "halved": lambda m, x, h, w: F.interpolate(x, size=(h // 2, w // 2)),
}
ENDINGS = {
    "map": lambda m, x, h, w: x,
    "mean": lambda m, x, h, w: m.linear(x.mean((2, 3))),
    "global pool": lambda m, x, h, w: m.linear(F.max_pool2d(x, (int(h), int(w))).view(1, C)),
    "adaptive pool": lambda m, x, h, w: F.adaptive_avg_pool2d(x, 2).flatten(1),
    "flatten": lambda m, x, h, w: x.reshape(-1, C * h * w),
    "anchors": lambda m, x, h, w: x.permute(0, 2, 3, 1).reshape(1, h * w * 2, C // 2).softmax(-1),
    "last token": lambda m, x, h, w: tokens(x)[:, h * w - 1],
    "best": lambda m, x, h, w: x.flatten(2).topk(3).values,
}
SIZES = [(8, 8), (16, 16), (12, 20), (20, 12), (16, 24), (8, 32), (24, 24), (18, 14), (15, 17)]


class Network(nn.Module):
    def __init__(self, steps, bakes):
        super().__init__()
        self.steps, self.bakes = steps, bakes
        self.stem, self.conv, self.merge = nn.Conv2d(3, C, 1), nn.Conv2d(C, C, 3, 1, 1), nn.Conv2d(2 * C, C, 1)
        self.down, self.up, self.linear = nn.Conv2d(C, C, 3, 2, 1), nn.ConvTranspose2d(C, C, 2, 2), nn.Linear(C, C)

    def forward(self, x):
        x = self.stem(x)
        for step in self.steps:
            # `int` hides a size from the tracer, so that the file holds a number, as files from ONNX do.
            x = (BLOCKS | ENDINGS)[step](self, x.contiguous(), *(map(int, x.shape[2:]) if self.bakes else x.shape[2:]))
        return x


@torch.no_grad()
def outcomes(seed):
    """What becomes of one random module at another size, and at any size: followed, refused, or what went wrong."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    while True:
        steps = [*rng.sample(list(BLOCKS), rng.randint(1, 3)), rng.choice(list(ENDINGS))]
        network, (old, new) = Network(steps, rng.random() < 0.75).eval(), rng.sample(SIZES, 2)
        example, x = torch.randn(1, 3, *old), torch.randn(1, 3, *new)
        try:
            before, expected = network(example), network(x)
        except RuntimeError:  # the source itself can't take these sizes
            continue
        if before.numel() and expected.numel():
            break
    source = convert(network, [example], {"x": example.shape}, ["y"])
    for shape in (list(x.shape), [1, 3, -1, -1]):
        case = f"seed {seed}: {steps} from {old} to {new} as {shape[2:]}, bakes={network.bakes}"
        try:
            actual = ovtorch.load(source, shapes={"x": shape})(x)
        except ovtorch.IRError as error:
            yield "refused", f"{case}: {error}"
        else:
            agrees = actual.shape == expected.shape and relative_l2(actual, expected) < 1e-4
            yield "followed" if agrees else "wrong", case


@pytest.mark.slow
def test_another_size_gives_the_sources_outputs_or_an_error():
    results = [result for seed in range(40) for result in outcomes(seed)]
    assert [case for outcome, case in results if outcome == "wrong"] == []
    assert sum(outcome == "followed" for outcome, _ in results) >= 0.4 * len(results)


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1])):
        for outcome, case in outcomes(seed):
            counts[outcome] += 1
            print(outcome, case)
    print(dict(counts))
