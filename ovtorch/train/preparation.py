"""What a published model needs before it trains well. Each step says what it did."""

import copy
import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack

import torch
from torch import nn

from ovtorch.graph.edits.batch.file_shapes import remembering_shapes
from ovtorch.graph.edits.batch.free import free_batch_axis
from ovtorch.graph.edits.batchnorm import is_restored
from ovtorch.graph.edits.head import heads_before
from ovtorch.graph.query import QUANTIZERS
from ovtorch.graph.roles import Role, matches_glob
from ovtorch.ir.errors import IRError, suggest
from ovtorch.layers.quantized import is_packed, make_trainable
from ovtorch.nn.audit import has_own_layers
from ovtorch.nn.customization import is_plain
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of, require_editable
from ovtorch.nn.module import IRModule
from ovtorch.nn.quantization_summary import describe_quantization
from ovtorch.nn.rebuild import parameter_of, rebuild
from ovtorch.nn.snapshot import is_edited, snapshot
from ovtorch.nn.trainable import with_parents
from ovtorch.tasks.base import Task
from ovtorch.tasks.head import answering, heads_of
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.adapters import has_adapters
from ovtorch.train.batchnorm import folded_convolutions, restore_batchnorm
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.network import Network, call_inputs, fixed_batch, loaded_in
from ovtorch.train.memory import shared_weights
from ovtorch.train.reporting import Note

LEAST_BATCHNORM_ROWS = 8
_LARGEST_LR, _LARGEST_HEAD_LR = 1e-3, 5e-3
_USUAL_WEIGHT, _LARGEST_FACTOR = 0.05, 20


def editable_in(model: nn.Module) -> list[IRModule]:
    """The loaded models in `model` that can be built again: nothing has changed their code, or shares their weights."""
    uses = [id(parameter) for _, parameter in model.named_parameters(remove_duplicate=False)]

    def is_shared(inner: IRModule) -> bool:
        own = [id(parameter) for _, parameter in inner.named_parameters(remove_duplicate=False)]
        return sum(map(set(own).__contains__, uses)) > len(own)

    for inner in loaded_in(model):
        require_editable(inner)
    return [inner for inner in loaded_in(model) if is_plain(inner) and not (is_shared(inner) or is_edited(inner))]


def trainable_copy(
    model: nn.Module, editable: Collection[IRModule], rows: int, note: Note, *, adapted: bool, shares: bool
) -> nn.Module:
    """A copy that takes batches of `rows`, and whose weights can take small steps unless it is to be `adapted`."""
    replacements = shared_weights(model) if shares else {}
    for inner in editable:
        new, parameters = inner, list(inner.parameters())
        is_backbone = inner is not model and parameters and not any(p.requires_grad for p in parameters)
        if is_packed(inner) and not (is_backbone or adapted):
            new = rebuild(new, quantized="trainable")
            note("quantization", "training through the quantizers; the weights are saved in the file's form again")
        if (size := fixed_batch(inner)) and (size, rows) != (1, 1):
            try:
                new = with_free_batch(new)
                note("batch", f"freed from the file's size of {size}")
            except IRError as error:
                note("batch", f"run {'one example' if size == 1 else f'{size} examples'} at a time, since {error}")
        replacements |= {id(inner): new} if new is not inner else {}
    model = copy.deepcopy(model, replacements)
    if adapted:
        return model
    for inner in loaded_in(model):
        if is_packed(inner) and not (has_own_layers(inner) or has_adapters(inner) or _is_frozen(inner)):
            make_trainable(inner)
            note("quantization", "training through the quantizers; the weights are saved in the file's form again")
    if any(p.requires_grad and p.dtype in (torch.float16, torch.bfloat16) for p in model.parameters()):
        model.float()
        note("weights", "cast to float32, since 16 bits would lose the updates; mixed_precision computes in 16 bits")
    return model


def _is_frozen(model: IRModule) -> bool:
    """Whether the user has frozen any of the file's own parameters, and so perhaps meant the packed weights too."""
    held = [(parameter_of(model, node), binding) for node, binding in blueprint_of(model).bindings.items()]
    return any(
        p is not None and binding.role is Role.PARAMETER and not (p.requires_grad or binding.frozen)
        for p, binding in held
    )


def with_free_batch(model: IRModule) -> IRModule:
    """A copy that takes any batch size, and is saved with the old one."""
    graph = snapshot(model)
    return rebuild(model, remembering_shapes(graph, free_batch_axis(graph, blueprint_of(model).view.registry)))


def spare_other_heads(model: nn.Module, trained: Collection[int], note: Note) -> bool:
    """Freeze what the outputs without targets depend on, if they have heads of their own. Tells whether any has."""
    if not isinstance(model, IRModule) or not trained:
        return False
    graph = blueprint_of(model).graph
    ends = [result.inputs[0] for result in graph.results]
    ours = graph.upstream(ends[index].node for index in trained)
    others = [
        head
        for head in answering(heads_of(model))
        if head.index not in trained and any(layer.id not in ours for layer in heads_before(graph, [ends[head.index]]))
    ]
    for node_id in graph.upstream(ends[head.index].node for head in others):
        if (parameter := parameter_of(model, graph.nodes[node_id])) is not None:
            parameter.requires_grad_(False)
    if others:
        names = ", ".join(repr(head.name) for head in others)
        note("frozen", f"the layers that {names} use, so that their answers stay; the freeze glob '!*' trains them too")
    return bool(others)


def has_quantized_weights(model: IRModule) -> bool:
    return bool(describe_quantization(model)["weights"])


def freeze_matching(model: nn.Module, globs: Sequence[str], note: Note) -> None:
    """A glob matches a parameter's name or a module above it. One that starts with "!" thaws again."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    paths = {name: with_parents(name) for name in parameters}
    constructed = {
        parameter_of(inner, node)
        for inner in loaded_in(model)
        for node, binding in blueprint_of(inner).bindings.items()
        if binding.frozen
    }
    for glob in globs:
        pattern = glob.removeprefix("!")
        if not (found := [p for name, p in parameters.items() if any(matches_glob(x, pattern) for x in paths[name])]):
            known = (path for above in paths.values() for path in above)
            raise IRError(f"cannot freeze {glob!r}: it matches no parameter or module. {suggest(pattern, known)}")
        # A glob that takes in learned weights doesn't mean those that the original never trained.
        for parameter in [p for p in found if glob == pattern or p not in constructed] or found:
            parameter.requires_grad_(glob != pattern)
    if not (trained := _count(model)):
        remedy = "Its weights are packed: load it with quantized='trainable'." if is_packed(model) else "Freeze less."
        raise IRError(f"the model has nothing to train. {remedy}")
    if globs:
        note("frozen", f"all but {trained:,} of {sum(p.numel() for p in model.parameters()):,} weights")


def _count(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def lacks_batchnorm(model: IRModule, ranges_move: bool) -> bool:
    """Whether the model looks like a network that was trained with BatchNorm."""
    types = {node.type for node in blueprint_of(model).graph}
    is_quantized = has_quantized_weights(model) or bool(types & {*QUANTIZERS})
    if fixed_batch(model) or (is_quantized and not ranges_move) or types & {"MVN", "GroupNormalization"}:
        return False  # it has norms of its own, or quantizer ranges that are made for folded weights
    return not _has_restored_batchnorm(model) and len(folded_convolutions(model)) > 1


def with_batchnorm(network: Network, inner: IRModule, batches: Iterable[Batch], note: Note) -> nn.Module:
    """The network's model, in which `inner` has BatchNorm again."""
    model, inputs = network.model, []
    with ExitStack() as hooks, dry_run(model):
        hook = inner.register_forward_pre_hook(lambda _, args, named: inputs.append(named or args), with_kwargs=True)
        hooks.enter_context(hook)
        for batch in batches:
            if inner is model and not (
                batch.kwargs or fixed_batch(inner) or any(task.tiling for task in network.tasks)
            ):
                inputs.append(call_inputs(inner, network.tasks, batch.args) if network.tasks else batch.args)
            else:
                network(batch)
    restored = restore_batchnorm(inner, inputs)
    count = sum(map(is_restored, blueprint_of(restored).graph))
    note("BatchNorm", f"restored behind {count} convolutions; saving folds it in again")
    for path in [path for path, module in model.named_modules(remove_duplicate=False) if path and module is inner]:
        model.set_submodule(path, restored)
    return restored if inner is model else model


def _has_restored_batchnorm(model: nn.Module) -> bool:
    return any(is_restored(node) for module in loaded_in(model) for node in blueprint_of(module).graph)


def default_lr(model: nn.Module, *, heads_only: bool, shrinkage: float) -> float:
    """BatchNorm makes a network indifferent to the scale of its weights. Without it, larger ones need smaller steps.

    The rule gives the rates that are customary for BERT (5e-5), MiniLM (1e-4) and adapters (1e-3, or 3e-4 on
    7 billion weights). A batch that has shrunk to a share of the usual one gives noisier steps, which are made smaller.
    """
    reach = 1.5 if pretrained_in(model) and has_adapters(model) else 0.5
    rate = min(_LARGEST_HEAD_LR if heads_only else _LARGEST_LR, reach / math.sqrt(_count(model)))
    rate = _LARGEST_LR if _has_restored_batchnorm(model) else rate
    return float(f"{rate * shrinkage**0.75:.1g}")


def layer_rates(model: nn.Module, tasks: Sequence[Task]) -> dict[nn.Parameter, float]:
    """The factor on the learning rate for convolutions of unusual size, since Adam moves all weights equally far.

    One step would be as large as the first weights are, if a converter has folded a division by 255 into them. Those
    that a folded BatchNorm has made large would hardly change, which holds back the tasks that relearn much.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    weights = {layer: p for layer in layers for p in layer.parameters() if p.ndim == 4}
    sizes = {layer: float(weight.detach().float().square().mean().sqrt()) for layer, weight in weights.items()}
    usual, rates = statistics.median(sizes.values()) if sizes else 0, {}
    for layer, weight in weights.items():
        if not weight.requires_grad or weight.squeeze().ndim <= 1:
            continue
        if layer.in_channels <= 3 and 0 < sizes[layer] < usual / 20:
            rates[weight] = max(sizes[layer] / usual, 1 / 255)
        elif sizes[layer] > _USUAL_WEIGHT and any(task.relearns for task in tasks):
            rates[weight] = min(sizes[layer] / _USUAL_WEIGHT, _LARGEST_FACTOR)
    return rates


def default_batch_size(examples: int, tasks: Sequence[Task]) -> int:
    """Ten steps in an epoch, where the tasks allow for such small batches."""
    return min(max(examples // 10, *(task.least_batch for task in tasks)), *(task.largest_batch for task in tasks))


def default_epochs(steps_per_epoch: int, tasks: Sequence[Task]) -> int:
    """Small data needs more passes to make enough steps."""
    steps = max((task.steps for task in tasks), default=Task.steps)
    return min(max(math.ceil(steps / steps_per_epoch), 3), steps // 10)
