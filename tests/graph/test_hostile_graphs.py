"""Graphs of awkward size, form or naming build in linear work, and their names stay text."""

import ast
import copy
import sys
from pathlib import Path

import pytest
import torch

import ovtorch
from ovtorch.ir.files import write_graph
from ovtorch.ir.graph import Port
from tests.large_graphs import RELU, SHAPES, Builder, build
from tests.mutations import TEXTS

PACKAGE = str(Path(ovtorch.__file__).parent)


def lines_run(path):
    """A measure of work that no other process can disturb."""
    count, previous = 0, sys.gettrace()

    def trace(frame, event, _):
        nonlocal count
        count += 1
        return trace if frame.f_code.co_filename.startswith(PACKAGE) else None

    sys.settrace(trace)
    try:
        ovtorch.load(path)
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_in_step_with_the_graph(tmp_path, shape):
    work = []
    for layers in (120, 120, 240, 480):  # the first fills caches
        write_graph(build(shape, layers), tmp_path / "net.xml")
        work.append(lines_run(tmp_path / "net.xml"))
    assert work[3] - work[2] < 2.1 * (work[2] - work[1])


def test_a_long_chain_needs_no_recursion(tmp_path):
    write_graph(build("chain", 1500), tmp_path / "net.xml")
    model = copy.deepcopy(ovtorch.load(tmp_path / "net.xml"))
    ovtorch.save(model, tmp_path / "net.xml")
    assert model(torch.tensor([[-1.0, 2.0]])).tolist() == [[0, 2]]


@pytest.mark.parametrize("name", TEXTS, ids=lambda name: ascii(name[:20]))
def test_names_stay_text(tmp_path, name):
    graph = Builder()
    value = graph.input(name=name)
    for layer_name in (name, f"__module.{name}/aten::linear/MatMul", f"/{name}/{name}/MatMul"):
        value = graph.layer(RELU, graph.linear(value, layer_name), name=name)
    graph.output(value, value, name=name)
    for node in graph:
        node.name = name if node.constant else node.name
        node.outputs = [Port(port.element_type, port.shape, (name,)) for port in node.outputs]
    write_graph(graph, tmp_path / "net.xml")
    model = ovtorch.load(tmp_path / "net.xml")
    assert [y.tolist() for y in model(torch.tensor([[-1.0, 2.0]]))] == [[[0, 2]]] * 2
    assert all(line.isascii() and line.isprintable() for line in f"{model.code}{model}".split("\n"))
    literals = [node.value for node in ast.walk(ast.parse(model.code)) if isinstance(node, ast.Constant)]
    assert all(isinstance(literal, int) or f"_{literal}".isidentifier() for literal in literals)
