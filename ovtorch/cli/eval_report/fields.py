"""The fields of `ovtorch eval --json`."""

import math
from collections.abc import Mapping
from typing import Any

from torch.utils import _pytree as pytree

from ovtorch.train.assessment import Assessment, Entrant


def json_fields(found: Assessment) -> dict[str, Any]:
    assert found.ours.scores is not None
    against = None
    if found.theirs:
        gaps = {name: gap._asdict() for name, gap in found.differences.items()}
        against = _of_file(found.theirs) | {"not_scored": found.theirs.problem, "differences": gaps}
    fields = {
        "task": found.ours.scores.task,
        "examples": found.ours.scores.examples,
        "split": found.split,
        "runtime": found.job.runtime,
        **_of_file(found.ours),
        "against": against,
    }
    return pytree.tree_map_only(float, lambda number: number if math.isfinite(number) else None, fields)


def _of_file(entrant: Entrant) -> dict[str, Any]:
    scores, image = entrant.scores, entrant.data and entrant.data.image
    better: Mapping[str, Any] | None = entrant.better_image or None
    return {
        "file": str(entrant.xml),
        "metrics": scores and dict(scores),
        "intervals": scores and scores.intervals,
        "by_class": scores and scores.by_class,
        "image": image and image.describe(),
        "better_image": better,
        "size_bytes": entrant.size,
        "latency_ms": entrant.seconds and entrant.seconds * 1000,
    }
