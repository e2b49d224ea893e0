"""The examples that a model does worst on, with what it said and what it should have said."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.images import load_image
from ovtorch.data.placement import Placement, place
from ovtorch.data.readers.language.prompts import as_name
from ovtorch.ir.files import PathLike
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import Prediction, Records, Task, mapped
from ovtorch.train.evaluation.evaluate import scoring
from ovtorch.train.evaluation.scoring import Evaluation
from ovtorch.train.feeding.data import image_format
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.objective import Objective
from ovtorch.train.feeding.texts import TextExamples

_SHOWN, _CANDIDATES = 12, 500
_LONGEST_SIDE = 448
_LONGEST_NAME = 300


@dataclass(frozen=True)
class Example:
    name: str
    score: float  # the task's metric for this example alone
    prediction: str | None  # None if it is of another kind than the truth, as a vector is beside an identity
    truth: str
    pictures: dict[str, Image.Image]  # by what they show; none if the data is no images


def worst_examples(
    model: IRModule, examples: Examples, evaluation: Evaluation, runtime: IRModule | PathLike | None
) -> list[list[Example]]:
    """Those of each task, the worst first. They are run again, since `evaluation` keeps too little to draw them."""
    picks = [_worst_rows(task, records) for task, records in zip(evaluation.tasks, evaluation.records, strict=True)]
    if not (rows := sorted({row for scores in picks for row in scores})):
        return [[] for _ in picks]
    if isinstance(examples, TextExamples):
        return [[_text_example(model, examples, row, score) for row, score in picks[0].items()]]
    found, image = {}, examples.image or image_format(model, {})
    with scoring(model, examples.subset(rows), 1, runtime=runtime) as (network, batches):
        for row, batch in zip(rows, batches, strict=True):
            picture, placement = _picture(examples, row, batch.args[0][0], image)
            terms = zip(network.tasks, network(batch).logits, Objective(network).targets(batch.target), strict=True)
            for index, (task, logits, target) in enumerate(terms):
                if row in picks[index]:
                    said, true = (
                        task.decode(mapped(Tensor.cpu, logits), placement),
                        task.truth(mapped(_first, target), placement),
                    )
                    pictures = {title: _small(each) for title, each in _pictures(task, picture, said, true)}
                    captions = task.caption(said) if said.keys() & true.keys() else None, task.caption(true)
                    found[index, row] = Example(examples.name(row), picks[index][row], *captions, pictures)
    return [[found[index, row] for row in scores] for index, scores in enumerate(picks)]


def _text_example(model: Any, examples: TextExamples, row: int, score: float) -> Example:
    """With the answer that the model gives by itself, if the example asks for one."""
    task, example, name, said = examples.tasks[0], examples[row], examples.name(row), None
    if example.source is not None:
        name = f"{name}: {shorten(as_name(example.source), _LONGEST_NAME)}"
        with dry_run(model):
            said = task.caption(task.answer(model, [task.prompt(example.source)])[0])
    return Example(name, score, said, example.truth, {})


def _first(values: Tensor) -> Tensor:
    return values[0].cpu()


def _worst_rows(task: Task, records: Records) -> dict[int, float]:
    """With their scores. The loss picks the candidates, and orders those that the metric finds equally bad."""
    counted = (records["count"] > 0).nonzero().flatten()
    losses = (records["loss"] / records["count"])[counted]
    scores = {
        row: task.score({name: values[row : row + 1] for name, values in records.items()})[task.metric]
        for row in counted[losses.argsort(descending=True, stable=True)[:_CANDIDATES]].tolist()
    }
    return dict(sorted(scores.items(), key=lambda item: item[1], reverse=task.lower_is_better)[:_SHOWN])


def _picture(
    examples: Examples, row: int, fed: Tensor, image: ImageFormat | None
) -> tuple[Image.Image | None, Placement | None]:
    if examples.image:
        pixels = load_image(examples.sources[0][examples.rows[row]])
        placement = examples.image.placement(*pixels.shape[:2])
    elif image and fed.ndim == 3 and fed.size(image.layout.index("C") - 1) in (1, 3):
        values = (fed.permute(1, 2, 0) if image.layout == "NCHW" else fed).float().nan_to_num().numpy(force=True)
        pixels = (values - values.min()) * (255 / (np.ptp(values) or 1))  # how these arrays were scaled is unknown
        size = pixels.shape[0], pixels.shape[1]
        placement = place(size, size, size, 0, 0)
    else:
        return None, None
    pixels = np.broadcast_to(pixels.round().clip(0, 255).astype(np.uint8), (*pixels.shape[:2], 3))
    return Image.fromarray(pixels), placement


def _pictures(
    task: Task, picture: Image.Image | None, said: Prediction, true: Prediction
) -> Iterator[tuple[str, Image.Image]]:
    if picture:
        yield "input", picture
    for title, prediction in (("prediction", said), ("truth", true)):
        if "image" in prediction:
            yield title, Image.fromarray(prediction["image"])
        elif picture and type(task).draw is not Task.draw:  # that one only adds the caption
            yield title, task.draw(picture, prediction)


def _small(picture: Image.Image) -> Image.Image:
    picture = picture.convert("RGB")
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return picture
