import pytest

from ovtorch.kernels.devices import without_tf32
from tests.cuda.cases import DEVICE


@pytest.fixture(autouse=True)
def true_float32():
    if DEVICE is None:
        pytest.skip("there is no CUDA device")
    with without_tf32():
        yield
