"""From a module back to the graph that `save` writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Protocol, get_args, runtime_checkable

from torch import nn

from ovtorch.exporting.folder import Files
from ovtorch.graph.edits.batchnorm import fold_batchnorm
from ovtorch.graph.edits.int8_head import with_int8_heads
from ovtorch.graph.edits.refit import refit
from ovtorch.graph.edits.storage import bound_to_16_bits, compress, erased_by_rounding, widen
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.files import PathLike, read_graph
from ovtorch.ir.graph import Graph, Node
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import float_weights_in_quantizers, snapshot, unwrap
from ovtorch.ops.base import Op
from ovtorch.ops.registry import Registry

Precision = Literal["auto", "keep", "f32", "f16"]


@runtime_checkable
class FolderModel(Protocol):
    """A module that stands for a folder."""

    def folder_parts(self) -> list[IRModule]:
        """What `save` writes, each under the name that it had. They need not be among its submodules."""

    def folder_files(self, folder: Path) -> Files:
        """What the folder gets in place of, or beside, the files of its source."""


def graph_to_save(
    model: nn.Module, precision: Precision = "auto", into: PathLike | None = None, *, strict: bool = True
) -> tuple[Graph, list[str]]:
    """What `save` writes, and what it tells the user. `strict` is as for `snapshot`."""
    module, graph = unwrap(model), fold_batchnorm(snapshot(model, strict=strict))
    graph, notices = in_file_form(graph, precision, into, blueprint_of(module).options.ops)
    if merged := float_weights_in_quantizers(module):
        notices.append(
            f"Quantizing would erase the adapters merged into {_some(merged)}, so the file has floats there."
        )
    return graph, notices


def in_file_form(
    graph: Graph, precision: Precision, into: PathLike | None = None, ops: Iterable[type[Op]] = ()
) -> tuple[Graph, list[str]]:
    """The same for a graph whose weights are not yet rounded."""
    if precision not in get_args(Precision):
        raise IRError(f"precision must be 'auto', 'keep', 'f32' or 'f16', not {precision!r}.")
    if into is not None:
        part, graph = graph, read_graph(into)
        with located(f"into={str(into)!r}"):
            graph = refit(graph, part, Registry(ops))
    return _in_precision(with_int8_heads(graph, as_floats=precision == "f32"), precision)


def _in_precision(graph: Graph, precision: Precision) -> tuple[Graph, list[str]]:
    """The graph with its floats stored as asked, and what the user should know about that."""
    if precision == "f32":
        return widen(graph), []
    graph = compress(graph) if precision == "f16" else graph
    if not (erased := erased_by_rounding(graph)):
        return graph, []
    if precision != "auto":
        return graph, [f"{_loss_in(erased)}. Save with precision='auto' to keep it."]
    bound, notices = bound_to_16_bits(graph), []
    if lost := [node for node in erased if node in bound]:
        if large := [node.name for node in lost if node.constant and node.constant.values().half().isinf().any()]:
            raise IRError(f"this int8 file computes in f16, which can't hold {_some(large)}. Train with a lower lr.")
        notices.append(f"{_loss_in(lost)}, and this int8 file must compute in f16. Use a higher lr, or a float file.")
    if kept := [node for node in erased if node not in bound]:
        constants = {node.constant for node in kept if node.constant}
        growth = 2 * sum(constant.numel for constant in constants)
        notices.append(f"{_loss_in(kept)}. The file keeps it in f32, which adds {growth:,} bytes.")
        graph = widen(graph, constants)
    return graph, notices


def _loss_in(consts: list[Node]) -> str:
    names = [node.name.removesuffix("_compressed") for node in consts]
    return f"Rounding to 16 bits erases much of what training changed in {_some(names)}"


def _some(weights: list[str]) -> str:
    return f"{len(weights)} weights, such as {weights[0]!r}" if weights[1:] else f"the weight {weights[0]!r}"
