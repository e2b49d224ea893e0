"""The time that the intervals of a large evaluation take: `python -m benchmarks.intervals`."""

import time

import torch

from ovtorch.tasks.classification import Classification
from ovtorch.tasks.head import Head
from ovtorch.tasks.multi_label import MultiLabel
from ovtorch.train.evaluation.scoring import Evaluation

EXAMPLES, CLASSES = 50_000, 1000


def main() -> None:
    head, actual = Head(0, "y", (None, CLASSES)), torch.arange(EXAMPLES) % CLASSES
    flags = torch.nn.functional.one_hot(actual, CLASSES).float()
    logits = torch.randn(EXAMPLES, CLASSES) + 4 * flags - 2
    for task, target in ((Classification(head=head), actual), (MultiLabel(head=head), flags)):
        records = task.record(logits, target) | {"loss": task.losses(logits, target), "count": task.counts(target)}
        task.score(records)  # imports torchmetrics
        start = time.process_time()
        Evaluation([task], [records], EXAMPLES, 1.0).scores()
        print(f"{task.name}: {time.process_time() - start:.1f} s for {EXAMPLES:,} examples of {CLASSES:,} classes")


if __name__ == "__main__":
    main()
