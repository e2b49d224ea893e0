"""Make the sample detector and its data in models/, and the README's picture. It needs the `dev` extra.

Usage: python -m scripts.make_detector
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov
import torch
from PIL import Image
from torch import Tensor, nn

import ovtorch
from ovtorch.data.drawing import side_by_side
from scripts.shapes import shapes, write_data

ROOT = Path(__file__).parents[1]
SIDE, BINS, STRIDES = 96, 8, (8, 16)
KNOWN, WANTED = ["circle", "square"], ["circle", "square", "star"]


def block(in_channels: int, channels: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(in_channels, channels, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.SiLU())


class Level(nn.Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride, self.hidden = stride, block(channels, channels)
        self.boxes, self.classes = nn.Conv2d(channels, 4 * BINS, 1), nn.Conv2d(channels, len(KNOWN), 1)
        nn.init.constant_(self.classes.bias, -5)
        steps = torch.arange(SIDE // stride) + 0.5
        self.register_buffer("centres", torch.cartesian_prod(steps, steps).flip(1).T[None], persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.hidden(x)
        return self.boxes(x).flatten(2), self.classes(x).flatten(2)


class Detector(nn.Module):
    """Anchor-free, with the output of YOLOv8: a column of box and scores for each cell."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(3, 8, 2), block(8, 16, 2), block(16, 24, 2), block(24, 24))
        self.deep = nn.Sequential(block(24, 24, 2), block(24, 24))
        self.levels = nn.ModuleList(Level(24, stride) for stride in STRIDES)

    def forward(self, image: Tensor) -> Tensor:
        coarse = self.deep(fine := self.stem(image))
        maps = fine + nn.functional.interpolate(coarse, scale_factor=2), coarse
        outputs = [level(x) for level, x in zip(self.levels, maps, strict=True)]
        sides, scores = (torch.cat(parts, 2) for parts in zip(*outputs, strict=True))
        centres = torch.cat([level.centres for level in self.levels], 2)
        strides = torch.cat([torch.full_like(level.centres[:, :1], level.stride) for level in self.levels], 2)
        near, far = (sides.unflatten(1, (4, BINS)).transpose(2, 3).softmax(3) @ torch.arange(float(BINS))).chunk(2, 1)
        return torch.cat([(centres + (far - near) / 2) * strides, (near + far) * strides, scores.sigmoid()], 1)


def data_of(folder: Path, names: list[str], **counts: int) -> Path:
    return write_data(folder, names, counts, partial(shapes, names=names, size=(112, 96), radii=(0.16, 0.3)))


def main(scratch: Path) -> None:
    torch.manual_seed(0)
    untrained = ov.convert_model(
        Detector().eval(), example_input=torch.zeros(1, 3, SIDE, SIDE), input=[1, 3, SIDE, SIDE]
    )
    untrained.set_friendly_name("detector")
    untrained.output().set_names({"objects"})
    ov.save_model(untrained, scratch / "untrained.xml", compress_to_fp16=False)
    pretraining = data_of(scratch / "known", KNOWN, train=1000, val=30)
    result = ovtorch.finetune(scratch / "untrained.xml", pretraining, epochs=10, lr=3e-3, augment=False)
    ovtorch.save(result.model, ROOT / "models" / "detector" / "detector.xml", precision="f16")

    data = data_of(ROOT / "models" / "shapes", WANTED, train=60, val=15)
    ovtorch.save(ovtorch.finetune(ROOT / "models" / "detector", data).model, tuned := scratch / "tuned.xml")
    photos = [data.parent / "images" / "val" / f"val{index}.png" for index in range(3)]
    command = [sys.executable, "-m", "ovtorch", "predict", tuned, *photos, "-o", scratch / "found"]
    subprocess.run(command, check=True)
    pictures = [Image.open(scratch / "found" / "pictures" / photo.name) for photo in photos]
    side_by_side(pictures).save(ROOT / "docs" / "detections.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
