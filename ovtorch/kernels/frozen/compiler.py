"""Building `native.cpp` for this CPU, once."""

import ctypes
import hashlib
import logging
import os
import shlex
import subprocess
import tempfile
from ctypes import c_float, c_int, c_int64, c_void_p
from functools import cache
from pathlib import Path

import torch

_SOURCE = Path(__file__).with_name("native.cpp")
_FLAGS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fopenmp", "-fPIC", "-shared")
_LAYER = (c_void_p, c_void_p, c_void_p, c_void_p, c_int)
_SIGNATURES = {
    **dict.fromkeys(("dense", "depthwise", "max_pool", "pointwise"), _LAYER),
    "rms_norm": (c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_float, c_int),
    "suppress": (c_void_p, c_void_p, c_void_p, c_int64, c_float),
    "encode": (c_void_p, c_void_p, c_int64, c_float, c_float, c_int),
}


def native_library() -> ctypes.CDLL | None:
    """The kernels, or None where there is no C++ compiler with OpenMP. `CXX` names the compiler."""
    return _library(os.environ.get("CXX", "c++"))


@cache
def _library(compiler: str) -> ctypes.CDLL | None:
    try:
        program, *flags = shlex.split(compiler)
        library = ctypes.CDLL(str(_built([program, "-march=native", *_FLAGS, *flags])))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        logging.getLogger("ovtorch").info("Using torch's kernels only: %s", getattr(error, "stderr", error))
        return None
    for name, signature in _SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes, function.restype = signature, None
    return library


def _built(command: list[str]) -> Path:
    # The compiler's macros tell its version and this CPU's instructions, so machines can share the folder.
    macros = _run([*command, "-dM", "-E", "-x", "c++", os.devnull])
    digest = hashlib.sha256(repr((command, sorted(macros.splitlines()), _SOURCE.read_bytes())).encode()).hexdigest()
    path = Path(torch.hub.get_dir()).with_name("ovtorch") / f"native-{digest[:16]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            _run([*command, str(_SOURCE), "-o", str(draft)])
            draft.replace(path)
    return path


def _run(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout
