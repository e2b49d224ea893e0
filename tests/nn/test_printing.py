"""How a model reads."""

import ast
import re
from pathlib import Path

from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import ovtorch
from tests import zoo

MODELS = Path(__file__).parents[2] / "models"


def test_equal_blocks_are_printed_once_with_short_numbers():
    model = ovtorch.load(zoo.ir_path("bert"))
    assert "(0-1): 2 x EncoderLayer(" in str(model) and str(model).count("(query)") == 1
    assert "eps=1e-12," in str(model) and "eps=1e-12)" in model.code
    model.encoder.layer[1].output.LayerNorm.eps = 1e-3
    assert "2 x" not in str(model)


def test_print_and_code_have_the_same_names_for_classes():
    model = ovtorch.load(zoo.ir_path("t5"))
    names = [each.name for each in ast.parse(model.code).body]
    printed = {name for name in re.findall(r"(\w+)\($", str(model), re.MULTILINE) if not hasattr(nn, name)}
    assert len(set(names)) == len(names) and printed - {"IRModule"} == set(names) - {"Net"}


def test_a_padding_mask_is_one_line_and_layers_are_a_loop():
    code = ovtorch.load(zoo.ir_path("bert")).code
    assert "mask = attention_mask.bool()[:, None, None, :]\n" in code and "for layer in self.layer:" in code
    assert not re.search(r"\.(expand|reshape)\(", code)


def test_blocks_that_differ_in_sizes_are_one_class():
    code = ovtorch.load(MODELS / "digits.xml").code
    assert code.count("class ") == 2 and "self.block2 = ConvBlock(16, 32)" in code


def test_a_model_that_is_broken_or_has_no_weights_can_be_printed():
    model = ovtorch.load(MODELS / "digits_int8.xml").to("meta")
    assert "(block1): ConvBlock(" in str(model)
    del model.pool
    assert "(block1): Block(" in str(model)


def test_a_model_with_wrapped_layers_can_be_printed():
    model = ovtorch.load(MODELS / "text_encoder.xml")
    model.layers[1] = checkpoint_wrapper(model.layers[1])
    nn.utils.parametrizations.weight_norm(model.layers[0].query)
    assert "CheckpointWrapper(" in str(model) and "ParametrizedLinear(" in str(model)
