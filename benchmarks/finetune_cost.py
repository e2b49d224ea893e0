"""A whole `finetune` call on a folder of JPEG photos, against its steps alone: `python -m benchmarks.finetune_cost`.

The steps are timed inside the call, since other load comes and goes. They include what the threads that decode the
photos in the first epoch take from them.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import ovtorch
from benchmarks.timing import timed
from ovtorch.train.loop import Loop
from tests import pretrained

SIDE = 224


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> None:
    """Pieces of two photos, which are the classes, with the grain of a camera. A fifth as many are for validation."""
    random = np.random.default_rng(0)
    grain = random.normal(0, 4, (size[1], size[0], 3))
    for label, photo in enumerate(map(Image.fromarray, load_sample_images().images)):
        for index in range((count + count // 5) // 2):
            left, top = random.integers(0, (200, 100))
            pixels = np.asarray(photo.resize(size, box=(left, top, left + 400, top + 300))) + grain
            path = folder / ("train" if index < count // 2 else "val") / f"photo{label}" / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


@contextmanager
def adding_time(seconds: Counter[str], *methods: str) -> Iterator[None]:
    """Of these methods of the training loop."""

    def timing(method: Callable[..., Any], *args: Any) -> Any:
        result, taken = timed(partial(method, *args))
        seconds[method.__name__] += taken
        return result

    with patch.multiple(Loop, **{name: partialmethod(partial(timing, getattr(Loop, name))) for name in methods}):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, default=320)
    parser.add_argument("--size", type=int, nargs=2, default=(1600, 1200))
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    model = ovtorch.load(pretrained.ir_path("resnet18"), shapes={"x": [-1, 3, SIDE, SIDE]})
    with tempfile.TemporaryDirectory() as folder:
        write_photos(Path(folder), options.photos, tuple(options.size))
        with adding_time(seconds := Counter[str](), "_accumulate", "_step", "_validate"):
            _, whole = timed(partial(ovtorch.finetune, model, folder, epochs=options.epochs, progress=False))
    steps, validation = seconds["_accumulate"] + seconds["_step"], seconds["_validate"]
    print(f"Steps: {steps:.0f} s. The call: {whole / steps:.2f} times that, {validation / steps:.2f} in validation.")


if __name__ == "__main__":
    main()
