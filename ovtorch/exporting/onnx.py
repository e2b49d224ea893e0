"""A model as ONNX, by way of torch.export. It needs the `onnx` extra."""

import ast
import copy
import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.exporting.diagnose import ExportError, layer_of
from ovtorch.exporting.metadata import exported_metadata
from ovtorch.exporting.pt2 import open_sequences, quietly, trace
from ovtorch.exporting.qdq import qdq_translations, with_qdq
from ovtorch.garbage import pausing_collection
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.graph import Node
from ovtorch.nn.module import IRModule


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise IRError(f"ONNX export needs {', '.join(missing)}. Run: pip install {' '.join(missing)}")


@pausing_collection()
def to_onnx(model: IRModule, values: Sequence[Tensor]) -> "torch.onnx.ONNXProgram":
    """The model under the IR's names. Raises ExportError if torch can't translate it."""
    program = trace(with_qdq(model), values)
    try:
        with quietly(), open_sequences(), torch.no_grad():
            translated = torch.onnx.export(
                program, dynamo=True, verbose=False, custom_translation_table=_translations()
            )
    except Exception as error:
        raise ExportError.from_failure(error, model, "torch.onnx") from error
    assert translated is not None
    _widen_selections(translated.model.graph)
    _name_interface(translated.model.graph, model)
    translated.model.metadata_props.update(exported_metadata(model))
    return translated


def keep_outputs(source: Path, count: int, target: Path) -> None:
    """Copy a file with its first `count` outputs, and only the nodes that those need."""
    from onnxscript import ir, optimizer

    onnx_model = ir.load(source)
    while len(onnx_model.graph.outputs) > count:
        dropped = onnx_model.graph.outputs.pop()
        dropped.name = f"{dropped.producer().name}_{dropped.index()}"
    optimizer.remove_unused_nodes(onnx_model)
    data = f"{target.name}.data"
    ir.save(onnx_model, target, external_data=data if source.with_name(f"{source.name}.data").exists() else None)


def open_session(path: Path, model: IRModule, example: Sequence[Tensor]) -> Any:
    """The file in onnxruntime. Raises ExportError, with the layer at fault, unless that runs it on the example."""
    try:
        return _tried_session(path, example)
    except ExportError as error:
        raise ExportError(error.problem, _refused_layer(path, model, example)) from error.__cause__


def run_session(session: Any, inputs: Sequence[Tensor]) -> list[Any]:
    with _onnxruntime_errors():
        feeds = {port.name: x.numpy(force=True) for port, x in zip(session.get_inputs(), inputs, strict=True)}
        return session.run(None, feeds)


@contextmanager
def _onnxruntime_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # they share no base class
        raise ExportError(f"onnxruntime says: {gist(error)[-300:]}.") from error


def _tried_session(path: Path, example: Sequence[Tensor]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it raises whatever it would log
    options.intra_op_num_threads = torch.get_num_threads()
    # What the file says is to be checked. Integer kernels round its biases, and overflow on some CPUs.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    with _onnxruntime_errors():
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    run_session(session, example)
    return session


def _refused_layer(path: Path, model: IRModule, example: Sequence[Tensor]) -> Node | None:
    """onnxruntime's errors have no field for their node, so find the shortest start of the file that fails."""
    import onnx

    proto = onnx.load(path, load_external_data=False)
    nodes = list(copy.deepcopy(proto.graph.node))

    def fails(last: int) -> bool:
        del proto.graph.node[:], proto.graph.output[:]
        proto.graph.node.extend(nodes[: last + 1])
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in nodes[last].output if name)
        (part := path.with_name(f"{path.name}.part")).write_bytes(proto.SerializeToString())  # beside any .data file
        try:
            _tried_session(part, example)
        except ExportError:
            return True
        finally:
            part.unlink()
        return False

    if (first := bisect_left(range(len(nodes)), True, key=fails)) == len(nodes):
        return None
    origin = {entry.key: entry.value for entry in nodes[first].metadata_props}
    scopes = ast.literal_eval(origin.get("pkg.torch.onnx.name_scopes", "[]"))
    return layer_of(model, scopes[:-1], origin.get("pkg.torch.onnx.stack_trace", ""))


def _translations() -> dict[Any, Any]:
    """The torch ops that its exporter lacks, or translates into something else."""
    from onnxscript import ir, opset18
    from onnxscript.function_libs.torch_lib.ops.nn import aten_scaled_dot_product_attention

    def stable_sort(x: Any, stable: bool | None = None, dim: int = -1, descending: bool = False) -> Any:
        size = opset18.Gather(opset18.Shape(x), opset18.Constant(value_ints=[dim]))
        return opset18.TopK(x, size, axis=dim, largest=descending, sorted=True)  # of equals, the first comes first

    def attention(
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Any:
        """A query that may see no key gives zeros. The stock translation gives NaN or the mean of the values."""
        result = aten_scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        )
        if attn_mask is None:
            return result
        hidden = opset18.Constant(value_float=0.0 if attn_mask.dtype == ir.DataType.BOOL else -math.inf)
        highest = opset18.ReduceMax(opset18.Cast(attn_mask, to=ir.DataType.FLOAT), opset18.Constant(value_ints=[-1]))
        zero = opset18.Constant(value=ir.tensor(0.0, dtype=query.dtype))
        return opset18.Where(opset18.Equal(highest, hidden), zero, result)

    def rounding(of_floats: Any) -> Any:
        """ONNX has these for floats only."""

        def translate(x: Any) -> Any:
            return of_floats(x) if x.dtype.is_floating_point() else opset18.Identity(x)

        return translate

    aten = torch.ops.aten
    return {
        aten.sort.stable: stable_sort,
        aten.scaled_dot_product_attention.default: attention,
        aten.floor.default: rounding(opset18.Floor),
        aten.ceil.default: rounding(opset18.Ceil),
        aten.round.default: rounding(opset18.Round),
        **qdq_translations(),
    }


def _widen_selections(graph: Any) -> None:
    """onnxruntime has no Where for booleans and most narrow integers, which masks are made of."""
    from onnxscript import ir

    def cast(value: Any, dtype: Any, suffix: str) -> Any:
        node = ir.Node("", "Cast", [value], [ir.AttrInt64("to", dtype)])
        node.outputs[0].name, node.outputs[0].dtype = f"{where.name}_{suffix}", dtype
        return node

    narrow = (ir.DataType.BOOL, ir.DataType.INT8, ir.DataType.INT16, ir.DataType.UINT16)
    for where in [node for node in graph.all_nodes() if node.op_type == "Where" and node.outputs[0].dtype in narrow]:
        result = where.outputs[0]
        for port in (1, 2):
            where.prepend(widened := cast(where.inputs[port], ir.DataType.INT32, str(port)))
            where.replace_input_with(port, widened.outputs[0])
        where.append(back := cast(None, result.dtype, "narrow"))
        ir.convenience.replace_all_uses_with(result, back.outputs[0], replace_graph_outputs=True)
        back.replace_input_with(0, result)
        back.outputs[0].shape, result.dtype = result.shape, ir.DataType.INT32


def _name_interface(graph: Any, model: IRModule) -> None:
    """Inputs and outputs get the IR's names, and dynamic axes readable ones."""
    from onnxscript import ir

    for index, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:index]:  # one value can't have two names
            graph.append(node := ir.Node("", "Identity", [value]))
            node.outputs[0].type, node.outputs[0].shape = value.type, value.shape
            graph.outputs[index] = node.outputs[0]
    names = {value: spec.name for value, spec in zip(graph.inputs, model.inputs, strict=True)}
    for value, spec in zip(graph.outputs, model.outputs, strict=True):
        names[value] = f"{spec.name}_output" if spec.name in names.values() else spec.name
    inner = [*graph.initializers.values(), *(value for node in graph.all_nodes() for value in node.outputs)]
    wanted = set(names.values())
    for value in inner:
        if value.name in wanted:
            value.name = f"{value.name}/inner"
    for value, name in names.items():
        value.name = name

    symbols: dict[str, str] = {}
    for value in graph.inputs:
        for axis, size in enumerate(value.shape):
            if re.fullmatch(r"s\d+", str(size)) and str(size) not in symbols:
                own = re.sub(r"\W", "_", f"{value.name}_{axis}", flags=re.ASCII)
                symbols[str(size)] = "batch" if axis == 0 and not symbols else f"size_{own}"
    for value in (*graph.inputs, *inner, *graph.outputs):
        if value.shape is not None:
            value.shape = ir.Shape([_renamed(size, symbols) for size in value.shape])


def _renamed(size: Any, symbols: dict[str, str]) -> Any:
    if isinstance(size, int) or size.value is None:
        return size
    return re.sub(r"\bs\d+\b", lambda symbol: symbols.get(symbol[0], symbol[0]), size.value)
