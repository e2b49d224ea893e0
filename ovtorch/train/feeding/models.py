"""A model in the form that its data needs: one IR for images and arrays, or a whole folder for text and speech."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from torch import nn

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.nn.load import load
from ovtorch.pretrained.loading import from_pretrained
from ovtorch.tasks.language.folders import is_encoder_decoder, language_folder, pretrained_in


def folder_for(path: PathLike, data: Any) -> Path | None:
    """The language model's folder at `path`, unless it is one IR and `data` holds that one's own inputs."""
    folder = language_folder(path)
    return folder if folder and (is_encoder_decoder(folder) or not _is_arrays(data)) else None


def open_model(
    model_or_path: Any, data: Any, *, quantized: Literal["packed", "trainable"] = "packed", device: str | None = None
) -> nn.Module:
    """`data` is what it will be given, or one example of that. `quantized` applies to a folder."""
    if isinstance(model_or_path, str | os.PathLike):
        if folder := folder_for(model_or_path, data):
            return from_pretrained(folder, quantized=quantized, device=device)
        return load(model_or_path, device=device)
    if not isinstance(model_or_path, nn.Module):
        raise IRError(f"expected a module or the path of an IR, not a {type(model_or_path).__name__}.")
    return model_or_path


def reader_of(model: nn.Module, data: Any) -> nn.Module:
    """`model`, or the one IR in it if that is what reads such data: images, or arrays of its own inputs."""
    if inner := pretrained_in(model):
        takes_arrays = _is_arrays(data) or inner.main_input_name == "pixel_values"
        return inner.networks["model"] if takes_arrays and "model" in inner.networks else model
    return model


def _is_arrays(data: Any) -> bool:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data).lower().endswith((".npy", ".npz"))
    if isinstance(data, list | tuple) and data:
        return _is_arrays(data[0])
    return not (isinstance(data, Mapping) and "role" in data)
