"""The reference conversions compute what their originals compute, so a later mismatch is ovtorch's."""

import numpy as np
import pytest
import torch

from tests import pretrained, stateful, zoo
from tests.oracle import compiled, relative_l2, run_runtime

pytestmark = pytest.mark.slow
CASES = [(zoo, name) for name in zoo.ARCHITECTURES] + [(pretrained, name) for name in pretrained.MODELS]


@pytest.mark.parametrize(("source", "name"), CASES, ids=[name for _, name in CASES])
def test_conversion_matches_original(source, name):
    inputs = source.inputs(name)
    with torch.no_grad():
        expected = source.original(name)(*inputs)
    for actual, wanted in zip(run_runtime(source.ir_path(name), inputs), expected, strict=True):
        assert relative_l2(actual, wanted) < 1e-4
        assert relative_l2(wanted[0], wanted[1]) > 1e-2, "the output hardly depends on the input"


def test_stateful_decoder_matches_one_call_of_original():
    steps = stateful.steps()
    request = compiled(stateful.ir_path()).create_infer_request()
    actual = np.concatenate([request.infer([value.numpy() for value in step])[0] for step in steps], axis=1)

    tokens, masks, positions, _ = zip(*steps, strict=True)
    with torch.no_grad():
        expected = stateful.original()(torch.cat(tokens, 1), masks[-1], torch.cat(positions, 1)).logits
    unpadded = masks[-1].bool()
    assert relative_l2(actual[unpadded.numpy()], expected[unpadded]) < 1e-4
