"""Training frees a file's batch size. The applications that load the result expect it back."""

import pickle

import pytest
import torch

import ovtorch
from tests.oracle import core, run_runtime
from tests.train import samples


@pytest.mark.parametrize("way", ["directly", "pickled", "into"])
@pytest.mark.parametrize("batch", [1, 2])
def test_the_saved_result_has_the_files_shapes(batch, way, tmp_path):
    path, x = samples.classifier(tmp_path, batch=batch, ending=samples.ops.sigmoid), torch.rand(8, 3, 8, 8)
    model = ovtorch.load(path, outputs=["head_rows"] if way == "into" else None)
    tuned = ovtorch.finetune(model, (x, torch.arange(8) % 3), epochs=1, lr=0.1, progress=False).model
    expected = tuned(x).detach()[:batch]
    tuned = pickle.loads(pickle.dumps(tuned)) if way == "pickled" else tuned
    ovtorch.save(tuned, tmp_path / "tuned.xml", into=path if way == "into" else None)
    old, new = core().read_model(path), core().read_model(tmp_path / "tuned.xml")
    assert [port.partial_shape for port in (*new.inputs, *new.outputs)] == [
        port.partial_shape for port in (*old.inputs, *old.outputs)
    ]
    ours, theirs = ovtorch.load(tmp_path / "tuned.xml"), ovtorch.load(path)
    assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)
    output = torch.tensor(run_runtime(tmp_path / "tuned.xml", [x[:batch]])[0])
    torch.testing.assert_close(output, expected.sigmoid() if way == "into" else expected, atol=1e-4, rtol=1e-4)
