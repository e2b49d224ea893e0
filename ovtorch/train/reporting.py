"""What a run shows while it works, on standard error."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from ovtorch.ir.errors import plain

Note = Callable[[str, str], None]
"""Takes a topic and what was chosen about it."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would end the process, as when Ctrl-C has also stopped the `tee` that reads the output."""
        self.quiet = True


class Reporter:
    def __init__(self, enabled: bool, *, takes_notes: bool = True) -> None:
        self._takes_notes = takes_notes
        self._console = _Console(stderr=True, quiet=not enabled, soft_wrap=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        visible = enabled and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not visible)
        self.choices: dict[str, str] = {}
        self._task = self._bar.add_task("")

    def without_notes(self) -> "Reporter":
        """For a further run with the same choices."""
        return Reporter(not self._console.quiet, takes_notes=False)

    def say(self, topic: str, text: str) -> None:
        """`text` may hold names from a file."""
        with suppress(OSError):  # a terminal that has closed must not end the run
            self._console.print(Text.assemble((f"{topic:<13} ", "bold"), plain(text)))

    def note(self, topic: str, choice: str) -> None:
        """Say what was chosen, and keep it for the result."""
        if self._takes_notes:
            self.choices[topic] = f"{self.choices[topic]}; {choice}" if topic in self.choices else choice
            self.say(topic, choice)

    def scores(self, topic: str, record: Mapping[str, float], remark: str = "") -> None:
        shown = (f"{_in_words(key)} {value:.4f}" for key, value in record.items() if key not in ("epoch", "lr"))
        self.say(topic, "   ".join([*shown, remark]).rstrip())

    @contextmanager
    def bar(self, done: int, total: int) -> Iterator[None]:
        self._bar.reset(self._task, total=total, completed=done)
        if self._bar.disable:
            yield
            return
        self._bar.start()
        try:
            yield
        finally:
            with suppress(OSError):
                self._bar.stop()

    def step(self, epoch: int, loss: float) -> None:
        self._bar.update(self._task, advance=1, description=f"epoch {epoch}  loss {loss:.4f}")


def _in_words(key: str) -> str:
    """The name of an output, behind the slash, stays as it is."""
    metric, slash, output = key.partition("/")
    return metric.replace("map50_95", "map50-95").replace("_", " ") + slash + output
