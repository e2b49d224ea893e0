import pytest
import torch

import ovtorch
from tests.oracle import core


def test_an_openvino_model_loads_like_its_file():
    source, x = core().read_model("models/digits.xml"), torch.rand(2, 1, 8, 8)
    model, expected = ovtorch.load(source), ovtorch.load("models/digits.xml")
    assert torch.equal(model(x), expected(x))
    assert model.state_dict().keys() == expected.state_dict().keys()
    assert model.metadata["model_info"] == expected.metadata["model_info"]
    with pytest.raises(ovtorch.IRError, match="Leave out weights="):
        ovtorch.load(source, weights="models/digits.bin")


@pytest.mark.parametrize(
    "options",
    [
        {"device": "gpu"},
        {"device": "CPU"},
        {"device": "cuda:99"},
        {"device": 1.5},
        {"dtype": "float16"},
        {"quantized": True},
        {"any_batch": "yes"},
        {"trainable": ["block1.*"]},
        {"trainable": {"block1.*": "no"}},
        {"ops": ovtorch.Op},
        {"outputs": 0},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ovtorch.IRError, match=f"{next(iter(options))}="):
        ovtorch.load("models/digits.xml", **options)
