import pytest
import torch

from ovtorch.ir.packing import encode
from ovtorch.ir.types import ElementType
from ovtorch.kernels.unpacking import unpack_bits


@pytest.mark.parametrize("name", ["u1", "u2", "u3", "u4", "i4", "u6"])
def test_it_undoes_the_packing_of_the_weights_file(name):
    element_type, signed = ElementType[name], name == "i4"
    values = (torch.arange(72) * 7 % 2**element_type.bits - 8 * signed).to(element_type.dtype)
    rows = encode(values, element_type).reshape(3, -1)
    assert torch.equal(unpack_bits(rows, element_type.bits, signed=signed), values.reshape(3, 24))
