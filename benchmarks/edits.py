"""The latency of int8 files after an edit, over that of the original: `python -m benchmarks.edits`.

The runtime runs both files in turn on one thread, with its int8 kernels. Each figure is a ratio of the medians of
processor time. The published IRs are read from $OVTORCH_TEST_DATA.
"""

import copy
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
from torch import Tensor, nn

import ovtorch
from ovtorch.data.synthetic import example_inputs
from ovtorch.layers.quantized import QuantizedConv2d
from ovtorch.nn.dry_run import as_list
from tests.converting.support import sliced
from tests.oracle import core, kernel_types
from tests.quantized import quantize

SECONDS = 0.5


def with_dropout(model: ovtorch.IRModule) -> nn.Module:
    path = [path for path, module in model.named_modules() if isinstance(module, nn.Conv2d | nn.Linear)][-1]
    model.set_submodule(path, nn.Sequential(nn.Dropout(), model.get_submodule(path)))
    return model


def with_plain_convolutions(model: ovtorch.IRModule) -> nn.Module:
    """As pruning replaces them, but with all channels, so that no gain hides a loss."""
    for path, module in list(model.named_modules()):
        if isinstance(module, QuantizedConv2d):
            model.set_submodule(path, sliced(module))
    return model


class SecondHead(nn.Module):
    def __init__(self, model: ovtorch.IRModule) -> None:
        super().__init__()
        self.model, self.head = model, nn.Linear(model.outputs[0].shape[-1], 2)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = as_list(self.model(*inputs))
        return *outputs, self.head(outputs[0])


def latency_ratio(new: Path, old: Path, inputs: list[Tensor]) -> float:
    config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    requests = [core().compile_model(path, "CPU", config).create_infer_request() for path in (new, old)]
    durations: list[list[float]] = [[], []]
    while sum(durations[1]) < SECONDS:
        for request, found in zip(requests, durations, strict=True):
            start = time.process_time()
            request.infer([x.numpy() for x in inputs])
            found.append(time.process_time() - start)
    return statistics.median(durations[0]) / statistics.median(durations[1])


def with_two_layers_fewer(scratch: Path) -> float:
    """For the sample text encoder, made four layers deep and quantized."""
    deep, ids = ovtorch.load("models/text_encoder.xml"), torch.randint(256, (8, 64))
    deep.layers.extend([copy.deepcopy(layer) for layer in deep.layers])
    for parameter in deep.layers[2:].parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)  # equal weights would be stored once
    ovtorch.save(deep, scratch / "deep.xml")
    inputs = [ids, torch.ones_like(ids)]
    model = ovtorch.load(path := quantize(scratch / "deep.xml", scratch / "int8.xml", [inputs]))
    del model.layers[2:]
    ovtorch.save(model, saved := scratch / "edited.xml")
    return latency_ratio(saved, path, inputs)


def main(scratch: Path) -> None:
    torch.manual_seed(0)
    print(f"an encoder with two of its four layers: {with_two_layers_fewer(scratch):.2f}", flush=True)
    published = Path(os.environ["OVTORCH_TEST_DATA"], "real-irs", "runnable").glob("*int8*.xml")
    for path in [Path("models/digits_int8.xml"), *sorted(x for x in published if "text-detection" not in x.name)]:
        inputs = example_inputs(ovtorch.load(path))
        for edit in (with_dropout, with_plain_convolutions, SecondHead):
            ovtorch.save(edit(ovtorch.load(path)), saved := scratch / "edited.xml")
            counts = (sum(kind in ("u8", "i8") for kind in kernel_types(each)) for each in (saved, path))
            ratio = latency_ratio(saved, path, inputs)
            print(
                f"{path.stem:<44}{edit.__name__:<25}{ratio:.2f}, int8 kernels: {' of '.join(map(str, counts))}",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as _scratch:
        main(Path(_scratch))
