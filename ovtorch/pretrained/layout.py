"""Where an IR has what transformers expects of a model: its top module, its embeddings and its stack of layers."""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn

from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError
from ovtorch.layers.adapters import AdapterHost
from ovtorch.nn.block import Block, Group
from ovtorch.nn.contents import join
from ovtorch.nn.module import IRModule

_WRAPPERS = {"0", "model", "auto_model"}  # what Optimum and sentence-transformers put around a model to export it
_PORT_NAMES = re.compile(
    r"(past_key_values|present)\..+|(encoder_)?attention_mask|(input|position|token_type)_ids|(start_|end_)?logits"
    r"|cache_position|beam_idx|encoder_hidden_states|pixel_values|input_(features|values)|last_hidden_state"
    r"|pooler_output|token_embeddings|sentence_embedding"
)


def name_of(spec: TensorSpec) -> str:
    """transformers' name for an input or output. A converter may leave its own beside that."""
    return next(filter(_PORT_NAMES.fullmatch, spec.names), spec.name)


class TransformerLayer(Block):
    """One of a model's repeated blocks. FSDP is told by a class name what to shard."""


@dataclass(frozen=True)
class Layout:
    """Module paths in an IR, found before adapters wrap anything."""

    top: str  # the original model
    embeddings: str | None
    vocabulary: int | None  # rows in those
    head: str | None  # the Linear that gives the logits
    positions: int | None  # rows in a learned table of positions
    layers: tuple[str, ...]

    @classmethod
    def of(cls, network: IRModule, base_model_prefix: str = "") -> "Layout":
        modules = dict(network.named_modules())
        tables = {path: each.num_embeddings for path, each in modules.items() if isinstance(each, nn.Embedding)}
        positions = {path: rows for path, rows in tables.items() if _is_of_positions(path.rpartition(".")[2])}
        tokens = {path: rows for path, rows in tables.items() if path not in positions}
        embeddings, vocabulary = max(tokens.items(), key=lambda item: item[1], default=(None, None))
        scores = next(((spec.shape or (None,))[-1] for spec in network.outputs if name_of(spec) == "logits"), None)
        heads = [path for path, each in modules.items() if isinstance(each, nn.Linear) and each.out_features == scores]
        top = _top(network, base_model_prefix)
        layers = tuple(_layers(network.get_submodule(top), top))
        head = heads[-1] if heads else None
        return cls(top, embeddings, vocabulary, head, min(positions.values(), default=None), layers)


def _is_of_positions(name: str) -> bool:
    return name in ("wpe", "embed_positions", "position_embeddings", "position_embedding")


def _top(network: IRModule, base_model_prefix: str) -> str:
    """Step into each wrapper that holds all weights. The original's own base model may look like one."""
    module: nn.Module = network
    path = ""
    while len(names := {key.partition(".")[0] for key in module.state_dict()}) == 1 and names <= _WRAPPERS:
        module = module.get_submodule(name := names.pop())
        if name == base_model_prefix and name not in module._modules:
            break
        path = join(path, name)
    return path


def _layers(module: nn.Module, path: str) -> Iterator[str]:
    """The outermost numbered blocks, other than the modules of sentence-transformers."""
    for name, child in module.named_children():
        inner = join(path, name)
        if name.isdigit() and path and type(child) in (Block, TransformerLayer):
            yield inner
        elif isinstance(child, Block | Group):
            yield from _layers(child, inner)


class _Overlay(ChainMap[str, Any]):
    """Further children before a module's own. Replacing one of those reaches the module."""

    def __setitem__(self, name: str, child: Any) -> None:
        if name not in self.maps[0]:
            self.maps[1][name] = child
        elif child is not self.maps[0][name]:
            raise IRError(f"{name!r} joins two IRs, and can't be replaced as a whole. Change the modules inside it.")


TABLES = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")


def show_members(view: nn.Module, module: nn.Module, further: dict[str, nn.Module] | None = None) -> None:
    """Make `view` hold the very members of `module`, so that they have no prefix and a replacement reaches both."""
    vars(view).update({table: vars(module)[table] for table in TABLES})
    if further:
        vars(view)["_modules"] = _Overlay(further, module._modules)


class View(AdapterHost):
    """The members of a module, and perhaps further children, which that module doesn't get."""

    def __init__(self, module: nn.Module, further: dict[str, nn.Module] | None = None) -> None:
        super().__init__()
        self.training = module.training
        show_members(self, module, further)
