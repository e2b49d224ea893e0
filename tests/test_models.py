"""The sample files in models/ are what their README says, and ovtorch computes them as the runtime does."""

from pathlib import Path

import numpy as np
import pytest

import ovtorch
from tests.oracle import as_list, compiled, core, relative_l2, run_runtime

MODELS = Path(__file__).parents[1] / "models"
DIGITS = dict(np.load(MODELS / "digits.npz"))


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


SAMPLES = {
    "digits": ([DIGITS["x"][:50]], {"Convolution", "Convert"}),
    "digits_int8": ([DIGITS["x"][:50]], {"FakeQuantize"}),
    "text_encoder": ([np.arange(30).reshape(3, 10), np.tri(3, 10, 7, np.int64)], {"ScaledDotProductAttention"}),
    "ssd": ([noise(1, 3, 32, 32)], {"PriorBox", "DetectionOutput"}),
    "detector/detector": ([noise(1, 3, 96, 96)], {"Softmax", "Sigmoid"}),
    "stateful_rnn": ([noise(1, 1, 4)], {"ReadValue", "Assign"}),
    "loop_rnn": ([noise(1, 5, 4)], {"Loop"}),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_sample_has_its_layers_and_matches_the_runtime(name):
    path, (inputs, layer_types) = MODELS / f"{name}.xml", SAMPLES[name]
    assert layer_types <= {node.get_type_name() for node in core().read_model(path).get_ops()}

    model, request = ovtorch.load(path), compiled(path).create_infer_request()
    tolerance = 1e-2 if "FakeQuantize" in layer_types else 1e-4  # f32 noise can move a value by a whole level
    for _ in range(2):  # the second call sees the state of the first
        for actual, expected in zip(as_list(model(*inputs)), request.infer(inputs).to_tuple(), strict=True):
            assert expected.any()
            assert relative_l2(actual, expected) < tolerance


def test_the_classifier_is_trained_and_the_shifted_digits_leave_room_to_tune_it():
    def accuracy(images):
        return (run_runtime(MODELS / "digits.xml", [images])[0].argmax(1) == DIGITS["y"]).mean()

    assert accuracy(DIGITS["x"]) < 0.7
    assert accuracy(np.roll(DIGITS["x"], (-1, -1), (2, 3))) > 0.9
