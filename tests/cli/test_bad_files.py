"""Whatever goes wrong with a user's files, a command names it and exits with 2."""

import io
import zipfile

import numpy as np
import openvino.opset13 as ops
import pytest
import torch

from ovtorch import IRError
from ovtorch.data.files import read_arrays
from tests.graphs import parameter, write
from tests.train.samples import DIGITS, MODELS, run_command

LONG = "n" * 300


def assert_refused(capsys, message, *arguments):
    code, _, err = run_command(capsys, *arguments)
    assert (code, message in err) == (2, True), err


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
@pytest.mark.parametrize("command", ["run", "check"])
def test_an_array_that_declares_more_than_it_has(command, name, capsys, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**8, 1, 8, 8)})
    (tmp_path / "x.npy").write_bytes(header.getvalue() + bytes(100))
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.write(tmp_path / "x.npy", "x.npy")
    assert_refused(capsys, "declares 25,600,000,000 bytes and has 100", command, DIGITS, tmp_path / name)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_arrays_are_read_or_refused(save, tmp_path):
    save(whole := io.BytesIO(), np.arange(6.0))
    refused = 0
    for place in range(len(whole.getvalue())):
        for byte in b"\xff(,\x0c":
            damaged = bytearray(whole.getvalue())
            damaged[place] = byte
            (tmp_path / "x.npz").write_bytes(damaged)
            try:
                read_arrays(tmp_path / "x.npz")
            except IRError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", DIGITS, MODELS / "digits.npz", "-o", f"{LONG}.npz"],
        ["run", DIGITS, f"{LONG}.npy"],
        ["info", f"{LONG}.xml"],
        ["check", DIGITS, f"{LONG}.npz"],
        ["export", DIGITS, "-o", f"{LONG}.pt2"],
        ["finetune", DIGITS, MODELS / "digits.npz", "-o", f"{LONG}.xml"],
        ["finetune", DIGITS, LONG, "-o", "tuned.xml"],
    ],
)
def test_a_path_that_is_too_long(arguments, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(capsys, "name too long", *arguments)
    assert not list(tmp_path.iterdir())


def test_an_output_whose_name_no_npz_can_hold(capsys, tmp_path):
    x = parameter([2])
    (y := ops.relu(x)).output(0).set_names({"y" * 70_000})
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    arguments = write(tmp_path, y, [x]), tmp_path / "x.npy", "-o", tmp_path / "y.npz"
    assert_refused(capsys, "too long for an .npz", "run", *arguments)


@pytest.mark.parametrize("library", [np, torch])
def test_running_out_of_memory(capsys, monkeypatch, library):
    monkeypatch.setattr("ovtorch.data.results.as_arrays", lambda *_: library.empty(2**62, dtype=library.uint8))
    assert_refused(capsys, "not enough memory", "run", DIGITS, MODELS / "digits.npz")
