"""The layers that turn logits into an output: Softmax, Sigmoid, ArgMax or a CTC decoder.

Tasks compute on logits. In PyTorch those are taken from inside the model. From a runtime, which gives only the output,
they are recovered as well as they can be: well enough for every metric, but behind a decoder not for a loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.pattern import apply, match, op, through
from ovtorch.graph.query import GraphView
from ovtorch.ir.graph import Node, Value
from ovtorch.ir.types import Shape


def _keeps_order(view: GraphView, node: Node) -> bool:
    return view.is_view(node) or view.is_a(node, "Convert", "Identity")


def _rearranges(view: GraphView, node: Node) -> bool:
    return _keeps_order(view, node) or view.is_a(node, "Transpose")


_exp = op.Exp(...).named("exp")
_SOFTMAX = op.Softmax(...) | through(_exp, _rearranges) / through(op.ReduceSum(_exp, ...), _rearranges)
_ACTIVATION = through((_SOFTMAX | op.Sigmoid(...)).named("last"), _rearranges)
_ARGMAX = op.TopK(..., 1, mode="max")
_CTC = apply(("CTCGreedyDecoder", "CTCGreedyDecoderSeqLen"), ...)


@dataclass(frozen=True)
class Ending:
    """A Softmax or Sigmoid, which keeps the shape of the logits.

    Attributes:
        name: "Softmax", "Sigmoid", "ArgMax" or "CTC decoder".
        shape: that of the logits as tasks get them.
        tap: the layer whose first input holds the logits, if they can be taken from there.
    """

    name: str
    shape: Shape
    tap: Node | None
    is_decoder = False

    def from_tap(self, tapped: Tensor, output: Tensor) -> Tensor:
        return tapped.reshape(output.shape)

    def from_output(self, output: Tensor) -> Tensor:
        return _inverse(self.name, output)

    def feed(self, images: Tensor, inputs: Sequence[TensorSpec]) -> Sequence[Tensor] | None:
        """All inputs of a model that has one for this ending, beside the images."""
        return None


@dataclass(frozen=True)
class ArgMax(Ending):
    """Its logits have the classes on axis 1."""

    axis: int
    activation: str | None  # before it
    is_decoder = True

    def from_tap(self, tapped: Tensor, output: Tensor) -> Tensor:
        return _inverse(self.activation, tapped).movedim(self.axis, 1)

    def from_output(self, output: Tensor) -> Tensor:
        if output.ndim == len(self.shape):
            output = output.squeeze(self.axis if output.size(self.axis) == 1 else 1)
        return _certain(output, self.shape[1] or int(output.max()) + 1).movedim(-1, 1)


@dataclass(frozen=True)
class CTCDecoder(Ending):
    """Its logits are [batch, time, classes].

    Attributes:
        steps_input: the index of the model's input that tells it which steps to read, if there is one.
    """

    time_first: bool
    blank: int  # counted from the end if negative
    activation: str | None  # before it
    merges_repeats: bool
    steps_input: int | None
    is_decoder = True

    def from_tap(self, tapped: Tensor, output: Tensor) -> Tensor:
        logits = _inverse(self.activation, tapped)
        return logits.transpose(0, 1) if self.time_first else logits

    def from_output(self, output: Tensor) -> Tensor:
        """A path that decodes to the same classes: each is followed by a blank, and -1 marks the end."""
        classes, count = output.flatten(1).long(), self.shape[-1] or 0
        blanks = torch.full_like(classes, self.blank % count)
        return _certain(torch.stack([classes.where(classes >= 0, blanks), blanks], 2).flatten(1), count)

    def feed(self, images: Tensor, inputs: Sequence[TensorSpec]) -> Sequence[Tensor] | None:
        """All steps are to be read: a mask of ones, or their number for each image."""
        if self.steps_input is None or len(inputs) != 2 or not (steps := self.shape[1]):
            return None
        size, value = ([steps, len(images)], 1) if self.time_first else ([len(images)], steps)
        made = images.new_full(size, value, dtype=inputs[self.steps_input].dtype)
        return (images, made) if self.steps_input else (made, images)


def find_ending(view: GraphView, output: Value) -> Ending | None:
    """What stands between the logits and one of the graph's outputs."""
    path = view.trace_back(output, lambda node: _rearranges(view, node))
    last, value = path[-1], path[-2].inputs[0] if path[1:] else output
    if found := match(_ACTIVATION, view, view.producer(output)):
        tap = found.nodes[0] if all(_keeps_order(view, node) for node in path[:-1]) else None
        return Ending("Sigmoid" if last.type == "Sigmoid" else "Softmax", view.graph.port(output).shape, tap)
    is_argmax, is_ctc = value.port == 1 and match(_ARGMAX, view, last), value.port == 0 and match(_CTC, view, last)
    if not (is_argmax or is_ctc) or not (shape := view.graph.port(last.inputs[0]).shape):
        return None
    before = find_ending(view, last.inputs[0])
    activation = before.name if before else None
    if is_argmax:
        axis = view.attrs(last).axis % len(shape)
        moved = (shape[0], shape[axis], *shape[1:axis], *shape[axis + 1 :])
        return ArgMax("ArgMax", moved, last, axis, activation) if axis else None
    time_first, blank = last.type == "CTCGreedyDecoder", view.number(last.inputs[2]) if last.inputs[2:] else None
    shape = (shape[1], shape[0], *shape[2:]) if time_first else shape
    merges = view.attrs(last).ctc_merge_repeated if time_first else view.attrs(last).merge_repeated
    source, inputs = view.trace_back(last.inputs[1], lambda node: _keeps_order(view, node))[-1], view.graph.parameters
    steps_input = inputs.index(source) if source in inputs else None
    blank = -1 if blank is None else int(blank)
    return CTCDecoder("CTC decoder", shape, last, time_first, blank, activation, merges, steps_input)


def is_decoded_length(view: GraphView, output: Value) -> bool:
    """Whether an output only says how many classes a CTC decoder has found."""
    path = view.trace_back(output, lambda node: _keeps_order(view, node))
    return (path[-2].inputs[0] if path[1:] else output).port == 1 and bool(match(_CTC, view, path[-1]))


def _inverse(activation: str | None, values: Tensor) -> Tensor:
    if activation is None:
        return values
    values = values.float()
    tiny = torch.finfo(values.dtype).tiny
    logs = values.clamp_min(tiny).log()
    return logs if activation == "Softmax" else logs - (1 - values).clamp_min(1e-8).log()


def _certain(classes: Tensor, count: int) -> Tensor:
    """Logits that give these classes all the probability."""
    return F.one_hot(classes.long(), count).float() * 100
