"""What a run borrows from its process: the random generators and the signals that stop it."""

import ctypes
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from zlib import crc32

import numpy as np
import torch

_INTERRUPT: ContextVar[threading.Event | None] = ContextVar("interrupt", default=None)
_SS_DISABLE = 2  # of sigaltstack(2)


class _SignalStack(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))


def derive_seed(*position: int) -> int:
    return crc32(repr(position).encode())


def reseed(device: torch.device, *position: int) -> None:
    """Make all randomness a function of the position in the run, so that resuming needs no generator's state."""
    seed = derive_seed(*position)
    random.seed(seed)
    np.random.seed(seed)
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)  # every GPU: torch.cuda.manual_seed would miss all but the current one


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Leave the caller's generators as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(0 if device.type == "cpu" else torch.get_device_module(device).device_count())
    try:
        with torch.random.fork_rng(gpus, device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def drop_signal_stack() -> None:
    """Handle signals on the thread's own stack.

    On Linux, each `openvino.Core` that compiles a model installs a stack for them, and puts the one before it back when
    it is freed, even if that has been unmapped meanwhile. The next signal would then crash the process.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).sigaltstack(ctypes.byref(_SignalStack(flags=_SS_DISABLE)), None)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C, SIGTERM and SIGHUP only set the event, so that the current step can finish. A second Ctrl-C raises.

    A block inside another shares its event.
    """
    asked = (outer := _INTERRUPT.get()) or threading.Event()
    if outer or threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    drop_signal_stack()
    numbers = (number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP"))
    # An ignored SIGHUP stays so: that is how nohup works.
    wanted = (n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) is not signal.SIG_IGN)
    previous = {number: signal.signal(number, handle) for number in wanted}
    token = _INTERRUPT.set(asked)
    try:
        yield asked
    finally:
        _INTERRUPT.reset(token)
        for number, handler in previous.items():
            signal.signal(number, handler)
