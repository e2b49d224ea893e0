"""What a run borrows from its process: the random generators and Ctrl-C."""

import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch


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


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the current step can finish. A second one raises as usual."""
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield pressed
        return

    def handle(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)
