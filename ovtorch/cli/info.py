"""`ovtorch info`."""

from typing import Any

from ovtorch.cli.output import AsJson, ModelPath, print_json, print_table


def info(model: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model: its inputs, outputs, layers, weights and metadata."""
    from ovtorch.data.summary import image_lines, summarize

    summary = summarize(model)
    if as_json:
        print_json(summary)
        return
    print_table(
        "Model", ["", ""], [(key.replace("_", " "), v) for key, v in summary.items() if isinstance(v, str | int)]
    )
    for side in ("inputs", "outputs"):
        rows = [(s["name"], s["dtype"], _shape(s["shape"]), s["layout"] or "") for s in summary[side]]
        print_table(side.title(), ["name", "dtype", "shape", "layout"], rows)
    for name, image in summary["images"].items():
        print_table(f"Images for {name}", ["", ""], image_lines(image))
    if schemes := _quantization(summary["quantization"]):
        print_table("Quantization", ["", ""], schemes)
    print_table("Layers", ["op", "count"], summary["ops"].items())
    if summary["metadata"]:
        print_table("Metadata", ["", ""], _flattened(summary["metadata"]))


def _shape(shape: list[int | None] | None) -> str:
    return "any" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def _quantization(found: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    for scheme in found["weights"]:
        per = f"group of {scheme['group_size']}" if scheme["group_size"] else scheme["per"]
        form = f"{scheme['type']} per {per}" + ", with zero points" * scheme["zero_point"]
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
