from functools import partial

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ovtorch
from ovtorch.kernels import devices
from ovtorch.kernels.devices import without_tf32
from tests.graphs import parameter, write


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


class WithoutFloat64(TorchDispatchMode):
    """Refuses it as MPS does."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        assert all(getattr(x, "dtype", None) != torch.float64 for x in tree_leaves(result)), function
        return result


def test_integer_layers_run_on_a_device_without_float64(tmp_path, monkeypatch):
    x = parameter([1, 1, 4, 4], np.int32)
    outputs = [
        ops.sqrt(x),
        ops.reduce_l2(x, [3]),
        ops.avg_pool(x, [2, 2], [0, 0], [0, 0], [2, 2], True),
        ops.embedding_bag_packed_sum(ops.squeeze(x, [0, 1]), ops.constant(np.int32([[0, 3]]))),
    ]
    model, values = ovtorch.load(write(tmp_path, outputs, [x])), torch.arange(16, dtype=torch.int32).view(1, 1, 4, 4)
    expected = tuple(model(values))
    with WithoutFloat64(), pytest.raises(Exception, match="_to_copy"):
        model(values)
    monkeypatch.setattr(devices, "_WITHOUT_FLOAT64", ("cpu",))
    with WithoutFloat64():
        actual = tuple(model(values))
    torch.testing.assert_close(actual, expected)
