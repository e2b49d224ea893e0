"""Learning curves, if matplotlib is there."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from ovtorch.ir.errors import IRError


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def draw_curves(
    path: Path, history: Sequence[Mapping[str, float]], baseline: Mapping[str, float], best: int | None
) -> None:
    """The losses and each metric by epoch. Epoch 0 is the model before training."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    records = [{"epoch": 0, **baseline}, *history]
    panels = {"loss": ["train_loss", "val_loss"]}
    panels |= {key.removeprefix("val_").replace("_", " "): [key] for key in baseline if key != "val_loss"}
    figure = Figure(figsize=(4.5 * len(panels), 3.4), layout="constrained")
    for axes, (title, keys) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for key in keys:
            epochs, values = zip(*((record["epoch"], record[key]) for record in records if key in record), strict=True)
            label, color = ("training", "C0") if key == "train_loss" else ("validation", "C1")
            axes.plot(epochs, values, ".-", color=color, label=label)
        if best is not None:
            axes.axvline(best, color="0.6", linestyle=":", label="saved")
        axes.set_title(title, parse_math=False)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise IRError(f"cannot write {str(path)!r}: {error.strerror}.") from None
