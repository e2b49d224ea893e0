import json
import re
import shutil
import subprocess

import pytest
from lxml import html
from openvino import opset13 as ops

import ovtorch
from ovtorch.cli import main
from tests.verify.graphs import MODELS, mlp

MARKUP = "</td><script>document.title='run'</script>[bold red]{{1+1}}\x9b2J"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return mlp(folder / "a.xml", prefix=MARKUP, activation=ops.tanh), mlp(folder / "b.xml", prefix=MARKUP)


@pytest.fixture(scope="module")
def report(pair):
    return ovtorch.check(pair[0], against=pair[1], layers=True)


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["check", *map(str, arguments)])
    return stop.value.code, capsys.readouterr().out


def test_json_is_versioned_strict_and_documented(report):
    fields = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (fields["version"], fields["ok"], fields["first_divergence"]) == (1, False, f"{MARKUP}act")
    manual = (MODELS.parent / "docs/json.md").read_text()
    names = {*fields, *fields["outputs"][0], *fields["layers"][0], *fields["unmatched"]}
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_names_stay_text(report):
    assert "\x9b" not in str(report) and "[bold red]" in str(report)
    assert str(report).splitlines()[1].startswith("What to do")
    page = html.fromstring(report.to_html())
    assert len(page.findall(".//script")) == 1
    assert page.get_element_by_id("first-divergence").text == MARKUP.replace("\x9b", "\\x9b") + "act"
    assert not page.xpath("//@src | //@href")
    assert html.fromstring(report._repr_html_()).get("srcdoc") == report.to_html()


@pytest.mark.slow
def test_the_table_sorts_in_a_browser(report, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    click = "<script>document.querySelectorAll('#layers th button')[5].click()</script>"
    (tmp_path / "page.html").write_text(report.to_html().replace("</body>", f"{click}</body>"), "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        [browser, *options, "--dump-dom", (tmp_path / "page.html").as_uri()], capture_output=True, check=True
    )
    page = html.fromstring(dom.stdout)
    errors = [float(key) for key in page.xpath("//table[@id='layers']/tbody/tr/td[6]/@data-key")]
    assert errors == sorted((layer.own.relative_l2 for layer in report.layers), reverse=True)
    assert errors != [layer.own.relative_l2 for layer in report.layers]
    assert page.findtext(".//title") != "run"
    assert len(page.findall(".//circle")) == len(report.layers)


def test_the_command(capsys, pair, tmp_path):
    code, text = run(capsys, MODELS / "digits.xml")
    assert code == 0 and text.startswith("The outputs agree")
    code, text = run(capsys, pair[0], "--against", pair[1], "--layers", "--json", "--html", tmp_path / "page.html")
    assert code == 1 and json.loads(text)["first_divergence"].endswith("act")
    assert re.search("<h1[^>]*>The outputs differ", (tmp_path / "page.html").read_text("utf-8"))
    assert run(capsys, pair[0], "--against", pair[1], "--rtol", "1e3")[0] == 0
    assert run(capsys, pair[0], "--runtime-config", "INFERENCE_PRECISION_HINT=f32")[0] == 0


@pytest.mark.parametrize(
    "arguments", [["--runtime-device", "TPU"], ["--runtime-config", "f32"], ["--runtime-config", "A=1"], ["x.npy"]]
)
def test_the_command_exits_with_2_if_it_cannot_compare(capsys, arguments):
    code, text = run(capsys, MODELS / "digits.xml", "--json", *arguments)
    assert code == 2 and json.loads(text)["error"]
