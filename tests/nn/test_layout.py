import torch

from ovtorch.nn import channels_last as layout
from tests.graphs import load_checked, named, ops, parameter, weight, write
from tests.quantized import seeded


def test_a_depthwise_network_runs_channels_last_only_where_nobody_sees_it(tmp_path):
    x, images = parameter([-1, 4, 6, 6]), seeded(2, 4, 6, 6)
    y = ops.group_convolution(x, weight(4, 1, 1, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1])
    model = load_checked(write(tmp_path, ops.relu(named(y, "depthwise")), [x]), images)
    expected = model(images)
    assert not layout.may_change_layout(model, [images])
    with torch.no_grad():
        assert model._channels_last and layout.may_change_layout(model, [images]) and model(images).is_contiguous()
        torch.testing.assert_close(model(images), expected)
        model.get_layer("depthwise").register_forward_hook(lambda _, __, output: output.view(-1).view_as(output))
        assert torch.equal(model(images), expected)
