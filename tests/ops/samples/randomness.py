import numpy as np
import openvino as ov

from tests.ops.records import Case, const, record


def seeds(draw):
    return {"global_seed": draw.choice(draw.int(1, 99), draw.int(1, 2**40)), "op_seed": draw.int(0, 2**40)}


@record("RandomUniform", rtol=0, atol=0)
def uniform(draw):
    dtype = np.dtype(draw.choice("float32", "float32", "int32", "int64"))
    low, high = draw.floats([], -50, 0, dtype), draw.floats([], 1, 900, dtype)
    attributes = {"output_type": ov.Type(dtype).get_type_name(), "alignment": draw.choice("tensorflow", "pytorch")}
    return Case(const(draw.shape(1, 3, high=11)), low, draw.either(high), calls=3, **attributes, **seeds(draw))


@record("Multinomial")
def multinomial(draw):
    classes, replace, logarithms = draw.int(1, 9), draw.bool(), draw.bool()
    weights = draw.floats([draw.int(1, 3), classes], -2 if logarithms else 0.05, 2)
    attributes = {"convert_type": draw.choice("i32", "i64"), "with_replacement": replace, "log_probs": logarithms}
    return Case(weights, const([draw.int(1, 12 if replace else classes)]), calls=2, **attributes, **seeds(draw))
