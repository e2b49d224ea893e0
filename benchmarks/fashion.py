"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's package dataset-fashion-mnist."""

import gzip
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
CLASSES = ("top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


def fashion(part: str, count: int) -> tuple[Tensor, Tensor]:
    """uint8 images of [count, 1, 28, 28] and their classes. `part` is "train" or "t10k"."""

    def read(kind: str, header: int) -> Tensor:
        raw = gzip.decompress((FOLDER / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(raw, np.uint8, offset=header))

    return read("images-idx3", 16).view(-1, 1, 28, 28)[:count], read("labels-idx1", 8)[:count].long()
