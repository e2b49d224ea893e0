"""Sizes that a layer is told to produce or to cover: resize and broadcast targets, pooling windows and lengths."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from ovtorch.graph.edits.sizes.factors import Axis, Factor, Sizes
from ovtorch.graph.edits.sizes.pads import check_window
from ovtorch.graph.edits.sizes.tracker import Size, Tracker, UnsureError
from ovtorch.graph.query import CONVOLUTIONS
from ovtorch.ir.graph import Node
from ovtorch.ir.opsets import spell

_ORDINARY_WINDOW = 3  # a window up to this size may cover a small map by chance


class _Rule(NamedTuple):
    """A reading of a constant: it is the size of `axis`, times `scale`, plus `offset`."""

    axis: Axis
    scale: Fraction = Fraction(1)
    offset: int = 0

    @property
    def sizes(self) -> Sizes:
        return tuple(int(size * self.scale) + self.offset for size in self.axis.sizes)

    def agrees_with(self, other: "_Rule") -> bool:
        """An open height and an open width are probed at the same sizes, and differ all the same."""
        a, b = ({origin[1] for origin in rule.axis.origins} for rule in (self, other))
        return self.sizes[1:] == other.sizes[1:] and (a == b or not self.axis.is_open)


def _literal(size: int) -> _Rule:
    return _Rule(Axis((Factor.fixed(size),)))


def _apply(tracker: Tracker, node: Node, port: int, options: dict[int, list[_Rule]]) -> None:
    """Rewrite elements of an input. Each has its readings, the likeliest first, and all take the same one."""
    distinct = {
        place: [rule for i, rule in enumerate(rules) if not any(map(rule.agrees_with, rules[:i]))]
        for place, rules in options.items()
        if rules
    }
    reason = f"has the constant sizes {tracker.old_numbers(node.inputs[port])}, which may or may not follow the input"
    choice = tracker.choose(node, range(max(map(len, distinct.values()), default=1)), reason)
    entries: dict[int, Size] = {}
    for place, rules in distinct.items():
        axis, scale, offset = rules[min(choice, len(rules) - 1)]
        scaled = tracker.over(tracker.times(tracker.size(node, axis), scale.numerator), scale.denominator)
        entries[place] = tracker.plus(scaled, offset)
    tracker.rewrite(node, port, entries)


def _stated(tracker: Tracker, node: Node, port: int) -> dict[int, int]:
    """The elements of an input that the file states as numbers, by place."""
    pairs = zip(tracker.old_numbers(node.inputs[port]), tracker.baked(node.inputs[port]), strict=True)
    return {place: int(size) for place, (size, baked) in enumerate(pairs) if baked}


def _earlier(tracker: Tracker, size: int, rank: int, index: int, *, anywhere: bool = False) -> list[_Rule]:
    return [_Rule(axis) for axis in tracker.earlier(size, rank, index, anywhere=anywhere)]


def follow_interpolate(tracker: Tracker, node: Node) -> None:
    data, attrs = tracker.layout(node.inputs[0]), tracker.view.attrs(node)
    if node.version == "v0":
        indices = sorted(attrs.axes)
    else:
        given = node.inputs[3 if node.version == "v4" else 2 :]
        indices = [index % len(data) for index in tracker.old_numbers(given[0])] if given else list(range(len(data)))
    if node.version != "v0" and attrs.shape_calculation_mode == "scales":
        return _check_scales(tracker, node, [data[index] for index in indices])
    upstream = (tracker.graph.nodes[node_id].type for node_id in tracker.graph.upstream([node.inputs[0].node]))
    resizes_features = any(op_type in (*CONVOLUTIONS, "MatMul") for op_type in upstream)
    stated = {place: size for place, size in _stated(tracker, node, 1).items() if place < len(indices)}
    grows = any(size > data[indices[place]].old for place, size in stated.items())
    options = {}
    for place, size in stated.items():
        axis, scale = data[indices[place]], Fraction(size, data[indices[place]].old)
        if scale == 1 and (axis.holds_classes or len(indices) > 2 > indices[place]):  # the batch and the channels
            options[place] = [_Rule(axis)]
            continue
        rules = _earlier(tracker, size, len(data), indices[place])
        # A decoder doubles its maps, or goes back to a size that the encoder had.
        in_decoder = resizes_features and grows and axis.is_resized and (rules or scale == 2)
        if axis.is_resized and not (rules and (in_decoder or axis.old == 1)):
            rounded = (Fraction(1, n) for n in (2, 3, 4, 8) if abs(axis.old / n - size) < 1)
            simple = [scale] if scale.denominator <= 4 or scale.numerator == 1 else islice(rounded, 1)
            rules += [_Rule(axis, each) for each in simple]
        options[place] = rules if in_decoder else [*rules, _literal(size)]
    return _apply(tracker, node, 1, options)


def _check_scales(tracker: Tracker, node: Node, axes: Sequence[Axis]) -> None:
    """Nobody writes a scale of 13 / 7. It was worked out from two of the old sizes."""
    scales = node.inputs[2 if node.version == "v4" else 1]
    for axis, scale, baked in zip(axes, tracker.old_numbers(scales), tracker.baked(scales), strict=False):
        is_round = any(abs(n - round(n)) < 0.02 for n in (scale * 20, scale * 8, 1 / scale))
        if axis.is_resized and baked and not is_round and abs(axis.old * scale - round(axis.old * scale)) < 0.02:
            raise UnsureError(node, f"has the scale {scale:.4g}, which was made for an axis of {axis.old}")


def follow_output_shape(tracker: Tracker, node: Node) -> None:
    """A transposed convolution gains a stride of output for each element of input."""
    if len(node.inputs) < 3:
        return
    data, strides, options = tracker.layout(node.inputs[0]), tracker.view.attrs(node).strides, {}
    for place, size in _stated(tracker, node, 2).items():
        axis, stride = data[place + 2], strides[place]
        grown = _Rule(axis, Fraction(stride), size - axis.old * stride)
        rules = _earlier(tracker, size, len(data), place + 2)
        close = [
            rule for rule in rules if all(abs(a - b) < stride for a, b in zip(rule.sizes, grown.sizes, strict=True))
        ]
        options[place] = [*close, grown]
    _apply(tracker, node, 2, options)


def follow_broadcast(tracker: Tracker, node: Node) -> None:
    """For Broadcast and Tile: an axis of size 1 may be repeated to match a resized one."""
    data, count = tracker.layout(node.inputs[0]), len(tracker.old_numbers(node.inputs[1]))
    rank, options = max(count, len(data)), {}
    if node.attrs.get("mode") == "explicit":
        axes = dict(zip(tracker.old_numbers(node.inputs[2]), data, strict=False))
    else:
        axes = dict(enumerate(data, rank - len(data)))
    stated = _stated(tracker, node, 1)
    # A mask may match an axis at another index. Beside an axis that matches in place, that is more likely chance.
    in_place = any(_earlier(tracker, size, rank, place + rank - count) for place, size in stated.items())
    for place, size in stated.items():
        axis = axes.get(index := place + rank - count, Axis())
        if node.type == "Broadcast" and axis.is_resized and size == axis.old:
            options[place] = [] if size == 1 and node.attrs.get("mode") == "bidirectional" else [_Rule(axis)]
        elif axis.old == 1 and size > 1:
            options[place] = [*_earlier(tracker, size, rank, index, anywhere=not in_place), _literal(size)]
    _apply(tracker, node, 1, options)


def follow_prior_box(tracker: Tracker, node: Node) -> None:
    """Its inputs are the height and width of a feature map, and those of the image."""
    for port in (0, 1):
        stated = _stated(tracker, node, port)
        _apply(tracker, node, port, {place: _earlier(tracker, size, 4, place + 2) for place, size in stated.items()})


def follow_lengths(tracker: Tracker, node: Node) -> None:
    """Constant sequence lengths that covered the whole axis still do."""
    port = {"LSTMSequence": 3, "GRUSequence": 2, "RNNSequence": 2}.get(node.type, 1)
    axis = tracker.layout(node.inputs[0])[int(node.attrs.get("seq_axis", 1))]
    lengths = tracker.values[node.inputs[port]]
    if not axis.is_resized or node.inputs[port].node in tracker.view.activations or not lengths[0].equal(lengths[-1]):
        return
    if len(set(axis.sizes)) == 1 and not axis.is_open:
        return
    if not all(tracker.baked(node.inputs[port])) or (lengths[0] != axis.old).any():
        raise UnsureError(node, f"has sequence lengths that were made for {axis.old} steps")
    tracker.rewrite(node, port, dict.fromkeys(range(len(lengths[0])), tracker.size(node, axis)))


def follow_pool(tracker: Tracker, node: Node) -> None:
    """Converters write global and adaptive pooling as a window that divides the old size."""
    check_window(tracker, node)
    attrs, axes = tracker.view.attrs(node), tracker.layout(node.inputs[0])[2:]
    pads = attrs.pads([axis.old for axis in axes], attrs.kernel)
    windows = {}  # by spatial axis, the number of windows on it
    for index, (axis, size, stride) in enumerate(zip(axes, attrs.kernel, attrs.strides, strict=True)):
        count, rest = divmod(axis.old, size)
        tiles = not (rest or pads.begin[index] or pads.end[index]) and (count == 1 or stride == size)
        if axis.is_resized and tiles and size > count and attrs.dilations[index] == 1:
            windows[index] = count
    if not windows:
        return
    reason = f"has a window of {list(attrs.kernel)}, which may or may not be meant to grow with its input"
    is_global = set(windows.values()) == {1}
    if not (is_global and max(attrs.kernel) > _ORDINARY_WINDOW) and not tracker.choose(node, [True, False], reason):
        return
    kernel, strides = list(attrs.kernel), list(attrs.strides)
    if any(axes[index].is_open or axes[index].sizes[1] % count for index, count in windows.items()):
        rest_is_kept = all(
            i in windows or kernel[i] == strides[i] == 1 or axes[i].old == kernel[i] for i in range(len(axes))
        )
        if not is_global or not rest_is_kept or any(tracker.view.readers[value] for value in node.values[1:]):
            raise UnsureError(node, reason)
        reduced = tracker.constant([index + 2 for index, size in enumerate(kernel) if size > 1])
        node.type, node.version = "ReduceMean" if node.type == "AvgPool" else "ReduceMax", "v1"
        node.spelling, node.attrs = spell(*node.key), {"keep_dims": "true"}
        node.inputs, node.outputs = [node.inputs[0], reduced], node.outputs[:1]
        return
    for index, count in windows.items():
        kernel[index] = strides[index] = axes[index].sizes[1] // count
    node.attrs |= {"kernel": ",".join(map(str, kernel)), "strides": ",".join(map(str, strides))}
