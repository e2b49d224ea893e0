"""`finetune` from Python: what restored BatchNorm is worth, a text encoder with a new head, and a decoder.

Usage: python -m benchmarks.finetune {resnet,transformer,decoder}
"""

import ast
import sys
import sysconfig
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ovtorch
from benchmarks.fashion import fashion
from tests import pretrained
from tests.conversion import convert
from tests.oracle import compiled

TRAINING, TEST, BATCH, SIDE = 3200, 2000, 32, 56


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


def resnet(scratch: Path) -> None:
    def prepared(images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return (F.interpolate(images / 255, SIDE, mode="bilinear") - mean) / deviation, classes

    train, test = prepared(*fashion("train", TRAINING)), prepared(*fashion("t10k", TEST))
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
    restored = ovtorch.restore_batchnorm(folded, train[0][: 4 * BATCH].split(BATCH))
    report("IR with restore_batchnorm, plain recipe", plain_recipe(restored, *train))
    tuned = convert(plain_recipe(original, *train), [train[0][:2]], shapes, ["logits"])
    print(f"{'original PyTorch network, plain recipe':<45}{accuracy(tuned, *test):.3f}", flush=True)
    report("IR as it is, plain recipe", plain_recipe(folded, *train))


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


def transformer(scratch: Path) -> None:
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


def decoder(scratch: Path) -> None:
    """distilgpt2 learns to go on with docstrings."""
    from transformers import AutoTokenizer

    texts = [text for name in ("asyncio", "email", "importlib", "unittest") for text in docstrings(name)]
    tokens = torch.tensor(
        AutoTokenizer.from_pretrained(pretrained.MODELS["distilgpt2"].repository).encode("\n".join(texts))
    )
    rows = tokens.unfold(0, 65, 64)[:200]
    train, test = (((part[:, :-1], torch.ones_like(part[:, 1:])), part[:, 1:]) for part in (rows[::2], rows[1::4]))
    result = ovtorch.finetune(
        ovtorch.load(pretrained.ir_path("distilgpt2")), train, test, epochs=2, batch_size=4, progress=False
    )
    print(f"distilgpt2, loss {result.baseline['val_loss']:.3f} -> {result.history[-1]['val_loss']:.3f}", result.choices)


if __name__ == "__main__":
    _benchmarks = {benchmark.__name__: benchmark for benchmark in (resnet, transformer, decoder)}
    if not sys.argv[1:] or sys.argv[1] not in _benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as _scratch:
        _benchmarks[sys.argv[1]](Path(_scratch))
