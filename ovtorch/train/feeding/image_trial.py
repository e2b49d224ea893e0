"""Settling an assumed colour order and scaling by trying the few usual ones on the user's own data."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ovtorch.data.image_format import ImageFormat
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import mapped
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.inference import device_of, with_logits
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.objective import Objective

_PIXELS, _FEWEST, _MOST = 3_000_000, 16, 128  # of all the examples that are tried
_BATCH = 16
_STANDARD_ERRORS = 2.5  # a difference beyond so many is no chance
_SETTINGS: dict[tuple[str, ...], Callable[[ImageFormat], object]] = {
    ("color",): lambda image: image.color,
    ("mean", "scale"): lambda image: (sorted(image.mean), sorted(image.scale)),  # in either order of the channels
}


class _Trial(NamedTuple):
    image: ImageFormat
    losses: Tensor  # of each example
    by_chance: Tensor  # the same against another example's target

    @property
    def is_informed(self) -> bool:
        """Fed nonsense, a model gives the same vague answer to everything, which may well have the lowest loss."""
        return _is_lower(self.losses, self.by_chance)


def settle_image_format(model: IRModule, examples: Examples) -> ImageFormat | None:
    """The examples' format, with each assumed setting that they settle changed or confirmed, and marked as measured.

    Only a model that already knows something about the targets can tell, so one that needs a new head can't.
    """
    image = examples.image
    if not (image and image.size and image.candidates()) or any(task.new_outputs for task in examples.tasks):
        return image
    count = min(max(_PIXELS // math.prod(image.size), _FEWEST), _MOST)
    examples = examples.subset(np.random.default_rng(0).permutation(len(examples))[:count])
    with with_logits(model, len(examples), examples.tasks) as network:
        assumed, *others = trials = [_try(network, examples, each) for each in (image, *image.candidates())]
    better = [trial for trial in others if trial.is_informed and _is_lower(trial.losses, assumed.losses)]
    best = min(better, key=lambda trial: float(trial.losses.mean()), default=assumed)
    ties = [trial for trial in better if not _is_lower(best.losses, trial.losses)]
    best = next((trial for trial in ties if trial.image.color == image.color), best)  # grey images can't tell colours
    if not best.is_informed:
        return image
    sources = dict(image.sources)
    for names, value in _SETTINGS.items():
        rivals = [trial for trial in trials if value(trial.image) != value(best.image)]
        if rivals and all(_is_lower(best.losses, rival.losses) for rival in rivals):
            sources |= dict.fromkeys(names, "measured")
    return replace(best.image, sources=sources)


def _try(network: Network, examples: Examples, image: ImageFormat) -> _Trial:
    objective, losses = Objective(network), []
    with dry_run(network.model):
        for item in as_loader(replace(examples, image=image), _BATCH, shuffle=False):
            batch = Batch.of(item, network.model).to(device_of(network.model))
            terms = zip(network.tasks, network(batch).logits, objective.targets(batch.target), strict=True)
            pairs = [
                torch.stack([task.losses(y, target), task.losses(y, mapped(_rolled, target))])
                for task, y, target in terms
            ]
            losses.append(torch.stack(pairs).sum(0).cpu())
    return _Trial(image, *torch.cat(losses, 1).double().nan_to_num(1e30, 1e30))


def _rolled(values: Tensor) -> Tensor:
    return values.roll(1, 0)


def _is_lower(ours: Tensor, theirs: Tensor) -> bool:
    """By a paired test on logarithms, since a wrong format gives a few examples enormous losses."""
    floor = ours.mean() / 100 + 1e-12
    gains = (theirs.clamp_min(0) + floor).log() - (ours.clamp_min(0) + floor).log()
    return len(gains) > 3 and bool(gains.mean() > _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)))
