"""Random values like those that a model's modules take and return, made without running any of them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ovtorch.ir.graph import Port
from ovtorch.layers.weight_quantizers import WeightQuantizer
from ovtorch.nn.audit import member_at
from ovtorch.nn.block import blocks_in
from ovtorch.nn.module import IRModule
from ovtorch.program.nodes import Call, Member, Var

_OPEN_BATCH, _OPEN_SIZE = 2, 8
_UNKNOWN = Port(shape=(None, None))


class Signature(NamedTuple):
    """What a module is called with and what it returns, in terms of its program's variables."""

    args: tuple[Any, ...]
    outputs: tuple[Any, ...]
    returns_tuple: bool = False


class StandIns:
    """`signatures` has each module that the model's forward calls."""

    def __init__(self, model: IRModule) -> None:
        self.model, self.signatures = model, dict[nn.Module, Signature]()
        self._ports: dict[Var, Port] = {}  # of the variables that are no IR tensor: that of the nearest one
        for _, block in blocks_in(model):
            program = block._program
            self.signatures.setdefault(block, Signature(program.inputs, program.results, program.returns_tuple))
            for call in program.calls:
                nearest = call.nodes[-1].outputs if call.nodes else [self._port(var) for var in call.reads]
                self._ports |= dict.fromkeys(call.outputs, nearest[0] if nearest else _UNKNOWN)
                if isinstance(call.target, Member):
                    module = member_at(block, ".".join(call.target.path))
                    self.signatures[module] = Signature(call.args, call.outputs, call.unpacks)
        quantizers = (module for module in model.modules() if isinstance(module, WeightQuantizer))
        self.signatures |= dict.fromkeys(quantizers, Signature((Var(), None), (Var(),)))

    def make(self, signature: Signature) -> tuple[tuple[Any, ...], dict[str, Any], Any]:
        """The args, the kwargs and the output of one call."""
        args, outputs = tuple(map(self._value, signature.args)), tuple(map(self._value, signature.outputs))
        if signature is not self.signatures[self.model]:
            return args, {}, outputs if signature.returns_tuple or len(outputs) != 1 else outputs[0]
        # The model may be called either way, and a hook expects the one that its owner uses.
        kwargs = {spec.name: value for spec, value in zip(self.model.inputs, args, strict=True)}
        return args, kwargs, type(self.model._blank_outputs)(*outputs) if outputs[1:] else outputs[0]

    def _value(self, arg: Any) -> Any:
        if isinstance(arg, Var):
            return _OPEN_SIZE if arg.host else self._tensor(self._port(arg))
        if isinstance(arg, list | tuple):
            return type(arg)(map(self._value, arg))
        return self._tensor(_UNKNOWN) if isinstance(arg, Member | Call) else arg

    def _port(self, var: Var) -> Port:
        return var.source[0].outputs[var.source[1]] if var.source else self._ports.get(var, _UNKNOWN)

    def _tensor(self, port: Port) -> Tensor:
        anchor = self.model._anchor
        shape = [(_OPEN_SIZE if axis else _OPEN_BATCH) if n is None else n for axis, n in enumerate(port.shape)]
        if port.element_type.is_float or not port.element_type.bits:
            return torch.randn(shape).to(anchor)
        return torch.randint(2, shape).to(anchor.device, port.element_type.compute_dtype)
