"""Which block each call belongs to, and what its module is called there."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from torch import nn

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.lower.naming.paths import before_batch_norm, constant_path, layer_path
from ovtorch.lower.specs import is_layer, layer_tensors, tensors_of
from ovtorch.program.identifiers import identifier
from ovtorch.program.nodes import Call, Path, Program, Var


@dataclass(eq=False, slots=True)
class Placed:
    """A call and its place in the module tree."""

    call: Call
    reads: list[Var]
    scope: Path = ()  # the block that runs it
    name: Path = ()  # the name that the file gives its module in that block, if any

    @property
    def outputs(self) -> tuple[Var, ...]:
        return self.call.outputs


def assign_scopes(program: Program) -> list[Placed]:
    """What quantization inserted takes no part in this, so a quantized model has the module paths of the float one."""
    sources: dict[Var, Var] = {}  # from the output of an inserted call to the float model's tensor
    placed: dict[Call, Placed] = {}
    for each in program.calls:
        reads = [sources.get(var, var) for var in each.reads]
        if len(reads) == 1 and _is_inserted(each):
            sources[each.outputs[0]] = reads[0]
        else:
            placed[each] = Placed(each, reads)
    items = list(placed.values())
    paths = {item: path for item in items if (path := _path(item.call)) is not None}
    weighted = {item for item in items if _is_weighted(item.call)}
    _place_named(paths, weighted)
    _place_by_neighbours(items, {sources.get(var, var) for var in program.results}, set(paths), weighted)
    scopes = {output: item.scope for item in items for output in item.outputs}
    return [
        Placed(each, each.reads, placed[each].scope, placed[each].name)
        if each in placed
        else Placed(each, each.reads, scopes.get(sources[each.outputs[0]], ()))
        for each in program.calls
    ]


def _is_inserted(each: Call) -> bool:
    smooths = len(each.nodes) == 1 and each.nodes[0].name.endswith("/nncf_smooth_quant")
    return smooths or is_layer(each, ActivationQuantizer)


def _is_weighted(each: Call) -> bool:
    return any(node.bodies for node in each.nodes) or any(ref.role.is_stored for ref in tensors_of(each))


def _path(each: Call) -> Path | None:
    # A fused layer is named after its last part: converters rename the first when they fold constants into it.
    paths = [path for node in each.nodes if (path := layer_path(node.name)) is not None]
    weight = layer_tensors(each).get("weight")
    owner = constant_path(weight.const.name) if weight and weight.const else None
    if not (paths and paths[0]):
        return owner[:-1] if owner and owner[:-1] else next(filter(None, paths), () if paths else None)
    folded = is_layer(each, nn.modules.conv._ConvNd) and layer_path(each.nodes[0].name) is None
    if folded and "batch_norm" in each.nodes[-1].name.lower().replace("batchnorm", "batch_norm"):
        return (*paths[0][:-1], before_batch_norm(paths[0][-1]))
    return paths[0]


def _place_named(paths: dict[Placed, Path], weighted: set[Placed]) -> None:
    """A path is a block if there is structure below it. Otherwise it names one module of the block above."""
    groups: defaultdict[Path, list[Placed]] = defaultdict(list)
    for item, path in paths.items():
        groups[path].append(item)
    heavy = {path for path, members in groups.items() if weighted.intersection(members) or _is_composite(members)}
    parents = {path[:depth] for path in heavy for depth in range(len(path))} | {()}
    for path, members in groups.items():
        layers = [item for item in members if layer_tensors(item.call)]
        if path in parents or (path in heavy and not _is_one_layer(members, layers, weighted)):
            for item in members:
                item.scope = path
            continue
        scope = next(path[:depth] for depth in reversed(range(len(path))) if path[:depth] in parents)
        for item in members:
            item.scope = scope
        modules = layers or [item for item in members if is_layer(item.call)]
        if len({item.call.target.cls for item in modules}) == 1:
            name = "_".join(path[len(scope) :])
            for item in modules:
                item.name = (identifier(name) if name[0].isdigit() else name,)


def _is_composite(members: list[Placed]) -> bool:
    """Whether calls without weights were a module of their own in PyTorch, as rotary tables are."""
    return len(members) > 3 and _is_from_pytorch(members[0])


def _is_from_pytorch(item: Placed) -> bool:
    return any(node.name.startswith("__module.") for node in item.call.nodes)


def _is_one_layer(members: list[Placed], layers: list[Placed], weighted: set[Placed]) -> bool:
    """One stock layer, perhaps called several times, with only weightless calls around it."""
    return len({item.call.target.cls for item in layers}) == 1 and weighted.intersection(members) == set(layers)


def _place_by_neighbours(items: list[Placed], returned: set[Var], named: set[Placed], weighted: set[Placed]) -> None:
    makers = {output: item for item in items for output in item.outputs}
    readers: defaultdict[Var, list[Placed]] = defaultdict(list)
    learned = set(weighted)
    for item in items:
        for var in item.reads:
            readers[var].append(item)
            if makers.get(var) in learned and not var.host:
                learned.add(item)
    with_weights = {item.scope[:depth] for item in weighted for depth in range(len(item.scope) + 1)}
    for item in reversed(items):
        scopes = [reader.scope for output in item.outputs for reader in readers[output]]
        scopes += [()] if returned.intersection(item.outputs) else []
        if item not in named:
            item.scope = common_path(scopes)
            if item.outputs and item.outputs[0].host and item.reads and not item.reads[0].host:
                item.scope = _size_scope(item, makers, readers, named)
        elif item not in learned and item.scope in with_weights and scopes:
            # Converters merge equal masks and tables into the first block's copy. All blocks are to get them alike.
            shared = common_path([item.scope, *scopes])
            item.name, item.scope = item.name if shared == item.scope else (), shared
    # A layer without a name stays out of a block that its inputs are not in, unless it joins that block's branches.
    from_pytorch = any(map(_is_from_pytorch, named))
    for item in items:
        sources = [makers[var].scope for var in item.reads if var in makers and not var.host]
        follows_inputs = item.call.nodes and (layer_tensors(item.call) or not from_pytorch)
        if item not in named and item in learned and sources and follows_inputs:
            item.scope = common_path(sources if len(sources) > 1 else [item.scope, *sources])


def _size_scope(item: Placed, makers: dict[Var, Placed], readers: dict[Var, list[Placed]], named: set[Placed]) -> Path:
    """Read a size where the tensor already is, so that no tensor crosses a border for its size alone."""
    tensor = item.reads[0]
    at_hand = [reader.scope for reader in readers[tensor] if reader in named]
    at_hand.append(makers[tensor].scope if tensor in makers else ())
    return max([*(common_path([scope, item.scope]) for scope in at_hand), common_path(at_hand)], key=len)


def common_path(paths: Iterable[Path]) -> Path:
    columns = zip(*paths, strict=False)
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
