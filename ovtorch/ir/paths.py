"""From what a user names to the .xml and the .bin."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

from lxml import etree

from ovtorch.ir.atomic import PathLike, set_aside, undo_interrupted
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.locks import locked

_LISTED = 20


def as_path(path: PathLike) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise IRError(f"expected the path of a file, not {path!r:.80}. Pass a str or a Path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for a name such as "~net.xml")


def find_xml(path: PathLike) -> Path:
    """The .xml that `path` stands for: itself, the partner of a .bin, or the one model in a folder."""
    path = as_path(path)
    try:
        if path.is_dir():
            return _model_in(path)
        xml = sibling(path, ".xml") if path.suffix.lower() == ".bin" else path
        recover(followed(xml).parent)
        with locked(followed(xml).parent, shared=True):  # it is away for a moment during a save
            if xml.is_file():
                return xml
        if xml.exists():
            raise IRError(f"{str(xml)!r} is a pipe or a device. Pass the model's .xml.")
        if xml.is_symlink():
            raise IRError(f"{str(xml)!r} is a link to a file that does not exist. Download the model again.")
        near = sorted(file.name for file in xml.parent.glob("*.[xX][mM][lL]"))
        raise IRError(f"{str(xml)!r} does not exist. {suggest(xml.name, near) if near else 'Check the path.'}")
    except OSError as error:
        raise unreadable(error, path) from None


def find_bin(xml: Path) -> Path:
    """The .bin beside `xml` or, if there is none and that is a link, beside the file that it leads to."""
    beside, far = sibling(xml, ".bin"), sibling(followed(xml), ".bin")
    return far if not beside.exists() and far.exists() else beside


def followed(path: Path) -> Path:
    """Where a link leads, or else the path itself."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def sibling(path: Path, suffix: str) -> Path:
    """`path` with another suffix, in whichever letter case exists."""
    candidates = [path.with_suffix(spelling) for spelling in (suffix, suffix.upper(), suffix.title())]
    return next((candidate for candidate in candidates if os.path.lexists(candidate)), candidates[0])


def unreadable(error: OSError, path: Path) -> IRError:
    name = os.fspath(error.filename or path)
    return IRError(f"cannot read {name!r}: {error.strerror or error}. Check the path and its permissions.")


def recover(folder: Path) -> None:
    """Put back what a killed save had moved aside. Call it before reading any of the files that are saved together."""
    for file in set_aside(folder):
        if undo_interrupted(file):
            warnings.warn(f"Saving {str(file)!r} was interrupted. The earlier files are back in place.", stacklevel=2)


def models_in(folder: Path) -> list[Path]:
    """The IRs directly in `folder`, but for those of tokenizers."""
    return [file for file in _irs_in(folder, "*") if not _is_tokenizer(file)]


def _model_in(folder: Path) -> Path:
    """Optimum and the Hub put tokenizer IRs beside a model, and some repositories put the model in a subfolder."""
    recover(folder)
    tokenizers: list[Path] = []
    for pattern in ("*", "*/*", "*/*/*"):
        files = _irs_in(folder, pattern)
        tokenizers += filter(_is_tokenizer, files)
        if found := [file for file in files if file not in tokenizers]:
            break
    found = found or tokenizers
    if len(found) == 1:
        return find_xml(found[0])
    if not found:
        raise IRError(
            f"there is no IR in {str(folder)!r}: no .xml file with a <net>. Pass the model's own path, or make an IR "
            "with `ovc` or `optimum-cli export openvino`."
        )
    names = ", ".join(repr(file.relative_to(folder).as_posix()) for file in found[:_LISTED])
    raise IRError(
        f"{str(folder)!r} holds {len(found)} models: {names}{', ...' * (len(found) > _LISTED)}. Pass the path of one."
    )


def _irs_in(folder: Path, pattern: str) -> list[Path]:
    with locked(folder, shared=True):
        files = sorted(folder.glob(f"{pattern}.[xX][mM][lL]"))
        return [file for file in files if _is_visible(file.relative_to(folder)) and _may_be_ir(file)]


def _is_tokenizer(xml: Path) -> bool:
    return xml.stem.lower().endswith("tokenizer")


def _is_visible(relative: Path) -> bool:
    return not any(part.startswith(".") for part in relative.parts)


def _may_be_ir(file: Path) -> bool:
    """False only for XML of another kind. A damaged file stays, so that loading it tells what is wrong."""
    if not file.is_file():
        return file.is_symlink() and not file.exists()
    parser = etree.XMLPullParser(["start"], resolve_entities=False, no_network=True)
    with file.open("rb") as stream, suppress(etree.XMLSyntaxError):
        parser.feed(stream.read(4096))
    return next((root.tag for _, root in parser.read_events() if etree.iselement(root)), "net") in ("net", "html")
