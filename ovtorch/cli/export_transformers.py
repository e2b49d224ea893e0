"""`ovtorch export --format transformers`."""

from pathlib import Path

from ovtorch.cli.output import plain, print_json, print_table
from ovtorch.pretrained.loading import require_transformers
from ovtorch.verify.metrics import Tolerance


def export_transformers(source: Path, output: Path, tolerance: Tolerance, as_json: bool) -> bool:
    """Returns whether the checkpoint computes what the IR does."""
    require_transformers()
    from ovtorch.pretrained.checkpoint import export_checkpoint

    written = export_checkpoint(source, output, tolerance)
    weights = {"restored": written.restored, "dropped": written.dropped, "left_out": written.left_out}
    if as_json:
        outputs = [{"name": name, "ok": each.ok, "max_abs": each.max_abs} for name, each in written.outputs.items()]
        verdict = {"file": str(output), "ok": written.ok, "architecture": written.architecture}
        print_json({**verdict, **weights, "outputs": outputs})
        return written.ok
    for title, keys in (
        ("Restored from what the converter folded", written.restored),
        ("Not in the IR, and set to 0 (1 in a norm)", written.dropped),
        ("In the IR, but left out of the checkpoint", written.left_out),
    ):
        if keys:
            print_table(title, [""], [[key] for key in keys])
    rows = [(name, f"{each.max_abs:.2g}", "ok" if each.ok else "differs") for name, each in written.outputs.items()]
    print_table(f"{written.architecture} against the IR", ["output", "max error", "result"], rows)
    print(f"Wrote {plain(output)}{'' if written.ok else ', but its outputs differ from those of the IR'}.")
    return written.ok
