"""The C++ compiler. Where there is one, a kernel that doesn't build fails its tests."""

import os
import platform
import shlex
import shutil

import pytest

COMPILER = os.environ.get("CXX", "c++")
HAS_COMPILER = shutil.which(shlex.split(COMPILER)[0]) is not None

needs_compiler = pytest.mark.skipif(not HAS_COMPILER, reason="there is no C++ compiler")


def for_this_cpu_and(*flags):
    """Values for `CXX`. The flags take instructions of x86 away, as older CPUs lack them."""
    flags = flags if platform.machine() == "x86_64" else ()
    older = (pytest.param(f"{COMPILER} {flag}", marks=pytest.mark.slow, id=flag) for flag in flags)
    return [pytest.param(COMPILER, id="native"), *older]
