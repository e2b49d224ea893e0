"""Which block each step belongs to, and what its module is called there."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import takewhile

from torch import nn

from ovtorch.build.names import before_batch_norm, constant_path, identifier, layer_path
from ovtorch.build.steps import Arg, Path, Step, Var, leaves


def assign_scopes(steps: list[Step], results: list[Arg], is_weighted: Callable[[Step], bool]) -> None:
    """Set `scope` and `name` on `steps`, which are in execution order."""
    paths = {step: path for step in steps if (path := _path(step)) is not None}
    weighted = {step for step in steps if is_weighted(step)}
    _place_named(paths, weighted)
    _place_by_neighbours(steps, results, set(paths), weighted)


def _path(step: Step) -> Path | None:
    # A fused layer is named after its last part: converters rename the first when they fold constants into it.
    paths = [path for node in step.nodes if (path := layer_path(node.name)) is not None]
    weight = step.weights.get("weight")
    owner = constant_path(weight.const.name) if weight and weight.const else None
    if not (paths and paths[0]):
        return owner[:-1] if owner and owner[:-1] else next(filter(None, paths), () if paths else None)
    folded = isinstance(step.module, nn.modules.conv._ConvNd) and layer_path(step.nodes[0].name) is None
    if folded and "batch_norm" in step.nodes[-1].name.lower().replace("batchnorm", "batch_norm"):
        return (*paths[0][:-1], before_batch_norm(paths[0][-1]))
    return paths[0]


def _place_named(paths: dict[Step, Path], weighted: set[Step]) -> None:
    """A path is a block if there is structure below it. Otherwise it names one module of the block above."""
    groups: defaultdict[Path, list[Step]] = defaultdict(list)
    for step, path in paths.items():
        groups[path].append(step)
    heavy = {path for path, members in groups.items() if weighted.intersection(members) or _is_composite(members)}
    parents = {path[:depth] for path in heavy for depth in range(len(path))} | {()}
    for path, members in groups.items():
        layers = [step for step in members if step.weights]
        if path in parents or (path in heavy and not _is_one_layer(members, layers, weighted)):
            for step in members:
                step.scope = path
            continue
        scope = next(path[:depth] for depth in reversed(range(len(path))) if path[:depth] in parents)
        for step in members:
            step.scope = scope
        modules = layers or [step for step in members if step.module]
        if len({type(step.module) for step in modules}) == 1:
            name = "_".join(path[len(scope) :])
            for step in modules:
                step.name = (identifier(name) if name[0].isdigit() else name,)


def _is_composite(members: list[Step]) -> bool:
    """Whether steps without weights were a module of their own in PyTorch, as rotary tables are."""
    return len(members) > 3 and _is_from_pytorch(members[0])


def _is_from_pytorch(step: Step) -> bool:
    return any(node.name.startswith("__module.") for node in step.nodes)


def _is_one_layer(members: list[Step], layers: list[Step], weighted: set[Step]) -> bool:
    """One stock layer, perhaps called several times, with only weightless steps around it."""
    return len({type(step.module) for step in layers}) == 1 and weighted.intersection(members) == set(layers)


def _place_by_neighbours(steps: list[Step], results: list[Arg], named: set[Step], weighted: set[Step]) -> None:
    makers = {output: step for step in steps for output in step.outputs}
    readers: defaultdict[Var, list[Step]] = defaultdict(list)
    learned = set(weighted)
    for step in steps:
        for var in step.reads:
            readers[var].append(step)
            if makers.get(var) in learned and not var.host:
                learned.add(step)
    returned = set(leaves(results))
    with_weights = {step.scope[:depth] for step in weighted for depth in range(len(step.scope) + 1)}
    for step in reversed(steps):
        scopes = [reader.scope for output in step.outputs for reader in readers[output]]
        scopes += [()] if returned.intersection(step.outputs) else []
        if step not in named:
            step.scope = _common(scopes)
            if step.outputs and step.outputs[0].host and step.reads and not step.reads[0].host:
                step.scope = _size_scope(step, makers, readers, named)
        elif step not in learned and step.scope in with_weights and scopes:
            # Converters merge equal masks and tables into the first block's copy. All blocks are to get them alike.
            shared = _common([step.scope, *scopes])
            step.name, step.scope = step.name if shared == step.scope else (), shared
    # A layer without a name stays out of a block that its inputs are not in, unless it joins that block's branches.
    from_pytorch = any(map(_is_from_pytorch, named))
    for step in steps:
        sources = [makers[var].scope for var in step.reads if var in makers and not var.host]
        if step not in named and step.nodes and step in learned and sources and (step.weights or not from_pytorch):
            step.scope = _common(sources if len(sources) > 1 else [step.scope, *sources])


def _size_scope(step: Step, makers: dict[Var, Step], readers: dict[Var, list[Step]], named: set[Step]) -> Path:
    """Read a size where the tensor already is, so that no tensor crosses a border for its size alone."""
    tensor = step.reads[0]
    at_hand = [reader.scope for reader in readers[tensor] if reader in named]
    at_hand.append(makers[tensor].scope if tensor in makers else ())
    return max([*(_common([scope, step.scope]) for scope in at_hand), _common(at_hand)], key=len)


def _common(paths: Iterable[Path]) -> Path:
    columns = zip(*paths, strict=False)
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
