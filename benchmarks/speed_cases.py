"""The models that `benchmarks.speed` times, with their inputs."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import openvino as ov
import torch
from torch import Tensor, nn

import ovtorch
from ovtorch.data.synthetic import example_inputs
from tests import pretrained, quantized, stateful, zoo
from tests.conversion import cached_ir, convert, positional

Inputs = tuple[Tensor, ...]

TOKENS = 64
PROMPT, GENERATED = 32, 32
MAIN = {"resnet50": 4, "minilm": 16, "distilgpt2": 2}  # with the batch size of a training step


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    path: Callable[[], Path]
    inputs: Callable[[], list[Inputs]]  # of successive calls; the first of several is a prompt, which is not timed
    original: Callable[[], nn.Module] | None = None


def cases() -> Iterator[Case]:
    for name in MAIN:
        yield Case(name, "main", partial(pretrained.ir_path, name), _one(name), partial(pretrained.original, name))
    if folder := os.environ.get("OVTORCH_TEST_DATA"):
        paths = sorted([*Path(folder).glob("real-irs/runnable/*.xml"), *Path(folder).glob("detection/*/*.xml")])
        for path in sorted(paths, key=_group):
            name = path.stem if path.parent.name == "runnable" else path.parent.name
            yield Case(name, _group(path), path.absolute, partial(_examples, path))
    yield Case("dinov2-small", "other", _dinov2_path, _one("resnet50"), _dinov2)
    yield Case("bilstm", "other", _bilstm_path, lambda: [(quantized.seeded(1, 40, 512),)])
    yield Case("resnet50-int8", "other", _int8_path, _one("resnet50"))
    yield Case("smollm2-int4-decoding", "other", _int4_path, lambda: stateful.steps(1, (PROMPT, *[1] * GENERATED)))


def _group(path: Path) -> str:
    """A trivial file computes next to nothing, so it only times the call."""
    text = path.read_text()
    return "int8" if '"FakeQuantize"' in text else "float" if "Convolution" in text or "MatMul" in text else "trivial"


def _one(name: str) -> Callable[[], list[Inputs]]:
    return lambda: [pretrained.inputs(name, 1, TOKENS)]


def _examples(path: Path) -> list[Inputs]:
    return [tuple(example_inputs(ovtorch.load(path)))]


def _bilstm_path() -> Path:
    """The two recurrent layers of a text recogniser."""

    def make() -> Any:
        model = nn.LSTM(512, 256, 2, batch_first=True, bidirectional=True).eval()
        return ov.convert_model(model, example_input=torch.zeros(1, 40, 512), input=[1, 40, 512])

    return cached_ir("bilstm", "2 x 256", make)


def _dinov2() -> nn.Module:
    from transformers import Dinov2Model

    return positional(Dinov2Model.from_pretrained("facebook/dinov2-small").eval(), zoo.image(224), zoo.HIDDEN)


def _dinov2_path() -> Path:
    shapes = zoo.image(224)
    return cached_ir("dinov2-small", shapes, lambda: convert(_dinov2(), zoo.traced_inputs(shapes), shapes, zoo.HIDDEN))


def _int8_path() -> Path:
    def make() -> Any:
        nncf, (images,) = quantized.nncf(), pretrained.inputs("resnet50", 2)
        # With 8-bit weights, the runtime's integer kernels overflow on CPUs without VNNI.
        advanced = nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix.ENABLE, disable_bias_correction=True
        )
        model = ov.Core().read_model(pretrained.ir_path("resnet50"))
        return nncf.quantize(model, nncf.Dataset([images.numpy()]), subset_size=1, advanced_parameters=advanced)

    return cached_ir("resnet50-int8", "7-bit weights", make)


def _int4_path() -> Path:
    def make() -> Any:
        nncf, model = quantized.nncf(), ov.Core().read_model(stateful.ir_path("smollm2"))
        return nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT4_ASYM, group_size=64)

    return cached_ir("smollm2-int4", "groups of 64", make)
