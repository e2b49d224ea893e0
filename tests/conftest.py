import os
from pathlib import Path

import pytest

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["NNCF_CI"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def same_random_numbers():
    """Whatever tests the worker has run before."""
    import torch  # only now, since it reads OMP_NUM_THREADS as it is imported

    torch.default_generator.manual_seed(0)


@pytest.fixture(autouse=True)
def safe_signals():
    """Model API, NNCF and Ultralytics make runtimes of their own, which may leave a freed stack for signals."""
    from ovtorch.train.control import drop_signal_stack

    drop_signal_stack()


@pytest.fixture(scope="session")
def test_data():
    """The folder with published IRs and the ONNX cases, which are other people's work and not in the repository."""
    if not (folder := os.environ.get("OVTORCH_TEST_DATA")):
        pytest.skip("OVTORCH_TEST_DATA does not name the folder of published IRs")
    return Path(folder)
