from tests.ops.records import Case, const, record

GATES = {"RNN": 1, "GRU": 3, "LST": 4}
ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LST": ["sigmoid", "tanh", "tanh"]}


def cell_parts(draw, directions):
    """An input for one step, the states, the weights and the attributes. A cell has no axis for `directions`."""
    kind, (batch, features, size) = draw.op_type[:3], draw.shape(3, 3)
    activations = ACTIVATIONS[kind]
    if draw.bool(0.3):
        activations = [draw.choice("sigmoid", "tanh", "relu") for _ in activations]
    attributes = {"hidden_size": size, "activations": activations, "activations_alpha": [], "activations_beta": []}
    attributes["clip"] = draw.choice(0.0, 0.0, 0.7)
    if kind == "GRU":
        attributes["linear_before_reset"] = draw.bool()
    rows = GATES[kind] * size
    shapes = [rows, features], [rows, size], [rows + size * attributes.get("linear_before_reset", 0)]
    weights = [draw.floats([*directions, *shape], -1, 1) for shape in shapes]
    states = [draw.floats([batch, *directions, size], -1, 1) for _ in range(1 + (kind == "LST"))]
    return (
        draw.floats([batch, features]),
        states,
        [const(w) for w in weights] if draw.bool(0.7) else weights,
        attributes,
    )


@record("RNNCell", "GRUCell", "LSTMCell", differentiable=True)
def cell(draw):
    data, states, weights, attributes = cell_parts(draw, [])
    if (draw.op_type, draw.version) == ("LSTMCell", "v0"):
        attributes |= {"weights_format": draw.choice("fico", "iofc"), "input_forget": False}
    return Case(data, *states, *weights, **attributes)


@record("RNNSequence", "GRUSequence", "LSTMSequence", differentiable=True)
def sequence(draw):
    direction, steps = draw.choice("forward", "reverse", "bidirectional"), draw.int(1, 5)
    step, states, weights, attributes = cell_parts(draw, [1 + (direction == "bidirectional")])
    batch, features = step.shape
    lengths = draw.either(draw.ints([batch], draw.choice(0, 1, steps), steps, draw.index_dtype()))
    return Case(draw.floats([batch, steps, features]), *states, lengths, *weights, direction=direction, **attributes)
