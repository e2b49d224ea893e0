"""`ovtorch eval`."""

from pathlib import Path
from typing import Annotated

import typer

from ovtorch.cli.data import Alphabet, Columns, DataPath, Head, MaxLength, TaskName, column_names, data_option
from ovtorch.cli.images import Color, Layout, Mean, Resize, Scale, Size, image_settings
from ovtorch.cli.output import AsJson, ModelPath, plain, print_json
from ovtorch.cli.pages import require_page_path, write_page


def eval(
    model: ModelPath,
    data: DataPath,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="Another IR to compare with: scores, size and latency.")
    ] = None,
    runtime: Annotated[bool, typer.Option("--runtime", help="Score in the OpenVINO runtime, not in PyTorch.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Also write a page with charts and the worst examples.")
    ] = None,
    split: Annotated[str | None, data_option("train, val or test. By default test, else val, else all.")] = None,
    task: TaskName = None,
    columns: Columns = None,
    head: Head = None,
    alphabet: Alphabet = None,
    max_length: MaxLength = None,
    size: Size = None,
    layout: Layout = None,
    color: Color = None,
    mean: Mean = None,
    scale: Scale = None,
    resize: Resize = None,
    batch_size: Annotated[int, typer.Option(min=1, help="The examples in a batch.")] = 32,
    device: Annotated[str | None, typer.Option(help="The torch device. By default an accelerator, if any.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on your data, with 95% intervals and by class.

    Examples:
      ovtorch eval tuned.xml photos/ --html scores.html
      ovtorch eval tuned.xml labels.csv --split val --json
      ovtorch eval int8.xml photos/ --against tuned.xml --runtime
    """
    from ovtorch.cli.eval_report import fields, page, terminal
    from ovtorch.ir.atomic import require_writable
    from ovtorch.train.evaluation.assessment import Job, assess
    from ovtorch.train.feeding.data import DataOptions

    if html:
        require_page_path(html)
        require_writable(html)
    image = image_settings(size, layout, color, mean, scale, resize)
    options = DataOptions(column_names(columns), head, task, image=image, alphabet=alphabet, max_length=max_length)
    found = assess(Job(model, data, split, against, options, runtime, batch_size, device), with_worst=bool(html))
    if not as_json:
        terminal.print_assessment(found)
    if html:
        write_page(html, page.render(found))
    if as_json:
        print_json(fields.json_fields(found))
    elif html:
        print(f"Wrote {plain(html)}.")
