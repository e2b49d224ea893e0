import numpy as np

from tests.ops.cases import one_op_model
from tests.ops.records import ANY, FLOATS, INTEGERS, NUMBERS, Case, record
from tests.oracle import run_runtime

SIGNED = (*FLOATS, "int32", "int64")  # the plugin saturates bytes that overflow, where the reference wraps


def broadcasting(draw, count=2):
    """A rule, and shapes that are valid under it."""
    rule = draw.choice("numpy", "numpy", "none", "pdpd")
    # The plugin reshapes a constant of one element, which only the numpy rule forgives.
    shape = draw.shape(0) if rule == "numpy" else [*draw.shape(0, 3), draw.int(2, 4)]
    if rule == "none":
        return {"auto_broadcast": rule}, [shape] * count
    shapes = [[draw.choice(size, size, 1) for size in shape[draw.int(0, len(shape)) :]] for _ in range(count)]
    if rule == "numpy":
        return {"auto_broadcast": rule}, shapes

    def under_numpy_rule(case):  # the plugin can't compile most pdpd layers
        plain = Case(*case.values, **{k: v for k, v in case.attributes.items() if not k.startswith("auto_broadcast")})
        plain.attributes["auto_broadcast"] = "numpy"
        return run_runtime(one_op_model(draw.op_type, draw.version, plain), plain.feeds)

    attributes = {"auto_broadcast": rule, "auto_broadcast.auto_broadcast_axis": len(shape) - len(shapes[1])}
    return attributes | {"oracle": under_numpy_rule}, [shape] + [shapes[1]] * (count - 1)


def operands(draw, dtypes):
    (attributes, shapes), dtype = broadcasting(draw), draw.dtype(dtypes)
    return *(draw.array(shape, dtype) for shape in shapes), attributes


@record("Add", "Subtract", "Multiply", "Maximum", "Minimum", "SquaredDifference", differentiable=True)
def arithmetic(draw):
    a, b, attributes = operands(draw, SIGNED)
    return Case(a, draw.either(b), **attributes)


@record("Divide", "Mod", "FloorMod", differentiable=True)
def division(draw):
    a, b, attributes = operands(draw, SIGNED)
    if draw.op_type == "Divide":
        attributes["m_pythondiv"] = draw.bool()
    return Case(a, np.where(abs(b) < 0.2, np.ones_like(b), b), **attributes)


@record("Power", differentiable=True)
def power(draw):
    a, b, attributes = operands(draw, SIGNED)
    if a.dtype.kind == "i":
        return Case(a, np.asarray(b % 4), **attributes)
    a = np.asarray(a + np.sign(a) / 4)
    if draw.bool() and not draw.for_gradients:  # a negative base needs a whole exponent
        return Case(a, draw.either(b.round()), **attributes)
    return Case(abs(a), draw.either(b), **attributes)


@record("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")
def comparison(draw):
    a, b, attributes = operands(draw, ANY if draw.op_type in ("Equal", "NotEqual") else NUMBERS)
    if a.dtype.kind == "f":  # so that some are equal
        a, b = a.round(), b.round()
    return Case(a, draw.either(b), **attributes)


@record("LogicalAnd", "LogicalOr", "LogicalXor", "Xor")
def logical(draw):
    a, b, attributes = operands(draw, ["bool"])
    return Case(a, b, **attributes)


@record("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(draw):
    a, b, attributes = operands(draw, (*INTEGERS, "bool", "int16", "uint16"))
    return Case(a, b, **attributes)


@record("BitwiseLeftShift", "BitwiseRightShift")
def shift(draw):
    a, b, attributes = operands(draw, (*INTEGERS, "int16", "uint16"))
    return Case(a, np.asarray(b % 7), **attributes)


@record("Select", differentiable=True)
def select(draw):
    (attributes, (then, otherwise, condition)), dtype = broadcasting(draw, 3), draw.dtype()
    return Case(draw.array(condition, "bool"), draw.array(then, dtype), draw.array(otherwise, dtype), **attributes)
