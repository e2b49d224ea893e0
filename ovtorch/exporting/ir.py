"""`save`: from a module back to IR."""

import warnings
from typing import Literal

from torch import nn

from ovtorch.graph.edits.batchnorm import fold_batchnorm
from ovtorch.graph.edits.graft import graft
from ovtorch.graph.edits.probe import ProbeError, can_probe
from ovtorch.graph.edits.resize import propagate_sizes
from ovtorch.graph.edits.storage import compress, widen
from ovtorch.ir.constant import ModuleOwnedConstant, TensorConstant
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.files import PathLike, read_graph, write_graph
from ovtorch.ir.graph import Graph, Node
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.ops.registry import Registry

_NOTABLE_LOSS = 0.1  # rounding error, relative to what training changed


def save(
    model: nn.Module, path: PathLike, *, precision: Literal["keep", "f32", "f16"] = "keep", into: PathLike | None = None
) -> None:
    """Write what `model` computes in eval mode to an .xml and the .bin beside it.

    Saving over the file that the model came from is safe, and a failed save leaves the old pair whole.

    Args:
        model: a model from `load`.
        path: the .xml to write.
        precision: how float weights are stored: as in the loaded file, in f32, or compressed to f16.
        into: the IR that the model was cut from with `inputs=` or `outputs=`. That whole IR is then written, with the
            model in place of its part.

    Raises:
        IRError: the IR can't express the model as it now is, or the files can't be written.
    """
    if precision not in ("keep", "f32", "f16"):
        raise IRError(f"precision must be 'keep', 'f32' or 'f16', not {precision!r}.")
    module = unwrap(model)
    graph = snapshot(module)
    graph = fold_batchnorm(graph)
    if into is not None:
        part, graph = graph, read_graph(into)
        with located(f"into={str(into)!r}"):
            graph = graft(graph, part)
    weights = _float_weights(module, graph)
    if precision == "f32":
        widen(graph)
    elif precision == "f16":
        compress(graph, set(weights))
    if into is not None:
        graph = _with_true_ports(graph, Registry(blueprint_of(module).options.ops))
    _warn_if_rounding_erases_training(weights)
    write_graph(graph, path)


def _with_true_ports(graph: Graph, registry: Registry) -> Graph:
    try:
        return propagate_sizes(graph, registry) if can_probe(graph, registry) else graph
    except ProbeError as error:
        raise IRError(f"the model no longer fits the IR in into=: {error} Save it without into=.") from None


def _float_weights(model: IRModule, graph: Graph) -> dict[Node, ModuleOwnedConstant]:
    """The Consts of `graph` that are the model's float weights, each with the record of how it was loaded."""
    originals = {(node.name, node.type): node for node in blueprint_of(model).graph.walk()}
    pairs = [(originals[node.name, node.type], node) for node in graph.walk() if (node.name, node.type) in originals]
    return {
        node: lent
        for original, node in pairs
        if isinstance(lent := original.constant, ModuleOwnedConstant)
        and lent.element_type.is_float
        and lent.element_type.bits > 8
    }


def _warn_if_rounding_erases_training(weights: dict[Node, ModuleOwnedConstant]) -> None:
    change = error = 0.0
    for node, lent in weights.items():
        if not isinstance(stored := node.constant, TensorConstant):
            continue
        now = ModuleOwnedConstant.sample_of(stored.tensor).double()
        moved = now != lent.sample.to(stored.tensor.dtype)  # casting the model is no training
        share = lent.numel / max(len(now), 1)
        change += share * float((now - lent.sample)[moved].square().sum())
        error += share * float((now - now.to(stored.element_type.dtype))[moved].square().sum())
    if change and error > _NOTABLE_LOSS**2 * change:
        warnings.warn(
            f"Rounding the weights to the file's precision erases about {min((error / change) ** 0.5, 1):.0%} of what "
            "training changed. Save with precision='f32' to keep all of it.",
            stacklevel=3,
        )
