import torch
from torch import tensor

from tests.ops.modules import make_op


def test_layers_without_seeds_follow_manual_seed():
    uniform = make_op("RandomUniform", output_type="f32")
    torch.manual_seed(0)
    first, second = (uniform([4000], tensor(2.0), tensor(4.0)) for _ in range(2))
    torch.manual_seed(0)
    assert uniform([4000], tensor(2.0), tensor(4.0)).equal(first)
    assert not first.equal(second)
    assert 2 <= first.min() < 2.01 and 3.99 < first.max() <= 4


def test_a_seeded_stream_survives_shape_inference_and_starts_again_on_reset():
    uniform, low, high = make_op("RandomUniform", output_type="i32", global_seed=3, op_seed=5), tensor(1), tensor(100)
    uniform([3], low.to("meta"), high.to("meta"))
    assert uniform([5], low, high).tolist() == [34, 92, 82, 74, 87]
    assert uniform([5], low, high).tolist() == [63, 20, 15, 2, 36]
    uniform.reset_state()
    assert uniform([5], low, high).tolist() == [34, 92, 82, 74, 87]


def test_integers_cover_a_span_beyond_32_bits():
    values = make_op("RandomUniform", output_type="i64", global_seed=1)([100], tensor(0), tensor(2**50))
    assert values.min() >= 0 and 2**49 < values.max() < 2**50


def test_multinomial_draws_each_possible_class_once():
    classes = make_op("Multinomial", convert_type="i64")(tensor([[0.0, 1.0, 0.0, 5.0, 2.0]] * 20), 3)
    assert classes.sort().values.tolist() == [[1, 3, 4]] * 20
