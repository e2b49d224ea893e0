"""The IR tensors that each module returns, so that a graph can be cut at a module path."""

from ovtorch.ir.graph import Value
from ovtorch.lower.blueprint import Blueprint
from ovtorch.lower.specs import BlockSpec
from ovtorch.program.nodes import Member


def module_outputs(blueprint: Blueprint) -> dict[str, list[Value]]:
    """By path. A module without a forward returns what the last call into it does. The blueprint must be unbuilt."""
    found: dict[str, list[Value]] = {}
    bodies = [path for path, spec in blueprint.members.items() if isinstance(spec, BlockSpec) and spec.owner]
    for path, spec in blueprint.members.items():
        if not isinstance(spec, BlockSpec) or any(path[: len(body)] == body for body in bodies):
            continue
        for each in spec.program.calls:
            tensors = [var for var in each.outputs if not var.host]
            values = [Value(var.source[0].id, var.source[1]) for var in tensors if var.source]
            if isinstance(each.target, Member) and values:
                depths = range(1, len(each.target.path) + 1)
                found |= {".".join(path + each.target.path[:depth]): values for depth in depths}
    return found
