"""What all predictors share: an example on its way through a model, and what the commands ask about it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image
from torch import Tensor

from ovtorch.data.image_format import ImageFormat
from ovtorch.data.placement import Placement
from ovtorch.ir.errors import IRError
from ovtorch.tasks.base import Prediction, Task
from ovtorch.tasks.head import Head
from ovtorch.train.prediction.sources import Source


@dataclass
class Answer:
    """One example on its way through the model. It ends with `fields`, by output name, or with an `error`."""

    source: Source
    inputs: Sequence[Tensor] = ()
    placement: Placement | None = None
    fields: dict[str, Prediction] = field(default_factory=dict)
    error: str = ""

    @property
    def prediction(self) -> dict[str, Any]:
        if self.error:
            return {"input": self.source.name, "error": self.error}
        first, *others = heads = self.fields.values()
        if not others:
            return {"input": self.source.name, **first}
        has_values = all("values" in each for each in heads)
        values = {"values": [value for each in heads for value in each["values"]]} if has_values else {}
        return {"input": self.source.name, **values, "outputs": self.fields}


class BasePredictor:
    """A model with a task for each of its heads.

    Attributes:
        task_name: that of all heads. None if they differ, or if the file doesn't tell.
        untold: the heads whose task is unknown, and which give their values as they are.
    """

    tasks: list[Task]
    task_name: str | None
    untold: Sequence[Head] = ()
    image: ImageFormat | None = None

    def __init__(self, model: Any, batch_size: int | None) -> None:
        if batch_size is not None and batch_size < 1:
            raise IRError(f"a batch can't hold {batch_size} examples. Give a batch size of 1 or more.")
        self.model, self.batch_size = model, batch_size

    def items(self, inputs: Any) -> Iterable[Any]:
        """What `run` takes, from the inputs of `predict`."""
        raise NotImplementedError

    def listed(self, inputs: Iterable[str]) -> list[Any]:
        """The same from the arguments of the command, with what each folder holds in its place."""
        raise NotImplementedError

    def run(self, items: Iterable[Any]) -> Iterator[Answer]:
        """Raises IRError if there are inputs, but no answer for any."""
        answers, failed = self._answers(items), list[Answer]()
        for answer in answers:
            if not answer.error:
                yield from (*failed, answer)
                yield from answers
                return
            failed.append(Answer(answer.source, error=answer.error))
        if failed:
            raise IRError(failed[0].error + (f" The other {len(failed) - 1} inputs failed too." if failed[1:] else ""))

    def caption(self, answer: Answer) -> str:
        captions = {task.head.name: task.caption(answer.fields[task.head.name]) for task in self.tasks}
        return "; ".join(f"{name}: {text}" if self.tasks[1:] else text for name, text in captions.items())

    def draw(self, answer: Answer) -> Image.Image | None:
        """The example's image with the predictions on it. None if it has no image."""
        return None

    def _answers(self, items: Iterable[Any]) -> Iterator[Answer]:
        raise NotImplementedError
