from ovtorch.graph.pattern import captures, op

x, y = captures("x y")


def test_a_match_starts_at_the_innermost_node_of_any_alternative():
    assert op.Relu(x + y).first_kinds == {"Add"}
    assert op.Relu(op.Abs(x) | x).first_kinds == {"Abs", "Relu"}
    assert (op.Abs(x) * (op.Exp(y) | y)).first_kinds == {"Abs", "Exp"}
