"""The driver: from a graph to the blueprint of its module."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ovtorch.graph.analysis import Analysis
from ovtorch.graph.detectors.ssd import find_ssd
from ovtorch.graph.detectors.yolo import find_yolo
from ovtorch.graph.edits.branches import merge_branches
from ovtorch.graph.edits.dequantize import collapse_weights, dequantize
from ovtorch.graph.edits.exact_constants import with_exact_constants
from ovtorch.graph.interface import input_specs, output_specs
from ovtorch.graph.meta_runs import MetaRunner
from ovtorch.graph.never_trained import never_trained
from ovtorch.graph.query import GraphView
from ovtorch.graph.roles import Role, assign_roles
from ovtorch.ir.errors import IRError, located
from ovtorch.ir.graph import Graph, Node
from ovtorch.lower.blueprint import Binding, Blueprint, Options
from ovtorch.lower.calls import lower_graph
from ovtorch.lower.casts import annotate_casts
from ovtorch.lower.naming.members import MemberNames, layer_name, tensor_path
from ovtorch.lower.naming.nesting import Routine, nest
from ovtorch.lower.naming.paths import block_name
from ovtorch.lower.naming.scopes import Placed, assign_scopes
from ovtorch.lower.specs import BlockSpec, TensorRef, is_layer
from ovtorch.ops.base import FactoryOp
from ovtorch.ops.registry import Registry
from ovtorch.program.nodes import Call, Member, Path, Program, map_leaves

_LARGEST_PROBED = 2**29  # elements of a tensor


def compile_graph(graph: Graph, options: Options) -> Blueprint:
    """`graph` stays as it is. No weight is read yet, so its file must stay open until the module is built."""
    graph, registry = graph.pruned(), Registry(options.ops)
    if not graph.results:
        raise IRError("it has no Result layer, and so no output. Convert the model again.")
    registry.require(graph)
    if options.quantized == "float":
        graph = merge_branches(dequantize(graph, registry), registry)
    simplified = with_exact_constants(graph, registry)
    if options.quantized != "float":
        simplified = collapse_weights(simplified, registry, trainable=options.quantized == "trainable")
    compiler = _Compiler(registry, assign_roles(simplified, registry, options.trainable))
    infos = compiler.add_graph(simplified, graph, ()).infos
    outputs = output_specs(graph, infos)
    computed = [infos[node.inputs[0]].dtype for node in graph.results]
    casts = tuple(None if spec.dtype == dtype else spec.dtype for spec, dtype in zip(outputs, computed, strict=True))
    # Recognising a YOLO computes its last layers, which a stranger's file could make as large as it likes.
    is_modest = all(sample.numel() <= _LARGEST_PROBED for info in infos.values() for sample in info.samples)
    view = GraphView(graph, registry)
    detector = find_ssd(view) or (find_yolo(view) if is_modest else None)
    return Blueprint(
        graph,
        options,
        input_specs(graph),
        outputs,
        casts,
        compiler.members,
        compiler.bindings,
        compiler.aliases,
        detector,
    )


class _Compiler:
    """Lowers a graph and the bodies in it, and gives every module and tensor its path."""

    def __init__(self, registry: Registry, roles: Mapping[Node, Role]) -> None:
        self.registry, self.roles, self.runner = registry, roles, MetaRunner()
        self.members: dict[Path, Any] = {}
        self.bindings: dict[Node, Binding] = {}
        self.aliases: dict[Node, Node] = {}
        self.frozen: set[Node] = set()

    def add_graph(self, simplified: Graph, original: Graph, path: Path, owner: Node | None = None) -> Analysis:
        """Passes keep a layer's id. By that, what the module records refers to `original`, which `save` writes."""
        analysis = Analysis(simplified, self.registry, self.roles, self.runner, is_body=owner is not None)
        self.aliases |= {original.producer(a): original.producer(b) for a, b in analysis.aliases.items()}
        self.frozen.update(never_trained(analysis, self.roles))
        program = annotate_casts(lower_graph(analysis), analysis)
        routine = nest(assign_scopes(program), program.inputs, program.results)
        self.members[path] = None  # a block comes before its members
        block = _BlockCompiler(self, original, path).compile(routine, "Body" if owner else "IRModule", indexed=False)
        self.members[path] = replace(
            block, program=replace(block.program, returns_tuple=program.returns_tuple), owner=owner
        )
        for var in (*program.inputs, *(output for each in program.calls for output in each.outputs)):
            var.source = var.source and (original.nodes[var.source[0].id], var.source[1])
        return analysis

    def bind(self, ref: TensorRef, path: Path, original: Graph) -> None:
        """Record that the module holds `ref` at `path`."""
        key, quantizer = ".".join(path), ".".join((*path[:-1], "quantizer"))
        frozen = ref.const in self.frozen
        if ref.quantized:
            pattern = ref.quantized.pattern
            found = {pattern.codes: Binding((key,), Role.QUANTIZED, ref.transposed, frozen=frozen, quantizer=quantizer)}
            for name, part in pattern.parts.items():
                found |= {part.const: Binding((f"{quantizer}.{name}",), Role.RANGE, exact=True)} if part.const else {}
        elif ref.const and not ref.is_text:
            found = {ref.const: Binding((key,), ref.role, ref.transposed, ref.factor, ref.exact, frozen)}
        else:
            return
        for const, binding in found.items():
            if node := original.nodes.get(const.id):
                earlier = self.bindings.get(node)
                self.bindings[node] = replace(earlier, keys=earlier.keys + binding.keys) if earlier else binding


class _BlockCompiler:
    """Turns the `LayerSpec`s and `TensorRef`s of one routine into members of its block."""

    def __init__(self, compiler: _Compiler, original: Graph, path: Path) -> None:
        self.compiler, self.original, self.path = compiler, original, path
        self.names = MemberNames(path, compiler.members)
        self.tensors: dict[TensorRef, Member] = {}
        self.fixed: list[Path] = []

    def compile(self, routine: Routine, title: str, *, indexed: bool) -> BlockSpec:
        scopes = [item.scope[len(routine.scope) :] for item in routine.items]
        for item, scope in zip(routine.items, scopes, strict=True):
            self.names.reserve(scope if isinstance(item, Routine) else scope + item.name)
        calls = tuple(
            self._child(item, scope) if isinstance(item, Routine) else self._call(item, scope)
            for item, scope in zip(routine.items, scopes, strict=True)
        )
        program = Program(tuple(routine.reads), calls, tuple(routine.outputs), len(routine.outputs) != 1, indexed)
        return BlockSpec(title, program, self.fixed)

    def _child(self, routine: Routine, scope: Path) -> Call:
        place = self.names.add(scope, None, reserved=True)
        paths = [item.scope if isinstance(item, Routine) else item.scope + item.name for item in routine.items]
        indexed = any(name.isdigit() for path in paths for name in path[len(routine.scope) :][:1])
        child = _BlockCompiler(self.compiler, self.original, self.path + place)
        self.compiler.members[child.path] = child.compile(routine, block_name(routine.scope), indexed=indexed)
        return Call(Member(place), tuple(routine.reads), {}, tuple(routine.outputs), unpacks=len(routine.outputs) > 1)

    def _call(self, item: Placed, scope: Path) -> Call:
        each = item.call
        target = self._layer(item, scope) if is_layer(each) else each.target
        args = map_leaves(each.args, lambda x: self._tensor(x, item, scope) if isinstance(x, TensorRef) else x)
        if each.casts.exact and is_layer(each, FactoryOp):
            self.fixed.append((*target.path, "anchor"))
        return replace(each, target=target, args=args, nodes=tuple(self.original.nodes[n.id] for n in each.nodes))

    def _layer(self, item: Placed, scope: Path) -> Member:
        spec = item.call.target
        place = self.names.add(scope + (item.name or (layer_name(spec),)), spec, reserved=bool(item.name))
        for name, ref in spec.tensors.items():
            self.compiler.bind(ref, (*self.path, *place, name), self.original)
        for node in item.call.nodes:
            owner = self.original.nodes[node.id]
            for tag, body in node.bodies.items():
                with located(node.label):
                    self.compiler.add_graph(body.graph, owner.bodies[tag].graph, (*self.path, *place, tag), owner)
        return Member(place)

    def _tensor(self, ref: TensorRef, user: Placed, scope: Path) -> Member:
        """Each block that uses a tensor holds it, as tied weights are held, so that blocks can be sharded."""
        if ref not in self.tensors:
            place = self.names.add(scope + tensor_path(ref, user), ref)
            self.tensors[ref] = Member(place)
            self.compiler.bind(ref, self.path + place, self.original)
            self.fixed += [] if ref.role.is_stored or ref.is_text else [place]
        return self.tensors[ref]
