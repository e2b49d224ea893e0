"""`ovtorch finetune`."""

import shlex
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from ovtorch.cli.data import Alphabet, Columns, DataPath, Head, MaxLength, TaskName, column_names, data_option
from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json, print_table
from ovtorch.cli.scores import metric_name, shown, with_interval

if TYPE_CHECKING:
    from ovtorch.train.command.workflow import Job


class Precision(StrEnum):
    auto = "auto"
    keep = "keep"
    f32 = "f32"
    f16 = "f16"
    int8 = "int8"


def _training(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Training")


def finetune(
    model: ModelPath,
    data: DataPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The .xml to write, or a folder, which also gets MODEL's other files."),
    ],
    precision: Annotated[
        Precision,
        typer.Option(help="How weights are stored; auto is as in MODEL. int8 keeps the float result as *.float.xml."),
    ] = Precision.auto,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow OUTPUT to be MODEL itself.")] = False,
    val: Annotated[Path | None, data_option("Validation data. By default DATA's own, or else a fifth of DATA.")] = None,
    test: Annotated[
        Path | None, data_option("Test data, which picks nothing and is scored once. By default DATA's own.")
    ] = None,
    task: TaskName = None,
    columns: Columns = None,
    head: Head = None,
    alphabet: Alphabet = None,
    max_length: MaxLength = None,
    new_head: Annotated[
        bool | None, data_option("By default the head is replaced if the classes differ.", "--new-head/--keep-head")
    ] = None,
    size: Size = None,
    layout: Layout = None,
    color: Color = None,
    mean: Mean = None,
    scale: Scale = None,
    resize: Resize = None,
    epochs: Annotated[int | None, _training("By default from 3 to 30, enough for about 300 steps.")] = None,
    lr: Annotated[float | None, _training("The highest learning rate. By default chosen from the model.")] = None,
    batch_size: Annotated[int | None, _training("Of one process. By default 32, or fewer for little data.")] = None,
    weight_decay: Annotated[float, _training("AdamW's, for weights but not for biases and norms.")] = 0.01,
    gradient_accumulation_steps: Annotated[int, _training("The batches in one step.")] = 1,
    mixed_precision: Annotated[
        str | None, _training("no, bf16 or fp16. By default bf16 where the CPU has it and it pays.")
    ] = None,
    freeze: Annotated[list[str] | None, _training("A glob of modules not to train; !GLOB thaws. Repeatable.")] = None,
    lora: Annotated[
        int | None,
        _training(
            "Train LoRA adapters of this rank, or 0 for none. By default 8 for a quantized or large language model."
        ),
    ] = None,
    batchnorm: Annotated[bool | None, _training("Restore folded BatchNorm. By default where that helps.")] = None,
    augment: Annotated[bool | None, _training("Move images at random. By default for the tasks that gain.")] = None,
    patience: Annotated[int | None, _training("Stop after so many epochs without a better score.")] = None,
    seed: Annotated[int, _training("For the validation split, a new head and the shuffling.")] = 0,
    checkpoint_dir: Annotated[Path | None, _training("Keep a checkpoint here, after each epoch and on Ctrl-C.")] = None,
    resume: Annotated[bool, _training("Go on from that checkpoint.", "--resume")] = False,
    num_workers: Annotated[int, _training("Processes that read images, in place of threads.")] = 0,
    device: Annotated[str | None, _training("The torch device. By default an accelerator if there is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on your data, save it, and check the saved file in the OpenVINO runtime.

    Examples:
      ovtorch finetune model.xml photos/ -o tuned.xml
      ovtorch finetune model.xml train/ --test test/ -o tuned.xml
      ovtorch finetune model.xml ages.csv --head age -o tuned.xml
      ovtorch finetune model.xml photos/ -o small.xml --precision int8
      ovtorch finetune smollm2-int4/ chats.jsonl -o tuned/
    """
    from ovtorch.train.command.workflow import Job, finetune_file
    from ovtorch.train.feeding.data import DataOptions

    image = image_settings(size, layout, color, mean, scale, resize)
    options = DataOptions(column_names(columns), head, task, new_head, image, alphabet, max_length=max_length)
    job = Job(model, data, output, val, test, options, precision.value, overwrite)
    summary = finetune_file(
        job,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        weight_decay=weight_decay,
        gradient_accumulation_steps=gradient_accumulation_steps,
        mixed_precision=mixed_precision,
        freeze=freeze or (),
        batchnorm=batchnorm,
        augment=augment,
        lora=lora,
        patience=patience,
        seed=seed,
        checkpoint_dir=checkpoint_dir,
        resume=resume,
        num_workers=num_workers,
        device=device,
        progress=not as_json,
    )
    if summary is None:
        return
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, job, can_resume=checkpoint_dir is not None)
    raise typer.Exit(0 if summary["matches_runtime"] else 1)


def _print_summary(summary: dict[str, Any], job: "Job", *, can_resume: bool) -> None:
    print()
    _print_scores(summary)
    _print_drift(summary["drift"], is_quantized=bool(summary["int8"]))
    epoch = summary["best_epoch"]
    if summary["stopped"] == "interrupted":
        print("Interrupted. Add --resume to the same command to go on." if can_resume else "Interrupted.")
    elif epoch == 0:
        suspects = "the image settings and the targets" if summary["image"] else "the targets"
        print(f"No epoch beat the starting weights. Check {suspects}, or try a lower --lr.")
    origin = {None: "", 0: ", with the starting weights"}.get(epoch, f", from epoch {epoch}")
    origin = "" if summary["trained_on_validation"] else origin
    agrees = " The OpenVINO runtime gives the same outputs as PyTorch." if summary["matches_runtime"] else ""
    lines = [f"Saved {summary['file']}{origin}.{agrees}"]
    if int8 := summary["int8"]:
        sizes = decimal(int8["bytes"]), decimal(int8["float_bytes"])
        lines.append(f"Its int8 weights take {sizes[0]}. The float model is kept in {int8['float_file']} ({sizes[1]}).")
        if int8["costs_much"]:
            lines.append("Quantizing made it notably worse. Use the float model, or train the int8 one further.")
    if summary["curves"]:
        lines.append(f"Drew the learning curves in {summary['curves']}.")
    for line in filter(None, [*lines, summary["model_api"], *summary["warnings"]]):
        print(plain(line))
    if summary["matches_runtime"] is False:
        print("The OpenVINO runtime gives other outputs than PyTorch.")
    print("\nNext")
    for purpose, arguments in _next_steps(summary, job):
        print(f"  {purpose}:\n    ovtorch {plain(shlex.join(map(str, arguments)))}")


def _print_scores(summary: dict[str, Any]) -> None:
    counts, int8, test = summary["examples"], summary["int8"], summary["test"]
    columns = {"before (new head)" if summary["new_head"] else "before": summary["before"]}
    quantizing = {"float": int8["float"], "int8": int8["int8"]} if int8 else {}
    title, intervals = f"Validation: {counts['validation']} examples.", summary["intervals"]
    if summary["trained_on_validation"]:
        _print_columns(
            f"{title} Scored before they were trained on too.", columns | {"after": summary["after"]}, intervals
        )
        if int8:
            _print_columns("Quantizing, on the same examples. The model has seen them by now.", quantizing)
    else:
        columns |= quantizing or {"after": summary["after"]}
        _print_columns(f"{title} They picked the epoch, so new data may score worse.", columns, intervals)
    if test:
        columns = {"int8" if int8 else "after": test["metrics"]}
        _print_columns(f"Test: {counts['test']} examples. They picked nothing.", columns, test["intervals"])


def _print_columns(title: str, columns: dict[str, Any], intervals: dict[str, Any] | None = None) -> None:
    """The intervals are those of the last column."""
    last = [*columns.values()][-1]
    rows = [[metric_name(name), *(shown(name, scores[name]) for scores in columns.values())] for name in last]
    if intervals:
        rows = [[*row, with_interval(name, last, intervals)[1]] for name, row in zip(last, rows, strict=True)]
    print_table(title, ["", *columns, *(["95% interval"] if intervals else [])], rows)


def _print_drift(drift: dict[str, float], *, is_quantized: bool) -> None:
    if same := [repr(output) for output, moved in drift.items() if not moved]:
        print(plain(f"Not trained, and unchanged: {', '.join(same)}."))
    if changed := [f"{output!r} by {moved:.2%}" for output, moved in drift.items() if moved]:
        cause = "quantizing" if is_quantized else "shared layers"
        print(plain(f"Not trained, but changed through {cause}: {', '.join(changed)}."))


def _next_steps(summary: dict[str, Any], job: "Job") -> Iterator[tuple[str, list[object]]]:
    file, int8 = summary["file"], summary["int8"]
    if not summary["matches_runtime"]:
        yield "Find out why", ["check", file, "--layers"]
        return
    head = ["--head", job.options.head] if job.options.head else []
    yield "Try it", ["predict", file, *(["IMAGES", "-o", "predictions"] if summary["image"] else ["INPUTS"]), *head]
    scoring = ["eval", file, (job.test or job.data) if summary["test"] else "NEW_DATA", *head]
    scoring += ["--columns", ",".join(job.options.columns)] if job.options.columns else []
    if int8:
        yield "Compare its score and speed with the float model's", [*scoring, "--against", int8["float_file"]]
    elif summary["new_head"] or job.overwrite:
        yield "See where it goes wrong", [*scoring, "--html", "report.html"]
    else:
        yield "Compare it with the original", [*scoring, "--against", job.model]
