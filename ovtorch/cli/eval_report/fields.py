"""The fields of `ovtorch eval --json`."""

from typing import Any

from ovtorch.train.evaluation.assessment import Assessment, Entrant


def json_fields(found: Assessment) -> dict[str, Any]:
    assert found.ours.scores is not None
    against = None
    if found.theirs:
        gaps = {name: gap._asdict() for name, gap in found.differences.items()}
        against = _of_file(found.theirs) | {
            "not_scored": found.theirs.problem,
            "not_timed": found.not_timed,
            "differences": gaps,
        }
    return {
        "task": found.ours.scores.task,
        "examples": found.ours.scores.examples,
        "split": found.split,
        "runtime": found.job.runtime,
        **_of_file(found.ours),
        "against": against,
    }


def _of_file(entrant: Entrant) -> dict[str, Any]:
    scores, image = entrant.scores, entrant.data and entrant.data.image
    return {
        "file": str(entrant.path),
        "metrics": scores and dict(scores),
        "intervals": scores and scores.intervals,
        "by_class": scores and scores.by_class,
        "too_long": entrant.data.too_long if entrant.data else [],
        "image": image and image.describe(),
        "better_image": entrant.better_image or None,
        "size_bytes": entrant.size,
        "latency_ms": entrant.seconds and entrant.seconds * 1000,
    }
