"""How a model reads."""

import ast

import ovtorch
from tests import zoo


def test_equal_blocks_are_printed_once_with_short_numbers():
    model = ovtorch.load(zoo.ir_path("bert"))
    assert "(0-1): 2 x LayerBlock(" in str(model) and str(model).count("(query)") == 1
    assert "eps=1e-12," in str(model) and "0.35355338)" in model.code
    assert "attn_output.reshape" not in model.code
    model.encoder.layer[1].output.LayerNorm.eps = 1e-3
    assert "2 x" not in str(model)


def test_the_listing_is_python_with_one_name_for_each_class():
    forward, *classes = ast.parse(ovtorch.load(zoo.ir_path("t5")).code).body
    assert ast.unparse(forward.body[-1]) == "return self.lm_head(x)"
    names = [each.name for each in classes]
    assert len(set(names)) == len(names)
    assert all(base.id in names[:index] for index, each in enumerate(classes) for base in each.bases)
