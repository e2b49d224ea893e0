"""ReadValue and Assign layers as the two halves of one module."""

from dataclasses import replace

import torch

from ovtorch.ir.types import parse_bounds
from ovtorch.ops import state as ops
from ovtorch.program.nodes import Call, Program
from ovtorch.source.parts import Part, module_of
from ovtorch.source.templates import Variable


def pair_state(program: Program) -> Program:
    variables: dict[str, Part] = {}

    def paired(each: Call) -> Call:
        if not isinstance(op := module_of(each), ops.StateOp):
            return each
        name = op.attrs.variable_id
        variable = variables.setdefault(name, Part((_attribute_for(name),), Variable(name)))
        half = "read" if isinstance(op, ops.ReadValue) else "assign"
        target = Part((half,), variable.held.get_submodule(half), owner=variable)
        return replace(each, target=target, args=each.args or (Part(("initial",), _zeros(op)),))

    return replace(program, calls=tuple(map(paired, program.calls)))


def _attribute_for(variable_id: str) -> str:
    """Optimum calls its variables `past_key_values.0.keypresent.0.key`."""
    return next((f"{kind}_cache" for kind in ("key", "value") if variable_id.endswith(f".{kind}")), "state")


def _zeros(op: ops.StateOp) -> torch.Tensor:
    shape = [axis.low for axis in parse_bounds(op.attrs.variable_shape) or ()]
    return torch.zeros(shape, dtype=op.attrs.variable_type.compute_dtype)
