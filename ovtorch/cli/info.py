"""`ovtorch info`."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from ovtorch.cli.output import AsJson, ModelPath, print_json, print_table


def info(
    model: ModelPath,
    everything: Annotated[bool, typer.Option("--all", help="Also list the layers by op, and the metadata.")] = False,
    as_json: AsJson = False,
) -> None:
    """Describe a model: its task, weights, inputs and outputs, and how it takes images.

    Examples:
      ovtorch info model.xml
      ovtorch info model.xml --all
    """
    with _without_garbage_collection():
        from ovtorch.data.image_format import ImageFormat
        from ovtorch.data.readers.files import some
        from ovtorch.data.summary import image_lines, summarize
        from ovtorch.nn.load import load
        from ovtorch.tasks.head import answering, heads_of
        from ovtorch.tasks.registry import common_name, task_of_model

        module = load(model, device="meta")
    summary = summarize(module)
    first_image = next(filter(None, (ImageFormat.of(module, spec) for spec in module.inputs)), None)
    tasks = [task_of_model(head, first_image) for head in answering(heads_of(module))] if summary["weights"] else []
    summary = {"task": common_name(tasks), **summary}
    if as_json:
        print_json(summary)
        return
    names = dict.fromkeys(task.name if task else "not told by the file" for task in tasks)
    facts = [("task", ", ".join(names) or "none")]
    facts += [(name, _listed(value)) for name, value in (summary["detector"] or {}).items() if value]
    facts += [("labels", some(task.labels, 8)) for task in tasks if task and task.labels]
    facts += [("weights", f"{summary['weights']:,}"), ("layers", f"{summary['layers']:,}")]
    facts += [
        ("IR version", summary["ir_version"]),
        *([("state", "kept between calls")] if summary["stateful"] else []),
    ]
    print_table(summary["name"] or "Model", ["", ""], facts)
    for side in ("inputs", "outputs"):
        rows = [(s["name"], s["dtype"], _shape(s["shape"]), s["layout"] or "") for s in summary[side]]
        print_table(side.title(), ["name", "dtype", "shape", "layout"], rows)
    for name, image in summary["images"].items():
        print_table(f"Images for {name}", ["", ""], image_lines(image))
    if schemes := _quantization(summary["quantization"]):
        print_table("Quantization", ["", ""], schemes)
    if not everything:
        print("--all adds the layers by op, and the metadata.")
        return
    print_table("Layers", ["op", "count"], summary["ops"].items())
    if summary["metadata"]:
        print_table("Metadata", ["", ""], _flattened(summary["metadata"]))


def _listed(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Searching torch's objects for garbage, during its import and at the exit, is a fifth of this command's time."""
    gc.disable()
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.enable()


def _shape(shape: list[int | None] | None) -> str:
    return "any" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def _quantization(found: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    for scheme in found["weights"]:
        per = f"group of {scheme['group_size']}" if scheme["group_size"] else scheme["per"]
        form = f"{scheme['type']} per {per}" + (", with zero points" if scheme["zero_point"] else "")
        rows.append(("weights", f"{form}: {scheme['elements']:,} in {scheme['tensors']} tensors"))
    rows += [("activations", f"{kind['quantizers']} quantizers to {kind['rounding']}") for kind in found["activations"]]
    return rows + [
        ("not recognised", f"{name}: computed as the file says, but frozen") for name in found["unrecognized"]
    ]


def _flattened(tree: dict[str, object], prefix: str = "") -> list[tuple[str, object]]:
    return [
        row
        for key, value in tree.items()
        for row in (_flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)])
    ]
