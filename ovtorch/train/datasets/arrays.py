"""An .npz file of inputs and targets."""

from pathlib import Path

import numpy as np

from ovtorch.data.files import read_arrays
from ovtorch.ir.errors import IRError, located
from ovtorch.nn.module import IRModule
from ovtorch.train.batches import TARGET_KEYS
from ovtorch.train.datasets.listing import Listing

TRAINING = ("train", "training")
VALIDATION = ("val", "valid", "validation", "test")


def read_archive(path: Path, model: IRModule) -> tuple[Listing, Listing | None]:
    """The training part and any validation part. Keys such as `x_train` and `val_y` tell them apart."""
    arrays = read_arrays(path)

    def part(names: tuple[str, ...]) -> dict[str, np.ndarray]:
        for name in names:
            found = {key.removeprefix(f"{name}_").removesuffix(f"_{name}"): array for key, array in arrays.items()}
            if found := {key: array for key, array in found.items() if key not in arrays}:
                return found
        return {}

    with located(repr(str(path))):
        validation = part(VALIDATION)
        training = part(TRAINING) or {key: array for key, array in arrays.items() if key in (validation or arrays)}
        return _listing(training or arrays, model), _listing(validation, model) if validation else None


def _listing(arrays: dict[str, np.ndarray], model: IRModule) -> Listing:
    aliases = {key.casefold(): key for key in arrays} | {key: key for key in arrays}

    def first(*names: str) -> str | None:
        return next((aliases[name] for name in names if name in aliases), None)

    usual = ("x", "images", "inputs", "data") if len(model.inputs) == 1 else ()
    inputs = [first(spec.name, *spec.names, *usual, f"arr_{index}") for index, spec in enumerate(model.inputs)]
    targets = {spec.name: key for spec in model.outputs if (key := first(spec.name, *spec.names)) and key not in inputs}
    if targets and len(model.outputs) == 1:
        targets = {"": targets[model.outputs[0].name]}
    if not targets and (key := first(*TARGET_KEYS, "masks", f"arr_{len(inputs)}")):
        targets = {"": key}
    if None in inputs or not targets:
        wanted = "'x'" if usual else ", ".join(repr(spec.name) for spec in model.inputs)
        raise IRError(f"it holds the arrays {list(arrays)}. Save the inputs as {wanted} and the targets as 'y'.")
    used = {str(key): arrays[str(key)] for key in (*inputs, *targets.values())}
    lengths = {key: len(array) if array.ndim else 0 for key, array in used.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise IRError(f"its arrays have {lengths} rows. Give each one row for every example.")
    for key, array in used.items():
        if array.dtype.kind == "f" and not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
            raise IRError(f"row {finite.argmin()} of {key!r} holds NaN or infinity. Fill it in or remove it.")
    values = [used[str(key)] for key in inputs]
    target = used[targets[""]] if "" in targets else None
    if target is None or target.ndim > 2 or (target.ndim == 2 and len(model.outputs[0].shape or ()) == 3):
        return Listing("arrays", values, {name: used[key] for name, key in targets.items()})
    if target.dtype.kind in "US":
        return Listing("classes", values, target.astype(str).reshape(-1).tolist())
    return Listing("numbers", values, target.reshape(len(target), -1).astype(np.float64))
