"""Finding, opening and replacing the pair of files that make an IR."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovtorch.ir.errors import IRError, located
from ovtorch.ir.graph import Graph
from ovtorch.ir.reader import parse
from ovtorch.ir.writer import serialize

PathLike = str | os.PathLike[str]


def find_xml(path: PathLike) -> Path:
    """The .xml that `path` stands for: itself, the partner of a .bin, or the one model in a folder."""
    path = Path(path)
    if path.is_dir():
        found = sorted(file for file in path.iterdir() if file.suffix.lower() == ".xml")
        if len(found) != 1:
            names = ", ".join(repr(file.name) for file in found) or "none"
            raise IRError(f"{str(path)!r} should hold one .xml file, but has {names}. Pass the model's own path.")
        return found[0]
    return _sibling(path, ".xml") if path.suffix.lower() == ".bin" else path


def _sibling(path: Path, suffix: str) -> Path:
    candidates = [path.with_suffix(spelling) for spelling in (suffix, suffix.upper(), suffix.title())]
    return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


@contextmanager
def open_graph(path: PathLike, weights: PathLike | None = None) -> Iterator[Graph]:
    """The graph of an IR, whose constants can be read inside the block. IRErrors from there name the file."""
    xml_path = find_xml(path)
    bin_path = _sibling(xml_path, ".bin") if weights is None else Path(weights)
    with located(repr(str(xml_path))):
        try:
            xml = xml_path.read_bytes()
            file = bin_path.open("rb") if weights is not None or bin_path.exists() else io.BytesIO()
        except OSError as error:
            raise IRError(f"cannot read {error.filename!r}: {error.strerror}. Check the path.") from None
        with file:
            yield parse(xml, file)


def read_graph(path: PathLike, weights: PathLike | None = None) -> Graph:
    """The graph of an IR with all its constants in memory."""
    with open_graph(path, weights) as graph:
        for node in graph.walk():
            if node.constant:
                node.constant = node.constant.in_memory()
        return graph


def write_graph(graph: Graph, path: PathLike) -> None:
    """Write `graph` to an .xml and the .bin beside it. If that fails, the old pair is left whole."""
    xml_path = Path(path)
    if xml_path.suffix.lower() != ".xml":
        raise IRError(f"cannot save to {str(path)!r}: give a path that ends in .xml.")
    try:
        xml_path.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=f".{xml_path.name}.", dir=xml_path.parent))
        try:
            with (staging / "new.bin").open("wb") as weights:
                (staging / "new.xml").write_bytes(serialize(graph, weights))
            _swap_in(staging, xml_path, _sibling(xml_path, ".bin"))
        finally:
            shutil.rmtree(staging)
    except OSError as error:
        raise IRError(
            f"cannot save to {str(path)!r}: {error.strerror}. Free space or choose another folder."
        ) from error


def _swap_in(staging: Path, xml_path: Path, bin_path: Path) -> None:
    # The .xml leaves first and arrives last, so no reader ever pairs it with the other .bin.
    moves = [(path, staging / f"old{path.suffix}") for path in (xml_path, bin_path) if path.is_file()]
    moves += [(staging / "new.bin", bin_path), (staging / "new.xml", xml_path)]
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
