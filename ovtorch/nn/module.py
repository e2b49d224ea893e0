"""The module that `load` returns."""

import copy
import traceback
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovtorch.graph.interface import TensorSpec
from ovtorch.graph.kv_cache import MaskedCache, find_masked_cache
from ovtorch.graph.model_info import read_metadata
from ovtorch.ir.errors import IRError, suggest
from ovtorch.ir.graph import Node
from ovtorch.layers.quantized import is_packed
from ovtorch.lower.blueprint import Blueprint
from ovtorch.nn import pickle
from ovtorch.nn.assemble import Assembler
from ovtorch.nn.block import CAST_FROM_OUTSIDE, HALF_DTYPES, Block, layers_in_frame, module_of
from ovtorch.nn.casting import keeping_ties, move_the_rest, plain_torch
from ovtorch.nn.channels_last import channels_last, gains_from_channels_last, may_change_layout
from ovtorch.nn.contents import ModuleFingerprint, detached_attributes, take_fingerprints
from ovtorch.nn.dynamo import with_own_forward
from ovtorch.nn.inputs import InputAdapter, in_file_order
from ovtorch.nn.outputs import blank_outputs
from ovtorch.nn.trainable import set_requires_grad
from ovtorch.ops.randomness import RandomUniform
from ovtorch.pickling import reduce_as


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
    _anchor: Tensor  # holds no data: it follows `.to()`, and so tells the model's device and float dtype
    _channels_last = False

    def __new__(cls, *args: Any, **kwargs: Any) -> "IRModule":
        return super().__new__(with_own_forward(cls) if cls is IRModule else cls)

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self).__module__ != __name__:
            raise IRError(f"a {type(self).__name__} can't be pickled. Keep its state_dict(), or use ovtorch.save.")
        return *reduce_as("model", pickle.recipe_of(self)), pickle.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickle.write_state(self, state)

    def __copy__(self) -> "IRModule":
        twin = self._empty_twin()
        Block.__setstate__(twin, self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "IRModule":
        twin = memo[id(self)] = self._empty_twin()
        memo.update(detached_attributes(self))
        Block.__setstate__(twin, copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _empty_twin(self) -> "IRModule":
        return IRModule.__new__(IRModule if type(self).__module__ == __name__ else type(self))

    def __init__(
        self, blueprint: Blueprint, device: torch.device | None = None, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__("IRModule")
        self.register_buffer("_anchor", torch.empty(0, dtype=torch.float32), persistent=False)
        graph, assembler = blueprint.graph, Assembler(blueprint, device, dtype)
        self.inputs, self.outputs, self.metadata = blueprint.inputs, blueprint.outputs, read_metadata(graph)
        self._blueprint = assembler.fill(self)
        self._state = dict(assembler.state)
        self._masked_cache = find_masked_cache(blueprint.view)
        self._adapters = tuple(map(InputAdapter.of, graph.parameters, self.inputs))
        self._blank_outputs = blank_outputs(tuple((spec.name, *spec.names) for spec in self.outputs))
        self._channels_last = gains_from_channels_last(graph)
        set_requires_grad(self, blueprint.bindings, blueprint.options.trainable)
        self._fingerprints: dict[str, ModuleFingerprint] = {}  # set first, so that it is part of this module's own
        self._fingerprints.update(take_fingerprints(self))
        self.to(device=device, dtype=dtype).eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        anchor, given = self._anchor, in_file_order(self.inputs, args, kwargs)
        values = [adapter.admit(value, anchor) for adapter, value in zip(self._adapters, given, strict=True)]
        for variable in self._state.values():
            variable.assigned = None
        reordered = self._channels_last and may_change_layout(self, values)
        try:
            results = self._forward()(self, *(map(channels_last, values) if reordered else values))
        except (RuntimeError, IndexError) as error:
            if type(error) not in (RuntimeError, IndexError) or not (layer := _failed_layer(error)):
                raise
            raise ForwardError(f"{layer.label} failed: {error}\n{self._advice(values)}") from error
        self._require_own_dtype(results)
        if self._masked_cache:
            self._require_covered_cache(self._masked_cache, values)
        for variable in self._state.values():
            variable.commit()
        results = [results] if len(self.outputs) == 1 else results
        if reordered:
            results = [result.contiguous() if isinstance(result, Tensor) else result for result in results]
        results = [
            result if dtype is None else result.to(anchor.dtype if _follows_model(dtype, anchor) else dtype)
            for result, dtype in zip(results, self._blueprint.output_casts, strict=True)
        ]
        return results[0] if len(results) == 1 else type(self._blank_outputs)(*results)

    def _advice(self, values: list[Any]) -> str:
        """For a call that failed."""
        if self._runs_in_f32() and any(parameter.dtype in HALF_DTYPES for parameter in self.parameters()):
            return CAST_FROM_OUTSIDE
        shapes = ", ".join(f"{s.name!r}: {list(v.shape)}" for s, v in zip(self.inputs, values, strict=True))
        advice = f"The inputs were {shapes}. Check that they fit the model and each other."
        if any(variable.value is not None for variable in self._state.values()):
            return f"{advice} It holds state from earlier calls, which reset_state() clears."
        return advice

    def _require_covered_cache(self, cache: MaskedCache, values: list[Any]) -> None:
        """Many decoders pad or broadcast a mask of another length, and then attend to the wrong tokens."""
        grown, covered = self._state[cache.variable_id].assigned, values[cache.mask].size(-1)
        if grown is not None and grown.size(cache.axis) != covered:
            raise IRError(
                f"the mask {self.inputs[cache.mask].name!r} covers {covered} tokens, but with this call the model's "
                f"cache holds {grown.size(cache.axis)}. Call reset_state() before a new sequence. To continue one, "
                "pass a mask over both the earlier and the new tokens."
            )

    def train(self, mode: bool = True) -> Self:
        if mode and not any(parameter.requires_grad for parameter in self.parameters()) and is_packed(self):
            warnings.warn(
                "The model's weights are packed and it has nothing to train. Load it with quantized='trainable', or "
                "add adapters.",
                stacklevel=2,
            )
        return super().train(mode)

    @property
    def hf_device_map(self) -> dict[str, torch.device]:
        """Where PEFT looks for the device before it asks the first parameter. A packed model may have none."""
        if next(self.parameters(), None) is not None:
            raise AttributeError("hf_device_map")
        return {"": self._anchor.device}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        with keeping_ties(self):
            return super()._apply(fn, recurse)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        with keeping_ties(self):
            report = super().load_state_dict(state_dict, strict, assign)
        tensors = list(self.state_dict(keep_vars=True).values()) if assign else []
        if tensors and not any(tensor.is_meta for tensor in tensors):  # the fixed constants join the new weights
            dtypes = {parameter.dtype for parameter in self.parameters()}
            move_the_rest(self, tensors[0].device, dtypes.pop() if len(dtypes) == 1 else self._dtype, tensors)
        return report

    @property
    def code(self) -> str:
        """The model's classes as Python, as `to_source` writes them."""
        from ovtorch.nn.source import code_of  # loading doesn't wait for the printer

        return code_of(self)

    def __repr__(self) -> str:
        from ovtorch.nn.source import repr_of

        return repr_of(self)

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
            if (module := module_of(self, blueprint.aliases.get(node, node))) is not None:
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

    def reset_state(self) -> None:
        """Forget what Assign layers stored and rewind seeded random layers, to start a new sequence."""
        for variable in self._state.values():
            variable.value = variable.assigned = None
        for module in self.modules():
            if isinstance(module, RandomUniform):
                module.reset_state()

    def _require_editable(self) -> None:
        """A frozen copy raises here."""


def blank_model(recipe: Mapping[str, Any]) -> IRModule:
    """The model of a pickle, before it gets its tensors."""
    with plain_torch():
        model = IRModule(pickle.blueprint_from(recipe))
        pickle.write_samples(model._blueprint.graph, recipe)
    return model


def _follows_model(dtype: torch.dtype, anchor: Tensor) -> bool:
    """The file's float types hold until the user casts the model."""
    return dtype.is_floating_point and anchor.dtype != torch.float32


def _failed_layer(error: Exception) -> Node | None:
    lines = [layers for place in traceback.walk_tb(error.__traceback__) if (layers := layers_in_frame(*place))]
    return lines[-1][0] if lines else None
