"""A table with a recording and its transcript in each row."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ovtorch.data.audio import is_audio
from ovtorch.data.readers.files import folded, natural, some, walk
from ovtorch.data.readers.language.layouts import Reader
from ovtorch.data.readers.language.pairs import others
from ovtorch.data.readers.language.records import Records, as_text, naming
from ovtorch.data.readers.listing import Listing
from ovtorch.ir.errors import IRError, located

_RECORDINGS = (
    "audio", "audiofilepath", "audiopath", "audiofile", "filename", "filepath", "file", "path", "wav", "wavfilename",
)  # fmt: skip
_TRANSCRIPTS = ("transcription", "transcript", "text", "sentence", "normalizedtext", "label", "target")
_LANGUAGES = ("language", "lang", "locale")


def recordings_in(folder: Path) -> list[str]:
    """At any depth."""
    paths = (os.path.join(parent, name) for parent, files in walk(folder) for name in files if is_audio(name))
    return sorted(paths, key=lambda path: (natural(path), path))


class _Recordings:
    """Those around a table, which may leave out their folder and their extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, cell: str) -> str:
        cell = cell.strip().replace("\\", "/")
        if os.path.isfile(path := os.path.join(self.folder, cell)):
            return os.path.normpath(path)
        if len(found := self._by_name.get(folded(cell.rpartition("/")[2]), [])) > 1:
            raise IRError(f"{cell!r} could be {some(found, 3)}. Write its path from the table's folder.")
        # With another folder, only the file of a moved data set is the same: its path is absolute, or ends alike.
        is_absolute = cell.startswith("/") or cell[1:3] == ":/"
        if found and (is_absolute or folded(os.path.dirname(cell)) in folded(found[0].replace(os.sep, "/"))):
            return found[0]
        raise IRError(f"there is no recording {cell!r} in {str(self.folder)!r}. Add it, or remove the line.")

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in recordings_in(self.folder):
            name = folded(os.path.basename(path))
            for key in (name, name.rpartition(".")[0]):
                found.setdefault(key, []).append(os.path.normpath(path))
        return found


def _listing(records: Records, columns: Sequence[str]) -> Listing:
    """The inputs are the path of each recording, and its language, which is empty if the table doesn't tell."""
    audio, text = _columns(records, [records.find(name) for name in columns])
    recordings, paths = _Recordings(records.path.parent), []
    for row, cell in enumerate(records.texts(audio)):
        with located(records.place(row)):
            paths.append(recordings.find(cell))
    language = records.named(_LANGUAGES) or ""
    languages = [as_text(row.get(language)).strip() for row in records.rows]
    return Listing((paths, languages), (records.column(text, records.texts(text)),), f"from {audio!r} to {text!r}")


def _columns(records: Records, wanted: Sequence[str]) -> tuple[str, str]:
    if wanted[2:]:
        raise IRError("--columns takes the column of the recordings and that of the transcripts.")
    by_content = (name for name in records.names if is_audio(as_text(records.rows[0].get(name))))
    audio = wanted[0] if wanted[1:] else next(by_content, None) or records.named([*_RECORDINGS, "id", "1"])
    rest = others(records, [audio, records.named(_LANGUAGES)])
    # LJSpeech has no header, and the text as it was spoken comes last.
    is_last = len(rest) == 1 or records.names == ["1", "2", "3"]
    text = wanted[-1] if wanted else records.named(_TRANSCRIPTS) or (rest[-1] if is_last else None)
    if not (audio and text):
        raise records.lacking("'audio' and 'text'")
    return audio, text


def _is_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    has_extensions = any(is_audio(cell) for row in below for cell in row)
    return not any(map(is_audio, first)) and (has_extensions or naming({*_RECORDINGS, *_TRANSCRIPTS})(first, below))


TRANSCRIPT_READER = Reader(_is_header, _listing)
