import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ovtorch.ops.recurrent import Gates, GRUCell, LSTMCell, LSTMSequence

OPEN, SHUT = 40.0, -40.0


def step(cell, bias, *states, r=0.0):
    """One unit that is driven by its bias, and by `r` on its last gate."""
    recurrence = torch.zeros(4 if len(states) == 2 else 3, 1)
    recurrence[-1] = r
    states = [torch.tensor([[state]]) for state in states]
    return cell(torch.zeros(1, 1), *states, torch.zeros_like(recurrence), recurrence, torch.tensor(bias))


@pytest.mark.parametrize(
    ("bias", "input_forget", "expected"),
    [
        ([OPEN, SHUT, 2, OPEN], False, [5, 5]),
        ([SHUT, OPEN, 2, OPEN], False, [2, 2]),
        ([OPEN, OPEN, 2, SHUT], False, [0, 7]),
        ([SHUT, SHUT, 2, OPEN], True, [2, 2]),
    ],
)
def test_lstm_gates_are_forget_input_cell_output(bias, input_forget, expected):
    cell = LSTMCell(Gates(activations=("sigmoid", "relu", "relu"), input_forget=input_forget))
    assert [state.item() for state in step(cell, bias, 0.0, 5.0)] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("linear_before_reset", "inner_bias", "expected"), [(False, [], 4), (True, [10], 9)])
def test_both_forms_of_gru(linear_before_reset, inner_bias, expected):
    cell = GRUCell(Gates(activations=("sigmoid", "relu"), linear_before_reset=linear_before_reset))
    assert step(cell, [SHUT, 0, 1, *inner_bias], 2.0, r=3.0).item() == pytest.approx(expected)


def test_two_directions_and_unequal_lengths_match_a_packed_torch_lstm():
    torch.manual_seed(0)
    lstm, lengths = nn.LSTM(3, 4, batch_first=True, bidirectional=True), torch.tensor([2, 5, 1])
    x, first = torch.randn(3, 5, 3), (torch.randn(2, 3, 4), torch.randn(2, 3, 4))
    packed, last = lstm(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), first)
    expected = pad_packed_sequence(packed, batch_first=True)[0].unflatten(2, (2, 4)).transpose(1, 2)

    w, r, input_bias, hidden_bias = (
        torch.stack(pair).unflatten(1, (4, 4))[:, [1, 0, 2, 3]].flatten(1, 2)
        for pair in zip(*lstm.all_weights, strict=True)
    )
    x[0, 2:] = torch.nan  # what lies past a row's end has no effect
    sequence = LSTMSequence(Gates(direction="bidirectional"))
    actual = sequence(x, *(state.transpose(0, 1) for state in first), lengths, w, r, input_bias + hidden_bias)
    expected = expected, *(state.transpose(0, 1) for state in last)
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(sum(y.sum() for y in ys), list(lstm.parameters())) for ys in (actual, expected)]
    torch.testing.assert_close(*gradients)
