"""`to_source` and `ovtorch export -o net.py`: what is checked, what is replaced, and what is refused."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import ovtorch
from ovtorch.cli import main
from ovtorch.exporting.source import SourceFiles
from ovtorch.ir.files import write_graph
from ovtorch.ir.graph import Port
from tests import quantized
from tests.graphs import named, ops, parameter, weight, write
from tests.large_graphs import RELU, Builder
from tests.source.files import assert_passes_ruff, assert_same_model, from_source, imported

MODELS = Path(__file__).parents[2] / "models"
IMAGES = [quantized.seeded(5, 1, 8, 8)]
slow = pytest.mark.slow


@pytest.fixture
def digits():
    return ovtorch.load(MODELS / "digits.xml")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@slow
def test_the_command_writes_a_file_that_runs_without_ovtorch(tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "export",
                str(MODELS / "digits_int8.xml"),
                "-o",
                str(tmp_path / "net.py"),
                "--quantized=trainable",
                "--json",
            ]
        )
    report = json.loads(capsys.readouterr().out)
    assert (stop.value.code, report["ok"], report["inputs"]) == (0, True, {"image": ["?", 1, 8, 8]})
    assert len({trial["shapes"][0][0] for trial in report["trials"]}) > 1
    assert contents(tmp_path).keys() == {"net.py", "net.safetensors"}
    program = """if True:
        import sys
        sys.modules["ovtorch"] = sys.modules["openvino"] = None
        import net, torch
        model, x, y = net.load().train(), torch.rand(10, 1, 8, 8), torch.arange(10)
        optimizer, losses = torch.optim.Adam(model.parameters(), 3e-3), []
        for _ in range(30):
            optimizer.zero_grad()
            losses.append(torch.nn.functional.cross_entropy(model(x), y))
            losses[-1].backward()
            optimizer.step()
        assert model.block1.conv.weight.grad.any() and losses[-1] < losses[0] / 2
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_weights_go_both_ways(tmp_path, digits):
    net = from_source(digits, tmp_path)
    digits.load_state_dict(load_file(tmp_path / "net.safetensors"))
    nn.init.normal_(net.classifier.weight)
    digits.load_state_dict(net.state_dict())
    save_file(net.state_dict(), tmp_path / "trained.safetensors")
    assert_same_model(imported(tmp_path / "net.py").load(tmp_path / "trained.safetensors"), digits, IMAGES)


def test_the_docstring_tells_how_to_call_the_model(digits):
    text = " ".join(ast.get_docstring(ast.parse(SourceFiles(digits, literal=False).text)).split())
    assert all(words in text for words in ("image: float32[?, 1, 8, 8]", "gray in NCHW", "/ 255", "zero, one, two"))


@slow
def test_only_what_an_export_would_write_is_replaced_without_asking(tmp_path, digits):
    path, weights = tmp_path / "net.py", tmp_path / "net.safetensors"
    from_source(digits, tmp_path)
    nn.init.zeros_(digits.classifier.bias)
    ovtorch.to_source(digits, path)
    assert not load_file(weights)["classifier.bias"].any()

    text = path.read_text()
    path.write_text(f"{text}# mine\n")
    before = contents(tmp_path)
    with pytest.raises(ovtorch.IRError, match=r"net\.py' differs.*overwrite=True"):
        ovtorch.to_source(digits, path)
    assert contents(tmp_path) == before
    ovtorch.to_source(digits, path, overwrite=True)
    assert path.read_text() == text


def test_someone_elses_weights_are_not_replaced(tmp_path, digits):
    save_file(digits.state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(ovtorch.IRError, match="may hold your weights"):
        ovtorch.to_source(digits, tmp_path / "model.py")
    assert contents(tmp_path).keys() == {"model.safetensors"}


@slow
def test_a_file_that_computes_something_else_replaces_nothing(tmp_path, digits):
    from_source(digits, tmp_path)
    before = contents(tmp_path)
    digits.block2.register_forward_hook(lambda module, args, output: output * 2)
    with pytest.raises(ovtorch.IRError, match=r"nothing was written.*'logits'.*hooks"):
        ovtorch.to_source(digits, tmp_path / "net.py", overwrite=True)
    assert contents(tmp_path) == before


@slow
def test_a_model_that_needs_an_ops_corner_case_gets_that_op(tmp_path):
    x, ids = parameter([4, 3]), parameter([2], np.int64, "ids")
    model, example = (
        ovtorch.load(write(tmp_path, ops.gather(x, ids, 0), [x, ids])),
        (torch.ones(4, 3), torch.tensor([1, 9])),
    )
    ovtorch.to_source(model, tmp_path / "net.py", example_inputs=example)
    assert imported(tmp_path / "net.py").load()(*example).tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_reshape_that_swaps_two_open_sizes_stays(tmp_path):
    x = parameter([1, -1, -1, 2])
    swapped = ops.reshape(x, ops.gather(ops.shape_of(x), [0, 2, 1, 3], 0), False)
    model = ovtorch.load(write(tmp_path, ops.relu(swapped), [x]))
    assert_same_model(from_source(model, tmp_path), model, [quantized.seeded(1, 3, 5, 2)])


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        (lambda model: model, "net.txt", r"ends in \.py"),
        (lambda model: model.half(), "net.py", "float32"),
        (lambda model: nn.Sequential(model), "net.py", "ovtorch.load"),
        (lambda model: delattr(model, "pool") or model, "net.py", "'pool', which has been removed"),
    ],
)
def test_refusals(tmp_path, digits, change, name, message):
    with pytest.raises(ovtorch.IRError, match=message):
        ovtorch.to_source(change(digits), tmp_path / name)
    assert not contents(tmp_path)


def test_edits_of_the_loaded_model_are_written(tmp_path, digits):
    digits.classifier = nn.Sequential(nn.Dropout(0.25), nn.Linear(512, 3))
    digits.block1.requires_grad_(False)
    digits.spare = nn.Linear(2, 2)
    assert_same_model(from_source(digits.eval(), tmp_path), digits, IMAGES)
    assert "nn.Sequential(nn.Dropout(p=0.25), nn.Linear(512, 3))" in digits.code


def test_tied_weights_stay_tied(tmp_path):
    ids, table = parameter([-1], np.int64), weight(7, 4, name="self.embed.weight")
    logits = named(ops.matmul(ops.gather(table, ids, 0), table, False, True), "__module.head/aten::linear/MatMul")
    model = ovtorch.load(write(tmp_path, logits, [ids]))
    net = from_source(model, tmp_path)
    assert_same_model(net, model, [torch.tensor([1, 5])])
    assert len(list(net.parameters())) == 1 and len(net.state_dict()) == 2


@pytest.mark.parametrize("mode", ["packed", "trainable"])
@pytest.mark.parametrize(
    "make",
    [
        lambda shape: quantized.scaled(shape, "u4", per="group", zero_point=True, kind="f16"),
        lambda shape: quantized.scaled(shape, "nf4", per="group", kind="compressed"),
        lambda shape: quantized.scaled(shape, "f8e4m3"),
        quantized.ranged,
        lambda shape: quantized.rounded(shape, "f16"),
    ],
    ids=["u4", "nf4", "f8", "ranged", "rounded"],
)
def test_each_form_of_quantized_weight(tmp_path, make, mode):
    ids, table = parameter([-1], np.int64), make((6, 8))
    rounded = quantized.fake_quantize(ops.gather(table, ids, 0), -1, 1)
    logits = ops.matmul(rounded, table, False, True) + weight(6)
    model = ovtorch.load(write(tmp_path, logits, [ids]), quantized=mode, trainable={"fq/input_high": True})
    assert_same_model(from_source(model, tmp_path), model, [torch.tensor([1, 5, 0])])
    assert_passes_ruff(tmp_path / "net.py")


@slow
@pytest.mark.parametrize("mode", ["packed", "trainable"])
def test_adapters_that_were_saved_with_a_model_are_written(tmp_path, mode):
    from tests.exporting import test_adapters as adapters  # PEFT is slow to import

    tuned = adapters.moved(adapters.adapted(ovtorch.load(adapters.language_model(tmp_path))))
    ovtorch.save(tuned, tmp_path / "tuned.xml")
    model = ovtorch.load(tmp_path / "tuned.xml", quantized=mode)
    assert "self.branch_up" in model.code
    assert_same_model(from_source(model, tmp_path), model, [adapters.IDS])


CUSTOM_OP = """
from dataclasses import dataclass
import ovtorch

@ovtorch.register_op("Shifted")
class Shifted(ovtorch.Op):
    @dataclass(frozen=True)
    class Attributes:
        by: float

    def forward(self, x):
        return x + self.attrs.by
"""


def shifted_model(tmp_path, op):
    graph = Builder()
    graph.output(value := graph.layer(("Shifted", "extension"), graph.input()))
    graph.producer(value).attrs["by"] = "2.5"
    write_graph(graph, tmp_path / "net.xml")
    return ovtorch.load(tmp_path / "net.xml", ops=[op])


@slow
def test_a_custom_op_is_imported_from_its_module(tmp_path, monkeypatch):
    (tmp_path / "my_ops.py").write_text(CUSTOM_OP)
    monkeypatch.syspath_prepend(tmp_path)
    ovtorch.to_source(shifted_model(tmp_path, __import__("my_ops").Shifted), tmp_path / "out" / "net.py")
    assert "from my_ops import Shifted" in (tmp_path / "out" / "net.py").read_text()
    assert imported(tmp_path / "out" / "net.py").load()(torch.zeros(1, 2)).tolist() == [[2.5, 2.5]]


def test_a_custom_op_that_cannot_be_imported_is_named(tmp_path):
    exec(CUSTOM_OP, namespace := {"__name__": "__main__"})
    with pytest.raises(ovtorch.IRError, match=r"\(Shifted\) is not at the top level of an importable module"):
        ovtorch.to_source(shifted_model(tmp_path, namespace["Shifted"]), tmp_path / "net.py")


@pytest.mark.parametrize(
    "text", ['"""; exit(3) #\\', "a\nexit(3)\x9b2J\u202e", "{exit(3)}", "torch", "load", "self", "é", "123456"]
)
def test_text_stays_text(tmp_path, text):
    graph = Builder()
    value = graph.input(name=text)
    for name in (f"__module.{text}.{text}.0/aten::linear/MatMul", f"__module.{text}.fc/aten::linear/MatMul"):
        value = graph.layer(RELU, graph.linear(value, name), name=text)
    graph.output(value, value, name=text)
    for node in graph:
        node.outputs = [Port(port.element_type, port.shape, (text,)) for port in node.outputs]
    write_graph(graph, tmp_path / "net.xml")
    model = ovtorch.load(tmp_path / "net.xml")
    model.metadata["model_info"] = {"labels": f"{text} b"}
    assert_same_model(from_source(model, tmp_path), model, [torch.ones(1, 2)])
    assert_passes_ruff(tmp_path / "net.py")
    assert all(line.isprintable() for line in (tmp_path / "net.py").read_text().split("\n"))
