import base64
import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import pytest
import torch
from lxml import html
from PIL import Image

from ovtorch.cli.eval_report.charts import HEIGHT, WIDTH, drawing_of, matrix_of
from ovtorch.tasks.charts import Confusion, Plot
from tests.graphs import parameter, write
from tests.tasks.test_embedding import people
from tests.tasks.test_image_to_image import halved, pairs, upscaler
from tests.tasks.test_text_recognition import lines, reader, words
from tests.train.samples import (
    COLORS,
    class_folders,
    classifier,
    colors_network,
    features,
    head,
    output,
    picture,
    run_command,
    run_json,
    segmenter,
)


@pytest.fixture
def model(tmp_path):
    return colors_network(tmp_path / "m.xml")


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "photos", count=4)


def text_of(capsys, *arguments):
    code, out, err = run_command(capsys, "eval", *arguments)
    assert code == 0, err
    return " ".join(out.split())


def page_of(capsys, model, *arguments):
    text_of(capsys, model, *arguments, "--html", path := model.with_suffix(".html"))
    page = html.fromstring(path.read_text("utf-8"))
    assert not page.xpath("//script | //@href") and all(src.startswith("data:") for src in page.xpath("//@src"))
    return page


def decoded(element):
    return np.array(Image.open(io.BytesIO(base64.b64decode(element.get("src").partition(",")[2]))))


def test_json_is_documented(capsys, model, data):
    fields = run_json(capsys, "eval", model, data, "--against", model)
    assert (fields["task"], fields["examples"], fields["metrics"]["accuracy"]) == ("classification", 12, 1)
    assert fields["intervals"].keys() == fields["metrics"].keys() and fields["by_class"][0]["label"] == "blue"
    manual = (Path(__file__).parents[2] / "docs/json.md").read_text("utf-8")
    names = {*fields, *fields["against"], *fields["against"]["differences"]["accuracy"]}
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_it_says_which_split_and_whether_that_flatters(capsys, model, tmp_path):
    for count, split in enumerate(("test", "val", "train"), 1):
        for name, color in COLORS.items():
            (folder := tmp_path / "d" / split / name).mkdir(parents=True)
            for index in range(count):
                picture(color, 10 * count + index).save(folder / f"{index}.png")
    text = text_of(capsys, model, tmp_path / "d")
    assert "On the test split, 3 examples" in text and "100.0% 43.9% to 100.0%" in text and "This " not in text
    assert "This is validation data" in text_of(capsys, model, tmp_path / "d", "--split", "val")
    assert "This is training data" in text_of(capsys, model, tmp_path / "d/train")
    assert "This " not in text_of(capsys, model, tmp_path / "d/test")
    assert "no test part" in text_of(capsys, model, shutil.copytree(tmp_path / "d/test", tmp_path / "all"))
    fields = run_json(capsys, "eval", model, tmp_path / "d", "--split", "train")
    assert (fields["split"], fields["examples"]) == ("train", 9)


def test_it_shows_assumed_settings_and_names_better_ones(capsys, tmp_path, data):
    x = parameter([-1, 3, 8, 8])
    means = ops.reduce_mean(x, [2, 3], False)
    paths = [
        write(tmp_path / f"{i}.xml", ops.gather(means, order, 1), [x]) for i, order in enumerate([[0, 1, 2], [2, 1, 0]])
    ]
    wrong = min(paths, key=lambda path: run_json(capsys, "eval", path, data)["metrics"]["accuracy"])
    assert "assumed; change with --color" in (text := text_of(capsys, wrong, data)) and "better on this data" in text
    color = run_json(capsys, "eval", wrong, data)["better_image"]["color"]
    assert run_json(capsys, "eval", wrong, data, "--color", color)["metrics"]["accuracy"] == 1


def test_each_file_is_read_in_its_own_way(capsys, model, data, tmp_path):
    other = colors_network(
        tmp_path / "o.xml", ("Red", "Blue", "Green"), order=(2, 0, 1), size=5, batch=2, reverse_input_channels="False"
    )
    fields = run_json(capsys, "eval", model, data, "--against", other, "--runtime", "--color", "RGB")
    against = fields["against"]
    assert against["metrics"]["accuracy"] == 1 and against["image"]["color"] == "BGR"
    assert against["differences"]["accuracy"]["beyond_chance"] is False
    assert against["size_bytes"] == other.stat().st_size + other.with_suffix(".bin").stat().st_size
    assert fields["latency_ms"] > 0 and against["latency_ms"] > 0


@pytest.mark.slow
def test_it_says_which_file_is_better(capsys, model, data, tmp_path):
    worse = colors_network(tmp_path / "o.xml", order=(0, 1, 2))
    assert "m.xml is better than o.xml, beyond chance: accuracy +66.7%" in text_of(
        capsys, model, data, "--against", worse
    )
    assert "o.xml is worse than m.xml" in text_of(capsys, worse, data, "--against", model, "--size", "6")


@pytest.mark.slow
@pytest.mark.parametrize("names", [tuple(COLORS), ("0", "1", "2")])
def test_a_file_with_other_classes_gets_no_score(capsys, tmp_path, names):
    model, data = colors_network(tmp_path / "m.xml", names), class_folders(tmp_path / "d", names, 2)
    for other in (colors_network(tmp_path / "o.xml", ("cat", "dog", "fox")), classifier(tmp_path / "w.xml", 7, size=6)):
        against = run_json(capsys, "eval", model, data, "--against", other)["against"]
        assert against["metrics"] is None and against["differences"] == {} and against["not_scored"]
        assert against["latency_ms"] > 0 and against["size_bytes"] > 0
    assert "o.xml is not scored" in text_of(capsys, model, data, "--against", tmp_path / "o.xml")


def test_a_long_table_is_cut_to_the_worst(capsys, tmp_path):
    x, y = parameter([-1, 40]), np.arange(40)
    np.savez(tmp_path / "d.npz", x=np.eye(40, dtype=np.float32)[np.where(y == 33, 0, y)], y=y)
    model = write(tmp_path, ops.softmax(x, 1), [x])
    assert "the worst 20 of 40 examples accuracy f1 33 1 0.0%" in text_of(capsys, model, tmp_path / "d.npz")
    page = page_of(capsys, model, tmp_path / "d.npz")
    assert "row 33" in page.find_class("card")[0].text_content() and not page.xpath("//img")


def test_scores_that_are_no_numbers_stay_valid_json(capsys, tmp_path):
    x = parameter([-1, 2])
    np.savez(tmp_path / "d.npz", x=np.full((4, 2), -1, np.float32), y=np.full((4, 2), 0.3))
    model = write(tmp_path, ops.sqrt(x), [x])
    assert run_json(capsys, "eval", model, tmp_path / "d.npz")["metrics"] == {"mean_absolute_error": None, "loss": None}
    assert len(page_of(capsys, model, tmp_path / "d.npz").find_class("card")) == 4


@pytest.mark.parametrize("options", [[], ["--runtime"]])
def test_the_page_shows_the_worst_first_and_keeps_text_as_text(capsys, tmp_path, options):
    names = ("<script>&amp;", "green", "red")
    model, data = colors_network(tmp_path / "m.xml", names), class_folders(tmp_path / "d", names, 5)
    picture(COLORS["blue"], 99).save(data / "red/odd.png")
    card = page_of(capsys, model, data, *options).find_class("card")[0]
    assert card.find_class("said")[0].text.startswith(names[0]) and card.find_class("truth")[0].text == "red"
    assert Path(card.find_class("name")[0].text) == Path("red/odd.png")
    np.testing.assert_array_equal(decoded(card.find(".//img")), picture(COLORS["blue"], 99))


def test_the_page_draws_masks_beside_the_truth(capsys, tmp_path):
    generator = np.random.default_rng(0)
    np.savez(tmp_path / "d.npz", x=generator.random((5, 3, 8, 8), np.float32), y=generator.integers(3, size=(5, 8, 8)))
    page = page_of(capsys, segmenter(tmp_path / "m.xml"), tmp_path / "d.npz")
    pictures = page.find_class("card")[0].findall(".//img")
    assert [each.get("alt") for each in pictures] == ["input", "prediction", "truth"] and page.find_class("series")
    assert not np.array_equal(decoded(pictures[1]), decoded(pictures[2]))


def test_several_heads(capsys, tmp_path, data):
    x = parameter([-1, 3, 8, 8])
    shared = features(x)
    heads = [output(ops.softmax(head(shared, 3, "a"), 1), "color"), output(head(shared, 1, "b"), "age")]
    model = write(tmp_path / "m.xml", heads, [x])
    rows = [f"{name}/{index}.png,{name},{index}.5" for name in COLORS for index in range(4)]
    (table := data / "t.csv").write_text("\n".join(["image,color,age", *rows]))
    fields = run_json(capsys, "eval", model, table, "--against", model)
    assert list(fields["intervals"]) == ["accuracy/color", "f1/color", "mean_absolute_error/age", "loss"]
    assert fields["against"]["differences"]["mean_absolute_error/age"]["value"] == 0
    titles = page_of(capsys, model, table).xpath("//h2/text()")
    assert {"The worst examples of color", "The worst examples of age", "By class of color"} <= set(titles)
    assert run_json(capsys, "eval", model, table, "--head", "age", "--columns", "age")["task"] == "regression"


@pytest.mark.slow
def test_pairs_texts_and_identities(capsys, tmp_path):
    cases = [
        (upscaler(tmp_path / "u.xml"), pairs(tmp_path / "pairs", halved), ["input", "prediction", "truth"], []),
        (classifier(tmp_path / "e.xml", 32), people(tmp_path / "people"), ["input"], ["--task", "embedding"]),
        (reader(tmp_path / "r.xml", "decoder"), lines(tmp_path / "lines", words()), ["input"], []),
    ]
    for model, data, pictures, options in cases:
        card = page_of(capsys, model, data, *options).find_class("card")[0]
        assert [each.get("alt") for each in card.findall(".//img")] == pictures
        expected = run_json(capsys, "eval", model, data, *options)["metrics"]
        fields = run_json(capsys, "eval", model, data, *options, "--runtime", "--against", model)
        assert fields["metrics"] == pytest.approx({name: expected[name] for name in fields["metrics"]}, rel=1e-3)
        assert fields["against"]["metrics"] == fields["metrics"] and fields["latency_ms"] > 0


def test_the_page_replaces_no_other_file(capsys, model, data):
    for path in (model, data / "red/0.png"):
        before = path.read_bytes()
        code, _, err = run_command(capsys, "eval", model, data, "--html", path)
        assert code == 2 and "ends in .html" in err and path.read_bytes() == before


def test_large_charts_keep_what_matters():
    counts = torch.eye(1000, dtype=torch.int64) * 5
    counts[900, 17] = 15
    matrix = matrix_of(Confusion([f"c{index}" for index in range(1000)], counts))
    assert len(matrix.labels) == 24 and matrix.mistakes == [("c900", "c17", 15)]
    assert (23, 17, 15, 0.75) in matrix.cells

    x = torch.linspace(0, 1, 100_000)
    y = x.clone()
    y[54_321], y[5] = 2, torch.nan
    points = drawing_of(Plot("", "", "", {"a": (x, y)}, joined=False)).series["a"]
    assert len(points) == 3000 and points[-1] == pytest.approx([WIDTH * 0.543 / 2, 0], abs=0.2)
    assert all(0 <= x <= WIDTH and 0 <= y <= HEIGHT for x, y in points)


@pytest.mark.slow
def test_the_page_shows_in_a_browser(capsys, model, data, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    page_of(capsys, model, data)
    probe = """<script>onload = () => document.title = [
        [...document.images].filter(image => image.naturalWidth).length,
        document.querySelector(".matrix").getBoundingClientRect().width > 100,
        document.documentElement.scrollWidth <= innerWidth]</script>"""
    (path := tmp_path / "probed.html").write_text(model.with_suffix(".html").read_text("utf-8") + probe, "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path / 'b'}"]
    dom = subprocess.run(
        [browser, *options, "--window-size=500,800", "--dump-dom", path.as_uri()], capture_output=True, check=True
    )
    assert html.fromstring(dom.stdout).findtext(".//title") == "12,true,true"
