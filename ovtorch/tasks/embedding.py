"""A vector for each example, which lies close to those of the same identity, as in re-identification."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import BatchSampler, Sampler

from ovtorch.data.augment import Augmentation
from ovtorch.data.image_format import ImageFormat, Placement
from ovtorch.data.readers.listing import Column
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import Prediction, Records, Request, Task, TensorTargets, Values, per_example
from ovtorch.tasks.charts import Chart, Plot
from ovtorch.tasks.head import Head

_TEMPERATURE = 0.1
_TOGETHER = 4  # examples of one identity in a batch
_MOST_SIMILARITIES = 2**22  # in memory at once
_FEWEST_UNASKED = 5  # fewer folders are more likely classes, such as with and without a mask
_RANKS = 20  # on the chart
_TELLING_NAME = re.compile(r"re-?ident|(?<![a-z])re-?id(?![a-z])|face-?(recognition|net)|(arc|sphere|cos)face")


@dataclass(frozen=True, kw_only=True)
class Embedding(Task):
    """The output stays as it is, so the tuned model also tells apart identities that it has never seen."""

    identities: tuple[str, ...] = ()  # not `labels`, which the saved file would keep

    name = "embedding"
    wants = "a folder for each identity, or a table or array with an identity for each example"
    loss_name = "supervised contrastive loss"
    metric = "rank1"
    breakdown = "identity"
    proportions = ("rank1", "rank5")
    augmentation = Augmentation(shift=0.08, zoom=0.1, degrees=5)
    told_by_tensors = False

    @classmethod
    def from_model(cls, head: Head, image: ImageFormat | None, *, asked: bool) -> Self | None:
        is_vector = head.size == head.width != 1 and not head.ending
        return cls(head=head) if is_vector and (asked or _made_for_it(head)) else None

    @classmethod
    def from_columns(cls, request: Request) -> Self | None:
        head, (column, *others) = request.head, request.columns
        is_wanted = not request.new_head and cls.from_model(head, request.image, asked=request.asked)
        if others or not is_wanted or not _holds_identities(column):
            return None
        identities = tuple(dict.fromkeys(name for part in request.parts for name in part[0].names()))
        examples = sum(len(part[0].values) for part in request.parts)
        is_plausible = len(identities) >= _FEWEST_UNASKED and (
            column.kind == "names" or 2 * len(identities) <= examples
        )
        if request.training and not (request.asked or is_plausible):
            return None
        found = f"{len(identities)} identities; the output stays as it is"
        found += " (--task classification trains a head for fixed classes)" if request.training else ""
        return cls(head=head, identities=identities, found=found)

    @classmethod
    def from_tensors(cls, head: Head, targets: TensorTargets) -> Self | None:
        target = targets.first
        are_identities = target[0].numel() == 1 and bool((target == target.long()).all())
        return cls.from_model(head, None, asked=True) if are_identities else None

    def read(self, columns: Sequence[Column]) -> Values:
        names, places = columns[0].names(), {name: index for index, name in enumerate(self.identities)}
        if not 2 <= len(set(names)) < len(names):
            raise IRError(
                f"a part of the data has {len(names)} examples of {len(set(names))} identities, so there is nothing to "
                "match. Each part needs at least two identities, and two examples of one of them."
            )
        return [places[name] for name in names]

    def hold_out(self, values: Sequence[Any], share: float, generator: np.random.Generator) -> list[int]:
        """Whole identities, as the model will meet new ones. Of fewer than four, some examples of each."""
        groups = [group for group in _grouped(values, generator.permutation(len(values)).tolist()) if group[1:]]
        if len(groups) < 4:
            parts = [group[: max(round(share * len(group)), 2)] for group in groups if group[3:]]
        else:
            chosen = generator.permutation(len(groups))[: max(round(share * len(groups)), 2)]
            parts = [groups[index] for index in chosen]
        return [index for part in parts for index in part] if parts[1:] else []

    def batch_sampler(self, values: Sequence[Any], batch_size: int) -> Iterable[list[int]]:
        if batch_size < 4:
            raise IRError(f"a batch of {batch_size} can't hold two identities twice. Use a batch size from 4 up.")
        return BatchSampler(_InRuns(values, min(_TOGETHER, batch_size // 2)), batch_size, drop_last=False)

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        """Equation 2 of Khosla et al., Supervised Contrastive Learning (2020). An example without a match costs 0."""
        vectors, identities = F.normalize(per_example(logits)), target.flatten()
        itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
        matches = (identities[:, None] == identities) & ~itself
        scores = (vectors @ vectors.T / _TEMPERATURE).masked_fill(itself, -1e4)  # -inf would give a lone example NaN
        return -(scores.log_softmax(1) * matches).sum(1) / matches.sum(1).clamp_min(1)

    def record(self, logits: Tensor, target: Tensor) -> Records:
        return {"vector": F.normalize(per_example(logits)), "identity": target.flatten().long()}

    def conclude(self, records: Records) -> Records:
        """Each example is looked up among all others. Its `rank` is the place of its first match, or 0 without any."""
        vectors, identities = records["vector"], records["identity"]
        ranks = torch.zeros_like(identities)
        for rows in torch.arange(len(vectors)).split(max(_MOST_SIMILARITIES // len(vectors), 1)):
            cosines, is_other = vectors[rows] @ vectors.T, identities[rows, None] != identities
            cosines[torch.arange(len(rows)), rows] = -torch.inf
            nearest_match = cosines.masked_fill(is_other, -torch.inf).amax(1, keepdim=True)
            ahead = is_other & ~(cosines < nearest_match)  # a tie is a miss, or equal vectors would be perfect
            ranks[rows] = (ahead.sum(1) + 1) * (nearest_match[:, 0] != -torch.inf)
        kept = {name: values for name, values in records.items() if name != "vector"}
        return kept | {"rank": ranks, "count": (ranks > 0).long()}

    def score(self, records: Records) -> dict[str, float]:
        return {"rank1": _found_within(1, records["rank"]), "rank5": _found_within(5, records["rank"])}

    def by_class(self, records: Records) -> list[dict[str, Any]]:
        identities = records["identity"][records["rank"] > 0].tolist()
        hits = Counter(records["identity"][records["rank"] == 1].tolist())
        return [
            {"label": self.label(identity), "examples": count, "rank1": hits[identity] / count}
            for identity, count in sorted(Counter(identities).items())
        ]

    def charts(self, records: Records) -> list[Chart]:
        places = range(1, min(_RANKS, len(records["rank"])) + 1)
        series = {"found": (torch.tensor(places), torch.tensor([_found_within(n, records["rank"]) for n in places]))}
        return [Plot("How often a match is among the nearest examples", "nearest examples", "share", series)]

    def decode(self, logits: Tensor, placement: Placement | None) -> Prediction:
        return {"values": logits.flatten().tolist()}

    def truth(self, target: Tensor, placement: Placement | None) -> Prediction:
        return {"label": self.label(int(target))}

    def caption(self, prediction: Prediction) -> str:
        return prediction.get("label") or super().caption(prediction)

    def label(self, index: int) -> str:
        return self.identities[index] if self.identities else str(index)


class _InRuns(Sampler[int]):
    """Every example once, in shuffled runs of one identity, so that it meets matches in its batch."""

    def __init__(self, identities: Sequence[Any], length: int) -> None:
        self.identities, self.length = identities, length

    def __len__(self) -> int:
        return len(self.identities)

    def __iter__(self) -> Iterator[int]:
        groups = _grouped(self.identities, torch.randperm(len(self)).tolist())
        runs = [run for group in groups for run in np.array_split(group, max(len(group) // self.length, 1))]
        return iter([int(index) for place in torch.randperm(len(runs)).tolist() for index in runs[place]])


def _grouped(identities: Sequence[Any], order: Iterable[int]) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    for index in order:
        groups.setdefault(int(np.asarray(identities[index]).item()), []).append(index)
    return list(groups.values())


def _made_for_it(head: Head) -> bool:
    """A vector alone may be a classifier's logits or a backbone's features, so only a name can tell."""
    names = (head.name, head.converter.get("model_name", ""), head.converter.get("input_model", ""))
    is_named = any(_TELLING_NAME.search(str(name).lower().replace("_", "-")) for name in names)
    return is_named and not head.labels and (head.width or 0) % 32 == 0  # another width is a new head's


def _holds_identities(column: Column) -> bool:
    if column.kind not in ("numbers", "array"):
        return column.kind == "names"
    numbers = column.numbers()
    return numbers[0].size == 1 and not (numbers % 1).any()


def _found_within(count: int, ranks: Tensor) -> float:
    """Among the examples that have a match. The others only distract."""
    return float(((ranks > 0) & (ranks <= count)).sum() / (ranks > 0).sum().clamp_min(1))
