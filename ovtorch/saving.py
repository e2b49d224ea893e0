"""`save`: from a module back to IR."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from ovtorch.exporting.folder import Files, is_folder, write_folder, write_model
from ovtorch.exporting.genai import adapter_files
from ovtorch.exporting.ir import FolderModel, Precision, graph_to_save, in_file_form
from ovtorch.graph.edits.batch.file_shapes import with_file_shapes
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike, find_xml
from ovtorch.ir.graph import Graph
from ovtorch.ir.paths import as_path
from ovtorch.nn.audit import Edited, has_own_layers
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.snapshot import innermost, unwrap


def save(
    model: nn.Module,
    path: PathLike,
    *,
    precision: Precision = "auto",
    into: PathLike | None = None,
    like: PathLike | None = None,
    example_inputs: Any = None,
) -> None:
    """Write what `model` computes in eval mode to an .xml and the .bin beside it, or to a folder.

    Saving over the file that the model came from is safe, and a failed save leaves the old files whole. PEFT's
    adapters are merged into float weights, and written as small layers beside quantized ones.

    Args:
        model: a model from `load`, edited or not, or any other module. What the loaded graph can't express goes through
            OpenVINO's converter, and is checked in the runtime first. Forward hooks are called, to see what they do.
        path: the .xml to write, or a folder. There the IR keeps its name, and the files that belong to it come along,
            such as its tokenizer, config.json or metadata.yaml, with the labels that the model has now.
        precision: how float weights are stored. "keep" is as in the loaded file, "f32" widens and "f16" compresses
            them. "auto" is "keep", but widens each weight whose training would be lost to rounding, with a warning.
            A new head in the place of a quantized one gets 8-bit weights, unless this is "f32".
        into: the IR that the model was cut from with `inputs=` or `outputs=`. That whole IR is then written, with the
            model in place of its part.
        like: for the converter, the IR whose names, shapes, layouts, metadata and precision the file keeps wherever
            they still apply. None is the loaded model, or the first one inside `model`.
        example_inputs: for the converter, the tensors of one call: one, a tuple, or a dict by name. None makes up
            inputs that suit that IR.

    Raises:
        IRError: a module can't be converted, which the message names, or the files can't be written.
    """
    inner = innermost(model)
    if isinstance(inner, FolderModel):
        if into is not None or not is_folder(path):
            raise IRError(f"a {type(inner).__name__} is saved as a whole folder. Give the path of one, and no into=.")
        save_folder(model, path, precision=precision, files=inner.folder_files(as_path(path)))
        return
    graph, notices, source = _to_write(model, precision, into, like, example_inputs)
    takes_adapter = is_folder(path) and into is None and isinstance(inner, IRModule) and has_own_layers(inner)
    adapter, said = adapter_files(model, [unwrap(model)]) if takes_adapter else ({}, [])
    _tell(notices + said + write_model(graph, path, source if into is None else find_xml(into), adapter))


def save_folder(
    model: nn.Module, folder: PathLike, *, precision: Precision = "auto", files: Files | None = None
) -> None:
    """Write every IRModule in `model` to `folder`, under the name that it was loaded from, with its source's files.

    `files` replaces or adds files by name, as in {"config.json": text}; None leaves one out.
    """
    graphs, notices = [], []
    holder = next((module for module in model.modules() if isinstance(module, FolderModel)), None)
    parts = [part for part in (holder.folder_parts() if holder else model.modules()) if isinstance(part, IRModule)]
    for part in parts:
        graph, said, source = _to_write(part, precision)
        graphs.append((graph, source))
        notices += said
    adapter, said = adapter_files(model, parts)
    _tell(notices + said + write_folder(graphs, as_path(folder), {**adapter, **(files or {})}))


def _to_write(
    model: nn.Module,
    precision: Precision,
    into: PathLike | None = None,
    like: PathLike | None = None,
    example_inputs: Any = None,
) -> tuple[Graph, list[str], Path | None]:
    """The graph, what to tell the user, and the file whose companions it takes."""
    with suppress(Edited):
        graph, notices = graph_to_save(model, precision, into)
        return with_file_shapes(graph), notices, blueprint_of(unwrap(model)).options.source
    # Only a conversion needs these, and they are slow to import.
    from ovtorch.verify.checking import check
    from ovtorch.verify.converted import checked_conversion

    conversion = checked_conversion(check, model, like, example_inputs)
    graph, notices = in_file_form(conversion.graph, precision, into, conversion.ops)
    if precision != "f32" and conversion.to_round:
        notices.append(
            f"The new weights of {', '.join(map(repr, conversion.to_round))} are rounded to 8 bits, as the layers in "
            "their place were quantized. Save with precision='f32' to keep floats there."
        )
    return with_file_shapes(graph), [*conversion.notices, *notices], conversion.source_file


def _tell(notices: list[str]) -> None:
    if notices:
        warnings.warn(" ".join(notices), stacklevel=3)
