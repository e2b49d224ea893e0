"""One call of a decoder IR. However the IR takes its keys and values, between calls they are in transformers' cache."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer

from ovtorch.graph.query import GraphView
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node, Value
from ovtorch.nn.halves import Halves, halves_of
from ovtorch.nn.introspection import anchor_of, blueprint_of, has_state, sites_of
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.layout import name_of

_SLOT_NAME = re.compile(r"(?:past_key_values|present)\.(\d+)\.(?:(decoder|encoder)\.)?(key|value)")
_ONE_CALL = Lock()  # a call puts its cache into the IR's variables, which all threads share


class Slot(NamedTuple):
    """The place of a tensor in a cache."""

    is_cross: bool  # it attends to the encoder
    layer: int
    is_value: bool


Past = dict[Slot, Tensor]


def _slot(name: str) -> Slot | None:
    found = _SLOT_NAME.match(name)
    return Slot(found[2] == "encoder", int(found[1]), found[3] == "value") if found else None


@dataclass(frozen=True)
class Decoder:
    """How a decoder IR is called.

    Attributes:
        variables, inputs, outputs: the slot of each that holds keys or values, by id, name and index.
        projections: paths of the layers that only give the keys and values of cross-attention their first value.
        resumes: a call can go on from a cache. Else each must get the whole text.
    """

    head: str | None
    logits: int
    variables: Mapping[str, Slot]
    inputs: Mapping[str, Slot]
    outputs: Mapping[int, Slot]
    projections: tuple[str, ...]
    resumes: bool

    @classmethod
    def of(cls, network: IRModule, head: str | None) -> "Decoder":
        view, names = blueprint_of(network).view, [name_of(spec) for spec in network.outputs]
        reads = {node.attrs["variable_id"]: node for node in view.order if node.type == "ReadValue"}
        constant = {name: node for name, node in reads.items() if _keeps_its_value(view, node)}
        # Optimum leaves those of cross-attention unnamed. Each attention reads its keys before its values.
        places = {node: place for place, node in enumerate(view.order)}
        cross = [name for name, node in constant.items() if len(node.outputs[0].shape) == 4]
        cross.sort(key=lambda name: min((places[node], port) for node, port in _users(view, reads[name])))
        variables = {name: slot for name in reads if name not in constant and (slot := _slot(name))}
        variables |= {name: Slot(True, index // 2, index % 2 == 1) for index, name in enumerate(cross)}
        inputs = {name_of(spec): slot for spec in network.inputs if (slot := _slot(name_of(spec)))}
        outputs = {index: slot for index, name in enumerate(names) if (slot := _slot(name))}
        shapes = [reads[name].outputs[0].shape for name in variables]
        shapes += [spec.shape or () for spec in network.inputs if name_of(spec) in inputs]
        is_plain = all(len(shape) == 4 and shape[0] is None and shape[2] is None and shape[3] for shape in shapes)
        resumes = bool(shapes) and is_plain and reads.keys() == variables.keys() | constant.keys()
        projections = _projections(network, [reads[name] for name in cross])
        return cls(head, names.index("logits"), variables, inputs, outputs, projections, resumes)

    def halves(self, network: IRModule) -> Halves:
        return halves_of(network, self.head, self.logits)

    def run(self, network: IRModule, given: Mapping[str, Tensor], past: Past) -> tuple[Tensor, Past]:
        """The features that the head takes, and the keys and values with those of this call."""
        batch = given["input_ids"].size(0)
        feed = {**given, "beam_idx": torch.arange(batch, device=given["input_ids"].device)}
        for spec in network.inputs:
            if (slot := self.inputs.get(name_of(spec))) is not None:
                empty = [batch, *(size or 0 for size in (spec.shape or ())[1:])]
                feed[name_of(spec)] = past[slot] if past else anchor_of(network).new_zeros(empty)
        state = {name: past[slot] for name, slot in self.variables.items() if slot in past}
        is_projected = any(slot.is_cross for slot in past)
        alone = _ONE_CALL if has_state(network) else nullcontext()
        with alone, _skipping(network, self.projections if is_projected else ()):
            inputs = {name_of(spec): feed[name_of(spec)] for spec in network.inputs}
            outputs, state = self.halves(network).body(network, inputs, state)
        present = {slot: state[name] for name, slot in self.variables.items()}
        return outputs[self.logits], past | present | {slot: outputs[index] for index, slot in self.outputs.items()}


def _users(view: GraphView, read: Node) -> list[tuple[Node, int]]:
    return [(node, port) for node, port in view.readers[Value(read.id)] if node.type not in ("Assign", "ShapeOf")]


def _keeps_its_value(view: GraphView, read: Node) -> bool:
    return any(node.type == "Assign" for node, _ in view.readers[Value(read.id)])


def _projections(network: IRModule, reads: list[Node]) -> tuple[str, ...]:
    graph = blueprint_of(network).graph
    blind = (*reads, *(node for node in graph if node.type == "ShapeOf"))
    graph = replace(graph, nodes=graph.nodes | {node.id: replace(node, inputs=[]) for node in blind})
    needed = graph.upstream(node.id for node in graph if node.type in ("Result", "Assign"))
    unneeded = (site.path for site in sites_of(network) if not site.is_inline and site.nodes[-1].id not in needed)
    return tuple(path for path in unneeded if isinstance(network.get_submodule(path), nn.Linear))


@contextmanager
def _skipping(network: IRModule, projections: tuple[str, ...]) -> Iterator[None]:
    """A variable that has a value drops what these layers give, so one position, repeated, will do for all."""
    lengths: list[int] = []

    def narrow(layer: nn.Module, args: tuple[Tensor]) -> Tensor:
        lengths.append(args[0].size(-2))
        return args[0][..., :1, :]

    def widen(layer: nn.Module, args: tuple[Tensor], output: Tensor) -> Tensor:
        return output.expand(*output.shape[:-2], lengths.pop(), -1)

    with ExitStack() as hooks:
        for layer in map(network.get_submodule, projections):
            hooks.enter_context(layer.register_forward_pre_hook(narrow))
            hooks.enter_context(layer.register_forward_hook(widen))
        yield


def _parts(cache: Any) -> dict[bool, Any]:
    """By whether they are of cross-attention."""
    is_double = isinstance(cache, EncoderDecoderCache)
    parts = {False: cache.self_attention_cache, True: cache.cross_attention_cache} if is_double else {False: cache}
    if not all(isinstance(part, DynamicCache) for part in parts.values()):
        raise IRError("an IR's cache grows, so it must be a DynamicCache. Leave out cache_implementation.")
    return parts


def read_cache(cache: Cache | None) -> Past:
    if cache is None:
        return {}
    return {
        Slot(is_cross, index, is_value): layer.values if is_value else layer.keys
        for is_cross, part in _parts(cache).items()
        for index, layer in enumerate(part.layers)
        for is_value in (False, True)
        if layer.get_seq_length()
    }


def write_cache(cache: Cache, past: Past) -> None:
    """An IR masks its sliding windows itself and reads all of the past, so each layer becomes a plain one."""
    for is_cross, part in _parts(cache).items():
        count = 1 + max((slot.layer for slot in past if slot.is_cross == is_cross), default=-1)
        part.layers = [DynamicLayer() for _ in range(count)]
        for index, layer in enumerate(part.layers):
            if Slot(is_cross, index, False) in past:
                keys, values = past[Slot(is_cross, index, False)], past[Slot(is_cross, index, True)]
                layer.lazy_initialization(keys, values)
                layer.keys, layer.values = keys, values
