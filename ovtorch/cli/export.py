"""`ovtorch export`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ovtorch
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json, print_table

if TYPE_CHECKING:
    from ovtorch.verify.exported import Trial


def export(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .pt2 or .onnx file to write.")],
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
    rtol: Annotated[float | None, typer.Option(min=0, help="The relative tolerance. Default: by dtype.")] = None,
    atol: Annotated[
        float | None, typer.Option(min=0, help="The absolute tolerance. Default: by the output's size.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as .pt2 or .onnx and try the file at several sizes. Exits with 1 if its outputs differ."""
    from ovtorch.data.files import read_inputs
    from ovtorch.verify.exported import export_file, require_format
    from ovtorch.verify.metrics import Tolerance

    require_format(output)
    module = ovtorch.load(model, inputs=inputs or None, outputs=outputs or None, any_batch=any_batch)
    exported = export_file(module, output, read_inputs(module, example) if example else None, Tolerance(rtol, atol))
    if as_json:
        trials = [_fields(trial) for trial in exported.trials]
        print_json({"file": str(output), "ok": exported.ok, "inputs": exported.inputs, "trials": trials})
    else:
        print_table("Inputs", ["name", "shape"], [(name, _sizes(shape)) for name, shape in exported.inputs.items()])
        rows = [row for trial in exported.trials for row in _rows(trial)]
        print_table("The file against the model", ["input sizes", "output", "max error", "result"], rows)
        print(f"Wrote {plain(output)}{'' if exported.ok else ', but its outputs differ from those of the model'}.")
    raise typer.Exit(0 if exported.ok else 1)


def _sizes(shape: list[Any]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _rows(trial: "Trial") -> list[tuple[str, ...]]:
    sizes = " ".join(map(_sizes, trial.shapes))
    if trial.refusal:
        return [(sizes, "", "", f"refused: {trial.refusal}")]
    return [
        (sizes, name, f"{d.max_abs:.2g}", "ok" if d.ok else f"differs: {d.problem or f'{d.mismatched} of {d.size}'}")
        for name, d in trial.outputs.items()
    ]


def _fields(trial: "Trial") -> dict[str, Any]:
    outputs = [
        {"name": name, "ok": d.ok, "max_abs": d.max_abs if math.isfinite(d.max_abs) else None, "problem": d.problem}
        for name, d in trial.outputs.items()
    ]
    return {"shapes": trial.shapes, "refusal": trial.refusal, "outputs": outputs}
