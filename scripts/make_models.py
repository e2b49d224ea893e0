"""Make the sample IRs and data in models/. It needs the `dev` extra.

Usage: python scripts/make_models.py [FOLDER]
"""

import math
import os
import sys
from collections import OrderedDict
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["NNCF_CI"] = "1"  # NNCF's switch for the same

import nncf
import numpy as np
import openvino as ov
import openvino.opset13 as opset
import torch
import torch.nn.functional as F
from openvino.op.util import Variable, VariableInfo
from sklearn.datasets import load_digits
from torch import Tensor, nn

DIGIT_NAMES = "zero one two three four five six seven eight nine"
TRAINING_SIZE = 1200


def named(model: ov.Model, name: str, inputs: list[str], outputs: list[str]) -> ov.Model:
    model.set_friendly_name(name)
    for port, port_name in zip([*model.inputs, *model.outputs], [*inputs, *outputs], strict=True):
        port.set_names({port_name})
    for parameter, input_name in zip(model.get_parameters(), inputs, strict=True):
        parameter.set_friendly_name(input_name)
    return model


def shuffled_digits() -> tuple[Tensor, Tensor]:
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    return torch.tensor(digits.images / 16).float()[order, None], torch.tensor(digits.target)[order]


def train_classifier(images: Tensor, labels: Tensor) -> nn.Module:
    def block(in_channels: int, channels: int) -> nn.Module:
        conv = nn.Conv2d(in_channels, channels, 3, padding=1, bias=False)
        return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(channels), relu=nn.ReLU()))

    network = nn.Sequential(
        OrderedDict(
            block1=block(1, 16),
            block2=block(16, 32),
            pool=nn.MaxPool2d(2),
            block3=block(32, 32),
            flatten=nn.Flatten(),
            classifier=nn.Linear(32 * 4 * 4, 10),
        )
    )
    optimizer = torch.optim.AdamW(network.parameters())
    for _ in range(12):
        for batch in torch.randperm(len(images)).split(50):
            optimizer.zero_grad()
            F.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return network.eval()


def convert_classifier(network: nn.Module) -> ov.Model:
    # The converter would fold BatchNorm too, but the convolutions would lose their names.
    for block in network.children():
        if isinstance(block, nn.Sequential):
            block.conv, block.norm = nn.utils.fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
    model = ov.convert_model(network, example_input=torch.zeros(2, 1, 8, 8), input=[-1, 1, 8, 8])
    model.get_parameters()[0].set_layout(ov.Layout("NCHW"))
    model.set_rt_info("Classification", ["model_info", "model_type"])
    model.set_rt_info(DIGIT_NAMES, ["model_info", "labels"])
    return named(model, "digits", ["image"], ["logits"])


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, length, width = x.shape
        query, key, value = (
            projection(x).view(batch, length, self.heads, -1).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = F.scaled_dot_product_attention(query, key, value, mask)
        x = self.attention_norm(x + self.output(attended.transpose(1, 2).reshape(batch, length, width)))
        return self.mlp_norm(x + self.mlp(x))


class TextEncoder(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, width), nn.Embedding(128, width)
        self.layers = nn.ModuleList(EncoderLayer(width, heads=4) for _ in range(2))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        x = self.tokens(input_ids) + self.positions(torch.arange(input_ids.shape[1]))
        mask = (1.0 - attention_mask[:, None, None]) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


@torch.no_grad()
def text_encoder() -> ov.Model:
    network = TextEncoder().eval()
    for parameter in network.parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))  # the converter would drop scales of 1 and biases of 0
    tokens = torch.randint(256, (2, 7))
    model = ov.convert_model(network, example_input=(tokens, torch.ones_like(tokens)), input=[[-1, -1], [-1, -1]])
    return named(model, "text_encoder", ["input_ids", "attention_mask"], ["hidden_states"])


def weight(name: str, *shape: int) -> ov.Node:
    return opset.constant((torch.randn(shape) * math.prod(shape[1:]) ** -0.5).numpy(), name=name)


def convolution(x: ov.Node, name: str, channels: int, stride: int = 1) -> ov.Node:
    kernel = weight(f"{name}.weight", channels, x.shape[1], 3, 3)
    y = opset.convolution(x, kernel, [stride, stride], [1, 1], [1, 1], [1, 1], name=name)
    return opset.add(y, weight(f"{name}.bias", 1, channels, 1, 1), name=f"{name}/add")


def detector() -> ov.Model:
    """SSD with two feature maps, four boxes at each place, and two classes besides the background."""
    classes, boxes = 3, 4
    image = opset.parameter([1, 3, 32, 32], np.float32)
    image.set_layout(ov.Layout("NCHW"))

    def size_of(x: ov.Node) -> ov.Node:
        return opset.strided_slice(opset.shape_of(x), [2], [4], [1], [0], [0])

    def head(x: ov.Node, name: str, per_box: int) -> ov.Node:
        return opset.reshape(opset.transpose(convolution(x, name, boxes * per_box), [0, 2, 3, 1]), [1, -1], False)

    features = opset.relu(convolution(image, "stem", 8, stride=2))
    offsets, scores, priors = [], [], []
    for level, box_size in enumerate([8.0, 16.0]):
        features = opset.relu(convolution(features, f"stage{level}", 16, stride=2))
        offsets.append(head(features, f"offsets{level}", 4))
        scores.append(head(features, f"scores{level}", classes))
        sizes = {"min_size": [box_size], "max_size": [2 * box_size], "aspect_ratio": [2.0], "flip": True}
        attributes = sizes | {"offset": 0.5, "variance": [0.1, 0.1, 0.2, 0.2]}
        grid = opset.prior_box(size_of(features), size_of(image), attributes, name=f"priors{level}")
        priors.append(opset.unsqueeze(grid, [0]))

    probabilities = opset.softmax(opset.reshape(opset.concat(scores, 1), [1, -1, classes], False), 2)
    selection = {"keep_top_k": [10], "top_k": 50, "nms_threshold": 0.45, "confidence_threshold": 0.1}
    detections = opset.detection_output(
        opset.concat(offsets, 1, name="box_offsets"),
        opset.reshape(probabilities, [1, -1], False, name="class_scores"),
        opset.concat(priors, 2, name="prior_boxes"),
        selection | {"normalized": True, "code_type": "caffe.PriorBoxParameter.CENTER_SIZE"},
        name="detections",
    )
    return named(ov.Model([detections], [image]), "ssd", ["image"], ["detections"])


def recurrent_step(frame: ov.Node, hidden: ov.Node) -> ov.Node:
    mixed = opset.matmul(opset.concat([frame, hidden], -1), weight("cell.weight", 8, 12), False, True, name="cell")
    return opset.tanh(opset.add(mixed, weight("cell.bias", 1, 1, 8), name="cell/add"))


def stateful_rnn() -> ov.Model:
    """Takes one frame per call and keeps its hidden state in a variable."""
    frame = opset.parameter([1, 1, 4], np.float32)
    info = VariableInfo()
    info.variable_id, info.data_shape, info.data_type = "hidden", ov.PartialShape([1, 1, 8]), ov.Type.f32
    variable = Variable(info)
    hidden = recurrent_step(frame, opset.read_value(opset.constant(np.zeros((1, 1, 8), np.float32)), variable))
    model = ov.Model([opset.result(hidden)], [opset.assign(hidden, variable)], [frame])
    return named(model, "stateful_rnn", ["frame"], ["hidden"])


def loop_rnn() -> ov.Model:
    """Takes a sequence of any length and runs the cell over it in a Loop."""
    frame, previous = opset.parameter([1, 1, 4], np.float32), opset.parameter([1, 1, 8], np.float32)
    body = ov.Model([opset.constant(True), recurrent_step(frame, previous)], [frame, previous])
    hidden = body.get_results()[1].output(0)

    frames = opset.parameter([1, -1, 4], np.float32)
    loop = opset.loop(opset.gather(opset.shape_of(frames), 1, 0), opset.constant(True))
    loop.set_friendly_name("loop")
    loop.set_function(body)
    loop.set_special_body_ports([-1, 0])
    loop.set_sliced_input(frame, frames.output(0), 0, 1, 1, -1, 1)
    loop.set_merged_input(previous, opset.constant(np.zeros((1, 1, 8), np.float32)).output(0), hidden)
    outputs = [loop.get_concatenated_slices(hidden, 0, 1, 1, -1, 1), loop.get_iter_value(hidden, -1)]
    return named(ov.Model(outputs, [frames]), "loop_rnn", ["frames"], ["states", "last_state"])


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    images, labels = shuffled_digits()
    classifier = convert_classifier(train_classifier(images[:TRAINING_SIZE], labels[:TRAINING_SIZE]))
    ov.save_model(classifier, folder / "digits.xml", compress_to_fp16=True)

    calibration = nncf.Dataset([image[None].numpy() for image in images[:300]])
    ov.save_model(nncf.quantize(classifier, calibration), folder / "digits_int8.xml", compress_to_fp16=False)

    held_out, answers = images[TRAINING_SIZE:], labels[TRAINING_SIZE:].numpy()
    shifted = F.pad(held_out, (1, -1, 1, -1))
    np.savez_compressed(folder / "digits.npz", x=shifted.numpy(), y=answers)
    for name in ("digits", "digits_int8"):
        run = ov.compile_model(folder / f"{name}.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        plain, moved = ((run(x.numpy())[0].argmax(1) == answers).mean() for x in (held_out, shifted))
        print(f"{name}: {plain:.1%} of the held-out digits are right, and {moved:.1%} once they are shifted")

    for make in (text_encoder, detector, stateful_rnn, loop_rnn):
        torch.manual_seed(0)
        model = make()
        ov.save_model(model, folder / f"{model.get_friendly_name()}.xml", compress_to_fp16=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "models")
