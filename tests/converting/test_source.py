"""Source, then `save(like=)`, then the runtime."""

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.data.synthetic import example_steps
from ovtorch.exporting.source import SourceFiles
from tests.converting.support import census, images, saved_and_loaded
from tests.oracle import compiled, kernel_types
from tests.source.files import imported

KEPT = ("FakeQuantize", "i8", "f16", "DetectionOutput", "ReadValue", "Assign", "Loop")


def written(path, folder, *replacements):
    SourceFiles(ovtorch.load(path), literal=False).write(net := folder / "net.py")
    for old, new in replacements:
        assert old in net.read_text()
        net.write_text(net.read_text().replace(old, new))
    return imported(net).load()


def assert_round_trip(path, saved):
    ovtorch.save(written(path, saved.parent), saved, like=path)
    source, again = ovtorch.load(path), ovtorch.load(saved)
    assert (again.inputs, again.outputs, again.metadata) == (source.inputs, source.outputs, source.metadata)
    assert [census(saved)[kind] for kind in KEPT] == [census(path)[kind] for kind in KEPT]
    assert kernel_types(saved) == kernel_types(path)
    old, new = (compiled(each).create_infer_request() for each in (path, saved))
    for step in example_steps(source, seed=1):
        inputs = [x.numpy() for x in step]
        for ours, theirs in zip(new.infer(inputs).to_tuple(), old.infer(inputs).to_tuple(), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digits", "digits_int8", "loop_rnn", "ssd", "stateful_rnn", "text_encoder"])
def test_the_round_trip_gives_the_original(name, saved):
    assert_round_trip(f"models/{name}.xml", saved)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["face-detection-retail-0004-int8-v11", "ovms-summator-fp32-v10"])
def test_the_round_trip_of_published_files(name, saved, test_data):
    assert_round_trip(test_data / "real-irs" / "runnable" / f"{name}.xml", saved)


def test_an_edited_file_stays_int8(saved, tmp_path):
    model = written(path := "models/digits_int8.xml", tmp_path, ("nn.MaxPool2d(", "nn.AvgPool2d("))
    again = saved_and_loaded(model, saved, images(), like=path)
    assert kernel_types(saved) == kernel_types(path) and census(saved)["AvgPool"] == 1
    assert torch.equal(again.block3.conv.quantizer.codes, model.block3.conv.quantizer.codes)


def test_a_class_that_no_longer_computes_its_op_is_converted(saved, tmp_path):
    edit = "return fake_quantize(x, *ranges, self.levels)", "return x.clamp(-1, 1)"
    saved_and_loaded(written(path := "models/digits_int8.xml", tmp_path, edit), saved, images(), like=path)
    assert not census(saved)["FakeQuantize"] and census(saved)["i8"] == 4
