import numpy as np

from tests.ops.records import Case, const, record


@record("DFT", "IDFT", differentiable=True, atol=1e-4)
def complex_transform(draw):
    shape = draw.shape(1, 3, high=6)
    axes = draw.axes(len(shape))
    sizes = draw.maybe(const([draw.choice(-1, draw.int(1, 8)) for _ in axes]))
    return Case(draw.floats([*shape, 2]), const(axes), sizes)


def numpy_rdft(case):
    data, axes, sizes = case.values
    spectrum = np.fft.rfftn(data, sizes, axes)
    return [np.stack([spectrum.real, spectrum.imag], axis=-1)]


def numpy_irdft(case):
    data, axes, sizes = case.values
    return [np.fft.irfftn(data[..., 0] + 1j * data[..., 1], sizes, axes)]


@record("RDFT", "IRDFT", differentiable=True, atol=1e-4)
def real_transform(draw):
    shape, forward = draw.shape(1, 3, low=2, high=6), draw.op_type == "RDFT"
    data, axes = draw.floats(shape if forward else [*shape, 2]), draw.axes(len(shape))
    if draw.bool(0.3):  # the plugin can't pad a signal, as the spec asks
        sizes = [draw.int(2, 12) for _ in axes]
        return Case(data, const(axes), const(sizes), oracle=numpy_rdft if forward else numpy_irdft)
    sizes = draw.maybe(const([draw.int(2, shape[axis]) for axis in axes]))
    if sizes is not None and not forward and len(axes) == 3:  # cropping three axes, the plugin reads stale memory
        return Case(data, const(axes), sizes, oracle=numpy_irdft)
    return Case(data, const(axes), sizes)


def framing(draw):
    size = draw.int(2, 9)
    return size, draw.int(1, size), draw.floats([draw.choice(size, draw.int(1, size))], 0.3, 1)


@record("STFT", differentiable=True)
def stft(draw):
    size, step, window = framing(draw)
    signal = draw.floats([*draw.shape(0, 1), size + draw.int(0, 12)])
    return Case(signal, window, draw.either(size), draw.either(step), transpose_frames=draw.bool())


@record("ISTFT", differentiable=(0,))
def istft(draw):
    size, step, window = framing(draw)
    frames = draw.int(2, 5)
    spectra = draw.floats([*draw.shape(0, 1), size // 2 + 1, frames, 2])
    length = draw.maybe(const(draw.int(1, frames * step + size)))
    return Case(spectra, window, const(size), const(step), length, center=draw.bool(), normalized=draw.bool())
