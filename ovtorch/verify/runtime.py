"""The OpenVINO runtime in a child process, so that a crash or a hang ends in a report and spares the caller."""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from ovtorch.ir.telemetry import NO_TELEMETRY

EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
    "LP_TRANSFORMS_MODE": "NO",
}
"""The settings under which the runtime computes what the file says."""

# What a request may take before the runtime counts as hanging. Each is tens of times what a sound request needs.
_SECONDS_AT_LEAST = 60
_SECONDS_PER_MB_OF_XML = 60
_SECONDS_PER_GB_OF_WEIGHTS = 120
_TIMES_PYTORCH = 100
_TIMES_CPU = 10  # other devices compile kernels first

_WORKER = Path(__file__).with_name("worker.py")
_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:?")


class RuntimeFailure(Exception):
    """The runtime refused a request, crashed or hung."""


class _Child:
    def __init__(self) -> None:
        self.context = _context()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = os.environ | NO_TELEMETRY
        command = [sys.executable, "-P", str(_WORKER)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, env=environment
        )

    def call(self, seconds: float, method: str, *arguments: Any) -> Any:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        request, timed_out = pickle.dumps((method, arguments)), threading.Event()

        def give_up() -> None:
            timed_out.set()
            self.process.kill()  # which ends the wait for a reply

        watchdog = threading.Timer(min(seconds, threading.TIMEOUT_MAX), give_up)
        try:
            watchdog.start()
            requests.write(request)
            requests.flush()
            succeeded, result = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            crash = self._describe_crash()
            hang = f"it gave no answer in {seconds:.0f} seconds. If it needs longer, raise runtime_timeout."
            raise RuntimeFailure(hang if timed_out.is_set() else crash) from None
        except BaseException:  # after an interrupt, the next reply would be taken for that of another request
            self.close()
            raise
        finally:
            watchdog.cancel()
        if not succeeded:
            raise RuntimeFailure(" ".join(_SOURCE_LOCATION.sub("", result).split()))
        return result

    def _describe_crash(self) -> str:
        code = self.process.wait()
        self.log.seek(0)
        last_line = self.log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        return ": ".join([f"it crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})", *last_line])

    def close(self) -> None:
        if self.context[0] == os.getpid():
            self.process.kill()
            with suppress(OSError), self.log, self.process:
                pass


def _context() -> tuple[int, dict[str, str]]:
    """A child serves only the process that started it, and only while the settings that it inherited hold."""
    return os.getpid(), {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}


_idle: list[_Child] = []


@atexit.register
def _dismiss_idle() -> None:
    while _idle:
        _idle.pop().close()


class Runtime:
    """Calls the methods of `worker.Worker`. A child that survives waits a few seconds for the next check."""

    def __init__(self, timeout: float | None = None) -> None:
        self.timeout = timeout  # for each request; None lets it grow with the job
        self.pytorch_seconds = 0.0  # what the same job took in PyTorch
        self.compiled_for: object = None  # the runner whose model the child has compiled
        self.open_files = ExitStack()
        self._seconds: float = _SECONDS_AT_LEAST
        self._child: _Child | None = None

    def __enter__(self) -> Self:
        return self

    def start(self) -> _Child:
        """Returns at once, so that the child can start up while the caller loads its model."""
        if self._child and self._child.process.returncode is None:
            return self._child
        self.compiled_for = None
        with suppress(IndexError, RuntimeFailure):
            child = _idle.pop()
            if child.context == _context():
                child.call(_SECONDS_AT_LEAST, "release")  # stops its idle timer, or fails if that has run out
                self._child = child
                return child
            child.close()
        self._child = _Child()
        return self._child

    def make_time_for(self, xml: Path, weights: Path, device: str) -> None:
        """Set the time limit of the next requests, so that a large model isn't taken for a hanging one."""
        xml_bytes, weight_bytes = (path.stat().st_size if path.is_file() else 0 for path in (xml, weights))
        seconds = _SECONDS_AT_LEAST + _TIMES_PYTORCH * self.pytorch_seconds
        seconds += _SECONDS_PER_MB_OF_XML * xml_bytes / 1e6 + _SECONDS_PER_GB_OF_WEIGHTS * weight_bytes / 1e9
        self._seconds = seconds if device == "CPU" else seconds * _TIMES_CPU

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self.start().call(self.timeout or self._seconds, method, *arguments)
        except RuntimeFailure:
            self.compiled_for = None
            raise

    def release(self) -> None:
        """Free the model's memory and its files."""
        self.compiled_for = None
        if self._child and self._child.process.returncode is None:
            with suppress(RuntimeFailure):
                self._child.call(self._seconds, "idle")
                _idle.append(self._child)
        self._child = None

    def __exit__(self, *error: object) -> None:
        with self.open_files:
            self.release()
