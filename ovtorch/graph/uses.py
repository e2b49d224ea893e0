"""What a graph does with each constant, found by following it to the ports that read it."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Flag, auto

from ovtorch.graph.branches import adds_branch
from ovtorch.graph.pattern import anything, apply, match
from ovtorch.graph.query import CONVOLUTIONS, QUANTIZERS, GraphView, data_ports
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.base import Kind, signature
from ovtorch.ops.registry import Registry


class Use(Flag):
    """What a port does with a constant."""

    NONE = 0
    OPERAND = auto()  # any use as a tensor
    WEIGHT = auto()
    TABLE = auto()  # rows are looked up in it
    SINGLE_BIAS = auto()  # added to a layer that has one output channel
    PER_CHANNEL = auto()  # scales or shifts learned features; learned itself if it is a vector
    TOKEN = auto()  # added to or joined with features on their way to further layers
    NORM = auto()  # scales or shifts the output of MVN, in whatever shape
    SLOPE = auto()
    ANGLE = auto()  # reaches Sin or Cos, as rotary frequencies do
    STATISTIC = auto()
    RANGE = auto()
    CODE = auto()


_WEIGHT_PORTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((*CONVOLUTIONS, "MatMul", "GroupedMatMul"), (0, 1)),
    **dict.fromkeys(("EmbeddingBagOffsets", "EmbeddingBagOffsetsSum", "EmbeddingSegmentsSum"), (0,)),
    **dict.fromkeys(("EmbeddingBagPacked", "EmbeddingBagPackedSum"), (0,)),
    **dict.fromkeys(("GRUCell", "RNNCell"), (2, 3, 4)),
    **dict.fromkeys(("GRUSequence", "RNNSequence", "LSTMCell"), (3, 4, 5)),
    "LSTMSequence": (4, 5, 6),
    "DeformableConvolution": (2,),
    "Einsum": (0, 1, 2, 3),
    "GroupNormalization": (1, 2),
    "ScaledDotProductAttention": (0, 1, 2, 5),
}
_CARRIERS = ("Convert", "ConvertLike", *QUANTIZERS, "Interpolate")
_NORMS = ("MVN", "NormalizeL2", "GRN", "LRN")
_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")

_ROOT = apply(("Sqrt", "Power", "ReduceL2"), ...)
_STATISTIC = (_ROOT | anything / _ROOT).where(lambda tracer, value: value.node not in tracer.carriers)
_NORMALIZED = anything * _STATISTIC | anything / _STATISTIC | _STATISTIC / anything


class UseTracer(GraphView):
    """Traces one graph twice: down from the constants and inputs, then back up from each use.

    Attributes:
        uses: by layer id, all that happens to its output further down.
        carriers: the layers that hand on the elements of constants, even if arranged by the sizes of inputs.
        coded: those of them whose elements are decoded from 8 bits or fewer.
        layers: the layers that apply a weight to activations.
        learned: those layers, norms, and all that is computed from them.
        affine: the outputs of a layer or norm that were at most scaled and shifted. False if also reshaped.
    """

    def __init__(self, graph: Graph, registry: Registry, constant_inputs: set[int] | None = None) -> None:
        """`constant_inputs` is for a body: the ids of those of its Parameters that hold outer constants."""
        super().__init__(graph, registry)
        self.uses: defaultdict[int, Use] = defaultdict(lambda: Use.NONE)
        self.carriers = set(constant_inputs or ())
        self.coded: set[int] = set()
        self.layers: set[int] = set()
        self.learned = set() if constant_inputs is None else {node.id for node in graph.parameters} - constant_inputs
        self.affine: dict[int, bool] = {}
        self.bodies: dict[tuple[int, str], UseTracer] = {}
        for node in self.order:
            self._trace_down(node)
        self._before_layers = graph.upstream(value.node for layer in self.layers for value in graph.nodes[layer].inputs)
        for node in reversed(self.order):
            self._trace_up(node)

    def _carried_ports(self, node: Node) -> Iterable[int]:
        """The inputs that a node hands on, rearranged or combined with each other."""
        kind = self.op_class(node).kind
        if node.type == "Gather" and node.inputs[1].node not in self.carriers:
            return ()
        if kind is Kind.MOVEMENT:
            return data_ports(node)
        if node.type in _CARRIERS or kind in (Kind.ELEMENTWISE, Kind.REDUCTION):
            return (0,)
        return range(len(node.inputs)) if kind is Kind.BROADCAST else ()

    def _trace_down(self, node: Node) -> None:
        sources = [value.node for value in node.inputs]
        carried = [sources[port] for port in self._carried_ports(node) if port < len(sources)]
        if node.constant or (carried and self.carriers.issuperset(carried)):
            self.carriers.add(node.id)
            stored = node.constant
            if self.coded.intersection(carried) or (stored and 0 < stored.element_type.bits <= 8 and stored.numel > 1):
                self.coded.add(node.id)
            return
        for tag, body in node.bodies.items():
            changing = {parameter for _, parameter in body.back_edges}
            outer = {link.inner: s for link in body.inputs for port, s in enumerate(sources) if port == link.outer}
            constants = {inner for inner, source in outer.items() if source in self.carriers} - changing
            self.bodies[node.id, tag] = UseTracer(body.graph, self.registry, constants)
        if self._is_layer(node):
            self.layers.add(node.id)
        if node.id in self.layers or (node.type != "ShapeOf" and self.learned.intersection(sources)):
            self.learned.add(node.id)
        varying = [source for source in carried if source not in self.carriers]
        if node.id in self.layers or self._is_norm(node):
            self.affine[node.id] = True
            self.learned.add(node.id)
        elif len(varying) == 1 and varying[0] in self.affine:
            if node.type in (*_ARITHMETIC, *_CARRIERS):
                self.affine[node.id] = self.affine[varying[0]]
            elif self.op_class(node).is_view or node.type == "Transpose":
                self.affine[node.id] = False

    def _is_layer(self, node: Node) -> bool:
        if node.bodies:
            return any(self.bodies[node.id, tag].layers for tag in node.bodies)
        ports = (0,) if node.type == "Gather" else _WEIGHT_PORTS.get(node.type, ())
        weights = [value for port, value in enumerate(node.inputs) if port in ports and value.node in self.carriers]
        floats = [value for value in weights if self.graph.port(value).element_type.is_float]
        return bool(floats) or node.type == "BatchNormInference" or adds_branch(self, node)

    def _is_norm(self, node: Node) -> bool:
        """MVN and its kin, or x divided by the root of a statistic."""
        return node.type in _NORMS or (node.type in ("Multiply", "Divide") and bool(match(_NORMALIZED, self, node)))

    def _trace_up(self, node: Node) -> None:
        if not node.inputs or node.type in ("Result", "ShapeOf"):
            return
        takes = signature(self.op_class(node))
        carried, own = set(self._carried_ports(node)), self.uses[node.id]
        if node.id in self.coded and own & (Use.WEIGHT | Use.TABLE):
            own = Use.CODE
        joined = self._use_at(node, -1) if node.type == "Concat" else Use.NONE  # once, however many inputs it has
        for port, value in enumerate(node.inputs):
            if not takes.accepts(len(node.inputs)) or takes.host(port):
                continue
            if node.type in QUANTIZERS and port:
                use = Use.RANGE
            elif node.id in self.carriers:
                use = own if port in carried else Use.NONE
                if self.op_class(node).kind is Kind.BROADCAST and self._is_scalar(value):
                    use &= Use.OPERAND | Use.CODE | Use.RANGE  # the 1 in `1 + weight`
            elif value.node in self.carriers:
                use = Use.OPERAND | (joined if node.type == "Concat" else self._use_at(node, port))
            else:
                passes = port in carried and self.op_class(node).kind is Kind.MOVEMENT
                use = Use.ANGLE if node.type in ("Sin", "Cos") else own & Use.ANGLE if passes else Use.NONE
                if value.node not in self.learned and node.type in ("Add", "ScaledDotProductAttention"):
                    use |= self._use_at(node, port) & Use.TOKEN
            self.uses[value.node] |= use

    def _is_scalar(self, value: Value) -> bool:
        return all(size == 1 for size in self.graph.port(value).shape) and not self.producer(value).inputs[1:]

    def _use_at(self, node: Node, port: int) -> Use:
        """What a layer that also reads varying values does with the one at `port`."""
        others = [v.node for index, v in enumerate(node.inputs) if index != port and v.node not in self.carriers]
        learned, inner = bool(self.learned.intersection(others)), node.id in self._before_layers
        if node.bodies:
            use = Use.NONE
            for tag, body in node.bodies.items():
                for link in body.inputs:
                    use |= self.bodies[node.id, tag].uses[link.inner] if link.outer == port else Use.NONE
            return use
        if node.type == "BatchNormInference":
            first = 0 if node.version == "v0" else 1
            return Use.WEIGHT if port in (first, first + 1) else Use.STATISTIC if port > 2 else Use.NONE
        if port in _WEIGHT_PORTS.get(node.type, ()):
            return Use.NONE if self._makes_angles(node, port) else Use.WEIGHT
        if node.type == "Gather":
            return Use.TABLE if port == 0 and (inner or not learned) else Use.NONE
        if node.type == "PRelu":
            return Use.PER_CHANNEL | Use.SLOPE
        if not self.is_standard(node):
            return Use.PER_CHANNEL | Use.TOKEN
        if node.type == "Add" and not learned:  # a position bias that joins a mask on its way to the attention
            return self.uses[node.id] & Use.TOKEN
        if node.type in _ARITHMETIC and learned:
            return self._use_in_arithmetic(node, others[0], inner)
        joins = node.type == "Concat" or (node.type, port) == ("ScaledDotProductAttention", 3)
        return Use.TOKEN if joins and learned and inner else Use.NONE

    def _makes_angles(self, node: Node, port: int) -> bool:
        """Whether a product is the outer one of positions and rotary frequencies."""
        stored = self.trace_back(node.inputs[port], lambda layer: bool(layer.inputs))[-1].constant
        return Use.ANGLE in self.uses[node.id] and stored is not None and is_vector(stored.shape)

    def _use_in_arithmetic(self, node: Node, features: int, inner: bool) -> Use:
        shifts, layer = node.type in ("Add", "Subtract"), self.graph.nodes[features]
        use = Use.TOKEN if inner and shifts else Use.NONE
        # Past the last layer, only its own bias and scale are learned; the rest is decoding, such as anchors.
        if inner or self.affine.get(features) or (shifts and features in self.affine):
            use |= Use.PER_CHANNEL
        scaled = [self.producer(value) for value in layer.inputs] if shifts and layer.type == "Multiply" else []
        if any(source.type == "MVN" for source in (layer, *scaled)):
            use |= Use.NORM
        layer = self.producer(layer.inputs[0]) if adds_branch(self, layer) else layer
        if node.type == "Add" and features in self.layers and layer.type in (*CONVOLUTIONS, "MatMul"):
            shape = layer.outputs[0].shape
            use |= Use.SINGLE_BIAS if (shape[-1:] if layer.type == "MatMul" else shape[1:2]) == (1,) else Use.NONE
        return use


def is_vector(shape: tuple[int, ...]) -> bool:
    return sum(size > 1 for size in shape) == 1
