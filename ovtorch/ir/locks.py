"""Locks on folders. They need no lock file and no right to write, and they end with the process that holds them."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def locked(folder: Path, *, shared: bool = False, patience: float = 30.0) -> Iterator[bool]:
    """Hold `folder`, and tell whether that was possible: Windows and some file systems have no such locks.

    Raises:
        TimeoutError: someone else still holds it after `patience` seconds.
    """
    with ExitStack() as stack:
        yield _lock(folder, shared, time.monotonic() + patience, stack)


def _lock(folder: Path, shared: bool, deadline: float, stack: ExitStack) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    stack.callback(os.close, descriptor)
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise TimeoutError(f"another program keeps {str(folder)!r} locked") from None
            time.sleep(0.002)
        except OSError:
            return False
        else:
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked worker may have the descriptor too
            return True
