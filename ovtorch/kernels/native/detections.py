"""An SSD's DetectionOutput in one call, where torch takes a hundred."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ovtorch.kernels.frozen.base import Kernel
from ovtorch.kernels.native import library as c


class Detections(Kernel):
    """`attrs` are the layer's, and `compute` is the layer in torch."""

    def __init__(self, library: ctypes.CDLL, attrs: Any, compute: Callable[..., Tensor]) -> None:
        super().__init__(())
        self.function, self.attrs, self.compute = library.detect, attrs, compute

    @staticmethod
    def takes(attrs: Any) -> bool:
        return attrs.normalized and attrs.share_location and not attrs.decrease_label_id and attrs.keep_top_k[0] > 0

    def __call__(self, deltas: Tensor, scores: Tensor, priors: Tensor) -> Tensor:
        attrs, has_variances = self.attrs, not self.attrs.variance_encoded_in_target
        if not _fit(deltas, scores, priors, has_variances):
            return self.compute(deltas, scores, priors)
        count, keep = priors.size(2) // 4, attrs.keep_top_k[0]
        detector = c.Detector(
            *(count, scores.size(1) // count, attrs.background_label_id, attrs.top_k, keep),
            *(attrs.code_type.endswith("CENTER_SIZE"), has_variances, attrs.clip_before_nms, attrs.clip_after_nms),
            *(attrs.confidence_threshold, attrs.nms_threshold),
        )
        rows, used = deltas.new_zeros(len(deltas) * keep, 7, dtype=torch.float32), 0
        tensors = [x.float().contiguous() for x in (deltas, scores, priors)]
        tensors[2] = tensors[2].expand(len(deltas), -1, -1)
        for image in range(len(deltas)):
            addresses = (x.data_ptr() + image * x.stride(0) * x.element_size() for x in tensors)
            used += self.function(ctypes.addressof(detector), *addresses, image, rows[used].data_ptr())
        rows[used : used + 1, 0] = -1
        return rows[None, None].to(scores.dtype)


def _fit(deltas: Tensor, scores: Tensor, priors: Tensor, has_variances: bool) -> bool:
    if (deltas.ndim, scores.ndim, priors.ndim) != (2, 2, 3):
        return False
    count, rest = divmod(priors.size(2), 4)
    has_all_priors = len(priors) in (1, len(deltas)) and priors.size(1) > has_variances and count > 0 and not rest
    return has_all_priors and deltas.shape == (len(scores), 4 * count) and scores.size(1) % count == 0
