import pytest
import torch
from torch import tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.ops.modules import assert_equal, make_op


def test_a_causal_mask_starts_at_the_first_key():
    attention = make_op("ScaledDotProductAttention", causal=True)
    values = tensor([[[2.0], [4.0], [100.0]]])
    assert_equal(attention(torch.zeros(1, 2, 1), torch.zeros(1, 3, 1), values), [[[2.0], [3.0]]])


def test_a_query_that_sees_nothing_gives_zeros():
    x = torch.ones(1, 2, 1)
    mask = tensor([[False, False], [True, False]])
    assert_equal(make_op("ScaledDotProductAttention")(x, x, x, mask), [[[0.0], [1.0]]])


@pytest.mark.parametrize(
    ("batch", "key_batch", "mask_batch"), [([2], [2], [2]), ([2, 3], [2, 1], [3]), ([1, 3], [1, 3], [2, 1])]
)
def test_broadcast_operands_reach_the_fused_kernel(batch, key_batch, mask_batch):
    query, key, mask = torch.randn(*batch, 4, 8), torch.randn(*key_batch, 5, 8), torch.randn(*mask_batch, 4, 5)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        result = make_op("ScaledDotProductAttention")(query, key, key, mask, 0.5)
    torch.testing.assert_close(result, (query @ key.mT * 0.5 + mask).softmax(-1) @ key)


def test_sparse_attention_with_a_full_budget_is_causal_attention():
    query, key, value = torch.randn(3, 1, 2, 7, 4)
    lengths, nothing = tensor([7]), torch.empty(0)
    block_keys, _, _ = make_op("QSAPrepare", key_block_size=2)(
        key[:, 0], torch.empty(1, 0, 4), lengths, nothing, nothing, nothing, torch.zeros(1, 1, 4), nothing
    )
    blocks, counts = make_op("SparseAttentionIndexer", key_block_size=2, token_budget=8)(query, block_keys, lengths)
    assert counts.tolist() == [[[0, 1, 1, 2, 2, 3, 3]]]
    torch.testing.assert_close(
        make_op("SparseAttention", key_block_size=2)(query, key, value, blocks, counts),
        make_op("ScaledDotProductAttention", causal=True)(query, key, value),
    )


@pytest.mark.parametrize("shut", [-65504.0, torch.finfo(torch.float32).min])
def test_a_row_under_a_finite_mask_has_the_gradient_of_the_formula(shut):
    torch.manual_seed(0)
    query, key, value = operands = [torch.randn(1, 2, 5, 8, requires_grad=True) for _ in range(3)]
    mask = torch.zeros(1, 1, 5, 5).index_fill(2, torch.tensor(3), shut)
    expected = (query @ key.mT / 8**0.5 + mask).softmax(-1) @ value
    actual = make_op("ScaledDotProductAttention")(query, key, value, mask)
    gradients = (torch.autograd.grad(y.square().sum(), operands) for y in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
