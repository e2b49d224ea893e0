import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch

from ovtorch.ir.files import read_graph, write_graph
from ovtorch.ir.packing import decode, encode
from ovtorch.ir.types import Bounds, ElementType, parse_bounds
from tests.graphs import write
from tests.oracle import core


@pytest.mark.parametrize(
    ("name", "values", "packed"),
    [
        ("u1", [1, 0, 0, 0, 0, 0, 1, 1, 1], "8380"),
        ("u2", [1, 2, 3, 0, 1], "3901"),
        ("u3", [1, 2, 3, 4, 5, 6, 7, 0, 7], "d1581f07"),
        ("u4", [1, 2, 3], "2103"),
        ("i4", [-1, 2, -8], "2f08"),
        ("u6", [1, 2, 35, 63, 17], "8130fe11"),
        ("f4e2m1", [0.5, -6.0, 3.0], "f105"),
        ("nf4", [-1.0, 1.0, 0.0], "f007"),
        ("bf16", [1.0], "803f"),
    ],
)
def test_bytes(name, values, packed):
    raw = torch.tensor(list(bytes.fromhex(packed)), dtype=torch.uint8)
    assert decode(raw, ElementType[name], (len(values),)).tolist() == values
    assert torch.equal(encode(torch.tensor(values), ElementType[name]), raw)


@pytest.mark.parametrize("element_type", [member for member in ElementType if member.bits], ids=repr)
def test_every_element_type_survives_reading_and_writing(element_type, tmp_path):
    numbers = [1, 0, 1, 1, 0] if element_type.bits < 3 or element_type.name in ("boolean", "nf4") else [1, 2, 4, 2, 1]
    constant = ops.constant(np.float32(numbers), getattr(ov.Type, element_type.name))
    graph = read_graph(write(tmp_path, constant, []))
    assert next(node.constant for node in graph if node.constant).values().tolist() == numbers
    write_graph(graph, tmp_path / "again.xml")
    again = core().read_model(tmp_path / "again.xml").output().get_node().input_value(0).get_node()
    assert again.get_element_type() == constant.get_element_type()
    assert again.data.tobytes() == constant.data.tobytes()


def test_f16_keeps_finite_values_finite():
    raw = encode(torch.tensor([1e6, -torch.inf]), ElementType.f16)
    assert decode(raw, ElementType.f16, (2,)).tolist() == [65504, -torch.inf]


def test_shapes():
    assert parse_bounds("") == ()
    assert parse_bounds("...") is None
    assert parse_bounds("[1, ?,-1,2..8,3..,..7]") == ((1, 1), Bounds(), Bounds(), (2, 8), (3, None), (0, 7))
