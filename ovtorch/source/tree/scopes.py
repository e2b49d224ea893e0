"""Which forward each call belongs to.

Layers with weights stay where `state_dict` has them. Everything else goes where it reads best.
"""

from collections import defaultdict
from dataclasses import replace

from torch import Tensor

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.scopes import Placed, common_path
from ovtorch.program.nodes import Call, Path
from ovtorch.source.flatten import Flat
from ovtorch.source.parts import Part, module_of, parts_in, shape_of
from ovtorch.source.rewrites.flow import Flow
from ovtorch.source.templates import Assign

_ACTIVATIONS = ("HSwish", "PRelu", "Relu", "Swish")


def place_calls(flat: Flat) -> list[Placed]:
    """A call has a name if it can't be drawn into another block."""
    flow = Flow(flat.program)
    scopes = _scopes(flat, flow)
    _place_state(flow, scopes)
    calls = (_with_local_size(each, flow, scopes) for each in scopes)
    return [Placed(each, each.reads, scope, ("held",) if _is_held(each) else ()) for each, scope in calls]


def _is_held(each: Call) -> bool:
    return any(part.pinned or part.owner for part in parts_in(each))


def _scopes(flat: Flat, flow: Flow) -> dict[Call, Path]:
    scopes, moved = dict[Call, Path](), set[Call]()
    for each in flat.program.calls:
        scope = flat.scopes.get(each.outputs[0], ())
        maker = flow.producer(each.args[0]) if len(each.reads) == len(each.args) == 1 else None
        follows = maker in scopes and scope in flat.groups and _follows_its_input(each, maker in moved)
        if maker and follows and scopes[maker] != scope:
            moved.add(each)
            scope = scopes[maker]
            if isinstance(each.target, Part):
                each.target.pinned = False
        homes = [part.path[:-1] for part in parts_in(each) if part.pinned]
        scopes[each] = common_path(homes) if homes else scope
    return scopes


def _follows_its_input(each: Call, input_moved: bool) -> bool:
    """An activation that many blocks share has the path of one of them, and so has the quantizer behind it."""
    if isinstance(layer := module_of(each), ActivationQuantizer):
        return input_moved and next(layer.parameters(), None) is None
    return not _is_held(each) and len(each.nodes) == 1 and each.nodes[0].type in _ACTIVATIONS


def _with_local_size(each: Call, flow: Flow, scopes: dict[Call, Path]) -> tuple[Call, Path]:
    """A block doesn't return its batch size, if that can be read off the tensor that it returns."""
    scope, users = scopes[each], common_path(scopes[reader] for reader in flow.readers[each.outputs[0]])
    if each.target is not Tensor.size or each.args[1] != 0 or users == scope or scope[: len(users)] != users:
        return each, scope
    tensor = each.args[0]
    while later := next((x for x in flow.readers[tensor] if scopes[x] == scope and _keeps_batch(x)), None):
        tensor = later.outputs[0]
    is_returned = any(scopes[reader][: len(scope)] != scope for reader in flow.readers[tensor])
    return (replace(each, args=(tensor, 0)), users) if is_returned and tensor is not each.args[0] else (each, scope)


def _keeps_batch(each: Call) -> bool:
    before, after = shape_of(each.reads[0]), shape_of(each.outputs[0])
    return len(set(each.reads)) == 1 and bool(before and after and before[0] == after[0])


def _place_state(flow: Flow, scopes: dict[Call, Path]) -> None:
    """A value is stored where it is computed, unless that might be before the old one is read."""
    users: defaultdict[Part, list[Call]] = defaultdict(list)
    for each in scopes:
        if isinstance(each.target, Part) and each.target.owner:
            users[each.target.owner].append(each)
    for calls in users.values():
        assigns = [each for each in calls if isinstance(module_of(each), Assign)]
        reads = {each.outputs[0] for each in calls if each not in assigns}
        for each in assigns:
            maker = flow.producer(each.args[0])
            scopes[each] = scopes[maker] if maker in scopes and reads <= set(flow.upstream(each)) else ()
        deepest = max((scopes[each] for each in calls), key=len)
        scopes.update({each: common_path([scopes[each], deepest]) for each in calls})
