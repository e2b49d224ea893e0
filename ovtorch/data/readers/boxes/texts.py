"""Reading annotation files as editors and tools on any system save them."""

import codecs
from collections.abc import Iterator

from ovtorch.ir.errors import IRError


def read_bytes(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        raise IRError(f"cannot read {path!r}: {error.strerror}. Check the path and its permissions.") from None


def encoding_of(content: bytes) -> str:
    return "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: str) -> str:
    content = read_bytes(path)
    try:
        return content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise IRError(f"{path!r}, line {line}: the text is not in UTF-8. Save the file as UTF-8.") from None


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    """Those that aren't blank, stripped, each after its number."""
    return ((number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip())
