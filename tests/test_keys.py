"""Keys and module paths are data that users store, and pickles find their tensors by them. They never change.

`tests/stored/keys.json` has a digest of them for each IR and quantized mode. Add to it, but never change an entry.
"""

import hashlib
import json
from pathlib import Path

import pytest

import ovtorch
from tests import stateful, zoo

ROOT = Path(__file__).parents[1]
DIGESTS = json.loads((ROOT / "tests/stored/keys.json").read_text())


def digest(keys, paths):
    return hashlib.sha256(json.dumps([keys, paths]).encode()).hexdigest()[:16]


def ir_path(name, request):
    source, stem = name.split("/")
    if source == "zoo":
        return stateful.ir_path() if stem == "llama-stateful" else zoo.ir_path(stem)
    return next((ROOT / "models" if source == "models" else request.getfixturevalue("test_data")).rglob(f"{stem}.xml"))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name.startswith("models") else pytest.mark.slow) for name in DIGESTS]
)
def test_keys_shapes_and_module_paths_are_the_stored_ones(name, request):
    for mode, expected in DIGESTS[name].items():
        model = ovtorch.load(ir_path(name, request), quantized=mode)
        keys = [(key, list(tensor.shape)) for key, tensor in model.state_dict().items()]
        assert digest(keys, [path for path, _ in model.named_modules(remove_duplicate=False)]) == expected, mode
