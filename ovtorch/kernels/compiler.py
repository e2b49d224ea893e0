"""Building a C++ file for this CPU, once."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

_FOLDER = Path(__file__).with_name("cpp")
_FLAGS = ("-march=native", "-std=c++17", "-O3", "-fno-math-errno", "-ffp-contract=fast", "-fopenmp", "-fPIC", "-shared")


@dataclass(frozen=True, eq=False)
class Source:
    """A file in the folder `cpp`, with the types of its functions' arguments. They return an int, or nothing."""

    name: str
    flags: tuple[str, ...]
    signatures: dict[str, tuple[type, ...]]
    loss: str  # what users lose without it, as a sentence

    def library(self) -> ctypes.CDLL | None:
        """None where there is no C++ compiler with OpenMP. `CXX` names the compiler."""
        return _library(self, os.environ.get("CXX", "c++"))


@cache
def _library(source: Source, compiler: str) -> ctypes.CDLL | None:
    try:
        program, *flags = shlex.split(compiler)
        library = ctypes.CDLL(str(_built(_FOLDER / source.name, [program, *_FLAGS, *source.flags, *flags])))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        warnings.warn(
            f"ovtorch could not build its C++ kernels with {compiler!r}: {_cause(error)}. {source.loss} Install a C++ "
            "compiler that has OpenMP, such as g++, or name one in the variable CXX.",
            stacklevel=3,
        )
        return None
    for name, signature in source.signatures.items():
        getattr(library, name).argtypes = signature
    return library


def _cause(error: Exception) -> str:
    lines = getattr(error, "stderr", b"").decode(errors="replace").splitlines()
    return next((line for line in lines if "error" in line), str(getattr(error, "strerror", None) or "it failed"))


def _built(source: Path, command: list[str]) -> Path:
    # The compiler's macros tell its version and this CPU's instructions, so machines can share the folder.
    macros = _run([*command, "-dM", "-E", "-x", "c++", os.devnull])
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
    digest = hashlib.sha256(repr((command, sorted(macros.splitlines()), texts)).encode()).hexdigest()
    path = Path(torch.hub.get_dir()).with_name("ovtorch") / f"{source.stem}-{digest[:16]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            _run([*command, str(source), "-o", str(draft)])
            draft.replace(path)
    return path


def _run(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout
