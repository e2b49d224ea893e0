"""Pretrained models from the Hugging Face Hub and their IRs, with the interface of `tests.zoo`. For slow tests.

`python -m tests.pretrained` fills the cache.
"""

import sys
from dataclasses import dataclass

import torch
from torch import nn

from tests import zoo
from tests.conversion import cached_ir, convert, positional, with_forward


@dataclass(frozen=True)
class Checkpoint:
    repository: str
    model_class: str | None  # in transformers
    shapes: dict
    outputs: tuple = zoo.LOGITS


MODELS = {
    "resnet18": Checkpoint("timm/resnet18.a1_in1k", None, {"x": [-1, 3, 224, 224]}),
    "minilm": Checkpoint("sentence-transformers/all-MiniLM-L6-v2", "BertModel", zoo.TYPED_TEXT, zoo.POOLED),
    "resnet50": Checkpoint("microsoft/resnet-50", "ResNetForImageClassification", zoo.image(224)),
    "distilgpt2": Checkpoint("distilbert/distilgpt2", "GPT2LMHeadModel", zoo.TEXT),
    "whisper-tiny": Checkpoint(
        "openai/whisper-tiny", "WhisperForConditionalGeneration", {"input_features": [-1, 80, 3000]} | zoo.TARGET
    ),
    "smollm2": Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", "LlamaForCausalLM", zoo.TEXT),
}


def stock(name):
    """A fresh copy of the model in f32 and eval mode, with its usual interface."""
    checkpoint = MODELS[name]
    if checkpoint.model_class is None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        model = ResNet18()
        model.load_state_dict(load_file(hf_hub_download(checkpoint.repository, "model.safetensors")))
        return model.eval()

    import transformers

    model_class = getattr(transformers, checkpoint.model_class)
    return model_class.from_pretrained(checkpoint.repository, dtype=torch.float32).eval()


def original(name):
    """`stock(name)`, called by position in the IR's input order. It returns a tuple in the IR's output order."""
    checkpoint = MODELS[name]
    if checkpoint.model_class is None:
        return with_forward(stock(name), checkpoint.shapes, lambda self, x: (ResNet18.forward(self, x),))
    return positional(stock(name), checkpoint.shapes, checkpoint.outputs)


def ir_path(name):
    """The uncompressed IR, with dynamic batch size and sequence lengths. It is shared: don't write to it."""
    checkpoint = MODELS[name]
    shapes, outputs = checkpoint.shapes, checkpoint.outputs
    return cached_ir(name, checkpoint, lambda: convert(original(name), zoo.traced_inputs(shapes), shapes, outputs))


def inputs(name, batch=3, length=11):
    return zoo.make_inputs(MODELS[name].shapes, batch, length, vocabulary=30_000)


class BasicBlock(nn.Module):
    def __init__(self, in_channels, channels, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.act1 = nn.ReLU()
        self.conv2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.act2 = nn.ReLU()
        self.downsample = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(in_channels, channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(channels))

    def forward(self, x):
        return self.act2(self.bn2(self.conv2(self.act1(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Sequential):
    """ResNet-18 with timm's module names, since timm itself needs torchvision."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.act1 = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for index, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
            stage = nn.Sequential(BasicBlock(before, width, width // before), BasicBlock(width, width, 1))
            self.add_module(f"layer{index}", stage)
        self.global_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(512, 1000)


if __name__ == "__main__":
    for _name in sys.argv[1:] or MODELS:
        print(ir_path(_name))
