"""The module that `load` returns."""

import copy
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.build.arguments import Inlet, in_file_order
from ovtorch.build.assembly import Assembler, Binding
from ovtorch.build.block import Block, Tap
from ovtorch.build.casting import follow, keeping_ties
from ovtorch.build.compiling import with_own_forward
from ovtorch.build.contents import Built
from ovtorch.build.interface import TensorSpec, input_specs, output_specs, read_metadata
from ovtorch.build.layout import channels_last, gains_from_channels_last, may_change_layout
from ovtorch.build.outputs import blank_outputs
from ovtorch.build.printing import listing
from ovtorch.build.quantized.layers import QuantizedLayer
from ovtorch.build.quantized.passes import seen_as_float
from ovtorch.build.roles import Role, assign_roles
from ovtorch.build.trainable import promote, set_requires_grad
from ovtorch.ir.constant import BlankConstant, LentConstant
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Graph, Node
from ovtorch.ops.base import Op
from ovtorch.ops.randomness import RandomUniform
from ovtorch.ops.registry import Registry


@dataclass(frozen=True)
class Options:
    """How a graph is to be built. An edited graph is built again with the same."""

    trainable: Mapping[str, bool] = field(default_factory=dict)
    ops: tuple[type[Op], ...] = ()
    quantized: str = "packed"


@dataclass(frozen=True, eq=False)
class Blueprint:
    """What a model was built from, and the way back. It never changes, so copies of a model share it."""

    graph: Graph  # its weights are lent to the module
    options: Options
    bindings: dict[Node, Binding]
    modules: dict[str, Built]  # by path
    aliases: dict[Node, Node]
    unrecognized: tuple[Node, ...]  # the Consts of quantized weights in no known form

    def __deepcopy__(self, memo: dict[int, Any]) -> "Blueprint":
        return self


class ForwardError(IRError, RuntimeError):
    """A layer failed on the inputs of one call."""


class IRModule(Block):
    """An OpenVINO IR as a PyTorch module. `ovtorch.load` makes one.

    Call it with tensors or NumPy arrays: by position in file order, by keyword, or in one mapping by name. One output
    comes back as a tensor; several as a namedtuple in file order that can also be indexed by IR name.

    Attributes:
        inputs, outputs: a record for each, with `name`, `names`, `shape`, `dtype` and `layout`.
        metadata: the file's rt_info as nested dicts.
    """

    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    metadata: dict[str, Any]
    _anchor: Tensor
    _channels_last = False

    def __new__(cls, *args: Any, **kwargs: Any) -> "IRModule":
        return super().__new__(with_own_forward(cls) if cls is IRModule else cls)

    def __reduce__(self) -> tuple[Any, ...]:
        from ovtorch.build import pickling  # it builds models, so it imports this module

        return pickling.reduce(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from ovtorch.build import pickling

        pickling.restore(self, state)

    def __copy__(self) -> "IRModule":
        twin = self._empty_twin()
        Block.__setstate__(twin, self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "IRModule":
        twin = memo[id(self)] = self._empty_twin()
        Block.__setstate__(twin, copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _empty_twin(self) -> "IRModule":
        return IRModule.__new__(IRModule if type(self).__module__ == __name__ else type(self))

    def __init__(
        self, graph: Graph, options: Options, device: torch.device | None = None, dtype: torch.dtype | None = None
    ) -> None:
        """Takes `graph` over."""
        super().__init__("IRModule")
        self.register_buffer("_anchor", torch.empty(0, dtype=torch.float32), persistent=False)
        self.metadata = read_metadata(graph)
        graph.prune()
        if not graph.results:
            raise IRError("it has no Result layer, and so no output. Convert the model again.")
        registry = Registry(options.ops)
        registry.require(graph)
        with seen_as_float(graph, registry, options.quantized):
            roles = assign_roles(graph, registry)
            # Roles depend on values too, which an unpickled model does not have yet.
            blank = [node for node in roles if isinstance(node.constant, BlankConstant) and roles[node] is Role.FIXED]
            roles |= dict.fromkeys(blank, Role.PARAMETER)
            promote(roles, options.trainable)
            assembler = Assembler(registry, roles, device, dtype)
            facts = assembler.assemble(graph, self).facts
            bindings = assembler.bindings(self)
        self.inputs, self.outputs = input_specs(graph), output_specs(graph, facts)
        self._inlets = tuple(Inlet.of(node, spec) for node, spec in zip(graph.parameters, self.inputs, strict=True))
        self._blank_outputs = blank_outputs(tuple((spec.name, *spec.names) for spec in self.outputs))
        self._output_casts = tuple(
            None if spec.dtype == facts[node.inputs[0]].dtype else spec.dtype
            for node, spec in zip(graph.results, self.outputs, strict=True)
        )
        self._channels_last = gains_from_channels_last(graph)
        self._state = list(assembler.state.values())
        set_requires_grad(self, bindings, options.trainable)
        for node in graph.walk():
            if stored := node.constant:
                sample = assembler.samples.get(node)
                lent = sample is not None and LentConstant(stored.element_type, stored.shape, sample)
                node.constant = lent or stored.in_memory()
        unrecognized = tuple(node for node, role in roles.items() if role is Role.QUANTIZED)
        self._blueprint = Blueprint(graph, options, bindings, {}, assembler.aliases, unrecognized)
        self._blueprint.modules.update(
            (path, Built.of(each)) for path, each in self.named_modules(remove_duplicate=False)
        )
        self.to(device=device, dtype=dtype).eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        anchor, given = self._anchor, in_file_order(self.inputs, args, kwargs)
        values = [inlet.admit(value, anchor) for inlet, value in zip(self._inlets, given, strict=True)]
        for variable in self._state:
            variable.assigned = None
        reordered = self._channels_last and may_change_layout(self, values)
        try:
            results = self._forward()(self, *(map(channels_last, values) if reordered else values))
        except (RuntimeError, IndexError) as error:
            if type(error) not in (RuntimeError, IndexError) or not (layer := _failed_layer(error)):
                raise
            shapes = ", ".join(f"{s.name!r}: {list(v.shape)}" for s, v in zip(self.inputs, values, strict=True))
            raise ForwardError(
                f"{layer.label} failed: {error}\n"
                f"The inputs were {shapes}. Check that they fit the model and each other."
            ) from error
        for variable in self._state:
            variable.commit()
        results = [results] if len(self.outputs) == 1 else results
        if reordered:
            results = [result.contiguous() if isinstance(result, Tensor) else result for result in results]
        results = [
            result if dtype is None else result.to(anchor.dtype if _follows_model(dtype, anchor) else dtype)
            for result, dtype in zip(results, self._output_casts, strict=True)
        ]
        return results[0] if len(results) == 1 else type(self._blank_outputs)(*results)

    def train(self, mode: bool = True) -> Self:
        if mode and not any(parameter.requires_grad for parameter in self.parameters()) and is_packed(self):
            warnings.warn(
                "The model's weights are packed and it has nothing to train. Load it with quantized='trainable', or "
                "add adapters.",
                stacklevel=2,
            )
        return super().train(mode)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        with keeping_ties(self):
            return super()._apply(fn, recurse)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        with keeping_ties(self):
            report = super().load_state_dict(state_dict, strict, assign)
        tensors = list(self.state_dict(keep_vars=True).values()) if assign else []
        if tensors and not any(tensor.is_meta for tensor in tensors):  # the fixed constants join the new weights
            dtypes = {parameter.dtype for parameter in self.parameters()}
            follow(self, tensors[0].device, dtypes.pop() if len(dtypes) == 1 else self._dtype, tensors)
        return report

    @property
    def code(self) -> str:
        """The generated Python: this module's forward, then that of each distinct block."""
        blocks = [(path, module) for path, module in self.named_modules() if path and isinstance(module, Block)]
        return listing(self._source, blocks)

    def get_layer(self, name: str) -> nn.Module:
        """The submodule that computes an IR layer or tensor, for hooks. A module path works too.

        A fused layer such as Convolution + Add answers to the names of all its parts. A layer that the code writes
        inline, such as `x + y`, is given a module of its own first.
        """
        blueprint = self._blueprint
        nodes = [node for node in blueprint.graph.walk() if node.name == name]
        nodes += [node for node in blueprint.graph.walk() if any(name in port.names for port in node.outputs)]
        for result, spec in zip(blueprint.graph.results, self.outputs, strict=True):
            if result.name == name or name in spec.names:
                nodes.append(blueprint.graph.producer(result.inputs[0]))
        for node in nodes:
            if (module := self._module_of(blueprint.aliases.get(node, node))) is not None:
                return module
        if name and (module := dict(self.named_modules()).get(name)) is not None:
            return module
        if nodes:
            raise IRError(
                f"no module computes {nodes[0].label}: it is an input, a constant or shape arithmetic. "
                "Hook a layer that reads it, or load with outputs= to get its value."
            )
        known = (n for node in blueprint.graph.walk() for port in node.outputs for n in (node.name, *port.names))
        raise IRError(f"there is no layer or tensor {name!r}. {suggest(name, known)}")

    def _module_of(self, node: Node) -> nn.Module | None:
        for block in self._blocks():
            for statement in block._program.statements:
                if node in statement.nodes:
                    return block._module_for(statement)
        return None

    def reset_state(self) -> None:
        """Forget what Assign layers stored and rewind seeded random layers, to start a new sequence."""
        for variable in self._state:
            variable.value = variable.assigned = None
        for module in self.modules():
            if isinstance(module, RandomUniform):
                module.reset_state()

    def _require_editable(self) -> None:
        """A frozen copy raises here."""

    def _blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]


@contextmanager
def tapped(model: IRModule, tap: Tap) -> Iterator[None]:
    """Pass every IR tensor that `model` computes through `tap`, inside the block."""
    blocks = model._blocks()
    try:
        for block in blocks:
            block._install(block._program, tap)
        yield
    finally:
        for block in blocks:
            block._install(block._program)


def is_packed(model: nn.Module) -> bool:
    """Whether the model has weights that only quantized="trainable" can train."""
    return any(isinstance(layer, QuantizedLayer) and layer.quantizer.codes is not None for layer in model.modules())


def _follows_model(dtype: torch.dtype, anchor: Tensor) -> bool:
    """The file's float types hold until the user casts the model."""
    return dtype.is_floating_point and anchor.dtype != torch.float32


def _failed_layer(error: Exception) -> Node | None:
    layers = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename.startswith("<ovtorch") and isinstance(block := frame.f_locals.get("self"), Block):
            layers += block._layers_on(frame.f_code.co_filename, line)[:1]
    return layers[-1] if layers else None
