"""How well `finetune` trains. Vision scores are measured in the OpenVINO runtime, from the saved file.

Usage: python -m benchmarks.finetune {resnet,published,transformer} [FASHION_MNIST_FOLDER]

The images are Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's package dataset-fashion-mnist.
`published` reads its IRs from $OVTORCH_TEST_DATA.
"""

import ast
import gzip
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ovtorch
from ovtorch.train.workflow import Job, finetune_file
from tests import pretrained
from tests.conversion import convert
from tests.oracle import compiled

FASHION = Path("/usr/share/datasets/fashion-mnist")
TRAINING, TEST, BATCH, SIDE = 3200, 2000, 32, 56


def fashion(folder: Path, part: str, count: int) -> tuple[Tensor, Tensor]:
    """uint8 images of [count, 1, 28, 28] and their classes."""

    def read(kind: str, header: int) -> Tensor:
        raw = gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(raw, np.uint8, offset=header))

    return read("images-idx3", 16).view(-1, 1, 28, 28)[:count], read("labels-idx1", 8)[:count].long()


def in_runtime(model: object, inputs: Tensor, rows: int) -> Tensor:
    run = compiled(model)
    return torch.cat([torch.tensor(run(batch.numpy())[0]).flatten(1) for batch in inputs.split(rows)])


def accuracy(model: object, inputs: Tensor, classes: Tensor, rows: int = 100) -> float:
    return (in_runtime(model, inputs, rows).argmax(1) == classes).float().mean().item()


def plain_recipe(model: nn.Module, images: Tensor, classes: Tensor) -> nn.Module:
    """One epoch of AdamW at 1e-3 with cosine decay."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(images) // BATCH)
    for rows in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).split(BATCH):
        optimizer.zero_grad()
        F.cross_entropy(model(images[rows]), classes[rows]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def resnet(folder: Path, scratch: Path) -> None:
    def prepared(images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return (F.interpolate(images / 255, SIDE, mode="bilinear") - mean) / deviation, classes

    train, test = prepared(*fashion(folder, "train", TRAINING)), prepared(*fashion(folder, "t10k", TEST))
    shapes = {"x": [-1, 3, SIDE, SIDE]}

    def report(title: str, model: nn.Module) -> None:
        ovtorch.save(model, scratch / "tuned.xml")
        print(f"{title:<45}{accuracy(scratch / 'tuned.xml', *test):.3f}", flush=True)

    import openvino as ov

    torch.manual_seed(0)
    original = pretrained.stock("resnet18")
    ov.save_model(convert(original, [train[0][:2]], shapes, ["logits"]), scratch / "resnet.xml", compress_to_fp16=False)
    folded = ovtorch.replace_head(ovtorch.load(scratch / "resnet.xml"), 10)
    original.fc = nn.Linear(512, 10)
    report("IR, finetune(epochs=2)", ovtorch.finetune(folded, train, epochs=2, progress=False).model)
    restored = ovtorch.restore_batchnorm(folded, train[0][: 4 * BATCH].split(BATCH))
    report("IR with restore_batchnorm, plain recipe", plain_recipe(restored, *train))
    tuned = convert(plain_recipe(original, *train), [train[0][:2]], shapes, ["logits"])
    print(f"{'original PyTorch network, plain recipe':<45}{accuracy(tuned, *test):.3f}", flush=True)
    report("IR as it is, plain recipe", plain_recipe(folded, *train))


def placed(images: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Each image somewhere on a larger one, with its four corners and its centre as fractions of the side."""
    canvases, corners = torch.zeros(len(images), 3, side, side), torch.randint(side - 27, (len(images), 2))
    for canvas, image, (x, y) in zip(canvases, images, corners.tolist(), strict=True):
        canvas[:, y : y + 28, x : x + 28] = image
    points = corners[:, None] + torch.tensor([[0, 0], [28, 0], [14, 14], [0, 28], [28, 28]])
    return canvases, points.flatten(1) / side


def published(folder: Path, scratch: Path) -> None:
    """What `ovtorch finetune` does without options."""
    files, tuned = Path(os.environ["OVTORCH_TEST_DATA"], "real-irs", "runnable"), scratch / "tuned.xml"
    (images, classes), (test_images, test_classes) = fashion(folder, "train", 1600), fashion(folder, "t10k", 1000)

    def tune(name: str, x: Tensor, y: Tensor) -> dict[str, float]:
        np.savez(scratch / "data.npz", x=x.numpy(), y=y.numpy())
        summary = finetune_file(Job(files / f"{name}.xml", scratch / "data.npz", tuned), progress=False)
        assert summary and summary["matches_runtime"]
        return summary["before"]

    torch.manual_seed(0)
    x, test_x = (F.pad(part.float(), [2] * 4).expand(-1, 3, -1, -1).contiguous() for part in (images, test_images))
    before = tune("open-closed-eye-0001-fp16-v11", x, classes)["accuracy"]
    print(f"open-closed-eye, new head, accuracy: {before:.3f} -> {accuracy(tuned, test_x, test_classes, 1):.3f}")
    train, (test_x, points) = placed(images, 48), placed(test_images, 48)
    for name in ("landmarks-regression-retail-0009-fp16-v11", "landmarks-regression-retail-0009-int8-v11"):
        tune(name, *train)
        errors = [48 * (in_runtime(path, test_x, 1) - points).abs().mean() for path in (files / f"{name}.xml", tuned)]
        print(f"{name}, mean error in pixels: {errors[0]:.2f} -> {errors[1]:.2f}", flush=True)


class TextClassifier(nn.Module):
    def __init__(self, encoder: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(width, classes)

    def forward(self, **tokens: Tensor) -> Tensor:
        mask = tokens["attention_mask"][..., None]
        return self.head((self.encoder(**tokens)[0] * mask).sum(1) / mask.sum(1))


def docstrings(package: str) -> list[str]:
    """The first lines of the docstrings in a package of Python's standard library."""
    files = sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py"))
    nodes = (node for file in files if "test" not in file.parts for node in ast.walk(ast.parse(file.read_bytes())))
    texts = (ast.get_docstring(node) for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return sorted({text.splitlines()[0] for text in texts if text})


def transformer(folder: Path, scratch: Path) -> None:
    """MiniLM learns which of six packages a docstring comes from."""
    from transformers import AutoTokenizer

    torch.manual_seed(0)
    groups = [docstrings(name) for name in ("asyncio", "email", "importlib", "logging", "unittest", "xml")]
    size = min(160, *map(len, groups))
    texts = [group[index] for group in groups for index in torch.randperm(len(group))[:size]]
    classes, held_out = torch.arange(len(texts)) // size, torch.arange(len(texts)) % 4 == 0
    tokenizer = AutoTokenizer.from_pretrained(pretrained.MODELS["minilm"].repository)
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=16, return_tensors="pt")
    train, test = (({k: v[rows] for k, v in tokens.items()}, classes[rows]) for rows in (~held_out, held_out))
    model = TextClassifier(ovtorch.load(pretrained.ir_path("minilm")), 384, len(groups))
    for title, freeze in (("the defaults", ()), ("the head alone", "encoder")):
        result = ovtorch.finetune(model, train, test, epochs=4, freeze=freeze, progress=False)
        before, after = result.baseline["val_accuracy"], result.history[-1]["val_accuracy"]
        print(f"MiniLM, {len(train[1])} examples, {title}: {before:.3f} -> {after:.3f} ({result.choices['schedule']})")


if __name__ == "__main__":
    _benchmarks = {benchmark.__name__: benchmark for benchmark in (resnet, published, transformer)}
    if not sys.argv[1:] or sys.argv[1] not in _benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as _scratch:
        _benchmarks[sys.argv[1]](Path(sys.argv[2]) if sys.argv[2:] else FASHION, Path(_scratch))
