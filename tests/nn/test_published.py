"""The published float IRs. Quantized ones have tests of their own."""

import os
import warnings
from pathlib import Path

import pytest
import torch

import ovtorch
from tests.graphs import assert_matches_runtime, train_a_step
from tests.oracle import core

RUNNABLE = Path(os.environ.get("OVTORCH_TEST_DATA", "unset"), "real-irs", "runnable")
LARGE = ("single-image", "road", "fast-neural", "adas", "reidentification", "text-image")
FLOAT_FILES = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * any(word in path.stem for word in LARGE))
    for path in sorted(RUNNABLE.glob("*.xml"))
    if "int8" not in path.stem
] or [pytest.param(None, marks=pytest.mark.skip(reason="OVTORCH_TEST_DATA does not name the folder of published IRs"))]


def inputs_for(model):
    generator = torch.Generator().manual_seed(0)

    def make(spec):
        noise = torch.rand([size or 2 for size in spec.shape], generator=generator)
        return (torch.ones_like(noise) if spec.name == "seq_ind" else noise * (255 if noise.ndim == 4 else 7)).to(
            spec.dtype
        )

    return [make(spec) for spec in model.inputs]


def interface(path):
    model = core().read_model(path)
    return [[(p.names, p.partial_shape, p.element_type) for p in ports] for ports in (model.inputs, model.outputs)]


@pytest.mark.parametrize("path", FLOAT_FILES)
def test_matches_the_runtime_and_saves_the_same_file(path, tmp_path):
    model, saved = ovtorch.load(path), tmp_path / "saved.xml"
    for specs, ports in zip((model.inputs, model.outputs), interface(path), strict=True):
        assert [set(spec.names) for spec in specs] == [names for names, _, _ in ports]
    assert_matches_runtime(model, path, inputs_for(model), 1e-4)
    ovtorch.save(model, saved)
    assert interface(saved) == interface(path)
    assert saved.with_suffix(".bin").stat().st_size <= path.with_suffix(".bin").stat().st_size + 1024
    torch.testing.assert_close(ovtorch.load(saved).state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "name", ["landmarks-regression-retail-0009-fp16-v11", "tcn-stock-fp16-v10", "gesture-embedder-fp16-v11"]
)
def test_trains_and_saves_in_either_precision(name, test_data, tmp_path):
    path = test_data / "real-irs" / "runnable" / f"{name}.xml"
    model = ovtorch.load(path)
    inputs = inputs_for(model)
    train_a_step(model, inputs, lr=2e-3)
    ovtorch.save(model, tmp_path / "f32.xml", precision="f32")
    assert_matches_runtime(model, tmp_path / "f32.xml", inputs, 1e-4)
    with warnings.catch_warnings(action="ignore"):  # that rounding erases so small a step
        ovtorch.save(model, tmp_path / "f16.xml", precision="keep")
    assert interface(tmp_path / "f16.xml") == interface(tmp_path / "f32.xml") == interface(path)
    assert (tmp_path / "f16.bin").stat().st_size < 0.55 * (tmp_path / "f32.bin").stat().st_size
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(parameter.half())
    assert_matches_runtime(model, tmp_path / "f16.xml", inputs, 1e-4)


def test_refusals(test_data):
    refused = test_data / "real-irs" / "refused"
    with pytest.raises(ovtorch.IRError, match=r"fp16-v4\.xml.*IR v4.*v10 and v11"):
        ovtorch.load(refused / "face-detection-retail-0004-fp16-v4.xml")
    with pytest.raises(ovtorch.IRError, match=r"(?s)detokenizer.*StringTensorUnpack.*VocabDecoder.*register_op"):
        ovtorch.load(refused / "whisper-tokenizers-detokenizer-v11.xml")
