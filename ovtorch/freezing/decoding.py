"""Rewrites that spare a decoder the copies of its cache: one to reorder it, one to repeat heads, one to store it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.freezing.flat import Flat
from ovtorch.graph.pattern import Pattern, anything, apply, captures, match
from ovtorch.ops.attention import ScaledDotProductAttention
from ovtorch.ops.indexing import Gather
from ovtorch.ops.shapes import Broadcast
from ovtorch.ops.state import Assign, ReadValue, Variable
from ovtorch.program.nodes import Call, call


def _repeated(name: str) -> Pattern:
    """[batch, heads * n, length, width] made from [batch, heads, length, width], which is captured."""
    spread = apply(Broadcast, apply(Tensor.unsqueeze, anything.named(name), 2), ...)
    return apply(Tensor.reshape, spread.named(f"spread_{name}"), ...).named(f"repeated_{name}")


_query, _mask, _beams = captures("query mask beams")
_GROUPED = apply(ScaledDotProductAttention, _query, _repeated("key"), _repeated("value"), _mask, ..., causal=False)
_REORDERED = apply(Gather, apply(ReadValue, ...).named("cache"), _beams, 0, batch_dims=0)
_APPENDED = apply(Assign, apply(torch.cat, ...).named("cache"))


def simplify_decoding(flat: Flat) -> None:
    for rule in (_share_heads, _keep_beams, _store_uncopied):
        for each in flat:
            rule(flat, each)


def grouped_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
    if mask.is_floating_point():
        mask = mask.to(query.dtype)
    return F.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)


def reorder(gather: Callable[..., Tensor], cache: Tensor, beams: Tensor) -> Tensor:
    return cache if beams.is_cpu and beams.tolist() == list(range(len(cache))) else gather(cache, beams, 0)


def store(variable: Variable, value: Tensor) -> Tensor:
    variable.assigned = value
    return value


def _share_heads(flat: Flat, attention: Call) -> None:
    if not (found := match(_GROUPED, flat, attention, exclusive=True)) or len(attention.args) > 5:
        return
    shapes = {name: flat.examples[var].shape for name, var in found.captured.items() if var in flat.examples}
    if any(len(shapes.get(name, ())) != 4 for name in ("query", "key", "value", "mask")):
        return
    for name in ("key", "value"):
        batch, heads, *rest = shapes[name]
        repeated = batch, heads * shapes[f"spread_{name}"][2], *rest
        if shapes[f"repeated_{name}"] != repeated or repeated[1] != shapes["query"][1]:
            return
    flat.replace(
        found.nodes, call(grouped_attention, found["query"], found["key"], found["value"], *attention.args[3:])
    )


def _keep_beams(flat: Flat, gather: Call) -> None:
    if (found := match(_REORDERED, flat, gather)) and _is_never_returned(flat, gather):
        flat.replace([gather], call(reorder, gather.target, found["cache"], found["beams"]))


def _store_uncopied(flat: Flat, assign: Call) -> None:
    if not (found := match(_APPENDED, flat, assign)) or not _is_never_returned(flat, found.nodes[0]):
        return
    if not any(flat.readers[var] or var in flat.results for var in assign.outputs):
        flat.replace([assign], call(store, assign.target.variable, found["cache"]))


def _is_never_returned(flat: Flat, maker: Call) -> bool:
    """Whether no output can share memory with what a call makes."""
    (made,), copying = maker.outputs, (torch.cat, Tensor.size, grouped_attention, Assign, ScaledDotProductAttention)
    return made not in flat.results and all(flat.is_a(reader, *copying) for reader in flat.readers[made])
