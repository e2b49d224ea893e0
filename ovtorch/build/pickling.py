"""A model as a pickle: plain data from which any later release builds it again.

A pickle calls `rebuild(FORMAT, recipe)` and hands its state to the result's `__setstate__`. So `rebuild` keeps its
name and module for good, and every format that was ever written stays readable. A layer is known by its place in
`Graph.walk`.
"""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ovtorch.build.block import Block
from ovtorch.build.casting import follow, plain_torch
from ovtorch.build.contents import read_contents, write_changes, write_tensors
from ovtorch.build.module import IRModule, Options
from ovtorch.ir.constant import BlankConstant, LentConstant
from ovtorch.ir.errors import IRError
from ovtorch.ir.reader import parse
from ovtorch.ir.writer import serialize
from ovtorch.ops.base import Op
from ovtorch.ops.registry import is_builtin
from ovtorch.ops.state import StateOp, Variable

FORMAT = 1
_CHUNK = 1 << 30  # the protocol that torch.save uses can't hold 4 GiB in one piece


def reduce(model: IRModule) -> tuple[Any, ...]:
    if type(model).__module__ != IRModule.__module__:
        raise IRError(f"a {type(model).__name__} can't be pickled. Keep its state_dict(), or use ovtorch.save.")
    return rebuild, (FORMAT, _recipe(model)), _state(model)


def _recipe(model: IRModule) -> dict[str, Any]:
    """The IR without its weights, and how it was loaded."""
    graph, options, weights = model._blueprint.graph.copy(), model._blueprint.options, {}
    for place, node in enumerate(graph.walk()):
        if isinstance(lent := node.constant, LentConstant):
            weights[place] = lent.shape, lent.sample.tolist()
            node.constant = BlankConstant(lent.element_type, (0,))
    constants = io.BytesIO()
    xml = serialize(graph, constants)
    constants.seek(0)
    # Naming the registered ops too makes another process import them.
    built = (record.module_class for record in model._blueprint.modules.values())
    used = [each for each in built if issubclass(each, Op) and each.versions and not is_builtin(each)]
    return {
        "xml": xml.decode(),
        "constants": list(iter(lambda: constants.read(_CHUNK), b"")),
        "weights": weights,
        "trainable": dict(options.trainable),
        "ops": list(dict.fromkeys([*options.ops, *used])),
        "quantized": options.quantized,
    }


def _state(model: IRModule) -> dict[str, Any]:
    graph, built = model._blueprint.graph, model._blueprint.modules
    places = {node: place for place, node in enumerate(graph.walk())}
    inline = {  # the modules that `get_layer` made
        block.get_submodule(name): places[statement.nodes[-1]]
        for path, block in model.named_modules()
        if isinstance(block, Block) and path in built and built[path].inputs is block._program.inputs
        for statement in block._program.statements
        if statement.callee and ("modules", name := statement.callee.path[0]) not in built[path].entries
    }
    order = {module: index for index, module in enumerate(model.modules())}
    return {
        "anchor": model._anchor,  # it has the device and dtype, and follows `map_location`
        "training": model.training,
        "metadata": model.metadata,
        "variables": {name: variable.value for name, variable in _variables(model).items()},
        "inline": [inline[module] for module in sorted(inline, key=order.__getitem__)],
        "contents": read_contents(model, built, set(inline)),
    }


def rebuild(version: int, recipe: Mapping[str, Any]) -> IRModule:
    """The model, with blank weights."""
    if version > FORMAT:
        raise IRError(
            f"this model was pickled in format {version} by a newer ovtorch, and this one reads up to {FORMAT}. "
            "Upgrade ovtorch to open it."
        )
    with plain_torch():
        graph = parse(recipe["xml"].encode(), io.BytesIO(b"".join(recipe["constants"])))
        weights = {node: recipe["weights"][i] for i, node in enumerate(graph.walk()) if i in recipe["weights"]}
        for node, (shape, _) in weights.items():
            node.constant = BlankConstant(node.outputs[0].element_type, tuple(shape))
            node.outputs[0] = replace(node.outputs[0], shape=tuple(shape))
        model = IRModule(graph, Options(recipe["trainable"], tuple(recipe["ops"]), recipe["quantized"]))
        for node, (_, sample) in weights.items():
            if isinstance(lent := node.constant, LentConstant):  # `save` measures training from the file's values
                node.constant = replace(lent, sample=torch.tensor(sample, dtype=lent.sample.dtype))
    return model


def restore(model: IRModule, state: Mapping[str, Any]) -> None:
    """Fill in what `rebuild` returned."""
    nodes = list(model._blueprint.graph.walk())
    for place in state["inline"]:
        model._module_of(nodes[place])
    tensors = write_tensors(model, state["contents"])
    with plain_torch():
        follow(model, state["anchor"].device, state["anchor"].dtype, tensors)
    model.metadata = state["metadata"]
    for name, variable in _variables(model).items():
        variable.value = state["variables"].get(name)
    nn.Module.train(model, state["training"])  # without the warning about packed weights
    write_changes(model, state["contents"])


def _variables(model: IRModule) -> dict[str, Variable]:
    return {op.attrs.variable_id: op.variable for op in model.modules() if isinstance(op, StateOp)}
