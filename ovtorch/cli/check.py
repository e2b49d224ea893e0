"""`ovtorch check`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import ovtorch
from ovtorch.cli.output import AsJson, ModelPath, print_json
from ovtorch.cli.pages import write_page
from ovtorch.ir.errors import IRError


def check(
    model: ModelPath,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            help=".npy, .npz or image files, as for run; more of them are more samples. Default: generated."
        ),
    ] = None,
    against: Annotated[Path | None, typer.Option(help="Another IR for the runtime to run.")] = None,
    layers: Annotated[
        bool, typer.Option("--layers", help="Compare inner tensors and name the layer at fault.")
    ] = False,
    rtol: Annotated[float | None, typer.Option(help="The relative tolerance. Default: by dtype.")] = None,
    atol: Annotated[float | None, typer.Option(help="The absolute tolerance. Default: by the output's size.")] = None,
    seed: Annotated[int, typer.Option(help="For generated inputs.")] = 0,
    runtime_device: Annotated[str, typer.Option(help="The OpenVINO device.")] = "CPU",
    runtime_config: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting on top of the runtime's defaults.")
    ] = None,
    runtime_defaults: Annotated[
        bool, typer.Option("--runtime-defaults", help="Use the runtime's defaults instead of its exact configuration.")
    ] = False,
    runtime_timeout: Annotated[
        float | None, typer.Option(help="Seconds until the runtime counts as hanging. Default: by the model's size.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the report to this HTML page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a model in PyTorch with the OpenVINO runtime. Exits with 1 if their outputs differ.

    Examples:
      ovtorch check model.xml
      ovtorch check model.xml photo.jpg --layers --html report.html
      ovtorch check model.xml --against int8.xml
    """
    report = ovtorch.check(
        model,
        inputs or None,
        against=against,
        layers=layers,
        rtol=rtol,
        atol=atol,
        seed=seed,
        runtime_device=runtime_device,
        runtime_config=dict(map(_setting, runtime_config or [])) if runtime_config or runtime_defaults else None,
        runtime_timeout=runtime_timeout,
    )
    if not as_json:
        Console().print(report)
    if html:
        write_page(html, report.to_html())
    if as_json:
        print_json(report.to_dict())
    raise typer.Exit(2 if report.error else 0 if report else 1)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise IRError(f"--runtime-config takes KEY=VALUE, such as INFERENCE_PRECISION_HINT=f32, not {text!r}.")
    return key.strip(), value.strip()
