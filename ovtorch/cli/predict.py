"""`ovtorch predict`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.cells import cell_len

from ovtorch.cli.data import Alphabet, Head, data_option
from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import JSON_VERSION, AsJson, ModelPath, plain

if TYPE_CHECKING:
    from ovtorch.train.prediction.answers import Answer, BasePredictor

_WIDEST_NAME = 60


def predict(
    model: ModelPath,
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="Images, folders, or .npy and .npz files. For a language model, texts, recordings or files of texts."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Write CSV, JSON, pictures and masks here.")
    ] = None,
    task: Annotated[str | None, data_option("Such as classification or landmarks, if the file doesn't tell.")] = None,
    head: Head = None,
    alphabet: Alphabet = None,
    threshold: Annotated[
        float | None,
        data_option("The score above which a detector reports an object. By default 0.25, or 0.5 for an SSD."),
    ] = None,
    max_new_tokens: Annotated[
        int | None, data_option("The longest answer of a language model. By default 256.")
    ] = None,
    size: Size = None,
    layout: Layout = None,
    color: Color = None,
    mean: Mean = None,
    scale: Scale = None,
    resize: Resize = None,
    batch_size: Annotated[int | None, typer.Option(help="By default 16, or fewer if the images are large.")] = None,
    device: Annotated[str, typer.Option(help="The torch device, such as cuda.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Show what a model says about your images, texts or recordings. Exits with 2 if any of them has no prediction.

    Examples:
      ovtorch predict tuned.xml photo.jpg
      ovtorch predict tuned.xml photos/ -o predictions
      ovtorch predict landmarks.xml faces/ --task landmarks --json
      ovtorch predict tuned/ "What is the capital of Peru?"
    """
    from ovtorch.train.feeding.data import DataOptions
    from ovtorch.train.prediction.files import FilePrediction
    from ovtorch.train.prediction.log import PredictionLog
    from ovtorch.train.prediction.predict import predictor_for

    image = image_settings(size, layout, color, mean, scale, resize)
    options = DataOptions(
        head=head, task=task, image=image, alphabet=alphabet, threshold=threshold, max_new_tokens=max_new_tokens
    )
    predictor = predictor_for(model, inputs, options, batch_size, device)
    job = FilePrediction(predictor, inputs, output, needs_files=as_json)
    width = min(max(cell_len(plain(getattr(file, "name", file))) for file in job.files), _WIDEST_NAME)

    def show(answer: "Answer") -> None:
        if answer.error:
            print(f"Skipped: {plain(answer.error)}", file=sys.stderr)
        elif not as_json:
            name, lines = plain(answer.source.name), [plain(line) for line in predictor.caption(answer).split("\n")]
            if inputs == [answer.source.name] and not os.path.exists(inputs[0]):  # noqa: PTH110 (it may be too long)
                print(*lines, sep="\n")  # the answer to one question needs no heading
            else:
                print(f"{name}{' ' * (width - cell_len(name))}  {lines[0]}", *lines[1:], sep="\n" + " " * (width + 2))

    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        job.run(log := PredictionLog(spool, predictor.tasks), show)
        problem = f"{len(log.errors):,} of {log.count + len(log.errors):,} inputs were skipped." if log.errors else None
        problem = f"stopped after {log.count:,} predictions: {job.stopped}" if job.stopped else problem
        fields = {"version": JSON_VERSION, "task": predictor.task_name, "folder": job.folder and str(job.folder.path)}
        fields |= {"error": problem} if problem else {}
        job.save(log, fields)
        if as_json:
            log.write_json(sys.stdout, fields)
        else:
            _print_notes(predictor, log.count, output)
    if problem:
        print(f"Error: {plain(problem)}", file=sys.stderr)
        raise typer.Exit(2)


def _print_notes(predictor: "BasePredictor", count: int, output: Path | None) -> None:
    notes = [f"The file doesn't tell what {head} means. Name its task with --task." for head in predictor.untold]
    notes += [f"{task.name}: {task.found}." for task in predictor.tasks if task.found]
    sources = predictor.image.sources if predictor.image else {}
    if assumed := [f"--{name}" for name in ("color", "mean", "scale") if sources.get(name) == "assumed"]:
        notes.append(f"The file leaves open: {', '.join(assumed)}. `ovtorch info` shows what was assumed.")
    if output:
        notes.append(f"Wrote {count:,} {'prediction' if count == 1 else 'predictions'} to {output}.")
    if notes:
        print("", *map(plain, notes), sep="\n")
