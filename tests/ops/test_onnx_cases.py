"""The ONNX project's node tests, converted to IR, against ONNX's own expected outputs."""

import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.ir.types import ElementType
from tests.oracle import as_list, to_numpy

ARCHIVE = "onnx-cases.tar.xz"


def read_index():
    """Each case's types and tolerances, by name. It is read at collection, so that -k can choose cases."""
    if not (folder := os.environ.get("OVTORCH_TEST_DATA")):
        return {"every case": {}}  # which the test_data fixture skips, with its reason
    with tarfile.open(Path(folder, ARCHIVE)) as archive:
        index = next(member for member in archive if member.name == "onnx-cases/index.json")
        return json.load(archive.extractfile(index))["cases"]


CASES = read_index()


@pytest.fixture(scope="session")
def unpacked(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    with tarfile.open(test_data / ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder / "onnx-cases"


@pytest.mark.parametrize("name", CASES)
def test_onnx_case(name, unpacked):
    case, stored = CASES[name], dict(np.load(unpacked / name / "data.npz"))
    inputs = [
        stored[f"in_{i}"] if text == "string" else torch.from_numpy(stored[f"in_{i}"]).to(ElementType.parse(text).dtype)
        for i, text in enumerate(case["input_types"])
    ]
    with torch.no_grad():
        outputs = as_list(ovtorch.load(unpacked / name / "model.xml")(*inputs))

    for i, (output, text) in enumerate(zip(outputs, case["output_types"], strict=True)):
        expected = stored[f"out_{i}"]
        assert tuple(output.shape) == expected.shape
        assert text == "string" or output.dtype == ElementType.parse(text).dtype
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(to_numpy(output.double()), expected, case["rtol"], case["atol"])
        else:
            np.testing.assert_array_equal(to_numpy(output), expected)
