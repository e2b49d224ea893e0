import json
import subprocess
import sys

import pytest

from tests.train import samples
from tests.train.samples import DIGITS, MODELS, run_command, run_json


def test_json_describes_the_model(capsys):
    found = run_json(capsys, "info", DIGITS)
    assert (found["version"], found["name"], found["parameters"], found["stateful"]) == (1, "digits", 19178, False)
    assert found["inputs"] == [
        {"name": "image", "names": ["image"], "shape": [None, 1, 8, 8], "dtype": "float32", "layout": "NCHW"}
    ]
    image = found["images"]["image"]
    assert (image["size"], image["scale"], image["sources"]["scale"]) == ([8, 8], [255], "assumed")
    assert found["ops"]["Convolution"] == 3
    assert found["quantization"] == {"weights": [], "activations": [], "unrecognized": []}


def test_tables_show_the_image_format_and_the_quantization(capsys):
    code, out, _ = run_command(capsys, "info", MODELS / "digits_int8.xml")
    assert code == 0
    assert "pixel / 255 (assumed; change with --mean, --scale)" in out
    assert "i8 per channel: 19,088 in 4 tensors" in out


def test_text_from_the_file_stays_text(capsys, tmp_path):
    path = samples.with_rt_info(samples.classifier(tmp_path), "model_info", note="[bold]a\x9bb[/x]")
    assert r"[bold]a\x9bb[/x]" in run_command(capsys, "info", path, "--all")[1]


def test_a_missing_file_is_bad_input(capsys, tmp_path):
    code, out, err = run_command(capsys, "info", tmp_path / "none.xml", "--json")
    assert code == 2
    assert "none.xml" in json.loads(out)["error"]
    assert err.startswith("Error:")


def test_an_int8_file_has_as_many_weights_as_its_float_original(capsys):
    for name in ("digits.xml", "digits_int8.xml"):
        assert run_json(capsys, "info", MODELS / name)["weights"] == 19178
        assert "19,178" in run_command(capsys, "info", MODELS / name)[1]


def test_the_task_is_named_only_if_the_file_tells_it(capsys, tmp_path):
    paths = [DIGITS, samples.segmenter(tmp_path), MODELS / "ssd.xml", MODELS / "text_encoder.xml"]
    assert [run_json(capsys, "info", path)["task"] for path in paths] == [
        "classification",
        "segmentation",
        "detection",
        None,
    ]


def test_the_long_parts_take_an_option(capsys):
    assert "Convolution" not in run_command(capsys, "info", DIGITS)[1]
    assert "Convolution" in run_command(capsys, "info", DIGITS, "--all")[1]


@pytest.mark.slow
def test_it_imports_no_slow_libraries():
    blocked = "sys.modules.update(dict.fromkeys(['kornia', 'torchmetrics', 'accelerate', 'networkx']))"
    program = f"import sys; {blocked}; from ovtorch.cli import main; main(sys.argv[1:])"
    assert "classification" in subprocess.check_output([sys.executable, "-c", program, "info", DIGITS], text=True)
