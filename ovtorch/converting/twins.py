"""Recognising the classes that `to_source` writes, so that they too go around the converter.

Each is named as its IR op and holds that op's attributes. A name proves nothing: the user may have edited the class,
or written another. So a module gets a twin of ours only if the two agree on the example.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ovtorch.converting.calling import Caller
from ovtorch.graph.query import QUANTIZERS
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Node
from ovtorch.ir.types import ElementType
from ovtorch.layers.quantizers import ActivationQuantizer, Rounding
from ovtorch.layers.weight_quantizers import WeightQuantizer
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.ops.attributes import parse_attributes, spell_value
from ovtorch.ops.base import Op
from ovtorch.ops.control import ControlFlow
from ovtorch.ops.registry import STRUCTURAL, Registry

Twin = tuple[nn.Module, Node | None]
"""One of our modules, and for an op the layer of the source that it is most like."""

_MISFITS = (IRError, RuntimeError, AttributeError, LookupError, TypeError, ValueError)


def find_twins(caller: Caller, source: IRModule | None) -> dict[nn.Module, Twin]:
    finder = _Finder(source)
    names = {*QUANTIZERS, WeightQuantizer.__name__, *(node.type for node in finder.layers)}
    written = [
        module
        for module in caller.model.modules()
        if _names_of(module) & names
        and not (isinstance(module, Op) or type(module).__module__.startswith(("torch.", "ovtorch.")))
    ]
    if written:
        with ExitStack() as hooks, dry_run(caller.model):
            for module in written:
                hooks.enter_context(module.register_forward_hook(finder.look, prepend=True))
            caller.call(*caller.steps[0])
    return finder.twins


def _names_of(module: nn.Module) -> set[str]:
    """What its class may stand for. A variant has a letter behind the name."""
    name = type(module).__name__
    return {name, name[:-1]} if name[-1].isupper() else {name}


class _Finder:
    def __init__(self, source: IRModule | None) -> None:
        self.registry = Registry(blueprint_of(source).options.ops if source else ())
        graphs = blueprint_of(source).graph.with_bodies() if source else ()
        self.layers = [node for graph in graphs for node in graph.in_order() if node.key not in STRUCTURAL]
        self.quantizers = [each for each in source.modules() if isinstance(each, WeightQuantizer)] if source else []
        self.twins: dict[nn.Module, Twin] = {}

    def look(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if module in self.twins:
            return
        if WeightQuantizer.__name__ in _names_of(module):
            candidates = self._weight_quantizers(module, output)
        elif type(module).__name__ in QUANTIZERS and len(args) == 1:
            candidates = _rounder(module)
        else:
            candidates = self._ops(module)
        with suppress(*_MISFITS, StopIteration):
            self.twins[module] = next(each for each in candidates if _agrees(each[0], args, output))

    def _ops(self, module: nn.Module) -> Iterator[Twin]:
        """Layers with the same attributes come first, and of those the ones that no earlier module is like."""
        taken, found = {node for _, node in self.twins.values()}, []
        for node in self.layers:
            if node.type in _names_of(module) and node.version == getattr(module, "version", node.version):
                op = self.registry.create(node)
                values = {
                    each.name: getattr(module, each.name, getattr(op.attrs, each.name)) for each in fields(op.attrs)
                }
                texts = {name: spell_value(value) for name, value in values.items() if value is not None}
                before, op.attrs = op.attrs, parse_attributes(op.Attributes, texts)
                op.output_count = getattr(module, "output_count", op.output_count)
                for tag in op.tags if isinstance(op, ControlFlow) else ():
                    op.add_module(tag, module.get_submodule(tag))
                found.append(((op.attrs != before, node in taken), op, node))
        yield from ((op, node) for _, op, node in sorted(found, key=lambda entry: entry[0]))

    def _weight_quantizers(self, module: nn.Module, weight: Tensor) -> Iterator[Twin]:
        """Each form that the source has, with the module's tensors, in each shape that those suggest."""
        forms = {(str(each), each.transposed, each.gives_f16, *each.part_dtypes): each for each in self.quantizers}
        tensors = dict(module.named_buffers()) | dict(module.named_parameters())
        known = dict.fromkeys(each.shape for each in self.quantizers)
        for form in forms.values():
            if tensors.keys() - {"codes"} != form.part_dtypes.keys():
                continue
            stored = weight.shape[::-1] if form.transposed else weight.shape
            grid = next((tensors[name].shape[:-1] for name in form.part_dtypes if name != "codebook"), ())
            shapes = [getattr(tensors.get("codes"), "shape", ()), stored, (*grid, weight.numel() // math.prod(grid))]
            for shape in dict.fromkeys(map(tuple, (*shapes, *known))):
                if math.prod(shape) == weight.numel():
                    twin = copy.copy(form)
                    twin._parameters, twin._buffers = {}, {**dict.fromkeys(form._buffers), "anchor": form.anchor}
                    for name, tensor in tensors.items():
                        twin.register_buffer(name, tensor.detach())
                    twin.part_dtypes = {name: tensors[name].dtype for name in form.part_dtypes}
                    twin.shape, twin.weight_shape = shape, tuple(weight.shape)
                    yield twin, None


def _rounder(module: Any) -> Iterator[Twin]:
    rounding = Rounding(module.levels if hasattr(module, "levels") else ElementType.parse(module.destination_type))
    ranges = {name: x.detach() for name in rounding.part_names if (x := getattr(module, name)) is not None}
    twin = ActivationQuantizer(rounding, {name: ElementType.of(x.dtype) for name, x in ranges.items()})
    for name, x in ranges.items():
        setattr(twin, name, x)
    yield twin, None


def _agrees(twin: nn.Module, args: tuple[Any, ...], output: Any) -> bool:
    """Ops with state or bodies can't run apart from their model. For those, the check of the file must do."""
    if isinstance(twin, ControlFlow) or (isinstance(twin, Op) and not twin.pure):
        return True
    with suppress(*_MISFITS):
        # A quantizer's fused kernel may round a tie the other way.
        ours = twin.function(*args, **twin.parts()) if isinstance(twin, ActivationQuantizer) else twin(*args)
        pairs = zip(tree_leaves(ours), tree_leaves(output), strict=True)
        return all(a.shape == b.shape and torch.allclose(a, b, 1e-6, 0, equal_nan=True) for a, b in pairs)
    return False
