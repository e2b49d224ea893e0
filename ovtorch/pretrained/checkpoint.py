"""`export --format transformers`: a folder's IRs as a checkpoint that transformers opens without ovtorch."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.utils import logging

from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import models_in
from ovtorch.ir.weights import fingerprint
from ovtorch.pretrained.base import IRPreTrainedModel
from ovtorch.pretrained.folder import CONFIG, GENERATION_CONFIG, WEIGHTS, read_json
from ovtorch.pretrained.layout import name_of
from ovtorch.pretrained.loading import from_pretrained
from ovtorch.pretrained.restoring import restore, stock_class
from ovtorch.verify.metrics import Difference, Tolerance, compare

RECORD = "ovtorch_export.json"
_OUTPUTS = ("logits", "start_logits", "end_logits", "last_hidden_state", "pooler_output")
_NOT_COPIED = (CONFIG, RECORD, "openvino_*", "*.index.json")
_ONE_FILE = 2**60


@dataclass(frozen=True)
class Checkpoint:
    """What was written: the weights that `Restored` lists, and each output against the IR's."""

    architecture: str
    restored: list[str]
    dropped: list[str]
    left_out: list[str]
    outputs: dict[str, Difference]

    @property
    def ok(self) -> bool:
        return all(difference.ok for difference in self.outputs.values())


def export_checkpoint(source: PathLike, folder: Path, tolerance: Tolerance) -> Checkpoint:
    """Write `folder`, open it again with transformers' own class, and compare that with the IR in floats."""
    _require_place(folder)
    model = from_pretrained(source, quantized="float")
    companions = model.folder.companions().items()
    copies = {name: file for name, file in companions if not any(fnmatch(name, each) for each in _NOT_COPIED)}
    _require_place(folder, *copies)
    files = dict.fromkeys([*copies, GENERATION_CONFIG, WEIGHTS, RECORD])
    with _quietly():
        result = restore(model, example := _example(model))
    with _quietly(), replacing(folder / CONFIG, *files) as draft:
        result.model.save_pretrained(draft.parent, max_shard_size=_ONE_FILE)
        for name, file in copies.items():
            shutil.copyfile(file, draft.parent / name)
        lists = {"restored": result.restored, "dropped": result.dropped, "left_out": result.left_out}
        (draft.parent / RECORD).write_text(json.dumps({"weights": _fingerprint(draft.parent), **lists}, indent=2))
        del result
        outputs = _compare(model, stock_class(model).from_pretrained(draft.parent), example, tolerance)
    return Checkpoint(type(model).__name__, **lists, outputs=outputs)


def _fingerprint(folder: Path) -> str:
    with (folder / WEIGHTS).open("rb") as file:
        return fingerprint(file)


def _require_place(folder: Path, *copies: str) -> None:
    """An earlier export is replaced, unless its weights have changed since."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise IRError(f"cannot export to {str(folder)!r}: that is a file. Give a folder.")
    if (folder / WEIGHTS).is_file() and (read_json(folder / RECORD) or {}).get("weights") == _fingerprint(folder):
        return
    taken = [name for name in (CONFIG, GENERATION_CONFIG, WEIGHTS, *copies) if os.path.lexists(folder / name)]
    if taken := taken + [file.name for file in (models_in(folder) if folder.is_dir() else ())]:
        raise IRError(
            f"cannot export to {str(folder)!r}: it holds {taken[0]!r}, which is not from an earlier export. Choose a "
            "new folder."
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would report as random the weights that are about to be restored."""
    level, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if shows_bars:
            logging.enable_progress_bar()


@torch.no_grad()
def _compare(
    model: IRPreTrainedModel, stock: Any, inputs: dict[str, Tensor], tolerance: Tolerance
) -> dict[str, Difference]:
    ours, theirs = model(**inputs), stock(**inputs)
    return {name: compare(theirs[name], ours[name], tolerance) for name in _OUTPUTS if name in ours}


def _example(model: IRPreTrainedModel) -> dict[str, Tensor]:
    config, generator = model.config, torch.Generator().manual_seed(0)
    specs = {
        name_of(spec): spec for spec in model.networks["encoder" if "encoder" in model.networks else "model"].inputs
    }

    def tokens() -> Tensor:
        ids = torch.randint(model.get_input_embeddings().get_parameter("weight").size(0), (1, 16), generator=generator)
        if isinstance(end := getattr(config, "eos_token_id", None), int) and "classification" in model.kind:
            ids[:, -1] = end  # where BART reads the class
        return ids

    name = model.main_input_name
    if name == "input_ids":
        inputs = {name: tokens()}
        if "token_type_ids" in specs and getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = torch.arange(16)[None] // 8
    else:
        side = getattr(config, "image_size", None) or 224
        usual = [1, getattr(config, "num_channels", 3), *([side] * 2 if isinstance(side, int) else side)]
        usual = usual if name == "pixel_values" else [1, 16_000, 16_000]
        shape = [size or default for size, default in zip(specs[name].shape or (), usual, strict=False)]
        inputs = {name: torch.randn(shape, generator=generator)}
    return inputs | {"decoder_input_ids": tokens()} if "encoder" in model.networks else inputs
