"""A model's outputs as arrays, files and short descriptions."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import torch

from ovtorch.graph.model_info import labels_in
from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError
from ovtorch.nn.dry_run import as_list
from ovtorch.nn.module import IRModule

_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)
_ZIP_NAME_BYTES = 65_535


def as_array(value: Any) -> np.ndarray:
    """Float types that NumPy lacks become float32."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value).astype(str)
    widened = value.is_floating_point() and value.dtype not in _NUMPY_FLOATS
    return (value.float() if widened else value).numpy(force=True)


def as_arrays(model: IRModule, outputs: Any) -> dict[str, np.ndarray]:
    """What the model returned, as arrays by output name."""
    return {spec.name: as_array(value) for spec, value in zip(model.outputs, as_list(outputs), strict=True)}


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Like `numpy.savez`, which can't take every name (`file`, say) as a keyword."""
    if path.suffix.lower() != ".npz":
        raise IRError(f"cannot write the outputs to {str(path)!r}: give a path that ends in .npz.")
    if long := [name for name in arrays if len(f"{name}.npy".encode()) > _ZIP_NAME_BYTES]:
        raise IRError(f"the name of the output {long[0][:40]!r}... is too long for an .npz. Shorten it in the .xml.")
    with replacing(path) as draft, ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def class_labels(model: IRModule, count: int | None) -> list[str]:
    """The file's names for its classes, if there are `count` of them."""
    labels = labels_in(model.metadata)
    return labels if len(labels) == count else []


def describe(model: IRModule, name: str, array: np.ndarray) -> dict[str, Any]:
    """Numbers that JSON can't hold are None."""

    def number(value: Any) -> Any:
        return value if not isinstance(value, float) else float(f"{value:.6g}") if math.isfinite(value) else None

    numeric = array.size > 0 and array.dtype.kind != "U"
    labels = class_labels(model, array.size) if numeric else []
    return {
        "name": name,
        "dtype": str(array.dtype),
        "shape": list(array.shape),
        "min": number(array.min().item()) if numeric else None,
        "max": number(array.max().item()) if numeric else None,
        "argmax": int(array.argmax()) if numeric else None,
        "label": labels[array.argmax()] if labels else None,
        "first": [number(value) for value in array.reshape(-1)[:10].tolist()],
    }
