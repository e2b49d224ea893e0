"""`ovtorch finetune`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ovtorch.cli.data import Columns, DataPath, Head, TaskName, column_names, data_option
from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json, print_table
from ovtorch.cli.scores import metric_name, shown, with_interval


class Precision(StrEnum):
    auto = "auto"
    keep = "keep"
    f32 = "f32"
    f16 = "f16"


def _training(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Training")


def finetune(
    model: ModelPath,
    data: DataPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .xml to write.")],
    precision: Annotated[Precision, typer.Option(help="How the saved file stores float weights.")] = Precision.auto,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow OUTPUT to be MODEL itself.")] = False,
    val: Annotated[Path | None, data_option("Validation data. By default DATA's own, or else a fifth of DATA.")] = None,
    test: Annotated[
        Path | None, data_option("Test data, which picks nothing and is scored once. By default DATA's own.")
    ] = None,
    task: TaskName = None,
    columns: Columns = None,
    head: Head = None,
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
    batch_size: Annotated[int, _training("The examples in a batch of one process.")] = 32,
    weight_decay: Annotated[float, _training("AdamW's, for weights but not for biases and norms.")] = 0.01,
    gradient_accumulation_steps: Annotated[int, _training("The batches in one step.")] = 1,
    mixed_precision: Annotated[str | None, _training("no, bf16 or fp16.")] = None,
    freeze: Annotated[list[str] | None, _training("A glob of modules not to train; !GLOB thaws. Repeatable.")] = None,
    batchnorm: Annotated[bool | None, _training("Restore folded BatchNorm. By default where that helps.")] = None,
    augment: Annotated[bool | None, _training("Move images at random. By default for the tasks that gain.")] = None,
    patience: Annotated[int | None, _training("Stop after so many epochs without a better score.")] = None,
    seed: Annotated[int, _training("For the validation split, a new head and the shuffling.")] = 0,
    checkpoint_dir: Annotated[Path | None, _training("Keep a checkpoint here, after each epoch and on Ctrl-C.")] = None,
    resume: Annotated[bool, _training("Go on from that checkpoint.", "--resume")] = False,
    num_workers: Annotated[int, _training("The processes that read images.")] = 0,
    device: Annotated[str | None, _training("The torch device. By default an accelerator if there is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on your data, save it, and check the saved file in the OpenVINO runtime."""
    from ovtorch.train.data import DataOptions
    from ovtorch.train.workflow import Job, finetune_file

    image = image_settings(size, layout, color, mean, scale, resize)
    options = DataOptions(column_names(columns), head, task, new_head, image)
    summary = finetune_file(
        Job(model, data, output, val, test, options, precision.value, overwrite),
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        weight_decay=weight_decay,
        gradient_accumulation_steps=gradient_accumulation_steps,
        mixed_precision=mixed_precision,
        freeze=freeze or (),
        batchnorm=batchnorm,
        augment=augment,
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
        _print_summary(summary, data, model, checkpoint_dir)
    raise typer.Exit(0 if summary["matches_runtime"] else 1)


def _print_summary(summary: dict[str, Any], data: Path, model: Path, checkpoint_dir: Path | None) -> None:
    before, after, counts, epoch = summary["before"], summary["after"], summary["examples"], summary["best_epoch"]
    file, intervals = plain(summary["file"]), summary["intervals"]
    print()
    print_table(
        f"On {counts['validation']} validation examples, which picked the epoch and so flatter it",
        ["", "before (new head)" if summary["new_head"] else "before", "after", "95% interval"],
        [(metric_name(name), shown(name, before[name]), *with_interval(name, after, intervals)) for name in after],
    )
    if test := summary["test"]:
        rows = [(metric_name(name), *with_interval(name, test["metrics"], test["intervals"])) for name in after]
        print_table(f"On {counts['test']} test examples, which picked nothing", ["", "after", "95% interval"], rows)
    for output, drift in summary["drift"].items():
        moved = f"has moved by {drift:.2%} on the validation data" if drift else "is as it was"
        print(f"The output {plain(repr(output))} was not trained, and {moved}.")
    if summary["stopped"] == "interrupted":
        print("Interrupted. Add --resume to the same command to go on." if checkpoint_dir else "Interrupted.")
    elif epoch == 0:
        print("No epoch beat the starting weights. Check the image settings and the targets, or try a lower --lr.")
    origin = {None: "", 0: ", with the starting weights"}.get(epoch, f", from epoch {epoch}")
    print(f"Saved {file}{origin}.")
    for warning in summary["warnings"]:
        print(plain(warning))
    if summary["curves"]:
        print(f"Drew the learning curves in {plain(summary['curves'])}.")
    if not summary["matches_runtime"]:
        print(f"The OpenVINO runtime gives other outputs than PyTorch. `ovtorch check {file} --layers` shows where.")
        return
    print("The OpenVINO runtime loads it and gives the same outputs as PyTorch.")
    against = [] if summary["new_head"] else ["--against", str(model)]
    steps = {
        "Try it on your own images:": ["predict", summary["file"], "IMAGES", "-o", "predictions"],
        "Score it on data that it hasn't seen:": ["eval", summary["file"], str(data) if test else "DATA", *against],
    }
    print("\nNext")
    for purpose, arguments in steps.items():
        print(f"  {purpose}\n    ovtorch {plain(shlex.join(arguments))}")
