"""`ovtorch run`."""

from pathlib import Path
from typing import Annotated

import typer

import ovtorch
from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import AsJson, ModelPath, print_json, print_table


def run(
    model: ModelPath,
    inputs: Annotated[
        list[str] | None, typer.Argument(help=".npy, .npz or image files, in the model's order or as NAME=FILE.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the outputs to this .npz.")] = None,
    optimize: Annotated[bool, typer.Option("--optimize", help="Run a frozen copy from ovtorch.optimize.")] = False,
    device: Annotated[str, typer.Option(help="The torch device, such as cuda.")] = "cpu",
    size: Size = None,
    layout: Layout = None,
    color: Color = None,
    mean: Mean = None,
    scale: Scale = None,
    resize: Resize = None,
    as_json: AsJson = False,
) -> None:
    """Run a model in PyTorch on your files.

    Examples:
      ovtorch run model.xml photo.jpg
      ovtorch run model.xml ids=ids.npy mask=mask.npy -o outputs.npz
    """
    import torch

    from ovtorch.data.files import read_inputs
    from ovtorch.data.results import as_arrays, describe, write_arrays
    from ovtorch.nn.introspection import blueprint_of

    module = ovtorch.load(model, device=device)
    values = read_inputs(module, inputs or [], **image_settings(size, layout, color, mean, scale, resize))
    with torch.no_grad():
        arrays = as_arrays(module, (ovtorch.optimize(module, values) if optimize else module)(*values))
    if output:
        write_arrays(output, arrays)
    records = [describe(module, name, array) for name, array in arrays.items()]
    if as_json:
        print_json({"outputs": records, "file": output and str(output)})
    else:
        for record in records:
            print_table(record.pop("name"), ["", ""], [row for row in record.items() if row[1] is not None])
        if blueprint_of(module).detector:
            print("This is a detector. `ovtorch predict` turns these numbers into boxes.")
