"""Random moves of a batch of images, which their masks and points follow."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Augmentation:
    """How far images are moved at most."""

    shift: float = 0.0  # as a share of the width and height
    zoom: float = 0.0  # from 1 - zoom to 1 + zoom
    degrees: float = 0.0
    mirrors: bool = False  # half of the images, left to right

    def __str__(self) -> str:
        moves = {
            f"shifted by up to {self.shift:.0%}": self.shift,
            f"scaled by up to {self.zoom:.0%}": self.zoom,
            f"turned by up to {self.degrees:g} degrees": self.degrees,
            "mirrored": self.mirrors,
        }
        return ", ".join(words for words, amount in moves.items() if amount)


class Warp:
    """One random affine map for each image of a batch. It applies to anything that covers the images, at any size."""

    def __init__(self, limits: Augmentation, count: int, height: int, width: int) -> None:
        from kornia import geometry  # it takes a quarter of a second, which only training should pay

        self._geometry = geometry
        sides, draws = torch.tensor([width, height]), torch.rand(count, 5) * 2 - 1
        scales = (1 + limits.zoom * draws[:, :1]).repeat(1, 2)
        scales[:, 0] *= draws[:, 1].sign() if limits.mirrors else 1
        # In pixels, whose edges are at 0 and at the image's size.
        shifts, centres = limits.shift * sides * draws[:, 2:4], (sides / 2).expand(count, 2)
        matrices = geometry.get_affine_matrix2d(shifts, centres, scales, limits.degrees * draws[:, 4])
        self._matrices = _scaling(1 / width, 1 / height) @ matrices @ _scaling(width, height)

    def images(self, images: Tensor, *, nearest: bool = False) -> Tensor:
        """[batch, channels, height, width]. What comes into view repeats the border."""
        height, width = images.shape[-2:]
        to_pixels = _scaling(width, height, shift=-0.5)  # kornia counts from the centre of the first pixel
        matrices = (to_pixels @ self._matrices @ to_pixels.inverse())[:, :2].to(images.device)
        mode = "nearest" if nearest else "bilinear"
        moved = self._geometry.warp_affine(images.float(), matrices, (height, width), mode, "border")
        return (moved if images.is_floating_point() else moved.round()).to(images.dtype)

    def points(self, points: Tensor) -> Tensor:
        """[batch, points, 2] of x and y, as shares of the width and height."""
        return self._geometry.transform_points(self._matrices.to(points), points)


def _scaling(x: float, y: float, shift: float = 0.0) -> Tensor:
    return torch.tensor([[x, 0, shift], [0, y, shift], [0, 0, 1]], dtype=torch.float32)
