"""Load an OpenVINO IR as a PyTorch module, fine-tune it, write it back and check it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovtorch import ste as ste
    from ovtorch.exporting.pt2 import export as export
    from ovtorch.freezing.optimize import optimize as optimize
    from ovtorch.ir.errors import IRError as IRError
    from ovtorch.nn.load import load as load
    from ovtorch.nn.module import IRModule as IRModule
    from ovtorch.ops.base import HostInt as HostInt
    from ovtorch.ops.base import HostInts as HostInts
    from ovtorch.ops.base import Kind as Kind
    from ovtorch.ops.base import Op as Op
    from ovtorch.ops.registry import register_op as register_op
    from ovtorch.ops.registry import supported_ops as supported_ops
    from ovtorch.pretrained.loading import from_pretrained as from_pretrained
    from ovtorch.saving import save as save
    from ovtorch.train.batchnorm import restore_batchnorm as restore_batchnorm
    from ovtorch.train.evaluation.evaluate import evaluate as evaluate
    from ovtorch.train.finetune import finetune as finetune
    from ovtorch.train.heads import replace_head as replace_head
    from ovtorch.train.prediction.predict import predict as predict
    from ovtorch.verify.checking import check as check
    from ovtorch.verify.source import to_source as to_source

# Names are imported on first use, so that `ovtorch --help` does not wait for torch.
_HOMES = {
    "HostInt": "ops.base",
    "HostInts": "ops.base",
    "IRError": "ir.errors",
    "IRModule": "nn.module",
    "Kind": "ops.base",
    "Op": "ops.base",
    "check": "verify.checking",
    "export": "exporting.pt2",
    "optimize": "freezing.optimize",
    "evaluate": "train.evaluation.evaluate",
    "predict": "train.prediction.predict",
    "finetune": "train.finetune",
    "replace_head": "train.heads",
    "restore_batchnorm": "train.batchnorm",
    "from_pretrained": "pretrained.loading",
    "load": "nn.load",
    "register_op": "ops.registry",
    "save": "saving",
    "supported_ops": "ops.registry",
    "to_source": "verify.source",
}
__all__ = [*_HOMES, "ste"]


def __getattr__(name: str) -> Any:
    if name == "ste":
        return import_module("ovtorch.ste")
    if name not in _HOMES:
        raise AttributeError(f"module 'ovtorch' has no attribute {name!r}")
    return getattr(import_module(f"ovtorch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
