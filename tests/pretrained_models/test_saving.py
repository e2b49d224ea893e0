"""Tuned folders, in `from_pretrained` and in the programs that deploy them."""

import pytest

import ovtorch
from tests import optimum
from tests.pretrained_models import samples
from tests.pretrained_models.samples import assert_close

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["llama", "llama-int4", "t5-stateless", "bart", "whisper", "bert-tagger", "vit"])
def test_a_trained_model_comes_back_from_its_folder(name, tmp_path):
    model, batch = samples.model(name), samples.labelled(name)
    model.activation_checkpointing_enable()
    samples.train(model, batch)
    model.save_pretrained(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in optimum.folder(name).iterdir()}
    loaded = ovtorch.from_pretrained(tmp_path)
    assert_close(loaded(**batch).logits, model(**batch).logits)
    assert loaded.networks.keys() == model.networks.keys()
    assert len(list(loaded.parameters())) == len(list(model.parameters()))
