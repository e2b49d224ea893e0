"""What must hold for any case that a record draws."""

import random
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import openvino as ov
import torch
from openvino.utils.node_factory import NodeFactory

import ovtorch
from ovtorch.ir.files import read_graph
from ovtorch.ir.opsets import OPSETS
from ovtorch.ops.base import signature, to_host
from ovtorch.ops.registry import Registry
from tests.ops.records import Case, Const, Record
from tests.oracle import as_list, compiled, core, to_numpy

_node_factory = cache(NodeFactory)


def _is_text(array):
    return array.dtype.kind in "UO"


def _source(item, dynamic):
    """A Constant, or a Parameter whose sizes the random source `dynamic` may leave open."""
    if isinstance(item, Const) and item.element_type:
        element_type = getattr(ov.Type, item.element_type)
        return ov.op.Constant(element_type, ov.Shape(item.value.shape), item.value.flatten().tolist())
    if isinstance(item, Const):
        return ov.op.Constant(ov.Tensor(item.value.astype(str)) if _is_text(item.value) else item.value.copy())
    sizes = [-1 if dynamic and dynamic.random() < 0.7 else size for size in item.shape]
    return ov.op.Parameter(ov.Type.string if _is_text(item) else ov.Type(item.dtype), ov.PartialShape(sizes))


def one_op_model(op_type, version, case, dynamic=None):
    # The length of a list of axes or sizes stays fixed, as in real files: the output's rank depends on it.
    takes = signature(Registry().classes[op_type, version])
    sources = [_source(item, None if takes.host(i) else dynamic) for i, item in enumerate(case.inputs)]
    node = _node_factory(f"opset{OPSETS[op_type][version][0]}").create(op_type, sources, case.attributes)
    return ov.Model(node.outputs(), [source for source in sources if isinstance(source, ov.op.Parameter)])


def save_case(record, case, folder, dynamic=None):
    path = Path(folder, "dynamic.xml" if dynamic else "static.xml")
    model = one_op_model(record.op_type, record.version, case, dynamic) if case.model is None else case.model
    ov.save_model(model, path, compress_to_fp16=False)
    return path


def run_model(model, case):
    """The outputs of every call. It fails if the model changes an input."""
    feeds = [value.astype(object) if _is_text(value) else torch.from_numpy(value.copy()) for value in case.feeds]
    outputs = [to_numpy(output).copy() for _ in range(case.calls) for output in as_list(model(*feeds))]
    for fed, original in zip(feeds, case.feeds, strict=True):
        np.testing.assert_array_equal(to_numpy(fed), original, err_msg="an input was changed")
    return outputs


def run_op(op_type, version, case, folder):
    """What ovtorch computes for a case, by way of a file."""
    return run_model(ovtorch.load(save_case(Record(op_type, version, Case), case, folder)), case)


def _expected(record, case, path):
    oracle = case.oracle or record.oracle
    if callable(oracle):
        return [np.asarray(output) for output in oracle(case)]
    feeds = [ov.Tensor(value.astype(str) if _is_text(value) else value.copy()) for value in case.feeds]
    if oracle == "cpu":
        request = compiled(path).create_infer_request()
        return [output for _ in range(case.calls) for output in request.infer(feeds).to_tuple()]
    model = core().read_model(path)
    shapes = [port.partial_shape.to_shape() if port.partial_shape.is_static else [0] for port in model.outputs]
    outputs = [ov.Tensor(port.element_type, shape) for port, shape in zip(model.outputs, shapes, strict=True)]
    assert model.evaluate(outputs, feeds), "Model.evaluate has no kernel for this case"
    return [output.data.copy() for output in outputs]


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Two lists of arrays have the same shapes, dtypes and values. Only floats may differ at all."""
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        message = f"output {index}"
        if _is_text(theirs):
            np.testing.assert_array_equal(ours, theirs.astype(object), err_msg=message, strict=True)
        elif theirs.dtype.kind == "f":
            rounding = float(np.finfo(theirs.dtype).eps)  # either side may round to f16 the other way
            np.testing.assert_allclose(ours, theirs, max(rtol, rounding), atol, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=message, strict=True)


def check_values(record, case, folder, seed):
    """The loaded file gives the oracle's outputs, twice, and leaves its inputs alone. Odd seeds have dynamic sizes."""
    path = save_case(record, case, folder)
    expected = _expected(record, case, path)
    if record.dynamic and seed % 2:
        with suppress(RuntimeError):  # the runtime builds some ops only with fixed sizes
            path = save_case(record, case, folder, random.Random(seed))
    model = ovtorch.load(path)
    actual = run_model(model, case)
    if record.compare:
        record.compare(actual, expected, case)
    else:
        assert_same(actual, expected, record.rtol, record.atol)
    if Registry().classes[record.op_type, record.version].pure:
        assert_same(run_model(model, case), actual, rtol=0, atol=0)


def _module_and_arguments(record, case, folder, dtype):
    """The op's own module, and its arguments as the graph passes them. A case that is a whole model gives that."""
    path = save_case(record, case, folder)
    if case.model is not None:
        return ovtorch.load(path).to(dtype), [_in_graph(value, dtype) for value in case.feeds]
    op = Registry().create(next(node for node in read_graph(path) if node.key == (record.op_type, record.version)))
    takes, values = signature(type(op)), [_in_graph(value, dtype) for value in case.values]
    return op.to(dtype), [to_host(value, host) if (host := takes.host(i)) else value for i, value in enumerate(values)]


def _in_graph(value, dtype):
    if _is_text(value):
        return value.astype(object)
    tensor = torch.from_numpy(value.copy())
    if tensor.is_floating_point():
        return tensor.to(dtype)
    return tensor.long() if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64) else tensor


def check_meta(record, case, folder):
    """Without any values, the op gives the same shapes and dtypes: the graph builder relies on that."""
    op, arguments = _module_and_arguments(record, case, folder, torch.float32)
    real = as_list(op(*arguments))
    meta = as_list(op.to("meta")(*(item.to("meta") if torch.is_tensor(item) else item for item in arguments)))
    assert [(output.shape, output.dtype, output.is_meta) for output in meta] == [
        (output.shape, output.dtype, True) for output in real
    ]


def check_gradients(record, case, folder):
    """Gradients match finite differences in f64. False if the case has nothing to differentiate."""
    module, arguments = _module_and_arguments(record, case, folder, torch.float64)
    floats = [i for i, item in enumerate(arguments) if torch.is_tensor(item) and item.is_floating_point()]
    chosen = [
        i for i in floats if arguments[i].numel() and (record.differentiable is True or i in record.differentiable)
    ]

    def float_outputs(*tensors):
        if hasattr(module, "reset_state"):
            module.reset_state()
        replaced = dict(zip(chosen, tensors, strict=True))
        outputs = as_list(module(*(replaced.get(i, item) for i, item in enumerate(arguments))))
        return tuple(output for output in outputs if output.is_floating_point() and output.numel())

    tensors = [arguments[i].requires_grad_() for i in chosen]
    return bool(tensors and float_outputs(*tensors)) and torch.autograd.gradcheck(
        float_outputs, tensors, fast_mode=True
    )


def warm_up(folder):
    """Pay for lazy imports once, before a fork. It compiles nothing: the plugin's threads would not survive one."""
    run_op("Identity", "v16", Case([1.0]), folder)
    torch.where(torch.empty(1, device="meta") > 0, 1, 0)  # meta kernels import half of torch
    core().get_versions("CPU")
