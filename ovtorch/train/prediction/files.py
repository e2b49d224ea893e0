"""The work of `ovtorch predict`: from files to a log of predictions and a folder of results."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ovtorch.ir.atomic import replacing
from ovtorch.ir.errors import IRError
from ovtorch.train.prediction.answers import Answer, BasePredictor
from ovtorch.train.prediction.folder import DOCUMENT, TABLE, PredictionFolder, has_arrays, without_arrays
from ovtorch.train.prediction.log import PredictionLog
from ovtorch.train.prediction.sources import is_path


class FilePrediction:
    """One run. Its inputs are listed and its output is tried before anything is computed.

    Attributes:
        folder: where results go. With `needs_files` and no `output`, a temporary one is made for the first array.
        stopped: why the run ended early, if it did.
    """

    def __init__(
        self, predictor: BasePredictor, inputs: Sequence[str], output: Path | None, *, needs_files: bool
    ) -> None:
        self._predictor, self._inputs, self._output, self._needs_files = predictor, inputs, output, needs_files
        self.files = predictor.listed(inputs)
        self.folder: PredictionFolder | None = None
        self.stopped = ""
        if output:
            self._open(output)

    def run(self, log: PredictionLog, show: Callable[[Answer], None]) -> None:
        """Whatever ends it early, the predictions so far are kept."""
        try:
            for answer in self._predictor.run(self.files):
                log.add(self._written(answer))
                show(answer)
        except (IRError, OSError, KeyboardInterrupt) as error:
            if not log.count:
                raise
            self.stopped = "it was interrupted." if isinstance(error, KeyboardInterrupt) else str(error)

    def save(self, log: PredictionLog, fields: Mapping[str, Any]) -> None:
        """Writes the log into the output folder, if there is one. `fields` go into its JSON."""
        if not self._output:
            return
        with replacing(self._output / DOCUMENT) as draft, draft.open("w", encoding="utf-8") as file:
            log.write_json(file, fields)
        with (
            replacing(self._output / TABLE) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,  # paths may be no UTF-8
        ):
            log.write_csv(file)

    def _open(self, path: Path) -> None:
        self.folder = PredictionFolder(path)
        paths = [Path(each) for each in self._inputs if os.path.exists(each)]  # noqa: PTH110 (a text may be too long)
        if all(map(is_path, self.files)):
            self.files = list(self.folder.admit(paths))
        else:
            self.folder.require_apart(paths)

    def _written(self, answer: Answer) -> dict[str, Any]:
        if not self.folder and self._needs_files and has_arrays(answer.fields):
            self._open(Path(tempfile.mkdtemp(prefix="ovtorch-predictions-")))
        picture = None
        if self.folder and not answer.error:
            drawn = self._predictor.draw(answer) if self._output else None
            picture = self.folder.write(answer.source, answer.fields, drawn)
        return without_arrays(answer.prediction) | ({"picture": picture} if picture else {})
