"""Replacing a file, and the companions that it refers to, so that no interruption loses or mixes them.

New files are written to `new/` in a hidden folder beside the target. A lone file then arrives by one rename. With
companions, the old files move to `old/`, and the main file leaves first and arrives last, so that no program pairs it
with the wrong companions. The hidden folder alone tells how far that got, so a later process can undo it.
"""

import errno
import glob
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ovtorch.ir.errors import IRError, remedy_for
from ovtorch.ir.locks import locked

PathLike = str | os.PathLike[str]

# Drafts are private. But on Windows, 0o700 (which mkdtemp uses) gives an owner-only ACL that files keep when moved out.
_STAGING_MODE = 0o777 if sys.platform == "win32" else 0o700


@contextmanager
def replacing(path: PathLike, *companions: str) -> Iterator[Path]:
    """Give a draft path to write. If the block ends without an error, the draft takes the place of `path`.

    `companions` are the files that belong to `path`, such as its weights, by their paths from its folder. Write them
    beside the draft; an old one that gets no successor is removed. Folders are made as needed, and modes are kept.

    Raises:
        IRError: for any OSError, also from the block. What was there before is then still there.
    """
    target = Path(path)
    with _explaining(target):
        names = [*companions, target.name]
        targets = _through_links([target.parent / name for name in names])
        with _staging(targets) as staging:
            for name in companions:
                (staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            yield staging / "new" / target.name
            for name, place in zip(names, targets, strict=True):
                if (draft := staging / "new" / name).exists():
                    _finish(draft.replace(draft.with_name(place.name)), place)
            _swap_in(staging, targets)


def require_writable(path: Path, *companions: str, size: int = 0) -> None:
    """Raise now the IRError that `replacing` would raise later, for files of `size` bytes in all.

    It makes no folder, since the caller may yet refuse to write. The first that is missing is tried as a file.
    """
    with _explaining(path):
        missing = [folder for folder in Path(os.path.realpath(path.parent), path.name).parents if not folder.exists()]
        targets = missing[-1:] or _through_links([path.parent / name for name in (*companions, path.name)])
        with _staging(targets) as staging:
            if shutil.disk_usage(staging).free < size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def _explaining(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IRError(f"cannot write {str(target)!r}: {error.strerror or error}. {remedy_for(error)}") from error


def undo_interrupted(target: Path) -> bool:
    """Put back the files of a replacement that was killed halfway, and tell whether there was one."""
    if target.exists() or not any((staging / "old" / target.name).exists() for staging in _stagings(target)):
        return False
    with locked(target.parent):
        return any([_undo(staging, target) for staging in _stagings(target)])  # noqa: C419 (each must run)


def set_aside(folder: Path) -> list[Path]:
    """The files of `folder` that a replacement has moved out of the way."""
    found = glob.glob(".*.saving-*/old/*", root_dir=folder)  # noqa: PTH207 (Path's own raises if a folder vanishes)
    return [folder / Path(old).name for old in found]


def _through_links(targets: list[Path]) -> list[Path]:
    """Follow links to a like set of files elsewhere. Links into a store of blobs, as in a cache, are replaced."""
    main = Path(os.path.realpath(targets[-1]))
    ends = [main.with_name(main.stem + target.name.removeprefix(targets[-1].stem)) for target in targets]
    alike = ends[-1] == main and all(
        target.name.startswith(targets[-1].stem)
        and (os.path.realpath(target) == str(end) or not os.path.lexists(target))
        for target, end in zip(targets, ends, strict=True)
    )
    return ends if alike and targets[-1].is_symlink() else targets


@contextmanager
def _staging(targets: list[Path]) -> Iterator[Path]:
    main = targets[-1]
    main.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with locked(main.parent):
            _clear_abandoned(main)
            _require_replaceable(targets)  # under the lock, since another save moves them
            (staging := main.with_name(_prefix(main) + secrets.token_hex(4))).mkdir(_STAGING_MODE)
            stack.enter_context(locked(staging))  # tells other writers that it is in use
            stack.callback(_discard, staging, main)
        for part in ("new", "old", "absent"):
            (staging / part).mkdir()
        yield staging


def _require_replaceable(targets: list[Path]) -> None:
    for target in targets:
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR, f"{target.name!r} is a folder or a device")
        if target.exists() and not target.is_symlink() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, f"{target.name!r} is read-only")


def _finish(draft: Path, target: Path) -> None:
    _flush(draft)
    if target.is_file() and not target.is_symlink():
        with suppress(OSError):  # not every file system has modes, and only root can give a file away
            shutil.copymode(target, draft)
            if sys.platform != "win32":
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)


def _swap_in(staging: Path, targets: list[Path]) -> None:
    *companions, main = targets
    with locked(main.parent):
        _clear_abandoned(main)
        try:
            if companions:
                for target in (main, *companions):
                    name = target.relative_to(main.parent)
                    if os.path.lexists(target):
                        _move(target, staging / "old" / name)
                    else:
                        (staging / "absent" / name).parent.mkdir(parents=True, exist_ok=True)
                        (staging / "absent" / name).touch()
            for target in companions:
                if (draft := staging / "new" / target.relative_to(main.parent)).exists():
                    _move(draft, target)
            _move(staging / "new" / main.name, main)
        except BaseException:
            _undo(staging, main)
            raise


def _is_halfway(staging: Path, main: Path) -> bool:
    begun = any(os.path.lexists(staging / part / main.name) for part in ("old", "absent"))
    return begun and os.path.lexists(staging / "new" / main.name) and not os.path.lexists(main)


def _undo(staging: Path, main: Path) -> bool:
    """Can itself be interrupted and run again."""
    if not _is_halfway(staging, main):
        return False
    try:
        for name in _files_in(staging / "absent"):
            (main.parent / name).unlink(missing_ok=True)
        for name in sorted(_files_in(staging / "old"), key=lambda name: name == Path(main.name)):
            _move(staging / "old" / name, main.parent / name)
        (staging / "new" / main.name).unlink()
    except OSError as error:
        raise IRError(
            f"writing {str(main)!r} was interrupted, and the earlier files cannot be put back: {error.strerror}. "
            f"They are whole: move what is in {str(staging / 'old')!r} to {str(main.parent)!r}."
        ) from error
    return True


def _files_in(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]


def _discard(staging: Path, main: Path) -> None:
    if not _is_halfway(staging, main):  # else it holds the only copy of the old files
        with suppress(OSError):
            (staging / "new" / main.name).unlink(missing_ok=True)  # first, so that no remainder looks halfway
            shutil.rmtree(staging)


def _clear_abandoned(main: Path) -> None:
    for staging in _stagings(main):
        with suppress(TimeoutError, PermissionError), locked(staging, patience=0) as certain:
            _undo(staging, main)
            if certain:
                _discard(staging, main)


def _prefix(main: Path) -> str:
    return f".{main.name[:40]}.{zlib.crc32(os.fsencode(main.name)):08x}.saving-"


def _stagings(main: Path) -> list[Path]:
    prefix = _prefix(main)
    with suppress(OSError):
        return [entry for entry in main.parent.iterdir() if entry.name.startswith(prefix) and not entry.is_symlink()]
    return []


def _move(source: Path, target: Path) -> None:
    """Each step reaches the disk before the next, so their order also holds after a power cut."""
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
    for folder in (target.parent, source.parent):
        with suppress(OSError):  # Windows and some file systems can't flush a folder
            _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
