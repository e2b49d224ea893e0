"""Graphs of any number of layers, in the forms that could make some pass quadratic."""

import torch

from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.graph import Graph, Port, Value

RELU, ADD, MATMUL, RESHAPE = ("Relu", "v0"), ("Add", "v1"), ("MatMul", "v0"), ("Reshape", "v1")
ROW = (Port(shape=(1, 2)),)


class Builder(Graph):
    def layer(self, key, *inputs, name="", **attrs):
        return Value(self.add(key, name or f"{key[0]}_{len(self.nodes)}", inputs, attrs, ROW).id)

    def input(self, shape="1,2", name="x"):
        return self.layer(("Parameter", "v0"), name=name, shape=shape, element_type="f32")

    def constant(self, values):
        return self.add_constant(f"Constant_{len(self.nodes)}", TensorConstant.of(torch.as_tensor(values)))

    def linear(self, x, name=""):
        return self.layer(MATMUL, x, self.constant(torch.eye(2)), name=name)

    def output(self, *values, name="y"):
        for value in values:
            self.add(("Result", "v0"), name, [value], outputs=())


def repeated(step, shape="1,2", outputs=False):
    """`step(graph, value, index)` over and over, perhaps with every value as an output."""

    def fill(graph, layers):
        value, index = graph.input(shape), 0
        while len(graph.nodes) < layers:
            value, index = step(graph, value, index), index + 1
            graph.output(*[value] * outputs)
        graph.output(value)

    return fill


def wide(graph, layers):
    x = graph.input()
    branches = [graph.linear(x, f"__module.branches.{index}/aten::linear/MatMul") for index in range(layers // 2)]
    graph.output(graph.layer(("Concat", "v0"), *branches, axis="1"))


def wide_constants(graph, layers):
    constants = (graph.constant([[1.0, index]]) for index in range(layers))
    graph.output(graph.layer(("Concat", "v0"), graph.input(), *constants, axis="0"))


def cast_chain(graph, layers):
    weight = graph.constant(torch.eye(2, dtype=torch.int8))
    for _ in range(layers):
        weight = graph.layer(("Convert", "v0"), weight, destination_type="f32")
    graph.output(graph.layer(MATMUL, graph.input(), weight))


def many_inputs(graph, layers):
    graph.output(*(graph.layer(RELU, graph.input()) for _ in range(layers // 3)))


def long_weight_chain(graph, layers):
    x, weight, shape = graph.input(), graph.constant(torch.eye(2)), graph.constant([2, 2])
    for _ in range(layers // 2):
        weight = graph.layer(RESHAPE, weight, shape, special_zero="false")
        x = graph.layer(MATMUL, x, weight)
    graph.output(x)


def many_sizes(graph, layers):
    x = graph.input("?,?")
    y = graph.layer(("Tile", "v0"), x, graph.constant([1, 2]))
    sizes = graph.layer(("ShapeOf", "v3"), y, output_type="i64")
    for index in range(layers // 3):
        sizes = graph.layer(ADD, sizes, graph.constant([0, 1]))
        graph.output(graph.layer(RELU, y, name=f"__module.blocks.{index}/aten::relu/Relu"), sizes)


def block(graph, x, index):
    for name in ("up", "down"):
        x = graph.layer(RELU, graph.linear(x, f"__module.layers.{index}.{name}/aten::linear/MatMul"))
    return x


def deep_name(index):
    return ".".join(f"s{index >> bit & 1}" for bit in range(20))


SHAPES = {
    "chain": repeated(lambda g, x, i: g.layer(RELU, x)),
    "linears": repeated(lambda g, x, i: g.linear(x), "?,2"),
    "blocks": repeated(block),
    "wide": wide,
    "wide-constants": wide_constants,
    "cast-chain": cast_chain,
    "outputs": repeated(lambda g, x, i: g.layer(("Transpose", "v1"), x, g.constant([1, 0])), outputs=True),
    "inputs": many_inputs,
    "weight-chain": long_weight_chain,
    "sizes": many_sizes,
    "one-name": repeated(lambda g, x, i: g.linear(x, "__module.fc/aten::linear/MatMul")),
    "tangled-names": repeated(lambda g, x, i: g.linear(x, f"__module.a{i % 13}.b{i % 11}.c{i}/aten::linear/MatMul")),
    "deep-names": repeated(lambda g, x, i: g.linear(x, f"__module.{deep_name(i)}/aten::linear/MatMul")),
}


def build(shape, layers):
    graph = Builder()
    SHAPES[shape](graph, layers)
    return graph
