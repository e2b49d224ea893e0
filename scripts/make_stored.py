"""Write tests/stored/format-N: a small model as this release stores it, which every later release must open.

Run it once for each new pickle format, with `python -m scripts.make_stored`. Never write a folder again.
"""

import tempfile
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing

import ovtorch
from ovtorch.pickling import FORMAT
from tests.graphs import named, parameter, weight, write
from tests.quantized import fake_quantize, scaled


def write_ir(folder: Path) -> Path:
    """A tied table, a block with a norm and a bias, 4-bit weights, a fixed mask and state."""
    ids, table = parameter([1, 3], np.int64, "ids"), weight(6, 8, name="self.table.weight")
    x = named(ops.gather(table, ids, 0), "__module.table/aten::embedding/Gather")
    x = named(ops.mvn(x, [-1], True, 1e-5, "inside_sqrt"), "__module.block.norm/aten::layer_norm/MVN")
    x = ops.multiply(x, weight(8, name="self.block.norm.weight"))
    x = ops.matmul(x, scaled((8, 8), "i4", name="self.block.fc.weight"), False, True)
    x = ops.add(named(x, "__module.block.fc/aten::linear/MatMul"), weight(8, name="self.block.fc.bias"))
    total = ops.add(x, ops.read_value(ops.constant(np.zeros((1, 3, 8), np.float32)), "total"))
    logits = named(ops.matmul(total, table, False, True), "__module.head/aten::linear/MatMul")
    logits = ops.add(logits, ops.constant(np.float32([0, 0, 0, 0, 0, -1e4])))
    return write(folder, named(logits, "logits"), [ids], sinks=[ops.assign(total, "total")])


def write_attention(folder: Path) -> Path:
    """Two blocks with size arithmetic, slices, a mask and quantizers, and two outputs."""
    ids = parameter([-1, -1], np.int64, "ids")
    x = named(ops.gather(weight(6, 8, name="self.table.weight"), ids, 0), "__module.table/aten::embedding/Gather")
    for index in range(2):
        scope = f"__module.layers.{index}"
        y = fake_quantize(x, -4, 4, name=f"{scope}/fq")
        y = ops.matmul(y, scaled((8, 8), "i4", name=f"self.layers.{index}.query.weight"), False, True)
        y = named(y, f"{scope}.query/aten::linear/MatMul")
        heads = named(ops.reshape(y, [0, 0, 2, 4], True), f"{scope}/aten::view/Reshape")
        y = ops.reshape(ops.slice(heads, [1], [2], [1], [2]), [0, 0, 4], True)
        mask = ops.select(ops.equal(ops.unsqueeze(ids, 1), np.int64(0)), np.float32(-1e9), np.float32(0))
        scores = named(
            ops.softmax(ops.matmul(y, y, False, True) * ops.constant(np.float32(0.5)) + mask, -1), f"{scope}/Softmax"
        )
        half = ops.divide(ops.gather(ops.shape_of(x), [2], 0) * ops.gather(ops.shape_of(x), [1], 0), np.int64(8))
        y = named(ops.slice(ops.matmul(scores, x, False, False), [0], half, [1], [1]), f"{scope}/aten::slice/Slice")
        y = y / ops.sqrt(ops.reduce_mean(y * y, [-1], True) + ops.constant(np.float32(1e-6)))
        x = ops.matmul(y, weight(8, 8, name=f"self.layers.{index}.out.weight"), False, True)
        x = named(x, f"{scope}.out/aten::linear/MatMul")
    logits = ops.relu(x)
    logits.output(0).set_names({"logits"})
    return write(folder, [logits, scores], [ids])


def write_wrapped(folder: Path) -> None:
    """Models with wrapped layers and with wrapped blocks, a tuple of outputs, and the records of the inputs."""
    with tempfile.TemporaryDirectory() as scratch:
        layers, blocks = (ovtorch.load(write_attention(Path(scratch))) for _ in range(2))
    layers.table, layers.layers[0].query = nn.Sequential(layers.table), nn.Sequential(layers.layers[0].query, nn.Tanh())
    apply_activation_checkpointing(blocks, check_fn=lambda module: module in list(blocks.layers))
    ids = torch.tensor([[1, 5, 2, 0], [3, 3, 4, 1]])
    with torch.no_grad():
        results = {"ids": ids, "layers": tuple(layers(ids)), "blocks": tuple(outputs := blocks(ids))}
        with torch.autocast("cpu", torch.bfloat16):
            results |= {"layers under autocast": tuple(layers(ids)), "blocks under autocast": tuple(blocks(ids))}
    torch.save({"layers": layers, "blocks": blocks, "outputs": outputs, "inputs": blocks.inputs}, folder / "wrapped.pt")
    torch.save(results, folder / "results.pt")


def main() -> None:
    folder = Path(f"tests/stored/format-{FORMAT}")
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        model, ids = ovtorch.load(write_ir(Path(scratch))), torch.tensor([[1, 5, 2]])
    ovtorch.save(model, folder / "model.xml")
    torch.save(model.state_dict(), folder / "state_dict.pt")
    first = model(ids).detach()
    model.table.weight.requires_grad_(False)
    torch.save(model.train(), folder / "model.pt")  # with the state of one call
    torch.save({"ids": ids, "first": first, "second": model(ids).detach()}, folder / "calls.pt")
    write_wrapped(folder)


if __name__ == "__main__":
    main()
