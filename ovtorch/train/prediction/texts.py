"""What a language model says to texts, chats and recordings."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor, nn

from ovtorch.data.readers.language.prompts import is_chat
from ovtorch.ir.errors import IRError
from ovtorch.nn.dry_run import dry_run
from ovtorch.tasks.language.base import Encoded
from ovtorch.train.feeding.data import DataOptions
from ovtorch.train.prediction.answers import Answer, BasePredictor
from ovtorch.train.prediction.sources import Source

_USUAL_BATCH = 8


class TextPredictor(BasePredictor):
    """Its items are the `Source` of each example, whose `arrays` hold what the task's `prompt` takes."""

    def __init__(self, model: nn.Module, options: DataOptions, batch_size: int | None = None) -> None:
        self._task = options.language_task(model)
        super().__init__(model, batch_size)
        self.tasks, self.task_name = [self._task], self._task.name

    def items(self, inputs: Any) -> Iterable[Source]:
        is_one = isinstance(inputs, str | os.PathLike | np.ndarray | Tensor | Mapping) or is_chat(inputs)
        given = [inputs] if is_one or not isinstance(inputs, Iterable) else inputs
        found = (each for item in given for each in self._task.sources_in(item))
        sources = (Source(place if name is None else name, arrays=[x]) for place, (name, x) in enumerate(found))
        return list(sources) if isinstance(given, list | tuple) else sources

    def listed(self, inputs: Iterable[str]) -> list[Any]:
        return list(self.items(list(inputs)))

    def _answers(self, items: Iterable[Source]) -> Iterator[Answer]:
        sources, size = iter(items), 1 if self._task.pad is None else self.batch_size or _USUAL_BATCH
        while answers := [Answer(source) for source in islice(sources, size)]:
            if asked := [(answer, prompt) for answer in answers if (prompt := self._prompt(answer))]:
                with dry_run(self.model):
                    predictions = self._task.answer(self.model, [prompt for _, prompt in asked])
                for (answer, _), prediction in zip(asked, predictions, strict=True):
                    answer.fields = {self._task.head.name: prediction}
            yield from answers

    def _prompt(self, answer: Answer) -> Encoded | None:
        """None if the answer is an error."""
        try:
            if isinstance(source := answer.source.arrays[0], str) and not source.strip():
                raise IRError("a text is empty. Leave it out.")
            return self._task.prompt(source)
        except IRError as error:
            answer.error = str(error)
            return None
