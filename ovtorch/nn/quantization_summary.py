"""A model's quantization in plain data."""

import math
from collections import Counter
from typing import Any

from ovtorch.graph.query import QUANTIZERS
from ovtorch.graph.roles import Role
from ovtorch.ir.graph import Node
from ovtorch.layers.weight_quantizers import ScaledCodes, WeightQuantizer
from ovtorch.nn.introspection import sites_of
from ovtorch.nn.module import IRModule


def describe_quantization(model: IRModule) -> dict[str, Any]:
    """The schemes that a model uses, ready for JSON. All three lists are empty for a float model.

    `weights` has an entry for each scheme, the largest first. `activations` counts the quantizers by what they round
    to. `unrecognized` names the Consts of quantized weights that are computed as the file says, but stay frozen.
    """
    tensors: Counter[tuple[tuple[str, Any], ...]] = Counter()
    elements = tensors.copy()
    for module in model.modules():
        if isinstance(module, WeightQuantizer):
            scheme = tuple(_scheme(module).items())
            tensors[scheme] += 1
            elements[scheme] += math.prod(module.shape)
    blueprint = model._blueprint
    computed = {node for site in sites_of(model) for node in site.nodes}
    targets = Counter(
        f"{node.attrs['levels']} levels" if "levels" in node.attrs else node.attrs.get("destination_type", "f8e4m3")
        for node in blueprint.graph.walk()
        if node.type in QUANTIZERS and node in computed
    )
    return {
        "weights": [dict(scheme, tensors=tensors[scheme], elements=count) for scheme, count in elements.most_common()],
        "activations": [{"rounding": target, "quantizers": count} for target, count in targets.most_common()],
        "unrecognized": [node.name for node in _unrecognized(model)],
    }


def count_weights(model: IRModule) -> int:
    """As many as the float model had: its parameters, and the quantized weights without their scales."""
    packed = (each for each in model.modules() if isinstance(each, WeightQuantizer) and each.codes is not None)
    quantized = sum(math.prod(quantizer.shape) for quantizer in packed)
    frozen = sum(node.constant.numel for node in _unrecognized(model) if node.constant)
    return sum(parameter.numel() for parameter in model.parameters()) + quantized + frozen


def _unrecognized(model: IRModule) -> list[Node]:
    return [
        node
        for node, binding in model._blueprint.bindings.items()
        if binding.role is Role.QUANTIZED and not binding.quantizer and node.outputs[0].element_type.bits <= 8
    ]


def _scheme(quantizer: WeightQuantizer) -> dict[str, Any]:
    scaled = isinstance(quantizer, ScaledCodes)
    return {
        "type": quantizer.element_type.name,
        "per": quantizer.granularity,
        "group_size": quantizer.group_size if quantizer.granularity == "group" else None,
        "zero_point": scaled and quantizer.zero_point is not None,
        "rounding": None if scaled else str(quantizer.rounding),
    }
