import torch
from torch import tensor

from tests.ops.modules import make_op


def test_a_size_of_minus_one_keeps_a_real_signal_whole():
    signal = tensor([1.0, 2.0, 3.0, 4.0])
    spectrum = make_op("RDFT")(signal, [0], [-1])
    torch.testing.assert_close(spectrum, tensor([[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]))
    torch.testing.assert_close(make_op("IRDFT")(spectrum, [0], [-1]), signal)


def test_istft_undoes_stft_wherever_a_window_reaches():
    signal, window = torch.arange(1.0, 9.0), torch.hann_window(4)
    spectra = make_op("STFT", transpose_frames=True)(signal, window, 4, 2)
    torch.testing.assert_close(make_op("ISTFT")(spectra, window, 4, 2), tensor([0.0, 2, 3, 4, 5, 6, 7, 8]))
