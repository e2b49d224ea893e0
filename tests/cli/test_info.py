import json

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
    assert r"[bold]a\x9bb[/x]" in run_command(capsys, "info", path)[1]


def test_a_missing_file_is_bad_input(capsys, tmp_path):
    code, out, err = run_command(capsys, "info", tmp_path / "none.xml", "--json")
    assert code == 2
    assert "none.xml" in json.loads(out)["error"]
    assert err.startswith("Error:")
