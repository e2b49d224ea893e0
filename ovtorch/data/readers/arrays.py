"""An .npz file of inputs and targets."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ovtorch.data.files import read_arrays
from ovtorch.data.readers.files import some, words
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.parts import Parts, read_parts, remarking
from ovtorch.data.readers.splits import parse_split
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError, located

_INPUT_KEYS = ("x", "images", "image", "inputs", "input", "data")
_TARGET_KEYS = ("y", "labels", "label", "targets", "target", "masks", "mask")


def read_archive(path: Path, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Parts:
    """Keys such as `x_train` and `val_y` tell the parts apart."""
    arrays = read_arrays(path)
    own_names = {name for spec in (*inputs, *outputs) for name in (spec.name, *spec.names)}
    keys: dict[str, list[str]] = {}
    for key in arrays:
        keys.setdefault((key not in own_names and parse_split(key)[0]) or "all", []).append(key)
    used: set[str] = set()

    def read(keys: list[str]) -> Listing:
        input_keys, target_keys = _choose(keys, inputs, outputs)
        used.update(input_keys, target_keys.values())
        _check({key: arrays[key] for key in (*input_keys, *target_keys.values())})
        columns = tuple(_column(name, arrays[key], path) for name, key in target_keys.items())
        found = f"the arrays {some(input_keys)} with the targets {some(list(target_keys.values()))}"
        return Listing(tuple(arrays[key] for key in input_keys), columns, found)

    if len(keys) > 1 and (plain := keys.pop("all", None)):
        keys.setdefault("train", plain)
    with located(repr(str(path))):
        parts = read_parts({split: partial(read, own) for split, own in (keys or {"all": []}).items()})
    unused = [key for key in arrays if key not in used]
    return remarking(parts, f"arrays that are not used: {some(unused)}") if unused else parts


def _choose(
    keys: list[str], inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> tuple[list[str], dict[str, str]]:
    """The key for each input, and those of the targets by the name of their output."""
    free = list(keys)

    def take(*names: str) -> str | None:
        for name in names:
            alike = [key for key in free if key == name] or [key for key in free if parse_split(key)[1] == words(name)]
            if len(alike) > 1:
                raise IRError(f"{some(alike)} could each be {name!r}. Keep one of them.")
            if alike:
                free.remove(alike[0])
                return alike[0]
        return None

    usual = _INPUT_KEYS if len(inputs) == 1 else ()
    found = [take(spec.name, *spec.names, *usual, f"arr_{index}") for index, spec in enumerate(inputs)]
    targets = {spec.name: key for spec in outputs if (key := take(spec.name, *spec.names))}
    if not targets and (key := take(*_TARGET_KEYS, f"arr_{len(inputs)}")):
        targets = {"": key}
    if None in found or not targets:
        wanted = "'x'" if usual else ", ".join(repr(spec.name) for spec in inputs)
        error = IRError if targets else NoTargetsError
        raise error(f"it holds the arrays {keys}. Save the inputs as {wanted} and the targets as 'y'.")
    return [key for key in found if key], targets


def _check(arrays: dict[str, np.ndarray]) -> None:
    lengths = {key: len(array) if array.ndim and array.size else 0 for key, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise IRError(f"its arrays have {lengths} rows. Give each one row for every example.")
    for key, array in arrays.items():
        if array.dtype.kind not in "biufUS":
            raise IRError(f"{key!r} holds values of the type {array.dtype}. Save real numbers or strings.")
        if array.dtype.kind == "f" and not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
            raise IRError(f"row {finite.argmin()} of {key!r} holds NaN or infinity. Fill it in or remove it.")


def _column(name: str, array: np.ndarray, path: Path) -> Column:
    if array.dtype.kind not in "US":
        return Column(name, "array", array, str(path))
    if array.size != len(array):
        raise IRError(f"its targets are strings of shape {list(array.shape)}. Give each example one.")
    try:
        texts = np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
    except UnicodeDecodeError:
        raise IRError("its targets are bytes that are not UTF-8. Save them as strings.") from None
    return Column(name, "names", texts.reshape(-1).tolist(), str(path))
