"""A model as ONNX, by way of torch.export. It needs the `onnx` extra."""

import ast
import math
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovtorch.exporting.diagnose import ExportError, layer_of
from ovtorch.exporting.metadata import exported_metadata
from ovtorch.exporting.pt2 import open_sequences, quietly, trace
from ovtorch.ir.errors import IRError, gist
from ovtorch.nn.module import IRModule


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise IRError(f"ONNX export needs {', '.join(missing)}. Run: pip install {' '.join(missing)}")


def to_onnx(model: IRModule, values: Sequence[Tensor]) -> "torch.onnx.ONNXProgram":
    """The model under the IR's names. Raises ExportError if torch can't translate it."""
    program = trace(model, values)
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


def open_session(path: Path, translated: "torch.onnx.ONNXProgram", model: IRModule) -> Any:
    """The file in onnxruntime. Raises ExportError if that has no kernel for a node, or finds one invalid."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it raises whatever it would log
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise onnxruntime_error(error, translated, model) from error


def onnxruntime_error(error: Exception, translated: "torch.onnx.ONNXProgram", model: IRModule) -> ExportError:
    """An error from onnxruntime, with the layer behind the node at fault.

    The error has no field for that node, so its text is searched for the names of the graph's nodes.
    """
    words, layer = set(re.findall(r"\w+", str(error))), None
    for node in translated.model.graph.all_nodes():
        if layer is None and node.name in words:
            scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
            layer = layer_of(model, scopes[:-1], node.metadata_props.get("pkg.torch.onnx.stack_trace", ""))
    return ExportError(f"onnxruntime says: {gist(error)[-300:]}.", layer)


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

    return {torch.ops.aten.sort.stable: stable_sort, torch.ops.aten.scaled_dot_product_attention.default: attention}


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
