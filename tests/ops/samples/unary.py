import numpy as np

from tests.ops.records import FLOATS, INTEGERS, NUMBERS, Case, record

DOMAINS = {
    "Acos": (-0.95, 0.95),
    "Acosh": (1.1, 5),
    "Asin": (-0.95, 0.95),
    "Atanh": (-0.95, 0.95),
    "Log": (0.6, 9),
    "Sqrt": (0.1, 9),
    "Tan": (-1.4, 1.4),
}


@record("Abs", "Ceiling", "Floor", "Negative", "Relu", "Sign", differentiable=True)
def exact(draw):
    return Case(draw.array(draw.shape(0), draw.dtype((*FLOATS, "int32", "int64"))))


@record(*DOMAINS, "Asinh", "Atan", "Cos", "Cosh", "Erf", "Exp", "Sigmoid", "Sin", "Sinh", "Tanh", differentiable=True)
def real_function(draw):
    low, high = DOMAINS.get(draw.op_type, (-4, 4))
    if draw.op_type != "Sigmoid" and draw.bool(0.2) and not draw.for_gradients:  # sigmoid(0) is a tie
        return Case(draw.ints(draw.shape(0), int(np.ceil(low)), int(high), "int32"))
    return Case(draw.floats(draw.shape(0), low, high, draw.dtype(FLOATS)))


@record("HSigmoid", "HSwish", "Mish", "SoftPlus", "SoftSign", differentiable=True)
def plain_activation(draw):
    return Case(draw.floats(draw.shape(0), -6, 6, draw.dtype(FLOATS)))


@record("ErfInv", differentiable=True)
def erfinv(draw):
    return Case(draw.floats(draw.shape(0), -0.99, 0.99, draw.dtype(FLOATS)))


@record("IsFinite", "IsInf", "IsNaN")
def classify(draw):
    data = draw.rng.choice([np.nan, np.inf, -np.inf, 0, -1.5, 3e38], draw.shape()).astype("float32")
    signs = {"detect_negative": draw.bool(), "detect_positive": draw.bool()} if draw.op_type == "IsInf" else {}
    return Case(data, **signs)


@record("LogicalNot")
def logical_not(draw):
    return Case(draw.array(draw.shape(0), draw.choice("bool", "bool", "int32")))


@record("BitwiseNot")
def bitwise_not(draw):
    return Case(draw.array(draw.shape(0), draw.choice(*INTEGERS, "bool", "int16", "uint16")))


@record("Round")
def round_(draw):
    quarters = (draw.ints(draw.shape(), -20, 20) / 4).astype(draw.dtype((*FLOATS, "int32")))
    return Case(quarters, mode=draw.choice("half_to_even", "half_away_from_zero"))


@record("Clamp", differentiable=True)
def clamp(draw):
    low = draw.choice(draw.float(-3, 0), draw.float(-3, 0), -1e300, -np.inf)
    high = draw.choice(draw.float(1, 4), draw.float(1, 4), 1e300, np.inf)
    return Case(draw.array(draw.shape(0), draw.dtype(NUMBERS)), min=low, max=high)
