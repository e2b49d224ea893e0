"""How much of the accuracy that 4-bit quantization costs comes back in training: `python -m benchmarks.qat`.

For each seed, a small MobileNet-like classifier learns handwritten digits, and NNCF quantizes it to 4-bit weights.
`finetune` then trains that file with its default settings on the same digits. The OpenVINO runtime scores each saved
file on the digits that were kept out.
"""

import logging
import tempfile
from pathlib import Path

import torch
from nncf.quantization.advanced_parameters import QuantizationParameters
from torch import Tensor, nn

import ovtorch
from scripts.make_models import TRAINING_SIZE, nncf, ov, shuffled_digits
from tests.oracle import run_runtime

SEEDS = range(3)
STAGES = ("float", "quantized", "trained")


def train_classifier(images: Tensor, labels: Tensor) -> ov.Model:
    """Depthwise convolutions have few weights to spare, which is why such networks suffer from quantization."""

    def layer(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]

    network = nn.Sequential(*layer(1, 16, 3))
    for inputs, outputs, stride in ((16, 24, 1), (24, 32, 2), (32, 32, 1)):
        network.extend([*layer(inputs, inputs, 3, stride, groups=inputs), *layer(inputs, outputs, 1)])
    network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)])
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    for _ in range(15):
        for batch in torch.randperm(len(images)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return ov.convert_model(network.eval(), example_input=images[:2], input=[-1, 1, 8, 8])


def quantize(model: ov.Model, images: Tensor) -> ov.Model:
    nncf.set_log_level(logging.ERROR)
    settings = nncf.AdvancedQuantizationParameters(
        weights_quantization_params=QuantizationParameters(num_bits=4),
        overflow_fix=nncf.OverflowFix.DISABLE,
    )
    calibration = nncf.Dataset([image[None].numpy() for image in images[:300]])
    return nncf.quantize(model, calibration, target_device=nncf.TargetDevice.NPU, advanced_parameters=settings)


def accuracies(seed: int, folder: Path) -> list[float]:
    """In f32, after quantization and after training."""
    torch.manual_seed(seed)
    images, labels = shuffled_digits()
    data, paths = (images[:TRAINING_SIZE], labels[:TRAINING_SIZE]), [folder / f"{stage}.xml" for stage in STAGES]
    model = train_classifier(*data)
    ov.save_model(model, paths[0], compress_to_fp16=False)
    ov.save_model(quantize(model, data[0]), paths[1], compress_to_fp16=False)
    ovtorch.save(ovtorch.finetune(ovtorch.load(paths[1]), data, seed=seed, progress=False).model, paths[2])
    guesses = (run_runtime(path, [images[TRAINING_SIZE:]])[0].argmax(1) for path in paths)
    scores = [float((guess == labels[TRAINING_SIZE:].numpy()).mean()) for guess in guesses]
    sizes = (path.with_suffix(".bin").stat().st_size for path in paths)
    print(f"seed {seed}:", *(f"{s} {a:.1%} ({n} bytes)" for s, a, n in zip(STAGES, scores, sizes, strict=True)))
    return scores


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        full, quantized, trained = torch.tensor([accuracies(seed, Path(folder)) for seed in SEEDS]).mean(0).tolist()
    print(f"mean: float {full:.1%} quantized {quantized:.1%} trained {trained:.1%}")
    print(f"training won back {(trained - quantized) / (full - quantized):.0%} of the loss")


if __name__ == "__main__":
    main()
