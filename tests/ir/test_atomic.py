"""Replacing files: whatever stops it, the old set or the new one is there, whole."""

import errno
import itertools
import os
import signal
import stat
import sys
import threading
from pathlib import Path

import pytest

from ovtorch import IRError
from ovtorch.ir.atomic import replacing, require_writable, undo_interrupted
from ovtorch.ir.locks import locked
from tests.processes import as_plain_user, in_child, limit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX permissions")

NEW = {"net.xml": "new", "net.bin": "new"}
BEFORE = {
    "pair": {"net.xml": "old", "net.bin": "old"},
    "xml only": {"net.xml": "old"},
    "bin only": {"net.bin": "old"},
    "nothing": {},
}


def put(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "net.xml"


def visible(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if not file.name.startswith(".")}


def write_pair(path, text="new"):
    with replacing(path, path.with_suffix(".bin").name) as draft:
        draft.with_suffix(".bin").write_text(text)
        draft.write_text(text)


def interrupt(patch, steps, action):
    """Call `action` in place of the system calls with these numbers, among those that change the disk."""
    numbers = itertools.count()

    def counted(call):
        return lambda *args, **kwargs: action() if next(numbers) in steps else call(*args, **kwargs)

    for name in ("replace", "mkdir", "fsync", "unlink", "rmdir"):
        patch.setattr(os, name, counted(getattr(os, name)))
    return numbers


def killed(step, work):
    def child():
        interrupt(pytest.MonkeyPatch(), {step}, lambda: os.kill(os.getpid(), signal.SIGKILL))
        work()

    return in_child(child) == -signal.SIGKILL


@pytest.mark.parametrize("before", BEFORE.values(), ids=BEFORE)
def test_a_kill_at_any_step_loses_and_mixes_nothing(tmp_path, before):
    undone = 0
    for step in itertools.count():
        path = put(tmp_path / str(step), before)
        if not killed(step, lambda path=path: write_pair(path)):
            break
        assert visible(path.parent) in (before, NEW) or not path.exists()
        undone += undo_interrupted(path)
        assert visible(path.parent) in (before, NEW) or "net.xml" not in before
        write_pair(path)
        assert sorted(os.listdir(path.parent)) == sorted(NEW)  # noqa: PTH208
    assert step > 10
    assert bool(undone) == ("net.xml" in before)


def test_recovery_survives_being_killed_too(tmp_path):
    def kill_before_last_move(path):
        def child():
            move = os.replace
            os.replace = lambda a, b: os.kill(os.getpid(), signal.SIGKILL) if Path(b) == path else move(a, b)
            write_pair(path)

        in_child(child)

    for step in itertools.count():
        path = put(tmp_path / str(step), BEFORE["pair"])
        kill_before_last_move(path)
        assert visible(path.parent) == {"net.bin": "new"}
        if not killed(step, lambda path=path: undo_interrupted(path)):
            break
        undo_interrupted(path)
        assert visible(path.parent) == BEFORE["pair"]
    assert step > 3


@pytest.mark.parametrize("before", BEFORE.values(), ids=BEFORE)
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_an_error_at_any_step_leaves_the_old_files(tmp_path, before, error):
    def fail():
        raise error

    for step in itertools.count():
        path = put(tmp_path / str(step), before)
        with pytest.MonkeyPatch.context() as patch:
            numbers = interrupt(patch, {step}, fail)
            try:
                write_pair(path)
                allowed = [NEW]
            except IRError as refusal:
                assert "No space left on device. Free some space" in str(refusal)
                allowed = [before]
            except KeyboardInterrupt:
                allowed = [before, NEW]
        assert visible(path.parent) in allowed
        if next(numbers) <= step:
            break


def test_old_files_are_kept_and_named_if_they_cannot_be_put_back(tmp_path):
    path, move = put(tmp_path, BEFORE["pair"]), os.replace

    def failing(source, target):
        if Path(target).parent == tmp_path:
            raise OSError(errno.EIO, "Input/output error")
        move(source, target)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(IRError, match="They are whole") as refusal:
        patch.setattr(os, "replace", failing)
        write_pair(path)
    (kept,) = tmp_path.glob(".*/old")
    assert visible(kept) == BEFORE["pair"]
    assert str(kept) in str(refusal.value)
    assert undo_interrupted(path)
    assert visible(tmp_path) == BEFORE["pair"]


def test_a_lone_file_is_never_absent(tmp_path):
    def write():
        with replacing(tmp_path / "net.pt2") as draft:
            draft.write_text("new")

    seen = []
    for step in itertools.count():
        put(tmp_path, {"net.pt2": "old"})
        if not killed(step, write):
            break
        seen.append((tmp_path / "net.pt2").read_text())
    assert set(seen) == {"old", "new"}


def test_a_companion_without_a_successor_goes(tmp_path):
    with replacing(put(tmp_path, BEFORE["pair"]), "net.bin") as draft:
        draft.write_text("new")
    assert visible(tmp_path) == {"net.xml": "new"}


def test_a_full_disk_leaves_only_the_old_files(tmp_path):
    path = put(tmp_path, BEFORE["pair"])

    def child():
        limit(file_bytes=1000)
        with pytest.raises(IRError, match="Free some space"):
            write_pair(path, "new" * 1000)

    assert in_child(child) == 0
    assert visible(tmp_path) == BEFORE["pair"]
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(("protected", "cause"), [(".", "Permission denied"), ("net.bin", "'net.bin' is read-only")])
def test_write_protection_is_respected(tmp_path, protected, cause):
    put(tmp_path, BEFORE["pair"])
    for name in (".", *NEW):
        (tmp_path / name).chmod(0o555 if name == protected else 0o777)

    def child():
        as_plain_user(tmp_path)
        with pytest.raises(IRError, match=cause):
            write_pair(Path("net.xml"))

    assert in_child(child) == 0
    assert visible(tmp_path) == BEFORE["pair"]


def test_permissions_are_kept_and_new_files_get_the_usual_ones(tmp_path):
    put(tmp_path, {"net.xml": "old", "usual": ""}).chmod(0o600)
    write_pair(tmp_path / "net.xml")
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert (modes["net.xml"], modes["net.bin"]) == (0o600, modes["usual"])


def test_a_trial_makes_no_folder_but_finds_what_would_stop_one(tmp_path):
    put(tmp_path, {"file": "mine"})
    require_writable(tmp_path / "new" / "deeper" / "net.xml", "net.bin")
    with pytest.raises(IRError, match="cannot write"):
        require_writable(tmp_path / "file" / "new" / "net.xml")
    with pytest.raises(IRError, match="No space"):
        require_writable(tmp_path / "new" / "net.xml", size=1 << 60)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_folder_in_the_way_is_left_alone(tmp_path):
    put(tmp_path / "net.bin", {"notes": "mine"})
    with pytest.raises(IRError, match="is a folder"):
        write_pair(tmp_path / "net.xml")
    assert visible(tmp_path / "net.bin") == {"notes": "mine"}


@pytest.mark.parametrize("linked", [(".xml", ".bin"), (".xml",)])
def test_links_to_a_pair_are_written_through(tmp_path, linked):
    real = put(tmp_path / "v3", BEFORE["pair"])
    for suffix in linked:
        (tmp_path / f"latest{suffix}").symlink_to(real.with_suffix(suffix))
    write_pair(tmp_path / "latest.xml")
    assert visible(real.parent) == NEW
    assert sorted(file.suffix for file in tmp_path.glob("latest.*") if file.is_symlink()) == sorted(linked)


def test_links_into_a_cache_are_replaced_and_its_blobs_stay(tmp_path):
    blobs = {"a1": "old", "b2": "old"}
    put(tmp_path / "blobs", blobs)
    path = put(tmp_path / "snapshot", {})
    for name, blob in zip(NEW, blobs, strict=True):
        path.with_name(name).symlink_to(f"../blobs/{blob}")
    write_pair(path)
    assert (visible(path.parent), visible(tmp_path / "blobs")) == (NEW, blobs)


def test_the_longest_names_work(tmp_path):
    write_pair(tmp_path / f"{'n' * 251}.xml")
    assert list(visible(tmp_path).values()) == ["new", "new"]


def test_a_second_writer_leaves_the_first_ones_draft_alone(tmp_path):
    with replacing(tmp_path / "net.xml", "net.bin") as draft:
        draft.with_suffix(".bin").write_text("new")
        write_pair(tmp_path / "net.xml", "other")
        draft.write_text("new")
    assert visible(tmp_path) == NEW


def test_writers_wait_for_readers(tmp_path):
    writer = threading.Thread(target=write_pair, args=[put(tmp_path, BEFORE["pair"])])
    with locked(tmp_path, shared=True):
        writer.start()
        writer.join(0.1)
        assert visible(tmp_path) == BEFORE["pair"]
    writer.join()
    assert visible(tmp_path) == NEW
