import pytest
import torch


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "saved.xml"
