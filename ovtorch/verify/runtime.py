"""The OpenVINO runtime at arm's length: in a child process, so that its crash is only a finding."""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

EXACT = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
    "LP_TRANSFORMS_MODE": "NO",
}
"""The settings under which the runtime computes what the file says."""

_WORKER = Path(__file__).with_name("worker.py")
_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:?")


class RuntimeFailure(Exception):
    """The runtime refused a request or died of it."""


class _Child:
    def __init__(self) -> None:
        self.context = _context()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {**os.environ, "OPENVINO_TELEMETRY_OPTOUT": "1"}
        command = [sys.executable, "-P", str(_WORKER)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, env=environment
        )

    def call(self, method: str, *arguments: Any) -> Any:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        request = pickle.dumps((method, arguments))
        try:
            requests.write(request)
            requests.flush()
            succeeded, result = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise RuntimeFailure(self._obituary()) from None
        except BaseException:  # an interrupt leaves the conversation out of step
            self.close()
            raise
        if not succeeded:
            raise RuntimeFailure(" ".join(_SOURCE_LOCATION.sub("", result).split()))
        return result

    def _obituary(self) -> str:
        code = self.process.wait()
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        return ": ".join([f"it crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})", *last_words])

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

    def __init__(self) -> None:
        self.holding: object = None  # what the child has compiled
        self._child: _Child | None = None

    def __enter__(self) -> Self:
        return self

    def start(self) -> _Child:
        """Returns at once, so that the child can start up while the caller loads its model."""
        if self._child and self._child.process.returncode is None:
            return self._child
        self.holding = None
        with suppress(IndexError, RuntimeFailure):
            child = _idle.pop()
            if child.context == _context():
                child.call("release")  # fails if it has retired
                self._child = child
                return child
            child.close()
        self._child = _Child()
        return self._child

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self.start().call(method, *arguments)
        except RuntimeFailure:
            self.holding = None
            raise

    def release(self) -> None:
        """Free the model's memory and its files."""
        self.holding = None
        if self._child and self._child.process.returncode is None:
            with suppress(RuntimeFailure):
                self._child.call("release")
                _idle.append(self._child)
        self._child = None

    def __exit__(self, *error: object) -> None:
        self.release()
