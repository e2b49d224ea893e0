"""Random convolutional networks of the blocks that published files are made of."""

import random

import numpy as np

from tests.graphs import ops, parameter, write
from tests.quantized import constant, fake_quantize

WIDTHS = (3, 4, 8, 16, 24, 32, 40, 72)


def channels(x):
    return x.get_partial_shape()[1].get_length()


class Network:
    """Every block keeps the size of its images.

    The int8 form has only steps that are powers of two, so that no rounding error can decide a level.
    """

    def __init__(self, seed, int8):
        self.random, self.rng, self.int8 = random.Random(seed), np.random.default_rng(seed), int8

    def write(self, folder):
        image = parameter([-1, 3, -1, -1])
        values = [self.quantized(image.output(0))]
        blocks = [self.conv, self.depthwise, self.residual, self.split_and_join, self.pyramid, self.down_and_up]
        blocks += [self.shuffle, self.padded, self.focus, lambda x: self.concat([x, self.random.choice(values)])]
        blocks += [] if self.int8 else [self.gate, self.norm, self.deconvolution, self.average]
        for _ in range(self.random.randint(2, 6)):
            values.append(self.random.choice(blocks)(values[-1]))
        flat = ops.reshape(ops.transpose(self.conv(values[-1]), [0, 2, 3, 1]), [0, -1], True)
        return write(folder, [flat, *self.random.sample(values[1:], self.random.randint(0, 2))], [image])

    def floats(self, *shape, scale=1.0):
        values = self.rng.normal(0, scale, shape)
        return ops.constant(np.float32(np.round(values * 16) / 16 if self.int8 else values))

    def quantized(self, x, per_channel=False):
        if not self.int8:
            return x
        shape = (1, channels(x), 1, 1) if per_channel else ()
        step, zero = 2.0 ** self.rng.integers(-4, -2, shape), self.random.choice([0, 128, 128, 37, 20.5])
        levels = self.random.choice([256, 256, 255])
        return fake_quantize(x, -zero * step, (levels - 1 - zero) * step, levels=levels, name=self.name()).output(0)

    def name(self):
        return f"n{self.random.getrandbits(40)}"

    def weight(self, *shape, fan_in):
        if not self.int8:
            return self.floats(*shape, scale=fan_in**-0.5)
        codes = constant(self.rng.integers(-15, 16, shape), "i8", self.name())
        return ops.convert(codes, "f32") * ops.constant(np.float32(2.0 ** -round(np.log2(8 * fan_in**0.5))))

    def activated(self, x):
        exact = [lambda x: x, ops.relu, lambda x: ops.clamp(x, 0, 6)]
        smooth = [ops.swish, ops.hswish, ops.mish, lambda x: ops.multiply(x, ops.sigmoid(x)), lambda x: ops.elu(x, 1.0)]
        y = self.random.choice(exact if self.int8 else exact + smooth)(x)
        return self.quantized(y if isinstance(y, type(x)) else y.output(0))

    def biased(self, y):
        return self.activated(ops.add(y, self.floats(1, channels(y.output(0)), 1, 1)).output(0))

    def conv(self, x, width=None, stride=1, kernel=None, pad=None):
        width, size = width or self.random.choice(WIDTHS), kernel or self.random.choice([1, 3])
        weight, pads = (
            self.weight(width, channels(x), size, size, fan_in=channels(x) * size**2),
            [size // 2 if pad is None else pad] * 2,
        )
        return self.biased(ops.convolution(x, weight, [stride] * 2, pads, pads, [1, 1]))

    def depthwise(self, x):
        x, dilation = self.quantized(x, per_channel=True), [self.random.choice([1, 2])] * 2
        weight = self.weight(channels(x), 1, 1, 3, 3, fan_in=9)
        return self.biased(ops.group_convolution(x, weight, [1, 1], dilation, dilation, dilation))

    def residual(self, x):
        return self.activated(ops.add(x, self.conv(x, channels(x))).output(0))

    def concat(self, parts):
        joined = ops.concat(parts, 1).output(0)
        return self.conv(joined) if self.random.random() < 0.7 or channels(joined) > 100 else joined

    def split_and_join(self, x):
        first, second = ops.split(self.conv(x, 32), 1, 2).outputs()
        inner = ops.concat([second, self.conv(second)], 1).output(0)
        return self.concat(
            self.random.choice([[first, second, self.residual(second)], [second, first], [inner, first]])
        )

    def pyramid(self, x):
        pools = [ops.max_pool(x, [1, 1], [1, 1], [k // 2] * 2, [k // 2] * 2, [k, k]).output(0) for k in (3, 7)]
        return self.concat([x, *pools])

    def down_and_up(self, x):
        mode = "nearest" if self.int8 else self.random.choice(["nearest", "linear_onnx", "cubic"])
        up = ops.interpolate(self.conv(x, stride=2), np.float32([2, 2]), mode, "scales", axes=[2, 3])
        return self.concat([up.output(0), x])

    def focus(self, x):
        starts = ([0, 0], [1, 0], [0, 1], [1, 1])
        parts = [ops.slice(x, start, [2**31] * 2, [2, 2], [2, 3]).output(0) for start in starts]
        small = self.conv(ops.concat(parts, 1).output(0))
        return ops.interpolate(small, np.float32([2, 2]), "nearest", "scales", axes=[2, 3]).output(0)

    def shuffle(self, x):
        return ops.shuffle_channels(self.conv(x, 24), 1, self.random.choice([2, 3])).output(0)

    def padded(self, x):
        padded = ops.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], self.random.choice(["constant", "reflect", "edge"])).output(0)
        if self.random.random() < 0.5:
            return self.conv(padded, kernel=3, pad=0)
        return ops.max_pool(padded, [1, 1], [1, 1], [0, 0], [0, 0], [3, 3]).output(0)

    def gate(self, x):
        pooled = ops.reduce_mean(x, [2, 3], True).output(0)
        return ops.multiply(x, ops.hsigmoid(self.conv(pooled, channels(x), kernel=1))).output(0)

    def norm(self, x):
        axes = self.random.choice([[2, 3], [1]])
        return self.biased(ops.mvn(x, axes, True, 1e-2, "inside_sqrt") * self.floats(1, channels(x), 1, 1))

    def deconvolution(self, x):
        small = self.conv(x, 8, stride=2)
        weight = self.weight(8, self.random.choice(WIDTHS), 4, 4, fan_in=32)
        return self.biased(ops.convolution_backprop_data(small, weight, [2, 2], None, [1, 1], [1, 1]))

    def average(self, x):
        return ops.avg_pool(x, [1, 1], [1, 1], [1, 1], [3, 3], self.random.random() < 0.5).output(0)
