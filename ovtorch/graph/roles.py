"""Which constants are weights. An IR doesn't say, and this is the one place that decides it.

A role follows from a constant's uses, name and values. Equal bytes in the file don't mean tied weights, so offsets
play no part.
"""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase

import torch
from torch import Tensor

from ovtorch.graph.branches import is_in_branch
from ovtorch.graph.quantization import Dequantized
from ovtorch.graph.query import CONVOLUTIONS, GraphView
from ovtorch.graph.uses import Use, UseTracer, is_vector
from ovtorch.ir.constant import BlankConstant, Constant
from ovtorch.ir.graph import Graph, Node
from ovtorch.ops.registry import Registry

_WEIGHT_NAME = re.compile(r"[./](weight|bias|gamma|beta|kernel)(_compressed)?$")
_TOKEN_NAME = re.compile(r"^self(?=\.)(?>.*\.).*?(pos|embed|token)")


class Role(Enum):
    PARAMETER = auto()
    STATISTIC = auto()  # BatchNorm's mean and variance
    QUANTIZED = auto()  # the codes, scales and zero points of a quantized weight
    RANGE = auto()  # the bounds of a quantizer
    FIXED = auto()  # shapes, epsilons, masks, frequencies, anchors, input normalisation

    @property
    def is_stored(self) -> bool:
        """Whether such a constant is in `state_dict`, and so is owned by the module and not by its graph."""
        return self in (Role.PARAMETER, Role.STATISTIC, Role.QUANTIZED)


def assign_roles(graph: Graph, registry: Registry, trainable: Mapping[str, bool] | None = None) -> dict[Node, Role]:
    """The role of every Const, those in bodies included. `trainable` holds the user's globs, as for `load`."""
    roles = dict(_roles(UseTracer(graph, registry)))
    return roles | dict.fromkeys(_promoted(roles, trainable or {}), Role.PARAMETER)


def weighted_layers(view: GraphView) -> list[Node]:
    """The convolutions and matrix products that apply a weight to activations, but for those of branches."""
    products = (node for node in view.graph if node.type in (*CONVOLUTIONS, "MatMul") and node.id in view.activations)
    return [node for node in products if node.inputs[1].node not in view.activations and not is_in_branch(node)]


def const_names(node: Node) -> tuple[str, ...]:
    """The names by which a user's glob may mean a Const."""
    return node.name, node.name.removesuffix("_compressed"), *node.outputs[0].names


def matches_glob(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)  # names may hold brackets


def _roles(tracer: UseTracer) -> Iterator[tuple[Node, Role]]:
    for node in tracer.graph:
        if node.constant:
            role = _role(node.name, node.constant, tracer.uses[node.id], node.id in tracer.coded)
            # A pickle leaves exactly the weights blank, and their zeros may look like a fixed constant.
            yield node, Role.PARAMETER if role is Role.FIXED and _is_blank(node.constant) else role
    for body in tracer.bodies.values():
        yield from _roles(body)


def _is_blank(stored: Constant) -> bool:
    return isinstance(stored.pattern.codes.constant if isinstance(stored, Dequantized) else stored, BlankConstant)


def _role(name: str, stored: Constant, use: Use, is_coded: bool) -> Role:
    if Use.CODE in use or (is_coded and use & (Use.WEIGHT | Use.TABLE)):
        return Role.QUANTIZED
    if not stored.element_type.is_float or stored.element_type.bits <= 8 or stored.numel == 0:
        return Role.FIXED
    if use & (Use.WEIGHT | Use.SINGLE_BIAS):
        return Role.PARAMETER
    if use & (Use.STATISTIC | Use.RANGE):
        return Role.STATISTIC if Use.STATISTIC in use else Role.RANGE
    if Use.OPERAND not in use:
        return Role.FIXED
    if named := _WEIGHT_NAME.search(name):
        # GPT-2 calls its causal mask `bias`, and Marian its table of waves `embed_positions.weight`.
        masks = named[1] == "bias" and _is_mask(stored.values())
        waves = "pos" in name and len(stored.shape) > 1 and _is_sinusoid(stored.values())
        return Role.FIXED if masks or waves else Role.PARAMETER
    if stored.numel == 1:
        return Role.PARAMETER if Use.SLOPE in use and not _is_hand_picked(stored) else Role.FIXED
    named_token = bool(_TOKEN_NAME.search(name))
    if is_vector(stored.shape):
        likely = named_token or bool(use & (Use.PER_CHANNEL | Use.TOKEN))
    else:
        likely = named_token or bool(use & (Use.TABLE | Use.TOKEN | Use.NORM))
    if not likely or _is_mask(values := stored.values()) or _is_sinusoid(values):
        return Role.FIXED
    is_padding = not named_token and Use.PER_CHANNEL not in use and not values.any()
    return Role.FIXED if is_padding else Role.PARAMETER


def _promoted(roles: Mapping[Node, Role], rules: Mapping[str, bool]) -> set[Node]:
    """The float constants that the user's globs make parameters of."""
    floats = [node for node in roles if node.constant and node.constant.element_type.is_float]
    promoted: set[Node] = set()
    for pattern, wanted in rules.items():
        matches = [node for node in floats if any(matches_glob(name, pattern) for name in const_names(node))]
        # A glob that sweeps up weights, such as "*", doesn't mean epsilons, attention scales and masks.
        if wanted and any(roles[node] is Role.PARAMETER for node in matches):
            matches = [node for node in matches if roles[node] is Role.RANGE or _could_be_weight(node, roles[node])]
        promoted = promoted.union(matches) if wanted else promoted.difference(matches)
    return promoted


def _could_be_weight(node: Node, role: Role) -> bool:
    stored = node.constant
    return role is Role.FIXED and stored is not None and stored.numel > 1 and not _is_mask(stored.values())


def _is_hand_picked(stored: Constant) -> bool:
    """LeakyReLU and PReLU are one op in the IR. The former's slope is a round number such as 0.2, or 1/3."""
    number = stored.values().item()
    candidates = torch.tensor([float(f"{number:.2g}"), 1 / 3], dtype=stored.element_type.dtype)
    return number in candidates.tolist()


def _is_mask(values: Tensor) -> bool:
    """Whether values shut positions out: they are hugely negative, or a pattern of zeros and one other number."""
    low, high = torch.aminmax(values)
    if low <= -1e4 or not high.isfinite():
        return True
    if is_vector(tuple(values.shape)) or low == high or low * high != 0:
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
