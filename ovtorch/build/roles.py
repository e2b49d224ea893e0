"""Which constants are learned. The file doesn't say, so we follow each one to the ports that use it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, Flag, auto

import torch
from torch import Tensor

from ovtorch.ir.constant import Constant
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ops.base import Kind, signature
from ovtorch.ops.registry import Registry, is_builtin


class Role(Enum):
    PARAMETER = auto()
    STATISTIC = auto()  # BatchNorm's mean and variance
    QUANTIZED = auto()  # the codes, scales and zero points of a quantized weight
    RANGE = auto()  # the bounds of a quantizer
    FIXED = auto()  # shapes, epsilons, masks, frequencies, anchors, input normalisation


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


LOOKBACK = 32  # layers that a pattern may follow back; without a bound, long chains would take quadratic time
CONVOLUTIONS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData")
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
_DATA_PORTS = {"ScatterUpdate": (0, 2), "SliceScatter": (0, 1), "Pad": (0, 3)}
_CARRIERS = ("Convert", "ConvertLike", "FakeQuantize", "FakeConvert", "Interpolate")
_NORMS = ("MVN", "NormalizeL2", "GRN", "LRN")
_ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")
_WEIGHT_NAME = re.compile(r"[./](weight|bias|gamma|beta|kernel)(_compressed)?$")
_TOKEN_NAME = re.compile(r"^self(?=\.)(?>.*\.).*?(pos|embed|token)")


def data_ports(node: Node) -> Iterable[int]:
    """The inputs of a movement op whose elements it copies. The others say where to."""
    ports = range(len(node.inputs)) if node.type == "Concat" else _DATA_PORTS.get(node.type, (0,))
    return [port for port in ports if port < len(node.inputs)]


def assign_roles(graph: Graph, registry: Registry) -> dict[Node, Role]:
    """The role of every Const, those in bodies included."""
    return _Flow(graph, registry).roles


class _Flow:
    """What flows where in one graph: first down from the inputs, then back up from each use."""

    def __init__(self, graph: Graph, registry: Registry, constant_inputs: set[int] | None = None) -> None:
        """`constant_inputs` is for a body: the ids of those of its Parameters that hold outer constants."""
        self.graph, self.registry = graph, registry
        self.constant = set(constant_inputs or ())  # computed from constants alone
        self.coded: set[int] = set()  # constant, and decoded from few bits
        self.layers: set[int] = set()  # applies a weight
        self.learned: set[int] = set()  # at or below a layer
        self.affine: dict[int, bool] = {}  # a layer's or norm's output, scaled or shifted at most; False if reshaped
        self.bodies: dict[tuple[int, str], _Flow] = {}
        self.uses: defaultdict[int, Use] = defaultdict(lambda: Use.NONE)
        if constant_inputs is not None:
            self.learned = {node.id for node in graph.parameters} - constant_inputs
        order = graph.in_order()
        for node in order:
            self._trace_down(node)
        self.feeding = graph.upstream(value.node for layer in self.layers for value in graph.nodes[layer].inputs)
        for node in reversed(order):
            self._trace_up(node)
        self.roles = {node: self._role(node) for node in graph if node.constant}
        for body in self.bodies.values():
            self.roles |= body.roles

    def _kind(self, node: Node) -> Kind:
        return self.registry.classes[node.key].kind if node.key in self.registry.classes else Kind.OPAQUE

    def _carried_ports(self, node: Node) -> Iterable[int]:
        """The inputs that a node hands on, rearranged or combined with each other."""
        kind = self._kind(node)
        if node.type == "Gather" and node.inputs[1].node not in self.constant:
            return ()
        if kind is Kind.MOVEMENT:
            return data_ports(node)
        if node.type in _CARRIERS or kind in (Kind.ELEMENTWISE, Kind.REDUCTION):
            return (0,)
        return range(len(node.inputs)) if kind is Kind.BROADCAST else ()

    def _trace_down(self, node: Node) -> None:
        sources = [value.node for value in node.inputs]
        carried = [sources[port] for port in self._carried_ports(node) if port < len(sources)]
        if node.constant or (carried and self.constant.issuperset(carried)):
            self.constant.add(node.id)
            stored = node.constant
            if self.coded.intersection(carried) or (stored and 0 < stored.element_type.bits <= 8 and stored.numel > 1):
                self.coded.add(node.id)
            return
        for tag, body in node.bodies.items():
            changing = {parameter for _, parameter in body.back_edges}
            outer = {link.inner: s for link in body.inputs for port, s in enumerate(sources) if port == link.outer}
            constants = {inner for inner, source in outer.items() if source in self.constant} - changing
            self.bodies[node.id, tag] = _Flow(body.graph, self.registry, constants)
        if self._is_layer(node):
            self.layers.add(node.id)
        if node.id in self.layers or (node.type != "ShapeOf" and self.learned.intersection(sources)):
            self.learned.add(node.id)
        varying = [source for source in carried if source not in self.constant]
        if node.id in self.layers or self._is_norm(node):
            self.affine[node.id] = True
            self.learned.add(node.id)
        elif len(varying) == 1 and varying[0] in self.affine:
            if node.type in (*_ARITHMETIC, *_CARRIERS):
                self.affine[node.id] = self.affine[varying[0]]
            elif node.type in ("Reshape", "Transpose", "Squeeze", "Unsqueeze"):
                self.affine[node.id] = False

    def _is_layer(self, node: Node) -> bool:
        if node.bodies:
            return any(self.bodies[node.id, tag].layers for tag in node.bodies)
        ports = (0,) if node.type == "Gather" else _WEIGHT_PORTS.get(node.type, ())
        weights = [value for port, value in enumerate(node.inputs) if port in ports and value.node in self.constant]
        floats = [value for value in weights if self.graph.port(value).element_type.is_float]
        return bool(floats) or node.type == "BatchNormInference"

    def _is_norm(self, node: Node) -> bool:
        """MVN and its kin, or x divided by the root of a statistic."""
        if node.type not in ("Multiply", "Divide"):
            return node.type in _NORMS
        factors = [self.graph.producer(value) for value in node.inputs if value.node not in self.constant]
        factors += [self.graph.producer(f.inputs[-1]) for f in factors if f.type == "Divide" and f.inputs]
        return any(factor.type in ("Sqrt", "Power", "ReduceL2") for factor in factors)

    def _trace_up(self, node: Node) -> None:
        if not node.inputs or node.type in ("Result", "ShapeOf"):
            return
        takes = signature(self.registry.classes[node.key])
        carried, own = set(self._carried_ports(node)), self.uses[node.id]
        if node.id in self.coded and own & (Use.WEIGHT | Use.TABLE):
            own = Use.CODE
        joined = self._use_at(node, -1) if node.type == "Concat" else Use.NONE  # once, however many inputs it has
        for port, value in enumerate(node.inputs):
            if not takes.accepts(len(node.inputs)) or takes.host(port):
                continue
            if node.type in ("FakeQuantize", "FakeConvert") and port:
                use = Use.RANGE
            elif node.id in self.constant:
                use = own if port in carried else Use.NONE
                if self._kind(node) is Kind.BROADCAST and self._is_scalar(value):
                    use &= Use.OPERAND | Use.CODE | Use.RANGE  # the 1 in `1 + weight`
            elif value.node in self.constant:
                use = Use.OPERAND | (joined if node.type == "Concat" else self._use_at(node, port))
            else:
                passes = port in carried and self._kind(node) is Kind.MOVEMENT
                use = Use.ANGLE if node.type in ("Sin", "Cos") else own & Use.ANGLE if passes else Use.NONE
                if value.node not in self.learned and node.type in ("Add", "ScaledDotProductAttention"):
                    use |= self._use_at(node, port) & Use.TOKEN
            self.uses[value.node] |= use

    def _is_scalar(self, value: Value) -> bool:
        return all(size == 1 for size in self.graph.port(value).shape) and not self.graph.producer(value).inputs[1:]

    def _use_at(self, node: Node, port: int) -> Use:
        """What a layer that also reads varying values does with the one at `port`."""
        others = [v.node for index, v in enumerate(node.inputs) if index != port and v.node not in self.constant]
        learned, inner = bool(self.learned.intersection(others)), node.id in self.feeding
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
        if not is_builtin(self.registry.classes[node.key]):
            return Use.PER_CHANNEL | Use.TOKEN
        if node.type == "Add" and not learned:  # a position bias that joins a mask on its way to the attention
            return self.uses[node.id] & Use.TOKEN
        if node.type in _ARITHMETIC and learned:
            return self._use_in_arithmetic(node, others[0], inner)
        joins = node.type == "Concat" or (node.type, port) == ("ScaledDotProductAttention", 3)
        return Use.TOKEN if joins and learned and inner else Use.NONE

    def _makes_angles(self, node: Node, port: int) -> bool:
        """Whether a product is the outer one of positions and rotary frequencies."""
        source = self.graph.producer(node.inputs[port])
        for _ in range(LOOKBACK):
            source = self.graph.producer(source.inputs[0]) if source.inputs else source
        return Use.ANGLE in self.uses[node.id] and source.constant is not None and _is_vector(source.constant.shape)

    def _use_in_arithmetic(self, node: Node, features: int, inner: bool) -> Use:
        shifts, layer = node.type in ("Add", "Subtract"), self.graph.nodes[features]
        use = Use.TOKEN if inner and shifts else Use.NONE
        # Past the last layer, only its own bias and scale are learned; the rest is decoding, such as anchors.
        if inner or self.affine.get(features) or (shifts and features in self.affine):
            use |= Use.PER_CHANNEL
        scaled = [self.graph.producer(value) for value in layer.inputs] if shifts and layer.type == "Multiply" else []
        if any(source.type == "MVN" for source in (layer, *scaled)):
            use |= Use.NORM
        if node.type == "Add" and features in self.layers and layer.type in (*CONVOLUTIONS, "MatMul"):
            shape = layer.outputs[0].shape
            use |= Use.SINGLE_BIAS if (shape[-1:] if layer.type == "MatMul" else shape[1:2]) == (1,) else Use.NONE
        return use

    def _role(self, node: Node) -> Role:
        assert node.constant is not None
        use, stored = self.uses[node.id], node.constant
        if Use.CODE in use or (node.id in self.coded and use & (Use.WEIGHT | Use.TABLE)):
            return Role.QUANTIZED
        if not stored.element_type.is_float or stored.element_type.bits <= 8 or stored.numel == 0:
            return Role.FIXED
        if use & (Use.WEIGHT | Use.SINGLE_BIAS):
            return Role.PARAMETER
        if use & (Use.STATISTIC | Use.RANGE):
            return Role.STATISTIC if Use.STATISTIC in use else Role.RANGE
        if Use.OPERAND not in use:
            return Role.FIXED
        if match := _WEIGHT_NAME.search(node.name):
            # GPT-2 calls its causal mask `bias`, and Marian its table of waves `embed_positions.weight`.
            masks = match[1] == "bias" and is_mask(stored.values())
            waves = "pos" in node.name and len(stored.shape) > 1 and _is_sinusoid(stored.values())
            return Role.FIXED if masks or waves else Role.PARAMETER
        if stored.numel == 1:
            return Role.PARAMETER if Use.SLOPE in use and not _is_hand_picked(stored) else Role.FIXED
        named_token = bool(_TOKEN_NAME.search(node.name))
        if _is_vector(stored.shape):
            likely = named_token or bool(use & (Use.PER_CHANNEL | Use.TOKEN))
        else:
            likely = named_token or bool(use & (Use.TABLE | Use.TOKEN | Use.NORM))
        if not likely or is_mask(values := stored.values()) or _is_sinusoid(values):
            return Role.FIXED
        is_padding = not named_token and Use.PER_CHANNEL not in use and not values.any()
        return Role.FIXED if is_padding else Role.PARAMETER


def _is_vector(shape: tuple[int, ...]) -> bool:
    return sum(size > 1 for size in shape) == 1


def _is_hand_picked(stored: Constant) -> bool:
    """LeakyReLU and PReLU are one op in the IR. The former's slope is a round number such as 0.2, or 1/3."""
    number = stored.values().item()
    candidates = torch.tensor([float(f"{number:.2g}"), 1 / 3], dtype=stored.element_type.dtype)
    return number in candidates.tolist()


def is_mask(values: Tensor) -> bool:
    """Whether values shut positions out: they are hugely negative, or a pattern of zeros and one other number."""
    low, high = torch.aminmax(values)
    if low <= -1e4 or not high.isfinite():
        return True
    if _is_vector(tuple(values.shape)) or low == high or low * high != 0:
        return False
    return bool(((values == low) | (values == high)).all())


def _is_sinusoid(values: Tensor) -> bool:
    """Whether this is a table of position waves, whose first column is sin or cos of the row number."""
    column = values.reshape(-1, values.shape[-1])[:6, 0].float()
    positions = torch.arange(len(column))
    # Rows 0 and 1 may be blanked for padding.
    return len(column) > 2 and any(
        torch.allclose(column[2:], wave(positions[2:]), atol=4e-3) for wave in (torch.sin, torch.cos)
    )
