"""One training run: a model is made fit for it, the open choices are settled, and the loop runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ovtorch.data.augment import Augmentation
from ovtorch.ir.errors import IRError
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.module import IRModule
from ovtorch.tasks.base import BATCH_SIZE, Task
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train import preparation, sharding
from ovtorch.train.adapters import add_adapters, lora_rank
from ovtorch.train.checkpoints import Progress, open_checkpoint
from ovtorch.train.control import deferred_interrupt, own_randomness, reseed
from ovtorch.train.feeding.batches import Batch, Rows, as_loader, with_batches_of
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.network import Network
from ovtorch.train.feeding.objective import Loss, Objective, takes_logits, tasks_for_tensors
from ovtorch.train.feeding.texts import require_own_loss
from ovtorch.train.feeding.whole_images import on_patches, with_shapes_of
from ovtorch.train.identity import Identity
from ovtorch.train.learner import Learner, channel_axis
from ovtorch.train.loop import Loop, shard
from ovtorch.train.memory import checkpointing, own_trained_weights, reusing_memory
from ovtorch.train.precision import suits_bf16
from ovtorch.train.processes import own_accelerator
from ovtorch.train.ranges import widen_ranges
from ovtorch.train.recipe import Recipe
from ovtorch.train.reporting import Note, Reporter

_CALIBRATION_BATCHES = 4
_MANY_EPOCHS = 15
_LEAST_AUGMENTED_SIDE = 24  # pixels; resampling blurs smaller images away


@dataclass(frozen=True)
class Run:
    model: nn.Module
    recipe: Recipe  # with the epochs and the learning rate that were chosen
    progress: Progress
    stopped: str


def run_training(
    model: nn.Module, train_data: Any, val_data: Any, recipe: Recipe, device: torch.device, reporter: Reporter
) -> Run:
    """`model` is left as it is. Its trained copy is in eval mode, on `device` unless it was sharded."""
    checkpoint, note = open_checkpoint(recipe.checkpoint_dir, recipe.resume), reporter.note
    require_own_loss(model, train_data, has_loss=recipe.loss is not None, has_metric=recipe.metric is not None)
    rank, shares = lora_rank(model, recipe.lora), recipe.shares_frozen and bool(pretrained_in(model))
    full_size = None
    if isinstance(train_data, Examples) and train_data.tasks[0].tiling and isinstance(whole := model, IRModule):
        model, train_data = on_patches(whole, train_data, note)
        full_size = None if model is whole else whole
    # A run of format 1 had batches of 32, edited no model inside another, and chose what to train by other rules.
    resumed_keys = set(checkpoint["weights"]) if checkpoint and checkpoint["format"] == 1 else set()
    size, shrinkage = recipe.batch_size or BATCH_SIZE, 1.0
    if isinstance(train_data, Examples) and not (recipe.batch_size or resumed_keys):
        size, parts, shrinkage = _batches_for(train_data, recipe.gradient_accumulation_steps, note)
        recipe = replace(recipe, gradient_accumulation_steps=recipe.gradient_accumulation_steps * parts)
    recipe = replace(recipe, batch_size=size)
    loader = partial(as_loader, batch_size=size, num_workers=recipe.num_workers, collate_fn=recipe.collate_fn)
    if not recipe.num_workers:
        train_data, val_data = (
            data.decoding_once() if isinstance(data, Examples) else data for data in (train_data, val_data)
        )
    train, validation = loader(train_data, shuffle=True), None if val_data is None else loader(val_data, shuffle=False)
    with (
        own_randomness(device),
        reusing_memory(train_data, device),
        own_accelerator(device, recipe.mixed_precision, recipe.gradient_accumulation_steps) as accelerator,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        reseed(device, recipe.seed)
        samples = [Batch.of(batch, model).to(device) for batch in islice(train, _CALIBRATION_BATCHES)]

        def editable(model: nn.Module) -> list[IRModule]:
            return [inner for inner in preparation.editable_in(model) if inner is model or not resumed_keys]

        rows = samples[0].rows
        model = preparation.trainable_copy(model, editable(model), rows, note, adapted=rank > 0, shares=shares)
        if rank:
            add_adapters(model, rank, note)
        shards = sharding.wants_sharding(model, train.dataset, accelerator)
        model.to("cpu" if shards else device)
        tasks = _tasks(model, samples[0], train, validation, recipe.loss, recipe.task)
        train = with_batches_of(tasks[0], train, model) if len(tasks) == 1 else train
        heads_only = preparation.spare_other_heads(model, [task.head.index for task in tasks], note)
        preparation.freeze_matching(model, recipe.freeze, note)
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(parameter.requires_grad or name in resumed_keys)
        if shares:
            own_trained_weights(model)
        identity = Identity.of(model, train, validation) if recipe.checkpoint_dir else None
        if any(task.relearns for task in tasks):
            widen_ranges(Network(model, samples[0], tasks), samples)
        for inner in _wanting_batchnorm(editable(model), recipe.batchnorm, samples[0], tasks):
            model = preparation.with_batchnorm(Network(model, samples[0], tasks), inner, samples, note)

        network = Network(model, samples[0], tasks)
        if shards:
            network = sharding.sharded(network, device)
            note(sharding.TOPIC, "FSDP, so that each process keeps a part of the weights")
        learner = Learner(network, Objective(network, _on(device, recipe.loss)), samples[0], device)
        share = shard(train, accelerator)
        steps = math.ceil(len(share) / accelerator.gradient_accumulation_steps)
        lr = preparation.default_lr(model, heads_only=heads_only and not recipe.freeze, shrinkage=shrinkage)
        recipe = _completed(recipe, tasks, train, preparation.default_epochs(steps, tasks), lr)
        recipe = replace(recipe, metric=_on(device, recipe.metric))
        learner.augmentation = _augmentation(recipe, tasks, samples[0], train)
        learner.smooths_labels = bool(recipe.smooths_labels)
        with (
            network.channels_last(),
            network.tapping(),
            checkpointing(network.model, train.dataset, size, device, note),
        ):
            learner.require_gradient(samples[0].few_examples() if tasks and not recipe.loss else samples[0])
            is_open = recipe.mixed_precision is None and not (shards or recipe.loss)
            learner.uses_bf16 = is_open and suits_bf16(learner, samples[0])
            del samples
            loop = Loop(learner, share, validation, recipe, identity, accelerator, reporter)
            loop.announce()
            if checkpoint:
                loop.resume(checkpoint)
            with deferred_interrupt() as interrupt:
                stopped = loop.run(interrupt)
        if shards:
            model.load_state_dict(sharding.whole(loop.parameters), strict=False)
    model.zero_grad()
    model = with_shapes_of(full_size, model) if full_size else model
    return Run(model.eval(), recipe, loop.progress, stopped)


def _batches_for(examples: Examples, accumulation: int, note: Note) -> tuple[int, int, float]:
    """The default batch size, how many such batches make up one, and the share of the usual batch that this is."""
    size = preparation.default_batch_size(len(examples), examples.tasks)
    usual, parts = min(task.largest_batch for task in examples.tasks), math.ceil(size / examples.fitting(size))
    if size < usual:
        note("batch size", f"{size}, so that the few examples make more steps")
    if parts > 1:
        note(
            "batch size", f"{size // parts}, with {accumulation * parts} batches in a step, since the examples are long"
        )
    return size // parts, parts, 1 if examples.tasks[0].head.is_map else size / usual  # each pixel is a target


def _completed(recipe: Recipe, tasks: Sequence[Task], train: DataLoader[Any], epochs: int, lr: float) -> Recipe:
    """With these defaults where the user chose nothing. Targets that the user made in Python stay as they are."""
    recipe = replace(recipe, epochs=recipe.epochs or epochs, lr=lr if recipe.lr is None else recipe.lr)
    if recipe.smooths_labels is not None:
        return recipe
    can = isinstance(train.dataset, Examples) and not recipe.loss and any(task.smoothing for task in tasks)
    return replace(recipe, smooths_labels=can and _may_overfit(recipe))


def _may_overfit(recipe: Recipe) -> bool:
    """A shorter run has yet to fit its data, and making that harder only costs."""
    return (recipe.epochs or 0) >= _MANY_EPOCHS


def _on(device: torch.device, function: Any) -> Any:
    """A loss or metric may hold tensors."""
    return function.to(device) if isinstance(function, nn.Module) else function


def _tasks(
    model: nn.Module,
    sample: Batch,
    train: DataLoader[Any],
    validation: DataLoader[Any] | None,
    loss: Loss | None,
    name: str | None,
) -> Sequence[Task]:
    """Empty if a loss of the user's own is all that there is to go by."""
    if isinstance(train.dataset, Examples):
        return train.dataset.tasks

    def everything() -> Iterator[Batch]:
        return (Batch.of(batch, model) for loader in (train, validation or ()) for batch in loader)

    if loss and not (takes_logits(loss) or name):
        return ()
    with dry_run(model):
        return tasks_for_tensors(Network(model, sample), sample, everything, name)


def _wanting_batchnorm(
    models: Sequence[IRModule], wanted: bool | None, sample: Batch, tasks: Sequence[Task]
) -> Sequence[IRModule]:
    if wanted and not models:
        raise IRError("BatchNorm can be restored only in a model from ovtorch.load whose layers are as they loaded.")
    if wanted is not None:
        return models if wanted else ()
    target = sample.target
    makes_images = isinstance(target, Tensor) and target.is_floating_point() and min(target.shape[2:] or [0]) > 1
    if sample.rows < preparation.LEAST_BATCHNORM_ROWS or makes_images or not all(t.suits_batchnorm for t in tasks):
        return ()
    return [model for model in models if preparation.lacks_batchnorm(model, any(t.relearns for t in tasks))]


def _augmentation(recipe: Recipe, tasks: Sequence[Task], sample: Batch, train: DataLoader[Any]) -> Augmentation | None:
    wanted = recipe.augment
    images, *others = (*sample.args, *sample.kwargs.values())
    is_image = isinstance(images, Tensor) and images.ndim == 4 and images.size(channel_axis(images)) in (1, 3)
    can = is_image and not others and bool(tasks) and all(task.augmentation for task in tasks)
    if wanted and not can:
        raise IRError(
            "augmentation needs images as the only input, and targets that are known to stay or to move with them: "
            "classes, masks, or points in columns such as x1, y1. Leave it off, or augment in a Dataset of your own."
        )
    if wanted is None and can and isinstance(train.dataset, Examples | Rows):
        is_large = min(images.movedim(channel_axis(images), 1).shape[2:]) >= _LEAST_AUGMENTED_SIDE
        wanted = is_large and _may_overfit(recipe) and all(task.augments_by_default for task in tasks)
    return tasks[0].augmentation if wanted else None
