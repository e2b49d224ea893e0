import openvino as ov
import openvino.opset3
import openvino.opset6 as ops
from openvino.op.util import Variable, VariableInfo

from tests.ops.records import Case, record


def variable_like(array):
    info = VariableInfo()
    info.variable_id, info.data_type, info.data_shape = "total", ov.Type(array.dtype), ov.PartialShape(array.shape)
    return Variable(info)


@record("ReadValue", "Assign", differentiable=True)
def running_total(draw):
    """Adds its input to a variable that starts from a constant, from the input, or from zeros."""
    shape, dtype = draw.shape(), draw.dtype(("float32", "int32"))
    data, x = draw.array(shape, dtype), ops.parameter(shape, dtype)
    first = draw.choice(ops.constant(draw.array(shape, dtype)), x, *[None] * (draw.version == "v6"))
    opset, variable = (ops, variable_like(data)) if draw.version == "v6" else (openvino.opset3, "total")
    old = opset.read_value(variable) if first is None else opset.read_value(first, variable)
    total = ops.add(old, x)
    results = [ops.result(ops.multiply(old, x)), ops.result(total)]
    return Case(data, model=ov.Model(results, [opset.assign(total, variable)], [x]), calls=3)
