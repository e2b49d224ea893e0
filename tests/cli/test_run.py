import numpy as np
import pytest
from PIL import Image

from tests.oracle import run_runtime
from tests.train.samples import DIGITS, MODELS, digits, run_command, run_json


def test_arrays_in_and_out(capsys, tmp_path):
    ids, mask = np.arange(10).reshape(2, 5), np.ones((2, 5), np.int64)
    np.save(tmp_path / "ids.npy", ids)
    np.save(tmp_path / "mask.npy", mask)
    np.savez(tmp_path / "both.npz", attention_mask=mask, input_ids=ids)
    model = MODELS / "text_encoder.xml"
    for sources in (["ids.npy", "mask.npy"], ["both.npz"], ["attention_mask=mask.npy", "ids.npy"]):
        paths = [f"{name}{sign}{tmp_path / file}" for name, sign, file in (s.rpartition("=") for s in sources)]
        found = run_json(capsys, "run", model, *paths, "-o", tmp_path / "out.npz")
        assert found["outputs"][0]["shape"] == [2, 5, 32]
        written = np.load(tmp_path / "out.npz")["hidden_states"]
        np.testing.assert_allclose(written, run_runtime(model, [ids, mask])[0], atol=1e-5)


@pytest.mark.parametrize(("options", "factor"), [([], 1 / 255), (["--mean", "0", "--scale", "510"], 1 / 510)])
def test_an_image_is_scaled_and_gets_its_label(options, factor, capsys, tmp_path):
    pixels = (digits(1)[0].numpy() * 255).astype(np.uint8)
    Image.fromarray(pixels[0, 0]).save(tmp_path / "digit.png")
    expected = run_runtime(DIGITS, [pixels * np.float32(factor)])[0][0]
    (found,) = run_json(capsys, "run", DIGITS, tmp_path / "digit.png", *options)["outputs"]
    assert found["first"] == pytest.approx(expected, abs=1e-4)
    labels = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    assert found["label"] == labels[expected.argmax()]
    assert found["label"] in run_command(capsys, "run", DIGITS, tmp_path / "digit.png", *options)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no value was given for 'image'"),
        (["none.png"], "cannot read the image 'none.png'"),
        (["none.png", "--mean", "grey"], "--mean takes one number"),
        (["none.png", "--size", "0"], "--size takes a height"),
        ([MODELS / "digits.npz"] * 2, "no input is left"),
    ],
)
def test_bad_input_is_named(arguments, message, capsys):
    code, _, err = run_command(capsys, "run", DIGITS, *arguments)
    assert code == 2
    assert message in err
