"""`load`: from a file to a module."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch

from ovtorch.graph.edits.batch.free import free_batch_axis
from ovtorch.graph.edits.cut import cut
from ovtorch.graph.edits.input_shapes import set_input_shapes
from ovtorch.graph.query import Names, names_in
from ovtorch.graph.sidecars import with_sidecars
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike, find_xml, open_graph
from ovtorch.ir.graph import Graph
from ovtorch.ir.old_packing import widen_old_constants
from ovtorch.ir.reader import parse
from ovtorch.lower.blueprint import Options
from ovtorch.lower.compile import compile_graph
from ovtorch.lower.module_outputs import module_outputs
from ovtorch.nn.casting import plain_torch
from ovtorch.nn.module import IRModule
from ovtorch.ops.base import Op
from ovtorch.ops.registry import Registry

if TYPE_CHECKING:
    import openvino as ov


def load(
    path: "PathLike | ov.Model",
    *,
    weights: PathLike | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    any_batch: bool = False,
    quantized: Literal["packed", "trainable", "float"] = "packed",
    trainable: Mapping[str, bool] | None = None,
    ops: Iterable[type[Op]] | None = None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> IRModule:
    """Load an OpenVINO IR as a PyTorch module, in eval mode.

    Args:
        path: the .xml, the .bin, a folder with one IR in it, or an `openvino.Model`.
        weights: the .bin, if it isn't beside the .xml.
        inputs: names of tensors, or layers and module paths, behind which the model is to start.
        outputs: the same, where it is to end.
        shapes: new shapes by input name, with -1 for any size.
        any_batch: undo a batch size that is baked into the graph. Each layer is tested to keep the rows apart.
        quantized: how quantized weights load: frozen and as small as in the file ("packed"), as floats behind
            straight-through quantizers ("trainable"), or as a plain float model ("float").
        trainable: globs on module paths or Const names, each with whether those constants are trained. They override
            the inferred roles, and a later glob wins over an earlier one.
        ops: `Op` classes that add to or override the registry, for this load only.
        device: where the model goes.
        dtype: the float type to cast the model to.

    Raises:
        IRError: the file can't be loaded; the message says why and what to do.
    """
    if quantized not in ("packed", "trainable", "float"):
        raise IRError(f"quantized= must be 'packed', 'trainable' or 'float', not {quantized!r}.")
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise IRError(f"dtype= takes a float type such as torch.bfloat16, not {dtype!r}.")
    _require("shapes", shapes, Mapping, "a dict such as {'image': [1, 3, 512, 512]}")
    _require("any_batch", any_batch, bool, "True or False")
    _require("trainable", trainable, Mapping, "a dict such as {'encoder.*': False}")
    _require("ops", ops, Iterable, "a list of Op classes")
    if not all(isinstance(glob, str) and wanted in (True, False) for glob, wanted in (trainable or {}).items()):
        raise IRError(f"trainable= maps globs to True or False, as in {{'encoder.*': False}}, not {trainable!r}.")
    starts, ends, target = _names("inputs", inputs), _names("outputs", outputs), _device(device)
    with plain_torch(), _open(path, weights) as graph:
        source = find_xml(path).absolute() if isinstance(path, str | os.PathLike) else None
        options = Options(dict(trainable or {}), tuple(ops or ()), quantized, source)
        if starts or ends:
            graph = cut(graph, starts, ends, _module_paths(graph, options, [*(starts or ()), *(ends or ())]))
        if shapes:
            graph = set_input_shapes(graph, Registry(options.ops), shapes)
        if any_batch:
            graph = free_batch_axis(graph, Registry(options.ops))
        return IRModule(compile_graph(graph, options), target, dtype)


def _module_paths(graph: Graph, options: Options, names: list[str]) -> Names:
    """Only a graph that loads whole has any, and finding them takes as long as a load."""
    if not names_in(graph).keys() >= {*names}:
        with suppress(IRError):
            return module_outputs(compile_graph(graph, options))
    return {}


def _require(name: str, value: object, kind: type, example: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise IRError(f"{name}= takes {example}, not {value!r}.")


def _names(argument: str, given: Any) -> list[str] | None:
    if given is None:
        return None
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise IRError(f"{argument}= takes one or more names of tensors or layers, not {given!r}.")
    return names


def _device(device: Any) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise IRError(
            f"PyTorch cannot use device={device!r}: {reason}. Pass a torch device such as 'cpu' or 'cuda:0'."
        ) from None


@contextmanager
def _open(source: Any, weights: PathLike | None) -> Iterator[Graph]:
    openvino = sys.modules.get("openvino")  # whoever holds one of its models has imported it
    if openvino is None or not isinstance(source, openvino.Model):
        with open_graph(source, weights) as graph:
            yield with_sidecars(graph, find_xml(source).parent)
        return
    if weights is not None:
        raise IRError("an openvino.Model holds its own weights. Leave out weights=.")
    with tempfile.TemporaryDirectory() as folder:
        xml, data = Path(folder, "model.xml"), Path(folder, "model.bin")
        try:
            openvino.serialize(source, xml, data)
        except RuntimeError as error:
            raise IRError(f"OpenVINO cannot write this model as IR. Convert it again. It says: {error}") from None
        with data.open("rb") as file:
            graph = parse(xml.read_bytes(), file)
            widen_old_constants(graph, written_by=openvino.get_version())
            yield graph
