"""`ovtorch export`."""

import math
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ovtorch
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json, print_table

if TYPE_CHECKING:
    from ovtorch.verify.exported import Trial
    from ovtorch.verify.outputs import OutputResult


class Format(StrEnum):
    transformers = "transformers"


def export(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .py, .pt2 or .onnx file, or folder, to write.")],
    example: Annotated[
        list[str] | None, typer.Argument(help=".npy, .npz or image files, as for run. Default: generated.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Start at this tensor or layer. Repeat it for several.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="End at this tensor or layer. Repeat it for several.")
    ] = None,
    any_batch: Annotated[bool, typer.Option("--any-batch", help="Undo a batch size that is baked in.")] = False,
    quantized: Annotated[
        str, typer.Option(metavar="HOW", help="How quantized weights load: packed, trainable or float.")
    ] = "packed",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a .py file that may hold edits.")] = False,
    rtol: Annotated[float | None, typer.Option(min=0, help="The relative tolerance. Default: by dtype.")] = None,
    atol: Annotated[
        float | None, typer.Option(min=0, help="The absolute tolerance. Default: by the output's size.")
    ] = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="transformers: a checkpoint, from a folder of optimum-cli's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as Python code, .pt2 or .onnx, and try the file at several sizes. Exits with 1 if it differs.

    Examples:
      ovtorch export model.xml -o model.py
      ovtorch export model.xml -o model.pt2
      ovtorch export model.xml photo.jpg -o model.onnx --any-batch
      ovtorch export smollm2-int4/ -o checkpoint/ --format transformers
    """
    from ovtorch.data.files import read_inputs
    from ovtorch.verify.exported import export_file, require_format
    from ovtorch.verify.metrics import Tolerance
    from ovtorch.verify.source import export_source

    if output_format is Format.transformers:
        from ovtorch.cli.export_transformers import export_transformers

        if example or inputs or outputs or any_batch:
            raise ovtorch.IRError(
                "a checkpoint is the whole model. Leave out files, --inputs, --outputs and --any-batch."
            )
        raise typer.Exit(0 if export_transformers(model, output, Tolerance(rtol, atol), as_json) else 1)
    if output.suffix != ".py":
        require_format(output)
    options: dict[str, Any] = {"any_batch": any_batch, "quantized": quantized}
    module = ovtorch.load(model, inputs=inputs or None, outputs=outputs or None, **options)
    write = partial(export_source, overwrite=overwrite) if output.suffix == ".py" else export_file
    exported = write(module, output, read_inputs(module, example) if example else None, Tolerance(rtol, atol))
    if as_json:
        trials = [_fields(trial) for trial in exported.trials]
        verdict = {"ok": exported.ok, "error": exported.error}
        print_json({"file": str(output), **verdict, "inputs": exported.inputs, "trials": trials})
    else:
        print_table("Inputs", ["name", "shape"], [(name, _sizes(shape)) for name, shape in exported.inputs.items()])
        rows = [row for trial in exported.trials for row in _rows(trial)]
        print_table("The file against the model", ["input sizes", "output", "max error", "result"], rows)
        if exported.error:
            print(f"Wrote {plain(output)}, but it is not checked. {exported.error} Pass an example.")
        else:
            print(f"Wrote {plain(output)}{'' if exported.ok else ', but its outputs differ from those of the model'}.")
    raise typer.Exit(2 if exported.error else 0 if exported.ok else 1)


def _sizes(shape: list[Any]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _rows(trial: "Trial") -> list[tuple[str, ...]]:
    sizes = " ".join(map(_sizes, trial.shapes))
    if trial.refusal:
        return [(sizes, "", "", f"refused: {trial.refusal}")]
    return [(sizes, output.name, f"{output.max_abs:.2g}", _result(output)) for output in trial.outputs]


def _result(output: "OutputResult") -> str:
    if output.ok:
        return f"ok: {output.note}" if output.note else "ok"
    return f"differs: {output.problem or f'{output.mismatched} of {output.size}'}"


def _fields(trial: "Trial") -> dict[str, Any]:
    outputs = [
        {
            "name": output.name,
            "ok": output.ok,
            "max_abs": output.max_abs if math.isfinite(output.max_abs) else None,
            "problem": output.problem,
            "note": output.note,
        }
        for output in trial.outputs
    ]
    return {"shapes": trial.shapes, "refusal": trial.refusal, "outputs": outputs}
