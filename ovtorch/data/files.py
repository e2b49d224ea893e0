"""A model's inputs from .npy, .npz and image files."""

import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.normalization import video_format_of
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, gist
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.module import IRModule

# RuntimeError is zipfile's for a password or an unknown compression. The last three come from a damaged .npy header.
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    BadZipFile,
    zlib.error,
    RuntimeError,
    TokenError,
    SyntaxError,
    OverflowError,
)


def read_inputs(model: IRModule, sources: Sequence[str], **image_settings: Any) -> list[Any]:
    """One value for each input, from paths in file order, `name=path` pairs, and .npz files that hold names."""
    specs = {name: spec for spec in model.inputs for name in (*spec.names, spec.name)}
    values: dict[str, Any] = {}
    for source in sources:
        name = next((name for name in specs if source.startswith(f"{name}=")), None)
        path = Path(source if name is None else source[len(name) + 1 :])
        found: Mapping[str, Any] = read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else {"": path}
        if {"x", "y"} <= found.keys() and "y" not in specs and len(model.inputs) == 1:  # training data
            found = {"": found["x"]}
        for key, value in found.items():
            unnamed = not key or len(found) == 1 or key.removeprefix("arr_").isdigit()
            spec = specs.get(name or key) or (_next_input(model, values, source) if unnamed else None)
            if spec is None or spec.name in values:
                problem = "names no input of the model" if spec is None else "is given twice"
                raise IRError(
                    f"{name or key!r} in {source!r} {problem}. The inputs: {', '.join(map(str, model.inputs))}."
                )
            values[spec.name] = _image(model, spec, value, image_settings) if isinstance(value, Path) else value
    return in_file_order(model.inputs, (), values)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz by name, or that of an .npy under the empty name."""
    try:
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
            if not is_archive:
                return {"": _read_array(file, path.stat().st_size)}
            with ZipFile(file) as archive:
                return {
                    member.filename.removesuffix(".npy"): _read_array(archive.open(member), member.file_size)
                    for member in archive.infolist()
                }
    except MemoryError as error:
        raise IRError(f"{str(path)!r} doesn't fit in memory: {gist(error)}. Split it, or pass a part of it.") from None
    except _UNREADABLE as error:
        raise IRError(
            f"cannot read {str(path)!r}: {gist(error)}. Pass arrays of numbers saved by numpy.save or savez."
        ) from None


def _read_array(file: IO[bytes], size: int) -> np.ndarray:
    """NumPy allocates what the header declares before it reads, so that is first compared with the file's size."""
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    declared, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if declared > present and not dtype.hasobject:
        raise ValueError(f"it is cut short or damaged, as an array declares {declared:,} bytes and has {present:,}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _next_input(model: IRModule, values: Mapping[str, Any], source: str) -> TensorSpec:
    if spec := next((spec for spec in model.inputs if spec.name not in values), None):
        return spec
    raise IRError(f"no input is left for {source!r}. The inputs: {', '.join(map(str, model.inputs))}.")


def _image(model: IRModule, spec: TensorSpec, path: Path, settings: Mapping[str, Any]) -> Any:
    if video := video_format_of(model, spec):
        raise IRError(f"the input {spec} takes {video} video frames, not images. Pass the frames in an .npy file.")
    if (image_format := ImageFormat.of(model, spec, **settings)) is None:
        raise IRError(f"the input {spec} takes no images, so {str(path)!r} doesn't fit it. Pass an .npy or .npz file.")
    return image_format.read(path)[None].to(spec.dtype)
