"""The modules of ops as torch's own functions and layers.

Each rule covers the plain cases of an op and returns None for the rest, whose class goes into the file. Where the op
forgives an index that is out of range, torch raises.
"""

from dataclasses import replace

from torch import Tensor

from ovtorch.ops.base import Op
from ovtorch.ops.registry import is_builtin
from ovtorch.program.nodes import Program
from ovtorch.source.parts import module_of
from ovtorch.source.rewrites.flow import Flow, tidied
from ovtorch.source.rewrites.plain_ops import movement, windows  # noqa: F401 (they register their rules)
from ovtorch.source.rewrites.plain_ops.arithmetic import table_row
from ovtorch.source.rewrites.plain_ops.site import RULES, Site


def as_plain_torch(program: Program) -> Program:
    flow = Flow(program)
    for each in flow:
        if isinstance(op := module_of(each), Op) and is_builtin(type(op)):
            rule = RULES.get(op.op_type, table_row)
            if new := rule(Site(flow, each.target, each.outputs), *each.args):
                flow.replace([each], replace(new, unpacks=new.target in (Tensor.split, Tensor.chunk)))
    return tidied(replace(program, calls=tuple(flow)))
