"""Tiny networks and data that they can learn in a few steps."""

import json
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from PIL import Image

from ovtorch.cli import main
from tests.graphs import named, parameter, weight, write

MODELS = Path(__file__).parents[2] / "models"
DIGITS = MODELS / "digits.xml"
COLORS = {"blue": (30, 30, 220), "green": (30, 220, 30), "red": (220, 30, 30)}


def digits(count=None):
    data = np.load(MODELS / "digits.npz")
    return torch.tensor(data["x"][:count]), torch.tensor(data["y"][:count])


def conv(x, channels, name, kernel=3, stride=1):
    shape = channels, x.get_output_partial_shape(0)[1].get_length(), kernel, kernel
    values = weight(*shape, name=name).get_data() / np.sqrt(np.prod(shape[1:]), dtype=np.float32)
    y = named(ops.convolution(x, ops.constant(values), [stride] * 2, *[[kernel // 2] * 2] * 2, [1, 1]), name)
    return ops.add(y, ops.constant(np.full((1, channels, 1, 1), 0.01, np.float32)))


def features(x, stride=1):
    return ops.relu(conv(ops.relu(conv(x, 8, "conv1", stride=stride)), 8, "conv2"))


def head(x, outputs, name="head", batch=-1):
    y = ops.reshape(conv(ops.reduce_mean(x, [2, 3], True), outputs, name, kernel=1), [batch, outputs], False)
    return named(y, f"{name}_rows")


def output(node, name):
    node.output(0).set_names({name})
    return node


def classifier(path, outputs=3, *, ending=None, batch=-1, size=8, stride=1):
    x = parameter([batch, 3, size, size])
    y = head(features(x, stride), outputs, batch=batch)
    return write(path, output(named(ending(y), "ending") if ending else y, "y"), [x])


def segmenter(path, classes=3):
    x = parameter([-1, 3, 8, 8])
    return write(path, output(ops.softmax(conv(features(x), classes, "head", kernel=1), 1), "y"), [x])


def with_rt_info(path, section, **entries):
    model = ov.Core().read_model(path.read_text(), ov.Tensor(np.fromfile(path.with_suffix(".bin"), np.uint8)))
    for key, value in entries.items():
        model.set_rt_info(value, [section, key])
    ov.save_model(model, path, compress_to_fp16=False)
    return path


def picture(color, seed, size=(10, 12)):
    noise = np.random.default_rng(seed).integers(-25, 25, (*size, 3))
    return Image.fromarray((np.array(color) + noise).astype(np.uint8))


def class_folders(root, names=tuple(COLORS), count=10):
    for name, color in zip(names, COLORS.values(), strict=False):
        (root / name).mkdir(parents=True)
        for index in range(count):
            picture(color, index).save(root / name / f"{index}.png")
    return root


def run_command(capsys, *arguments):
    """The exit code, standard output and standard error."""
    with pytest.raises(SystemExit) as ending:
        main([str(argument) for argument in arguments])
    return ending.value.code, *capsys.readouterr()


def run_json(capsys, *arguments):
    code, out, err = run_command(capsys, *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def colors_network(path, labels=tuple(COLORS), *, order=(2, 1, 0), ending=None, batch=-1, size=8, **model_info):
    """It needs no training: each output is how much one channel of the image stands out. The file states its format."""
    x = parameter([batch, 3, size, size])
    matrix = (np.eye(3, dtype=np.float32)[:, list(order)] - 0.45) * 8
    y = ops.matmul(ops.reduce_mean(x, [2, 3], False), ops.constant(matrix), False, False)
    y = ending(named(y, "logits")) if ending else y
    (y if isinstance(y, ov.Output) else y.output(0)).set_names({"y"})
    stated = {"reverse_input_channels": "True", "mean_values": "0 0 0", "scale_values": "255 255 255"}
    names = {"labels": " ".join(labels)} if labels else {}
    return with_rt_info(write(path, y, [x]), "model_info", **(stated | names | model_info))
