import numpy as np
import pytest

from ovtorch import IRError
from ovtorch.data.readers.layouts import read_data
from ovtorch.graph.interface import TensorSpec

X, Y = np.arange(40).reshape(10, 4), np.arange(10)


@pytest.fixture
def read(tmp_path):
    def run(arrays, inputs=("pixels",), outputs=("logits",)):
        np.savez(tmp_path / "data.npz", **arrays)
        specs = ([TensorSpec(name, (name,), None, None) for name in names] for names in (inputs, outputs))
        return read_data(tmp_path / "data.npz", *specs)

    return run


@pytest.mark.parametrize(
    ("arrays", "name", "kind"),
    [
        ({"x": X, "y": Y}, "", "array"),
        ({"X": X, "Y": Y[:, None].astype(np.float32)}, "", "array"),
        ({"pixels": X, "labels": Y.astype(str)}, "", "names"),
        ({"images": X, "labels": Y.astype(bytes)}, "", "names"),
        ({"arr_0": X, "arr_1": Y}, "", "array"),
        ({"pixels": X, "logits": Y}, "logits", "array"),
    ],
)
def test_archives_as_people_save_them(read, arrays, name, kind):
    part = read(arrays)["all"]
    (column,) = part.targets
    assert np.array_equal(part.inputs[0], X)
    assert (column.name, column.kind, column.names()) == (name, kind, list("0123456789"))
    assert (column.numbers().dtype, column.numbers().ravel().tolist()) == (np.float64, Y.tolist())


@pytest.mark.parametrize(
    ("arrays", "sizes"),
    [
        ({"x_test": X[:2], "y_test": Y[:2], "x_train": X, "y_train": Y}, {"train": 10, "test": 2}),
        ({"x": X, "y": Y, "val_x": X[:2], "val_y": Y[:2]}, {"train": 10, "validation": 2}),
        ({"trainX": X, "trainY": Y, "dev_images": X[:3], "dev_labels": Y[:3]}, {"train": 10, "validation": 3}),
        ({"X_train": X, "y_train": Y, "X_test": X[:2]}, {"train": 10}),
    ],
)
def test_keys_tell_the_parts(read, arrays, sizes):
    assert [(split, len(part)) for split, part in read(arrays).items()] == list(sizes.items())


def test_several_inputs_and_outputs_go_by_name(read):
    part = read({"age": Y, "mask": X + 1, "test_ids": X, "sex": Y % 2}, ("test_ids", "mask"), ("sex", "age"))["all"]
    assert [array[0, 0] for array in part.inputs] == [0, 1]
    assert {column.name: column.values[3] for column in part.targets} == {"sex": 1, "age": 3}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "the targets as 'y'"),
        ({"x": X}, "the targets as 'y'"),
        ({"x": X, "y": Y, "x_val": X}, r"holds the arrays \['x_val'\]"),
        ({"x": X, "y": Y[:9]}, "'x': 10, 'y': 9"),
        ({"x": X, "y": np.where(Y == 4, np.nan, 1)}, "row 4 of 'y'"),
        ({"x": X, "y": Y * 1j}, "complex128"),
        ({"x": X, "y": Y.astype(object)}, "cannot read"),
        ({"x": X, "y": Y, "x_val": X, "x_dev": X, "y_val": Y}, "'x_val', 'x_dev' could each be"),
    ],
)
def test_faulty_archives_are_named(read, arrays, message):
    with pytest.raises(IRError, match=message):
        read(arrays)
