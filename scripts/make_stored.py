"""Write tests/stored/format-N: a small model as this release stores it, which every later release must open.

Run it once for each new pickle format, with `python -m scripts.make_stored`. Never write a folder again.
"""

import tempfile
from pathlib import Path

import numpy as np
import openvino.opset13 as ops
import torch

import ovtorch
from ovtorch.nn.pickle import FORMAT
from tests.graphs import named, parameter, weight, write
from tests.quantized import scaled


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


if __name__ == "__main__":
    main()
