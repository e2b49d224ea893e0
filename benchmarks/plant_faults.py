"""Plant small faults in models, one at a time, and count how many `check` catches and pins on the right layer.

python -m benchmarks.plant_faults [FAULTS_PER_MODEL]
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

import ovtorch
from ovtorch.data.synthetic import example_steps
from ovtorch.ir.constant import TensorConstant
from ovtorch.ir.files import read_graph
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.lower.blueprint import Options
from ovtorch.lower.compile import compile_graph
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.introspection import has_state
from ovtorch.nn.module import IRModule
from tests import zoo

SAMPLES = ("digits", "digits_int8", "text_encoder", "ssd", "loop_rnn", "stateful_rnn")
ARCHITECTURES = ("resnet", "convnext", "vit", "wav2vec2", "distilbert", "llama")
WRONG_OPS = {
    "Add": ("Subtract", "v1"),
    "Gelu": ("Relu", "v0"),
    "Multiply": ("Add", "v1"),
    "ReduceMean": ("ReduceMax", "v1"),
    "Relu": ("HSwish", "v4"),
    "Sin": ("Cos", "v0"),
    "Swish": ("Mish", "v4"),
    "Tanh": ("Erf", "v0"),
}
WRONG_ATTRIBUTES = {
    "Convolution": {"pads_begin": "2,0", "pads_end": "0,2"},
    "DetectionOutput": {"nms_threshold": "0.05"},
    "Gelu": {"approximation_mode": "tanh"},
    "MaxPool": {"kernel": "1,1"},
    "MVN": {"eps": "0.01"},
    "ScaledDotProductAttention": {"causal": "true"},
    "Softmax": {"axis": "0"},
}


def graphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    yield from (body.graph for node in graph.walk() for body in node.bodies.values())


def weights(graph: Graph) -> list[tuple[Node, Node]]:
    """Each constant of some size that one layer uses, after any dequantisation, with that layer."""
    found, readers = [], graph.consumers()
    fixed = {node.id for node in graph if not {"Parameter", "ReadValue"} & types_upstream(graph, node)}
    for const in graph:
        if const.constant and const.constant.numel >= 8 and const.constant.element_type.name[0] in "fi":
            user = const
            while user.id in fixed and len(readers[Value(user.id)]) == 1:
                user = readers[Value(user.id)][0][0]
            if user.id not in fixed and const.constant.element_type.name not in ("i32", "i64"):
                found.append((const, user))
    return found


def types_upstream(graph: Graph, node: Node) -> set[str]:
    return {graph.nodes[other].type for other in graph.upstream([node.id])}


def plant(graph: Graph, kind: str, rng: random.Random) -> str | None:
    """The name of the layer that is now wrong, or None if the graph has no place for this kind of fault."""
    if kind == "weight":
        const, user = rng.choice([pair for inner in graphs(graph) for pair in weights(inner)])
        assert const.constant
        values = const.constant.own_values()
        flat, index = values.view(-1), rng.randrange(values.numel())
        step = 0.3 * float(values.square().mean().sqrt()) if values.is_floating_point() else 9
        flat[index] += -step if flat[index] > 0 else step
        const.constant = TensorConstant(const.constant.element_type, const.constant.shape, values)
        return user.name
    table = WRONG_OPS if kind == "op" else WRONG_ATTRIBUTES
    if not (nodes := [node for node in graph.walk() if node.type in table and node.outputs[0].element_type.is_float]):
        return None
    node = rng.choice(nodes)
    if kind == "op":
        node.type, node.version = WRONG_OPS[node.type]
        node.attrs.pop("approximation_mode", None)
    else:
        node.attrs |= WRONG_ATTRIBUTES[node.type]
    return node.name


def outputs(model: IRModule, steps: list[list[torch.Tensor]]) -> list[torch.Tensor]:
    with dry_run(model):
        return [output for values in steps for output in as_list(model(*values))]


def is_beyond_tolerance(faulty: torch.Tensor, sound: torch.Tensor) -> bool:
    """Decided without `check`, between two PyTorch runs."""
    typical = float(sound.square().mean().sqrt())
    return faulty.shape != sound.shape or not torch.allclose(faulty, sound, 1e-4, 1e-4 * typical)


def experiment(path: Path, count: int, tally: Counter[str]) -> None:
    rng, graph, sound = random.Random(path.stem), read_graph(path), ovtorch.load(path)
    steps = example_steps(sound, count=3 if has_state(sound) else 1)
    expected, planted = outputs(sound, steps), 0
    while planted < count:
        kind = rng.choice(("weight", "attribute", "op"))
        if (layer := plant(variant := graph.copy(), kind, rng)) is None:
            continue
        try:
            model = IRModule(compile_graph(variant, Options()))
            visible = any(map(is_beyond_tolerance, outputs(model, steps), expected))
        except ovtorch.IRError:  # the shapes no longer fit, so it is no small fault
            continue
        planted += 1
        tally[kind] += 1
        if visible:
            report = ovtorch.check(model, steps, against=path, layers=True)
            tally.update(visible=1, caught=int(not report), pinned=int(report.first_divergence == layer))
            if report.first_divergence != layer:
                print(f"{path.stem}: {kind} in {layer!r}; ok={report.ok}, blamed {report.first_divergence!r}")


def main(count: int) -> None:
    tally: Counter[str] = Counter()
    for path in (*(Path(f"models/{name}.xml") for name in SAMPLES), *map(zoo.ir_path, ARCHITECTURES)):
        experiment(path, count, tally)
        print(path.stem, dict(tally), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
