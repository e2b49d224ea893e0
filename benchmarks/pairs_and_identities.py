"""Whether `finetune` with its defaults improves published image-to-image and embedding files.

Usage: python -m benchmarks.pairs_and_identities CASE [--[no-]augment] [--epochs N] [--lr X]

The cases are photos, text, identities and gestures.

Scores are those of test data in the OpenVINO runtime, from the original and from the saved file. The IRs and the BCCD
photos of blood cells come from $OVTORCH_TEST_DATA.
"""

import argparse
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import ovtorch
from benchmarks.fashion import fashion

DATA = Path(os.environ.get("OVTORCH_TEST_DATA", "."))


def write(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_pair(sharp: Image.Image, factor: int, folder: Path, name: int) -> None:
    """The input is as a poor camera would take it: out of focus, small and noisy."""
    small = np.asarray(sharp.filter(ImageFilter.GaussianBlur(factor / 2)).reduce(factor))
    noisy = small + np.random.default_rng(name).normal(0, 4, small.shape)
    write(Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)), folder / "lr" / f"{name}.png")
    write(sharp, folder / "hr" / f"{name}.png")


def photos(root: Path) -> str:
    """20 pieces of 128x128 to train on, and 6 other whole photos to test."""
    with tarfile.open(DATA / "detection" / "bccd-voc.tar.gz") as archive:
        names = sorted(name for name in archive.getnames() if name.endswith(".jpg"))[:26]
        for index, name in enumerate(names):
            photo = Image.open(archive.extractfile(name) or "").convert("RGB")
            is_test = index >= 20
            write_pair(
                photo if is_test else photo.crop((256, 176, 384, 304)),
                4,
                root / ("test" if is_test else "train"),
                index,
            )
    return "single-image-super-resolution-1032-fp16-v10"


def text(root: Path) -> str:
    """20 pieces of 96x96 to train on, and 6 pages of 360x480 to test."""
    random = np.random.default_rng(0)
    for index in range(26):
        page = Image.new("L", (96, 96) if index < 20 else (480, 360), 255)
        lines = ["".join(random.choice(list("abcdefghijklmnopqrstuvwxyz     "), 60)) for _ in range(20)]
        font = ImageFont.load_default(int(random.integers(18, 26)))
        ImageDraw.Draw(page).multiline_text((2, 0), "\n".join(lines), 0, font)
        write_pair(page, 3, root / ("train" if index < 20 else "test"), index)
    return "text-image-super-resolution-0001-fp32-v10"


def identities(root: Path) -> str:
    """Each identity is one Fashion-MNIST article in 4 poses and lights: 16 to train on, and 50 others to test."""
    random = np.random.default_rng(0)
    for identity, article in enumerate(fashion("train", 66)[0]):
        large = Image.fromarray(article[0].numpy()).resize((128, 128), Image.Resampling.BICUBIC)
        for view in range(4):
            moved = large.rotate(
                random.uniform(-15, 15), Image.Resampling.BILINEAR, translate=tuple(random.uniform(-12, 12, 2))
            )
            lit = np.asarray(moved)[..., None] * random.uniform(0.4, 0.8, 3) + random.uniform(0, 50, 3)
            path = root / ("train" if identity < 16 else "test") / str(identity) / f"{view}.png"
            write(Image.fromarray(lit.astype(np.uint8)), path)
    return "face-reidentification-retail-0095-fp16-v11"


def gestures(root: Path) -> str:
    """Each identity is a made-up bend of the fingers, seen 8 times from other sides: 50 to train on, and 30 to test."""
    random = np.random.default_rng(0)

    def hand(bends: np.ndarray) -> np.ndarray:
        angles = (bends + random.normal(0, 0.05, 5))[:, None] * np.arange(4)
        spread = np.linspace(-0.6, 0.6, 5)[:, None]
        bones = np.stack([np.sin(spread) * np.cos(angles), -np.cos(spread) * np.cos(angles), -np.sin(angles)], -1)
        joints = (bones * np.array([[0.09], [0.04], [0.025], [0.02]])).cumsum(1).reshape(20, 3)
        x, y, z = random.normal(0, 0.4, 3)
        turn = torch.tensor([[0, -z, y], [z, 0, -x], [-y, x, 0]]).matrix_exp().numpy()
        return np.vstack([np.zeros(3), joints]) @ turn

    root.mkdir()
    for part, count in (("train", 50), ("test", 30)):
        hands = np.array([hand(bends) for bends in random.uniform(0, 1.2, (count, 5)) for _ in range(8)], np.float32)
        arrays = {"hand": hands * 2 + (0.5, 0.7, 0), "handedness": np.ones((len(hands), 1)), "world_hand": hands}
        np.savez(root / f"{part}.npz", y=np.arange(count).repeat(8), **{k: v.astype("f4") for k, v in arrays.items()})
    return "gesture-embedder-fp16-v11"


def main() -> None:
    cases = {case.__name__: case for case in (photos, text, identities, gestures)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        data, tuned = Path(scratch, "data"), Path(scratch, "tuned.xml")
        original = DATA / "real-irs" / "runnable" / f"{cases[options.pop('case')](data)}.xml"
        train, test = (next(data.glob(f"{part}*")) for part in ("train", "test"))
        task = "embedding" if "gesture" in original.name else None  # that file doesn't tell
        ovtorch.save(ovtorch.finetune(original, train, task=task, **options).model, tuned)
        for name, path in (("before", original), ("after", tuned)):
            scores = ovtorch.evaluate(path, test, runtime=True, task=task)
            print(name, dict(scores), scores.intervals)


if __name__ == "__main__":
    main()
