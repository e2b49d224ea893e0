import itertools
import pickle

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from torch.overrides import TorchFunctionMode

import ovtorch
from tests.ops.samples.control import loop, parameters


@pytest.fixture
def load(tmp_path):
    def save_and_load(outputs, inputs):
        ov.save_model(ov.Model(outputs, inputs), tmp_path / "model.xml", compress_to_fp16=False)
        return ovtorch.load(tmp_path / "model.xml")

    return save_and_load


@pytest.fixture
def doubling(load):
    """Takes a trip count, a first condition and a state, which each iteration doubles."""
    count, condition, first = inputs = parameters(np.int64(0), True, np.zeros(2, "float32"))
    return load(loop(count, condition, first.output(0), lambda _, state: state + state), inputs)


def run(model, trip_count, condition=True, first=(1.0, 3.0)):
    return model(torch.tensor(trip_count), torch.tensor(condition), torch.as_tensor(first))


@pytest.mark.parametrize(("trip_count", "condition"), [(0, True), (-1, False)])
def test_no_iteration_keeps_the_first_state(doubling, trip_count, condition):
    last, history = run(doubling, trip_count, condition)
    assert (last.tolist(), history.shape) == ([1, 3], (0, 2))


def test_gradients_flow_through_every_iteration(doubling):
    first = torch.ones(2, requires_grad=True)
    run(doubling, 3, first=first)[1].sum().backward()
    assert first.grad.tolist() == [14, 14]


def test_an_endless_loop_can_be_interrupted_and_run_again(doubling):
    calls = itertools.count()

    class Interrupt(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if next(calls) == 1000:
                raise KeyboardInterrupt
            return function(*args, **kwargs or {})

    with pytest.raises(KeyboardInterrupt), Interrupt():
        run(doubling, -1)
    assert run(doubling, 2)[1].tolist() == [[2, 6], [4, 12]]


def test_a_loop_survives_pickling(doubling):
    assert run(pickle.loads(pickle.dumps(doubling)), 2)[0].tolist() == [4, 12]


@pytest.mark.parametrize(
    ("start", "stride", "part_size", "end", "expected"),
    [(1, 1, 1, 3, [1, 2, 3]), (-2, -1, 1, 2, [4, 3, 2]), (2, 2, 2, -1, [2, 3, 4, 5]), (3, -2, 2, 0, [2, 3, 0, 1])],
)
def test_slices_run_from_start_to_end_inclusive(load, start, stride, part_size, end, expected):
    whole, piece = parameters(np.zeros(6, "float32"), np.zeros(part_size, "float32"))
    result, node = ops.result(ops.relu(piece)), ops.tensor_iterator()
    node.set_function(ov.Model([result], [piece]))
    node.set_sliced_input(piece, whole.output(0), start, stride, part_size, end, 0)
    output = node.get_concatenated_slices(result.output(0), 0, part_size, part_size, -1, 0)
    assert load([output], [whole])(torch.arange(6.0)).tolist() == expected
