"""`from_pretrained`. This file imports without transformers, which is an extra."""

from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

import torch

from ovtorch.ir.errors import IRError, located
from ovtorch.ir.files import PathLike
from ovtorch.nn.load import load

if TYPE_CHECKING:
    from ovtorch.pretrained.base import IRPreTrainedModel

_INSTALL = 'Run: pip install "transformers>=5.27" peft'


def require_transformers() -> None:
    if find_spec("transformers") is None:
        raise IRError(f"this needs transformers and PEFT, which are the extra ovtorch[transformers]. {_INSTALL}")
    if tuple(map(int, (found := version("transformers")).split(".")[:2])) < (5, 27):
        raise IRError(f"transformers {found} is too old for the extra ovtorch[transformers]. {_INSTALL}")


def from_pretrained(
    folder_or_hub_id: PathLike,
    *,
    quantized: Literal["packed", "trainable", "float"] = "packed",
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
    revision: str | None = None,
) -> "IRPreTrainedModel":
    """Load a folder from `optimum-cli export openvino` as a transformers `PreTrainedModel`, in eval mode.

    The folder's IRs compute it, and no code from the folder is run.

    Args:
        folder_or_hub_id: the folder, or the name of one on the Hugging Face Hub.
        quantized, device, dtype: as for `load`.
        revision: a branch, tag or commit on the Hub.

    Raises:
        IRError: it is no such folder, or of a kind that isn't supported; the message says what to do.
    """
    require_transformers()
    from ovtorch.pretrained.folder import open_folder
    from ovtorch.pretrained.kinds import model_class

    folder = open_folder(folder_or_hub_id, revision)
    networks = {role: load(xml, quantized=quantized, device=device, dtype=dtype) for role, xml in folder.irs.items()}
    with located(repr(folder.name)):
        config = folder.read_config()
        return model_class(config, networks)(config, networks, folder).eval()
