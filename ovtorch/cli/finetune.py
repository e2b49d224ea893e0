"""`ovtorch finetune`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json, print_table


class Precision(StrEnum):
    auto = "auto"
    keep = "keep"
    f32 = "f32"
    f16 = "f16"


def _data(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Data", show_default=False)


def _training(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Training")


def finetune(
    model: ModelPath,
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="A folder per class, images with a .csv of targets, images/ with masks/, or an .npz."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .xml to write.")],
    precision: Annotated[Precision, typer.Option(help="How the saved file stores float weights.")] = Precision.auto,
    val: Annotated[Path | None, _data("Validation data. By default DATA's own, or else a fifth of DATA.")] = None,
    columns: Annotated[str | None, _data("The .csv's columns of targets, with commas. By default all.")] = None,
    head: Annotated[str | None, _data("The output to train, if the model has several.")] = None,
    new_head: Annotated[
        bool | None, _data("By default the head is replaced if the classes differ.", "--new-head/--keep-head")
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
    patience: Annotated[int | None, _training("Stop after so many epochs without a better score.")] = None,
    seed: Annotated[int, _training("For the validation split, a new head and the shuffling.")] = 0,
    checkpoint_dir: Annotated[Path | None, _training("Keep a checkpoint here, after each epoch and on Ctrl-C.")] = None,
    resume: Annotated[bool, _training("Go on from that checkpoint.", "--resume")] = False,
    num_workers: Annotated[int, _training("The processes that read images.")] = 0,
    device: Annotated[str | None, _training("The torch device. By default an accelerator if there is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on your data, save it, and check the saved file in the OpenVINO runtime."""
    from ovtorch.train.workflow import DataOptions, finetune_file

    image = image_settings(size, layout, color, mean, scale, resize)
    names = [name.strip() for name in columns.split(",")] if columns else []
    summary = finetune_file(
        model,
        DataOptions(data, val, names, head, new_head, image),
        output,
        precision=precision.value,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        weight_decay=weight_decay,
        gradient_accumulation_steps=gradient_accumulation_steps,
        mixed_precision=mixed_precision,
        freeze=freeze or (),
        batchnorm=batchnorm,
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
        _print_summary(summary, checkpoint_dir)
    raise typer.Exit(0 if summary["matches_runtime"] else 1)


def _print_summary(summary: dict[str, Any], checkpoint_dir: Path | None) -> None:
    before, after, file = summary["before"], summary["after"], plain(summary["file"])
    rows = [(name.replace("_", " "), _score(name, before[name]), _score(name, after[name])) for name in reversed(after)]
    print()
    title = f"On {summary['examples']['validation']} validation examples"
    print_table(title, ["", "before (new head)" if summary["new_head"] else "before", "after"], rows)
    if summary["stopped"] == "interrupted":
        print("Interrupted." + " Add --resume to the same command to go on." * bool(checkpoint_dir))
    elif after["loss"] > before["loss"]:
        print("The validation loss rose. Check the image settings and the targets, or try a lower --lr.")
    print(f"Saved {file}" + f", from epoch {summary['best_epoch']}" * bool(summary["best_epoch"]) + ".")
    for warning in summary["warnings"]:
        print(plain(warning))
    if summary["curves"]:
        print(f"Drew the learning curves in {plain(summary['curves'])}.")
    if summary["matches_runtime"]:
        print("The OpenVINO runtime loads it and gives the same outputs as PyTorch.")
    else:
        print(f"The OpenVINO runtime gives other outputs than PyTorch. `ovtorch check {file} --layers` shows where.")


def _score(name: str, value: float) -> str:
    return f"{value:.1%}" if name.startswith("accuracy") else f"{value:.4f}"
