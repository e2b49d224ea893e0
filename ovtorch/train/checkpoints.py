"""How far a run has come, in memory and on disk."""

import errno
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError

FORMAT = 2  # format 1 lacks `identity`
FILE_NAME = "checkpoint.pt"


@dataclass
class Progress:
    """Stored in checkpoints by field name: a new field needs a default, and none may go."""

    history: list[dict[str, float]] = field(default_factory=list)  # a record for each finished epoch
    baseline: dict[str, float] = field(default_factory=dict)
    batches: int = 0  # those done in the current epoch
    loss_sum: float = 0.0  # over their targets
    rows: int = 0  # the number of those targets
    best_epoch: int | None = None  # 0 is the starting weights
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def write_checkpoint(folder: Path, contents: Mapping[str, Any]) -> None:
    """Whatever happens, the folder holds either the old checkpoint or the new one, whole."""
    with replacing(folder / FILE_NAME) as draft, draft.open("wb") as file:
        try:
            torch.save({"format": FORMAT, **contents}, file)
        except RuntimeError as error:  # torch's writer reports a full disk as this
            raise OSError(errno.ENOSPC, str(error)) from error


def open_checkpoint(folder: Path | None, resume: bool) -> dict[str, Any] | None:
    """The checkpoint to go on from, if any. The folder is then ready for new ones."""
    if folder is None:
        if resume:
            raise IRError("there is nothing to resume from without a checkpoint folder. Give the earlier run's.")
        return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise IRError(f"cannot keep checkpoints in {str(folder)!r}: {error.strerror}. Choose another folder.") from None
    if not (path := folder / FILE_NAME).exists():
        return None
    if not resume:
        raise IRError(f"{str(path)!r} is from an earlier run. Resume that run, or choose another folder.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, LookupError, pickle.UnpicklingError):
        contents = None
    if not isinstance(contents, dict) or not isinstance(contents.get("format"), int):
        raise IRError(f"{str(path)!r} is damaged or no checkpoint of ovtorch. Remove it to start again.")
    if contents["format"] > FORMAT:
        raise IRError(f"{str(path)!r} has the format {contents['format']} of a newer ovtorch. Upgrade to resume it.")
    return contents
