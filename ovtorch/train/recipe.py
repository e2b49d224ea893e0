"""How a run trains: the options of `finetune`, which describes each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.train.feeding.objective import Loss


@dataclass(frozen=True, kw_only=True)
class Recipe:
    loss: Loss | None
    metric: Callable[[Any, Any], Any] | None
    task: str | None
    augment: bool | None
    collate_fn: Callable[[list[Any]], Any] | None
    epochs: int | None
    lr: float | None
    batch_size: int | None
    weight_decay: float
    max_grad_norm: float | None
    gradient_accumulation_steps: int
    mixed_precision: str | None
    freeze: Sequence[str]
    batchnorm: bool | None
    patience: int | None
    seed: int
    checkpoint_dir: Path | None
    resume: bool
    num_workers: int
    lora: int | None = None
    shares_frozen: bool = False  # the copy may share them with the model, since no user holds that
    smooths_labels: bool | None = None  # None does so where the run passes over its data many times
    picks_epoch: bool = True  # if not, only the last epoch competes with the starting weights

    def __post_init__(self) -> None:
        if self.metric is not None and not callable(self.metric):
            raise IRError(f"metric= takes a function of the outputs and the target, not {self.metric!r}.")
        if self.loss is not None and not callable(self.loss):
            raise IRError(
                f"loss= takes a function of the outputs and the target, such as nn.L1Loss(), not {self.loss!r}."
            )
        if self.lora is True:
            raise IRError("lora= takes the rank of the adapters, such as 8.")
        self._require_at_least(1, Integral, "epochs", "batch_size", "patience", "gradient_accumulation_steps")
        self._require_at_least(0, Integral, "seed", "num_workers", "lora")
        self._require_at_least(0, Real, "lr", "weight_decay", "max_grad_norm")
        if self.mixed_precision not in (None, "no", "bf16", "fp16"):
            raise IRError(f"the mixed precision must be 'no', 'bf16' or 'fp16', not {self.mixed_precision!r}.")

    def _require_at_least(self, least: int, kind: Any, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, kind) and least <= value < math.inf
            ):
                number = "a whole number" if kind is Integral else "a number"
                raise IRError(f"{name} must be {number} from {least} up, not {value!r}.")
