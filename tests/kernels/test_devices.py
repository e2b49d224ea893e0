from functools import partial

import torch

from ovtorch.kernels.devices import without_tf32


def tf32():
    settings = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    return [setting.fp32_precision == "tf32" for setting in settings]


def test_tf32_is_off_inside_and_as_before_afterwards(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    with without_tf32():
        assert tf32() == [False] * 3
        assert not torch.backends.cudnn.allow_tf32  # torch.export reads it
    assert tf32() == [True] * 3
    assert torch.backends.cudnn.allow_tf32
