"""Reading the files of annotations."""

import unicodedata
from collections.abc import Iterator

from ovtorch.ir.errors import IRError


def read_bytes(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        raise IRError(f"cannot read {path!r}: {error.strerror}. Check the path and its permissions.") from None


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise IRError(f"{path!r}, line {line}: the text is not in UTF-8. Save the file as UTF-8.") from None


def class_name(text: str) -> str:
    """The same for files that differ in spaces around it, or in how they store an accent."""
    return unicodedata.normalize("NFC", text.strip())


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    """Those that aren't blank, stripped, each after its number."""
    return ((number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip())
