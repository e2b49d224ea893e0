import numpy as np
import openvino as ov
import openvino.opset13 as ops

from tests.ops.records import Case, record


def parameters(*arrays):
    return [ops.parameter(list(np.shape(array)), np.asarray(array).dtype) for array in arrays]


def branch(condition, x, y, then, otherwise):
    """An If whose branches are functions of `x` and `y` that give lists of nodes."""
    node, results = ops.if_op(condition.output(0)), []
    for function, set_body in ((then, node.set_then_body), (otherwise, node.set_else_body)):
        inner = [ops.parameter(value.get_partial_shape(), value.get_element_type()) for value in (x, y)]
        body = ov.Model([ops.result(output) for output in function(*inner)], inner[::-1])
        set_body(body)
        results.append((inner, body.get_results()))
    for value, *inner in zip((x, y), results[0][0], results[1][0], strict=True):
        node.set_input(value, *inner)
    return [node.set_output(*pair) for pair in zip(results[0][1], results[1][1], strict=True)]


def loop(trip_count, condition, first, step, go_on=lambda counter, state: ops.constant(True)):
    """A Loop of `state = step(counter, state)`. Its outputs are the last state and all states, stacked."""
    counter, state = ops.parameter([], np.int64), ops.parameter(first.get_partial_shape(), first.get_element_type())
    following = step(counter, state)
    results = [ops.result(go_on(counter, following)), ops.result(following), ops.result(ops.unsqueeze(following, 0))]
    node = ops.loop(trip_count, condition)
    node.set_function(ov.Model(results, [counter, state]))
    node.set_special_body_ports([0, 0])
    node.set_merged_input(state, first, results[1].output(0))
    outputs = [
        node.get_iter_value(results[1].output(0), -1),
        node.get_concatenated_slices(results[2].output(0), 0, 1, 1, -1, 0),
    ]
    node.validate_and_infer_types()
    return outputs


@record("If", differentiable=True)
def conditional(draw):
    shape, nested = draw.shape(), draw.bool()
    feeds = np.array(draw.bool()).reshape(draw.choice([], [1])), draw.floats(shape), draw.floats(shape)
    condition, x, y = inputs = parameters(*feeds)

    def then(a, b):
        if not nested:
            return [ops.multiply(a, b), b]
        positive = ops.greater(ops.reduce_sum(a, list(range(len(shape)))), np.float32(0))
        return branch(positive, a.output(0), b.output(0), lambda p, q: [p * q, p - q], lambda p, q: [p + q, ops.sin(q)])

    outputs = branch(condition, x.output(0), y.output(0), then, lambda a, b: [ops.tanh(a), ops.concat([a, b], 0)])
    return Case(*feeds, model=ov.Model(outputs, inputs))


@record("Loop", differentiable=True)
def counted_loop(draw):
    stop, nested = draw.maybe(draw.int(0, 3)), draw.bool(0.3)
    trip_count = draw.int(0, 4) if stop is None else draw.choice(-1, 1, 2, 5)
    feeds = np.array(trip_count, draw.index_dtype()), np.array(draw.bool(0.9)), draw.floats(draw.shape(1, 3))
    count, condition, first = inputs = parameters(*feeds)
    weight = draw.floats(feeds[2].shape)

    def step(counter, state):
        if nested:
            state = loop(ops.constant(2), ops.constant(True), state.output(0), lambda _, inner: ops.sin(inner))[0]
        return ops.tanh(ops.multiply(state, weight) + ops.convert(counter, "f32"))

    def go_on(counter, _):
        return ops.constant(True) if stop is None else ops.less(counter, np.int64(stop))

    return Case(*feeds, model=ov.Model(loop(count, condition, first.output(0), step, go_on), inputs))


@record("TensorIterator", differentiable=True)
def tensor_iterator(draw):
    part_shape = draw.shape(1, 3, high=2)
    axis, steps = draw.int(0, len(part_shape) - 1), draw.int(1, 4)
    part, after = part_shape[axis], draw.choice(0, 0, 1)
    shape = [steps * size + after if index == axis else size for index, size in enumerate(part_shape)]
    feeds = draw.floats(shape), draw.floats(part_shape), draw.floats(part_shape)
    inputs, (piece, state, invariant) = parameters(*feeds), parameters(feeds[1], feeds[1], feeds[1])
    following = ops.tanh(piece + state * invariant)
    results = [ops.result(following), ops.result(following * piece), ops.result(piece - state)]
    node = ops.tensor_iterator()
    node.set_function(ov.Model(results, [invariant, piece, state]))
    # The plugin always slices from an end of the axis, whatever `start` says.
    start, stride, end = (0, part, -after - 1) if after or draw.bool() else (-1, -part, 0)
    node.set_sliced_input(piece, inputs[0].output(0), start, stride, part, end, axis)
    node.set_merged_input(state, inputs[1].output(0), results[0].output(0))
    node.set_invariant_input(invariant, inputs[2].output(0))
    start, stride, end = draw.choice((0, part, -1), (-1, -part, 0))
    outputs = [
        node.get_concatenated_slices(results[1].output(0), start, stride, part, end, axis),
        node.get_iter_value(results[0].output(0), -1),
        node.get_iter_value(results[2].output(0), -1),
    ]
    node.validate_and_infer_types()
    return Case(*feeds, model=ov.Model(outputs, inputs))
