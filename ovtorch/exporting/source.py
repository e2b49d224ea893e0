"""A model as a Python file and its weights."""

import json
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ovtorch.data.image_format import ImageFormat, image_input
from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.model_info import labels_in
from ovtorch.ir.errors import IRError, plain
from ovtorch.layers.quantized import is_packed
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.nn.introspection import adapters_of, anchor_of, has_state, require_editable
from ovtorch.nn.module import IRModule
from ovtorch.nn.source import draft_of
from ovtorch.source.printing.file import print_file

_MARK = {"format": "pt", "producer": "ovtorch"}
_WIDTH = 84
_LISTED_LABELS = 100


class SourceFiles:
    """The text of the file, and the way to write it with its weights."""

    def __init__(self, model: IRModule, *, literal: bool) -> None:
        require_editable(model)
        if text := [adapter.spec.name for adapter in adapters_of(model) if adapter.is_text]:
            raise IRError(f"the input {text[0]!r} takes strings. Cut the model where it reads numbers, with inputs=.")
        if anchor_of(model).dtype != torch.float32 or anchor_of(model).is_meta:
            raise IRError("the model has been cast, or has no weights. Export it as it loads, in float32.")
        self.model, self.draft = model, draft_of(model, literal=literal)
        if self.draft.problems:
            raise IRError(f"the model can't be written as code: {self.draft.problems[0]}. Change that, or remove it.")
        self.text = print_file(self.draft, "\n".join(_docstring(model)))

    def write(self, path: Path) -> None:
        path.write_text(self.text, encoding="utf-8", newline="\n")
        tensors = self.model.state_dict() | _learned_ranges(self.model)
        tensors |= {f"#{name}": table for name, table in self.draft.tables.items()}
        labels = labels_in(self.model.metadata)
        try:
            save_file(_unshared(tensors), weights_of(path), _MARK | ({"labels": json.dumps(labels)} if labels else {}))
        except SafetensorError as error:
            raise OSError(str(error)) from error
        weights_of(path).chmod(path.stat().st_mode)  # safetensors makes its files private


def weights_of(path: Path) -> Path:
    return path.with_suffix(".safetensors")


def is_exported(weights: Path) -> bool:
    """Whether an export wrote these weights, and not someone's training or another program."""
    with suppress(SafetensorError, OSError), safe_open(weights, "pt") as file:
        return _MARK.items() <= (file.metadata() or {}).items()
    return False


def _learned_ranges(model: IRModule) -> dict[str, Tensor]:
    """As the model uses them, which is rounded to the type that the IR stores them in."""
    quantizers = ((path, each) for path, each in model.named_modules() if isinstance(each, ActivationQuantizer))
    return {
        f"{path}.{name}": quantizer.parts()[name].detach()
        for path, quantizer in quantizers
        for name, _ in quantizer.named_parameters()
    }


def _unshared(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Safetensors refuses tied tensors. With a copy under each key, any loader can be strict."""
    owners: dict[int, str] = {}
    tensors = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    return {
        key: tensor if owners.setdefault(tensor.untyped_storage().data_ptr(), key) == key else tensor.clone()
        for key, tensor in tensors.items()
    }


def _docstring(model: IRModule) -> Iterator[str]:
    yield "An OpenVINO IR as PyTorch code. `load()` returns the model with its weights."
    for heading, specs in (("Inputs", model.inputs), ("Outputs", model.outputs)):
        yield f"\n{heading}:"
        yield from (f"    {_described(spec)}" for spec in specs)
    paragraphs = [_image_format(model), _labels(model)]
    if has_state(model):
        paragraphs.append("The model keeps state from call to call. `reset_state()` starts a new sequence.")
    if is_packed(model):
        paragraphs.append("Quantized weights are frozen. To train them, export with `--quantized trainable`.")
    for paragraph in filter(None, paragraphs):
        yield "\n" + textwrap.fill(plain(paragraph), _WIDTH, break_long_words=False, break_on_hyphens=False)
    yield ""


def _described(spec: TensorSpec) -> str:
    return f"{plain(spec.name)}: {str(spec).removeprefix(f'{spec.name!r}: ')}"


def _image_format(model: IRModule) -> str:
    try:
        image = ImageFormat.of(model, image_input(model)) if model.inputs else None
    except IRError as error:  # the code is right whatever the metadata says
        return f"The image format is unknown: {error}"
    if image is None:
        return ""
    formula = f"(pixel - {_numbers(image.mean)})" if any(image.mean) else "pixel"
    formula += "" if set(image.scale) == {1} else f" / {_numbers(image.scale)}"
    pixels = "pixels from 0 to 255" if formula == "pixel" else f"{formula} for pixels from 0 to 255"
    size = f", {image.size[0]}x{image.size[1]} (resize: {image.resize})" if image.size else ""
    assumed = [name for name in ("color", "mean", "scale", "resize") if image.sources.get(name) == "assumed"]
    caveat = f" Assumed, since the IR doesn't say: {', '.join(assumed)}." if assumed else ""
    return f"Images: {image.color} in {image.layout}{size}, as {pixels}.{caveat}"


def _numbers(numbers: tuple[float, ...]) -> str:
    return f"{numbers[0]:g}" if len(set(numbers)) == 1 else f"[{', '.join(f'{number:g}' for number in numbers)}]"


def _labels(model: IRModule) -> str:
    labels = labels_in(model.metadata)
    rest = f", and {len(labels) - _LISTED_LABELS} more. All are in the metadata of the weights"
    return f"Labels: {', '.join(labels[:_LISTED_LABELS])}{rest if labels[_LISTED_LABELS:] else ''}." if labels else ""
