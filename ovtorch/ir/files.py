"""Opening and replacing the pair of files that make an IR."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path

from ovtorch.ir import limits
from ovtorch.ir.atomic import PathLike, replacing
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.graph import Graph
from ovtorch.ir.locks import locked
from ovtorch.ir.old_packing import widen_old_constants
from ovtorch.ir.paths import as_path, find_bin, find_xml, followed, sibling, unreadable
from ovtorch.ir.reader import parse
from ovtorch.ir.writer import serialize

__all__ = ["PathLike", "find_xml", "open_graph", "read_graph", "write_draft", "write_graph"]


@contextmanager
def open_graph(path: PathLike, weights: PathLike | None = None) -> Iterator[Graph]:
    """The graph of an IR, whose constants can be read inside the block. IRErrors from there name the file."""
    xml_path = find_xml(path)
    with located(repr(str(xml_path))), ExitStack() as stack:
        try:
            # A save replaces files and never rewrites them, so two that were opened together stay a pair.
            with locked(followed(xml_path).parent, shared=True):
                bin_path = find_bin(xml_path) if weights is None else as_path(weights)
                xml_file = stack.enter_context(xml_path.open("rb"))
                file = stack.enter_context(bin_path.open("rb")) if bin_path.is_file() else None
            if file is None and weights is not None:
                raise IRError(f"the weights file {str(bin_path)!r} does not exist. Check the path in weights=.")
            before = _stamp(file)
            xml = xml_file.read(min(os.fstat(xml_file.fileno()).st_size, limits.XML_BYTES) + 1)
            graph = parse(xml, file, str(bin_path), chosen=weights is not None)
            widen_old_constants(graph)
        except OSError as error:
            raise unreadable(error, xml_path) from None
        yield graph
        if _stamp(file) != before:
            raise IRError("its weights file was rewritten while it was being read. Load it again once it is complete.")


def _stamp(file: BufferedIOBase | None) -> tuple[int, int] | None:
    if file is None:
        return None
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def read_graph(path: PathLike, weights: PathLike | None = None) -> Graph:
    """The graph of an IR with all its constants in memory."""
    with open_graph(path, weights) as graph:
        for node in graph.walk():
            if node.constant:
                node.constant = node.constant.in_memory()
        return graph


def write_graph(graph: Graph, path: PathLike) -> None:
    """Write `graph` to an .xml and the .bin beside it. If that fails, the old pair is left whole."""
    xml_path = as_path(path)
    if xml_path.suffix.lower() != ".xml":
        raise IRError(f"cannot save to {str(path)!r}: give a folder, or a path that ends in .xml.")
    bin_name = sibling(xml_path, ".bin").name
    with replacing(xml_path, bin_name) as draft:
        write_draft(graph, draft, draft.with_name(bin_name))


def write_draft(graph: Graph, xml: Path, weights: Path) -> None:
    """Write the pair in place, where nobody reads it yet."""
    with weights.open("w+b") as file:
        xml.write_bytes(serialize(graph, file))
