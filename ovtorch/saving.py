"""`save`: from a module back to IR."""

from torch import nn

from ovtorch.exporting.folder import is_folder, write_model
from ovtorch.exporting.genai import adapter_files
from ovtorch.exporting.ir import FolderModel, Precision, graph_to_save, save_folder, tell
from ovtorch.graph.edits.batch.file_shapes import with_file_shapes
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike, find_xml
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.snapshot import innermost, unwrap


def save(model: nn.Module, path: PathLike, *, precision: Precision = "auto", into: PathLike | None = None) -> None:
    """Write what `model` computes in eval mode to an .xml and the .bin beside it, or to a folder.

    Saving over the file that the model came from is safe, and a failed save leaves the old files whole. PEFT's
    adapters are merged into float weights, and written as small layers beside quantized ones.

    Args:
        model: a model from `load`. Each of its forward hooks is called on random values, to see what it does.
        path: the .xml to write, or a folder. There the IR keeps its name, and the files that belong to it come along,
            such as its tokenizer, config.json or metadata.yaml, with the labels that the model has now.
        precision: how float weights are stored. "keep" is as in the loaded file, "f32" widens and "f16" compresses
            them. "auto" is "keep", but widens each weight whose training would be lost to rounding, with a warning.
            A new head in the place of a quantized one gets 8-bit weights, unless this is "f32".
        into: the IR that the model was cut from with `inputs=` or `outputs=`. That whole IR is then written, with the
            model in place of its part.

    Raises:
        IRError: the IR can't express the model as it now is, or the files can't be written.
    """
    inner = innermost(model)
    if isinstance(inner, FolderModel):
        if into is not None or not is_folder(path):
            raise IRError(f"a {type(inner).__name__} is saved as a whole folder. Give the path of one, and no into=.")
        save_folder(model, path, precision=precision, files=inner.folder_files())
        return
    graph, notices = graph_to_save(model, precision, into)
    source = blueprint_of(unwrap(model)).options.source if into is None else find_xml(into)
    adapter, said = adapter_files(model, [unwrap(model)]) if is_folder(path) and into is None else ({}, [])
    tell(notices + said + write_model(with_file_shapes(graph), path, source, adapter))
