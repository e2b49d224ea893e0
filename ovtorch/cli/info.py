"""`ovtorch info`."""

import atexit
import gc
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ovtorch.cli.output import AsJson, ModelPath, print_json, print_table
from ovtorch.garbage import pausing_collection

if TYPE_CHECKING:
    from ovtorch.nn.module import IRModule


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
    # Searching torch's objects for garbage, during its import and at the exit, is a fifth of this command's time.
    atexit.register(gc.freeze)
    with pausing_collection():
        from ovtorch.graph.sidecars import transformers_config
        from ovtorch.ir.paths import models_in
        from ovtorch.nn.load import load
        from ovtorch.tasks.language.folders import is_encoder_decoder, language_folder, role_of, task_of_folder

        folder = language_folder(model)
        files = models_in(folder) if folder and is_encoder_decoder(folder) else [model]
        modules = {role_of(file) if files[1:] else "model": load(file, device="meta") for file in files}
        language = task_of_folder(transformers_config(folder), modules) if folder else None
        parts = {role: _described(module, language.name if language else None) for role, module in modules.items()}
    if as_json:
        print_json(_joined({role: summary for role, (summary, _) in parts.items()}))
        return
    for role, (summary, facts) in parts.items():
        _print_part(role.replace("_", " ").capitalize() if files[1:] else summary["name"] or "Model", summary, facts)
        if everything:
            print_table("Layers", ["op", "count"], summary["ops"].items())
        if everything and summary["metadata"]:
            print_table("Metadata", ["", ""], _flattened(summary["metadata"]))
    if not everything:
        print("--all adds the layers by op, and the metadata.")


def _described(module: "IRModule", task_of_folder: str | None) -> tuple[dict[str, Any], list[tuple[str, object]]]:
    """The fields of the JSON, and the first rows of the table."""
    from ovtorch.data.image_format import ImageFormat
    from ovtorch.data.readers.files import some
    from ovtorch.data.summary import summarize
    from ovtorch.tasks.head import answering, heads_of
    from ovtorch.tasks.registry import common_name, task_of_model

    summary = summarize(module)
    first_image = next(filter(None, (ImageFormat.of(module, spec) for spec in module.inputs)), None)
    tasks = [task_of_model(head, first_image) for head in answering(heads_of(module))] if summary["weights"] else []
    names = dict.fromkeys(task.name if task else "not told by the file" for task in tasks)
    facts: list[tuple[str, object]] = [("task", task_of_folder or ", ".join(names) or "none")]
    facts += [(name, _listed(value)) for name, value in (summary["detector"] or {}).items() if value]
    facts += [("labels", some(task.labels, 8)) for task in tasks if task and task.labels]
    return {"task": task_of_folder or common_name(tasks), **summary}, facts


def _joined(parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A folder of several IRs has the fields of each under `parts`."""
    first, *others = parts.values()
    if not others:
        return first
    totals = {name: sum(part[name] for part in parts.values()) for name in ("weights", "layers")}
    return {"task": first["task"], **totals, "parts": parts}


def _print_part(title: str, summary: dict[str, Any], facts: list[tuple[str, object]]) -> None:
    from ovtorch.data.summary import image_lines

    facts = [*facts, ("weights", f"{summary['weights']:,}"), ("layers", f"{summary['layers']:,}")]
    facts += [
        ("IR version", summary["ir_version"]),
        *([("state", "kept between calls")] if summary["stateful"] else []),
    ]
    print_table(title, ["", ""], facts)
    for side in ("inputs", "outputs"):
        rows = [(s["name"], s["dtype"], _shape(s["shape"]), s["layout"] or "") for s in summary[side]]
        print_table(side.title(), ["name", "dtype", "shape", "layout"], rows)
    for name, image in summary["images"].items():
        print_table(f"Images for {name}", ["", ""], image_lines(image))
    if schemes := _quantization(summary["quantization"]):
        print_table("Quantization", ["", ""], schemes)


def _listed(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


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
