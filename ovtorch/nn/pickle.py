"""A model as plain data, from which any later release builds it again.

The recipe is the IR without its weights; unpickling builds a blank model from it. The state then gives that model its
tensors and whatever its user changed. Both refer to a layer by its place in `Graph.walk`, and to a module by its path.
"""

import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ovtorch.ir.constant import BlankConstant, ModuleOwnedConstant
from ovtorch.ir.graph import Graph
from ovtorch.ir.reader import parse
from ovtorch.ir.writer import serialize
from ovtorch.lower.blueprint import Blueprint, Options
from ovtorch.lower.compile import compile_graph
from ovtorch.nn.block import blocks_in, module_of
from ovtorch.nn.casting import move_the_rest, plain_torch
from ovtorch.nn.contents import join, origin_of, read_contents, write_changes, write_tensors
from ovtorch.ops.base import Op
from ovtorch.ops.registry import is_builtin
from ovtorch.pickling import reduce_as
from ovtorch.program.nodes import Member

_CHUNK = 1 << 30  # the protocol that torch.save uses can't hold 4 GiB in one piece
Model = Any  # an IRModule, which imports this file


def recipe_of(model: Model) -> dict[str, Any]:
    graph, options, weights = model._blueprint.graph.copy(), model._blueprint.options, {}
    for place, node in enumerate(graph.walk()):
        if isinstance(owned := node.constant, ModuleOwnedConstant):
            weights[place] = owned.shape, owned.sample.tolist()
            node.constant = BlankConstant(owned.element_type, (0,))
    constants = io.BytesIO()
    xml = serialize(graph, constants)
    constants.seek(0)
    # Naming the registered ops too makes another process import them.
    built = (fingerprint.module_class for fingerprint in model._fingerprints.values())
    used = [each for each in built if issubclass(each, Op) and each.versions and not is_builtin(each)]
    return {
        "xml": xml.decode(),
        "constants": list(iter(lambda: constants.read(_CHUNK), b"")),
        "weights": weights,
        "trainable": dict(options.trainable),
        "ops": list(dict.fromkeys([*options.ops, *used])),
        "quantized": options.quantized,
    }


def blueprint_from(recipe: Mapping[str, Any]) -> Blueprint:
    graph = parse(recipe["xml"].encode(), io.BytesIO(b"".join(recipe["constants"])))
    for place, node in enumerate(graph.walk()):
        if place in recipe["weights"]:
            shape = tuple(recipe["weights"][place][0])
            node.constant = BlankConstant(node.outputs[0].element_type, shape)
            node.outputs[0] = replace(node.outputs[0], shape=shape)
    return compile_graph(graph, Options(recipe["trainable"], tuple(recipe["ops"]), recipe["quantized"]))


def write_samples(graph: Graph, recipe: Mapping[str, Any]) -> None:
    """`save` measures training from the values in the file, not from the blanks."""
    for place, node in enumerate(graph.walk()):
        if isinstance(owned := node.constant, ModuleOwnedConstant) and place in recipe["weights"]:
            node.constant = replace(owned, sample=torch.tensor(recipe["weights"][place][1], dtype=owned.sample.dtype))


def state_of(model: Model) -> dict[str, Any]:
    variables = {name: variable.value for name, variable in model._state.items()}
    return _describe(model, model, "") | {"metadata": model.metadata, "variables": variables}


def write_state(model: Model, state: Mapping[str, Any]) -> None:
    model.metadata = state["metadata"]
    for name, variable in model._state.items():
        variable.value = state["variables"].get(name)
    _fill(model, model, state)


def restored_part(model: Model, path: str, state: Mapping[str, Any]) -> nn.Module:
    """A module of ours that its user has wrapped, moved or copied. `model` is still blank."""
    part = copy.deepcopy(model.get_submodule(path), {id(variable): variable for variable in model._state.values()})
    _fill(model, part, state)
    return part


def _describe(model: Model, module: nn.Module, path: str) -> dict[str, Any]:
    """The state of the model, or of the part of it that was built at `path`."""
    built, inline = model._fingerprints, {}  # the modules that `get_layer` made, with the layer of each
    for within, block in blocks_in(module):
        if (fingerprint := built.get(join(path, within))) and fingerprint.describes(block):
            for call in block._program.calls:
                if isinstance(call.target, Member) and ("modules", call.target.path[0]) not in fingerprint.entries:
                    inline[block.get_submodule(call.target.path[0])] = call.nodes[-1]
    places = {node: place for place, node in enumerate(model._blueprint.graph.walk())} if inline else {}
    contents = read_contents(module, built, path, inline)
    if replaced := contents.get("modules"):
        contents["modules"] = _with_parts(model, replaced)
    return {
        "anchor": model._anchor,  # it has the device and dtype, and follows `map_location`
        "training": module.training,
        "inline": [places[inline[each]] for each in module.modules() if each in inline],
        "contents": contents,
    }


def _fill(model: Model, module: nn.Module, state: Mapping[str, Any]) -> None:
    nodes = list(model._blueprint.graph.walk()) if state["inline"] else []
    for place in state["inline"]:
        module_of(module, nodes[place])
    tensors = write_tensors(module, state["contents"])
    with plain_torch():
        move_the_rest(module, state["anchor"].device, state["anchor"].dtype, tensors)
    nn.Module.train(module, state["training"])  # without the warning about packed weights
    write_changes(module, state["contents"])


@dataclass(eq=False)
class _Part:
    """Stands in a pickle for a module of ours inside one of the user's."""

    model: Model
    module: nn.Module
    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_as("part", self.model, self.path, _describe(self.model, self.module, self.path))


def _with_parts(model: Model, modules: dict[str, Any]) -> dict[str, Any]:
    """A user's modules, with a `_Part` in the place of each of ours. Only those that hold one of ours are copied."""
    memo: dict[int, Any] = {id(model): model}

    def holds_ours(module: nn.Module) -> bool:
        path = (origin_of(module) or ("", ""))[1]
        if path in model._fingerprints and path and model._fingerprints[path].describes(module):
            memo.setdefault(id(module), _Part(model, module, path))
            return True
        if module is model or not any([holds_ours(child) for child in module.children()]):  # noqa: C419
            memo[id(module)] = module
            return False
        tensors = (*module._parameters.values(), *module._buffers.values(), *vars(module).values())
        memo.update({id(x): x for x in tensors if isinstance(x, Tensor)})
        return True

    for module in filter(lambda module: module is not None, modules.values()):
        holds_ours(module)
    return copy.deepcopy(modules, memo)
