import pytest

from ovtorch.lower.naming.paths import layer_path


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("__module.encoder.layer.0.query/aten::linear/MatMul", ("encoder", "layer", "0", "query")),
        ("aten::add/Add_1", ()),
        ("/layer1/layer1.0/conv1/Conv", ("layer1", "0", "conv1")),
        ("model/block_1/dense/BiasAdd", ("model", "block_1", "dense")),
        ("fire2/squeeze1x1/WithoutBiases", ("fire2", "squeeze1x1")),
        ("linear_3/aten.linear.default/MatMul", None),
        ("Multiply_10447", None),
        ("68/WithoutBiases", None),
    ],
)
def test_each_converters_names(name, path):
    assert layer_path(name) == path
