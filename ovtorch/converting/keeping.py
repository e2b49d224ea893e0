"""Taking what came from an IR around the converter, so that it stays as the file had it.

While a model is traced, each such module is recorded as a placeholder. Its piece of graph takes that one's place later.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ovtorch.converting.converter import PLACEHOLDER, Placeholder, Unsupported, call_unseen, convert_trace
from ovtorch.converting.pieces import layer_piece, port_of, quantizer_piece, weight_piece
from ovtorch.converting.tracing import ROOT, ConversionError, Traced, trace
from ovtorch.converting.twins import Twin
from ovtorch.graph.edits.batchnorm import fold_batchnorm
from ovtorch.graph.edits.inline import inline
from ovtorch.ir.constant import Constant, TensorConstant
from ovtorch.ir.graph import Body, Graph, Node, Port
from ovtorch.ir.types import Bounds, ElementType
from ovtorch.layers import stock
from ovtorch.layers.quantized import QuantizedEmbedding
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.layers.weight_quantizers import WeightQuantizer
from ovtorch.nn.audit import Edited, member_at
from ovtorch.nn.dry_run import as_list
from ovtorch.nn.inputs import in_file_order
from ovtorch.nn.introspection import admit, blueprint_of, sites_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.outputs import make_outputs
from ovtorch.nn.snapshot import snapshot
from ovtorch.ops.attributes import spell_attributes
from ovtorch.ops.base import Host, Op, signature, to_host
from ovtorch.ops.control import ControlFlow, If
from ovtorch.ops.indexing import Gather

_ROUNDING_OPS = ("Convert", "FakeConvert")  # any other op that names a narrow float type is computed in f32


@dataclass
class _Piece:
    """Some layers, what they gave on the example, and the bodies that are yet to be converted for the last of them."""

    graph: Graph
    outputs: Sequence[Tensor]
    shapes: Sequence[Any] = ()  # of the outputs, as far as they are known
    bodies: dict[str, tuple[Body, nn.Module, Sequence[Tensor]]] = field(default_factory=dict)


class Keeper:
    """Converts a model and the bodies of its loops and branches. It works inside `standing_in`."""

    def __init__(self, model: nn.Module, sources: Sequence[IRModule], twins: Mapping[nn.Module, Twin]) -> None:
        """`sources` are the loaded models from whose files the model's layers may come."""
        self.model = model
        self.constants: set[Constant] = set()  # those that went around the converter
        self.rounded_to_f16: set[str] = set()  # the names of the codes whose quantizers give f16
        self._paths = {module: path for path, module in model.named_modules()}
        self._layers = {member_at(model, site.path): site.nodes[-1] for site in sites_of(model) if not site.is_inline}
        self._twins = {module: twin for module, (twin, _) in twins.items()}
        self._layers |= {twin: layer for twin, layer in twins.values() if layer}
        self._paths |= {twin: self._paths[module] for module, twin in self._twins.items()}
        graphs = [each for source in sources for each in blueprint_of(source).graph.with_bodies()]
        self._input_ports = {node: [*map(graph.port, node.inputs)] for graph in graphs for node in graph}
        self._pieces: dict[int, _Piece] = {}
        self._weights: dict[nn.Module, Tensor] = {}  # a layer that is called again reads the same one
        self._count = 0
        self._writes: list[Tensor] = []

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        stand_ins = {
            module: found
            for module in self.model.modules()
            if (found := self._stand_in_for(self._twins.get(module, module)))
        }
        with ExitStack() as stack:
            for module, stand_in in stand_ins.items():
                stack.enter_context(patch.object(module, "forward", partial(_if_traced, stand_in, module.forward)))
            yield

    def convert(
        self, part: nn.Module, call: Callable[..., Any], inputs: Sequence[Tensor], axes: Sequence[Sequence[Bounds]]
    ) -> Graph:
        """The graph of `call`, which runs `part`: the model, or a body in it."""
        writes: list[Tensor] = []
        self._writes, self._weights = writes, {}
        # As outputs, the layers that only write state are safe from being dropped.
        traced = trace(self.model, Traced(part, lambda *xs: (*call(*xs), *writes)), inputs)
        pieces, self._pieces, path = self._pieces, {}, self._paths[part]
        try:
            graph = convert_trace(
                traced, [(ElementType.of(x.dtype), each) for x, each in zip(inputs, axes, strict=True)]
            )
        except Unsupported as error:
            culprit = dict(part.named_modules()).get(error.path, part)
            problem = f"OpenVINO's converter failed: {error}. Write that step with other functions of torch."
            raise ConversionError(self._paths[culprit], culprit, problem) from error.__cause__
        for result in graph.results[len(graph.results) - len(writes) :]:
            del graph.nodes[result.id]
        _restore_paths(graph, path)
        places = {node: pieces[int(node.attrs["index"])] for node in graph if node.type == PLACEHOLDER}
        self.constants.update(node.constant for each in pieces.values() for node in each.graph.walk() if node.constant)
        return inline(graph, {node.id: self._with_bodies(piece) for node, piece in places.items()})

    def _with_bodies(self, piece: _Piece) -> Graph:
        for tag, (old, block, inputs) in piece.bodies.items():
            graph = self.convert(block, block, inputs, [[Bounds()] * x.ndim for x in inputs])
            ends = zip([*old.graph.parameters, *old.graph.results], [*graph.parameters, *graph.results], strict=True)
            ids = {before.id: after.id for before, after in ends}
            feeds, gives = (tuple(replace(x, inner=ids[x.inner]) for x in side) for side in (old.inputs, old.outputs))
            back_edges = tuple((ids[result], ids[parameter]) for result, parameter in old.back_edges)
            piece.graph.producer(piece.graph.results[0].inputs[0]).bodies[tag] = Body(graph, feeds, gives, back_edges)
        return piece.graph

    def _keep(self, make: Callable[..., _Piece], inputs: Sequence[Tensor], *, keeps_shape: bool = False) -> Any:
        """Record a placeholder. `make` gets the inputs while the tracer looks away."""
        placeholder = Placeholder(self._count, keeps_shape=keeps_shape)
        self._count += 1

        def run(*tensors: Tensor) -> tuple[Tensor, ...]:
            piece = self._pieces[placeholder.index] = make(*tensors)
            ports = [port_of(output) for output in piece.outputs]
            for index, shape in enumerate(piece.shapes):
                if shape is not None and len(shape) == len(ports[index].shape):
                    ports[index] = replace(ports[index], shape=tuple(shape))
            placeholder.ports = ports
            return tuple(output.clone() for output in piece.outputs)  # an op may return its input

        outputs = call_unseen(placeholder, run, *inputs)
        if any(node.writes_state for node in self._pieces[placeholder.index].graph):
            self._writes.append(outputs[0])
        return outputs

    # What stands in for each kind of module. Each gets the module's own forward, and then the arguments for it.

    def _stand_in_for(self, module: nn.Module) -> Callable[..., Any] | None:
        if isinstance(module, IRModule):
            graph = _unedited_graph(module) if module is not self.model else None
            return partial(self._loaded_model, module, graph) if graph else None
        if "forward" in vars(module):
            return None
        if isinstance(module, Op):
            return partial(self._op, module) if "op_type" in vars(type(module)) else None
        if not type(module).forward.__module__.startswith("ovtorch."):
            return None
        match module:
            case ActivationQuantizer():
                return partial(self._quantizer, module)
            case WeightQuantizer():
                return partial(self._weight, module)
            case stock.Embedding():
                return partial(self._embedding, module)
        return None

    def _loaded_model(self, model: IRModule, graph: Graph, forward: Any, *args: Any, **kwargs: Any) -> Any:
        def make(*inputs: Tensor) -> _Piece:
            return _Piece(graph, as_list(forward(*inputs)), [spec.shape for spec in model.outputs])

        outputs = self._keep(make, admit(model, in_file_order(model.inputs, args, kwargs)))
        names = tuple((spec.name, *spec.names) for spec in model.outputs)
        return outputs[0] if len(outputs) == 1 else make_outputs(names, outputs)

    def _quantizer(self, module: ActivationQuantizer, forward: Any, x: Tensor) -> Tensor:
        def make(x: Tensor) -> _Piece:
            types = {name: ElementType.of(dtype) for name, dtype in module.part_dtypes.items()}
            graph = quantizer_piece(self._name(module, "FakeQuantize"), x, module.rounding, module.parts(), types)
            return _Piece(graph, [forward(x)])

        return self._keep(make, [x], keeps_shape=True)[0]

    def _weight(
        self, module: WeightQuantizer, forward: Any, weight: Tensor | None = None, rows: Tensor | None = None
    ) -> Tensor:
        def make() -> _Piece:
            name = f"self.{self._paths[module].rpartition('.')[0]}.weight"
            self.rounded_to_f16 |= {name} if module.gives_f16 else set()
            return _Piece(
                weight_piece(name, module, weight), [WeightQuantizer.forward(module, weight)], [module.weight_shape]
            )

        if not module.rounds:  # it is a float weight under an adapter
            return forward(weight, rows)
        if module not in self._weights:
            (self._weights[module],) = self._keep(make, [])
        whole = self._weights[module]
        return whole if rows is None else whole.index_select(0, rows)

    def _embedding(self, module: stock.Embedding, forward: Any, ids: Tensor) -> Tensor:
        def make(table: Tensor, ids: Tensor, axis: Tensor) -> _Piece:
            output, key = forward(ids), (Gather.op_type, Gather.versions[-1])
            graph, _ = layer_piece(key, self._name(module, key[0]), {}, [table, ids, axis], [port_of(output)])
            return _Piece(graph, [output], [(*[None] * ids.ndim, table.size(1))])

        table = module.dequantized() if isinstance(module, QuantizedEmbedding) else module.weight
        return self._keep(make, [table, ids, torch.tensor(0)])[0]

    def _op(self, op: Op, forward: Any, *args: Any) -> Any:
        layer = self._layers.get(op)
        layer = layer if layer and layer.type == op.op_type else None
        takes, ports = signature(type(op)), dict(enumerate(self._input_ports.get(layer, ()) if layer else ()))
        is_tuple = False

        def make(*inputs: Tensor) -> _Piece:
            nonlocal is_tuple
            operands = [to_host(x, host) if (host := takes.host(port)) else x for port, x in enumerate(inputs)]
            bodies = self._bodies(op, layer, forward, operands) if isinstance(op, ControlFlow) else {}
            returned = forward(*operands)
            is_tuple = isinstance(returned, tuple | list)
            types = [each if op.op_type in _ROUNDING_OPS else _computed_as(each) for each in op.output_types]
            outputs = (list(returned) if is_tuple else [returned])[: len(types) or None]
            declared = [port_of(output) for output in outputs]
            declared = [
                Port(each, declared[min(i, len(outputs) - 1)].shape) for i, each in enumerate(types)
            ] or declared
            key, name = (op.op_type, op.version), self._name(op, op.op_type)
            graph, node = layer_piece(key, name, _attributes(op, layer), inputs, declared)
            for index, port in ports.items():
                if 0 < port.element_type.bits < 8:  # torch has no such type, and the runtime no Convert to one
                    node.inputs[index] = graph.add_constant(name, TensorConstant.of(inputs[index], port.element_type))
            node.spelling = layer.spelling if layer and layer.key == key else node.spelling
            return _Piece(graph, outputs, bodies=bodies)

        inputs = [_from_host(arg, host, ports.get(i)) if (host := takes.host(i)) else arg for i, arg in enumerate(args)]
        outputs = self._keep(make, inputs)
        return outputs if is_tuple else outputs[0]

    def _bodies(self, op: ControlFlow, layer: Node | None, forward: Any, operands: Sequence[Any]) -> dict[str, Any]:
        """Each body with the inputs of its first call. Both branches of an If are run for that."""
        blocks, seen = {tag: op.get_submodule(tag) for tag in op.tags}, dict[nn.Module, Any]()

        def note(block: nn.Module, inputs: Any) -> None:
            seen.setdefault(block, inputs)

        with ExitStack() as hooks:
            for block in blocks.values():
                hooks.enter_context(block.register_forward_pre_hook(note))
            for first in (0, 1) if isinstance(op, If) else operands[:1]:
                forward(first, *operands[1:])
        if layer is None or len(seen) < len(blocks):
            raise ConversionError(
                self._paths[op], op, "its body doesn't run on the example. Pass other example_inputs."
            )
        return {tag: (layer.bodies[tag], block, seen[block]) for tag, block in blocks.items()}

    def _name(self, module: nn.Module, op_type: str) -> str:
        """In the converter's style, from which `load` reads the module's path."""
        return f"__module.{self._paths[module]}/ovtorch::forward/{op_type}"


def _if_traced(stand_in: Callable[..., Any], forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return stand_in(forward, *args, **kwargs) if torch.jit.is_tracing() else forward(*args, **kwargs)


def _unedited_graph(model: IRModule) -> Graph | None:
    with suppress(Edited):
        graph = fold_batchnorm(snapshot(model))
        # In a file of version 10, f16 means f32. In the version that we write, it would round.
        has_f16 = any(port.element_type is ElementType.f16 for node in graph.walk() for port in node.outputs)
        return None if graph.version == 10 and has_f16 else graph
    return None


def _computed_as(element_type: ElementType) -> ElementType:
    return ElementType.of(element_type.compute_dtype) if element_type.is_float else element_type


def _attributes(op: Op, layer: Node | None) -> dict[str, str]:
    texts = spell_attributes(op.attrs, layer.attrs if layer else {})
    narrow = [name for name, text in texts.items() if name.endswith("_type") and text.lower() in ("f16", "bf16")]
    return texts if op.op_type in _ROUNDING_OPS else texts | dict.fromkeys(narrow, "f32")


def _from_host(numbers: Any, host: Host, port: Port | None) -> Tensor:
    """Numbers as the tensor that their layer read. While a model is traced, sizes among them are tensors."""
    elements = list(numbers) if host.many else [numbers]
    dtype = port.element_type.compute_dtype if port else None
    if any(isinstance(element, Tensor) for element in elements):
        tensor = torch.stack([x.to(dtype) if isinstance(x, Tensor) else torch.tensor(x, dtype=dtype) for x in elements])
    else:
        tensor = torch.tensor(elements, dtype=dtype)
    rank = len(port.shape) if port else int(host.many)
    return tensor if rank == 1 or (host.many and len(elements) != 1) else tensor.reshape([1] * rank)


def _restore_paths(graph: Graph, path: str) -> None:
    """In the converter's names, put the path of the traced module in the place of `ROOT`."""

    def restored(name: str) -> str:
        for start in ("__module", "self"):
            if name.startswith((f"{start}.{ROOT}.", f"{start}.{ROOT}/")):
                name = name.replace(f".{ROOT}", f".{path}" if path else "", 1).removeprefix("__module/")
                break
        return name

    for node in graph.walk():
        node.name = restored(node.name)
        node.outputs = [replace(port, names=tuple(map(restored, port.names))) for port in node.outputs]
