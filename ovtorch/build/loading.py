"""`load`: from a file to a module."""

from collections.abc import Iterable, Mapping
from typing import Literal

import torch

from ovtorch.build.module import IRModule, Options
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike, open_graph
from ovtorch.ops.base import Op


def load(
    path: PathLike,
    *,
    weights: PathLike | None = None,
    quantized: Literal["packed", "trainable", "float"] = "packed",
    trainable: Mapping[str, bool] | None = None,
    ops: Iterable[type[Op]] | None = None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> IRModule:
    """Load an OpenVINO IR as a PyTorch module, in eval mode.

    Args:
        path: the .xml, the .bin, or a folder with one IR in it.
        weights: the .bin, if it isn't beside the .xml.
        quantized: how quantized weights load: frozen and as small as in the file ("packed"), as floats behind
            straight-through quantizers ("trainable"), or as a plain float model ("float").
        trainable: globs on module paths or Const names, each with whether those constants are trained. They override
            the inferred roles, and a later glob wins over an earlier one.
        ops: `Op` classes that add to or override the registry, for this load only.
        device: where the model goes.
        dtype: the float type to cast the model to.

    Raises:
        IRError: the file can't be loaded; the message says why and what to do.
    """
    if quantized not in ("packed", "trainable", "float"):
        raise IRError(f"quantized= must be 'packed', 'trainable' or 'float', not {quantized!r}.")
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise IRError(f"dtype= takes a float type such as torch.bfloat16, not {dtype!r}.")
    options = Options(dict(trainable or {}), tuple(ops or ()), quantized)
    target = torch.get_default_device() if device is None else torch.device(device)
    # Constants are read and folded on the CPU, in the file's precision, whatever the caller's context.
    with open_graph(path, weights) as graph, torch.autocast("cpu", enabled=False), torch.inference_mode(False):
        return IRModule(graph, options, target, dtype)
