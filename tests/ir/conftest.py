import shutil
from pathlib import Path

import pytest

MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture
def sample(tmp_path):
    """Copies one of our models to a path in a scratch folder."""

    def copy(name="digits", to="net.xml"):
        path = tmp_path / to
        path.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".xml", ".bin"):
            shutil.copyfile(MODELS / f"{name}{suffix}", path.with_suffix(suffix))
        return path

    return copy
