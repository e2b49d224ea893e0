"""Writing IRs together with the files around them, so that the program that ran the old folder runs the new one."""

import filecmp
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from ovtorch.exporting.companions import GENAI_ADAPTER, NOTES, companions_of, root_of, sidecars_in
from ovtorch.graph.edits.branches import with_branches_in_order
from ovtorch.graph.model_info import read_metadata, record_in
from ovtorch.graph.sidecars import (
    CONFIG,
    IMAGE_PROCESSOR,
    METADATA,
    ULTRALYTICS,
    recorded,
    ultralytics_export,
    updated_sidecars,
)
from ovtorch.ir.atomic import PathLike, replacing
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import write_draft, write_graph
from ovtorch.ir.graph import Graph
from ovtorch.ir.paths import as_path, models_in, recover, sibling
from ovtorch.ir.weights import FINGERPRINT

Files = Mapping[str, str | bytes | Path | None]  # by name: the contents, a file to copy, or None for no such file

_OTHER_WEIGHTS = (".safetensors", ".onnx", ".pt", ".pth", ".pt2", ".ckpt", ".gguf", ".h5", ".tflite")
_FILE_SUFFIXES = (".bin", ".blob", ".py", ".json", ".yaml", ".txt", ".npz", ".zip", *_OTHER_WEIGHTS)
_UNNAMED = "model.xml"


def is_folder(path: PathLike) -> bool:
    """Whether a place to save to is meant as a folder. Their names have dots too, as in Qwen2.5-0.5B."""
    place = as_path(path)
    suffix = place.suffix.lower()
    return suffix != ".xml" and (suffix not in _FILE_SUFFIXES or place.is_dir() or os.fspath(path).endswith("/"))


def write_model(graph: Graph, path: PathLike, source: Path | None, files: Files | None = None) -> list[str]:
    """Write `graph`, which came from the .xml `source`, to an .xml or a folder. Returns what to tell the user."""
    if is_folder(path):
        return write_folder([(graph, source)], as_path(path), files or {})
    xml = as_path(path)
    stale = {
        name: text for name, text in updated_sidecars(graph, xml.parent).items() if name in sidecars_in(xml.parent)
    }
    if stale and _is_only_model(xml):
        _write_together(xml.parent, {xml.name: graph}, stale)
        return _about_processor(graph)
    write_graph(with_branches_in_order(graph), path)
    return [
        f"The {name} beside {xml.name!r} describes another model, and a program that reads it gets the wrong classes "
        "or sizes. Save to a folder, which gets its own."
        for name in stale
    ]


def write_folder(graphs: Sequence[tuple[Graph, Path | None]], folder: Path, files: Files) -> list[str]:
    """Write each graph under the name of the .xml that it came from, with the companions of those and with `files`.

    All of them take the place of an earlier model's at once. Other files in `folder` stay.
    """
    sources = [source for _, source in graphs]
    named = {_name_in_folder(source): graph for graph, source in graphs}
    if not graphs or len(named) < len(graphs):
        raise IRError(f"a folder needs IRs with names of their own, not {list(named)}. Save each model by itself.")
    contents = _over_earlier_files(folder, sources, {**_described(*graphs[0], _copies(sources)), **files})
    is_new = not folder.exists()
    try:
        _write_together(folder, named, contents)
    finally:
        if is_new and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    return _notices(folder, sources) + _about_processor(graphs[0][0])


def require_place(sources: Sequence[Path], folder: Path) -> list[Path]:
    """Raise now if `folder` holds what `write_folder` would not replace. Returns the .xml files that it would write."""
    _over_earlier_files(folder, sources, _copies(sources))
    return [folder / _name_in_folder(source) for source in sources]


def _name_in_folder(source: Path | None) -> str:
    return source.relative_to(root_of(source)).with_suffix(".xml").as_posix() if source else _UNNAMED


def _pair(xml: str) -> tuple[str, str]:
    return xml, str(PurePosixPath(xml).with_suffix(".bin"))


def _copies(sources: Sequence[Path | None]) -> Files:
    written = {name for source in sources for name in _pair(_name_in_folder(source))}
    found = {name: root_of(source) / name for source in sources if source for name in companions_of(source)}
    # Optimum's second decoder holds the same weights as the first, so a copy of it would undo half of the tuning.
    outdated = _pair("openvino_decoder_with_past_model.xml") if "openvino_decoder_model.xml" in written else ()
    return {name: file for name, file in found.items() if name not in written and name not in outdated}


def _described(graph: Graph, source: Path | None, copies: Files) -> Files:
    """`copies`, with those that describe `graph` made true to it as it is now."""
    files = {**copies, **updated_sidecars(graph, root_of(source) if source else None)}
    belongs = {METADATA: bool(recorded(read_metadata(graph), ULTRALYTICS))}
    return {name: content for name, content in files.items() if belongs.get(name, name in copies)}


def _over_earlier_files(folder: Path, sources: Sequence[Path | None], files: Files) -> Files:
    """`files`, with None for what an earlier model in `folder` leaves behind and without what is there already."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise IRError(f"cannot save to {str(folder)!r}: that is a file. Give a folder, or a path that ends in .xml.")
    recover(folder)
    new = {name: content for name, content in files.items() if not _is_in_place(folder / name, content)}
    irs = {_name_in_folder(source): source for source in sources}
    if any(source and _is_same_file(folder, root_of(source)) for source in sources):
        return new
    earlier = [name for name in irs if (folder / name).exists()]
    in_the_way = [file.name for file in models_in(folder) if file.name not in irs and file.name not in files]
    in_the_way += [
        name for name in earlier if not _is_in_place(folder / name, irs[name]) and not _is_ours(folder / name)
    ]
    leftovers = [name for name in sidecars_in(folder) if name not in files]
    if earlier and GENAI_ADAPTER not in files:
        leftovers.append(GENAI_ADAPTER)
    if not earlier:
        wanted = [*(_pair(name)[1] for name in irs), *(name for name, content in new.items() if content is not None)]
        in_the_way += [name for name in (*wanted, *leftovers) if os.path.lexists(folder / name)]
    if in_the_way:
        raise IRError(
            f"cannot save to {str(folder)!r}: it holds {in_the_way[0]!r}, which is not from an earlier save of this "
            "model. Choose a new folder, or move that file away."
        )
    return new | dict.fromkeys(leftovers)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _is_in_place(file: Path, content: object) -> bool:
    """Whether a copy is needless. A README that is there stays, since its owner may have written it."""
    if not (isinstance(content, Path) and content.is_file() and file.is_file()):
        return False
    return any(map(file.match, NOTES)) or file.samefile(content) or filecmp.cmp(file, content, shallow=False)


def _is_ours(xml: Path) -> bool:
    """Whether `save` wrote it. Anything else may be the only copy of someone's model."""
    if not xml.is_file():
        return False
    with xml.open("rb") as file:
        return f"{FINGERPRINT}=".encode() in file.read(4096)


def _is_only_model(xml: Path) -> bool:
    """Whether the files beside an IR can describe nothing else."""
    others = (file.suffix in _OTHER_WEIGHTS or file.name == "pytorch_model.bin" for file in xml.parent.iterdir())
    return models_in(xml.parent) == [xml] and not any(others)


def _write_together(folder: Path, graphs: Mapping[str, Graph], files: Files) -> None:
    weights = {name: sibling(folder / name, ".bin").relative_to(folder).as_posix() for name in graphs}
    # The one that leaves first and arrives last must be a file that no program can do without, in `folder` itself.
    main = next((name for name in graphs if "/" not in name), CONFIG)
    if main not in graphs and main not in files:
        files = {**files, main: folder / main}
    with replacing(folder / main, *(name for name in (*graphs, *weights.values(), *files) if name != main)) as draft:
        for name, graph in graphs.items():
            write_draft(with_branches_in_order(graph), draft.parent / name, draft.parent / weights[name])
        for name, content in files.items():
            if isinstance(content, Path):
                shutil.copyfile(content, draft.parent / name)  # without its mode, which is read-only in a cache
            elif content is not None:
                (draft.parent / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _about_processor(graph: Graph) -> list[str]:
    if record_in(read_metadata(graph)).get(IMAGE_PROCESSOR) != "{}":
        return []
    return [
        "No image processor of transformers prepares images as this model was trained, so the folder has none. "
        "`ovtorch info` shows how to prepare them."
    ]


def _notices(folder: Path, sources: Sequence[Path | None]) -> list[str]:
    notices = [
        f"{str(source.parent)!r} is gone, so the folder lacks any tokenizer or other files that were there."
        for source in sources[:1]
        if source and not source.parent.is_dir()
    ]
    if ultralytics_export(folder) and "_openvino_model" not in (name := folder.resolve().name).lower():
        notices.append(f"Ultralytics tells a model's format by its name: rename the folder to {name}_openvino_model.")
    return notices
