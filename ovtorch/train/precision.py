"""When the steps of a run compute in bf16 without being asked to."""

import os

import torch
from torch import Tensor

from ovtorch.kernels.devices import multiplies_bf16
from ovtorch.layers.quantized import is_packed
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.workload import counting_work
from ovtorch.train.learner import Learner

# Small steps gain nothing, and in narrow or depthwise networks the casts cost more than the products save.
_LEAST_PRODUCTS, _LEAST_PRODUCTS_PER_ELEMENT = 1e9, 80
_LEAST_COSINE = 0.8  # between the gradients in f32 and in bf16


def suits_bf16(learner: Learner, sample: Batch) -> bool:
    """Whether bf16 speeds up a step on such a batch, for a task whose scores hold under it, and keeps the gradient."""
    network = learner.network
    if learner.device.type != "cpu" or not multiplies_bf16() or "ACCELERATE_MIXED_PRECISION" in os.environ:
        return False
    if not (network.tasks and all(task.trains_in_bf16 for task in network.tasks)) or is_packed(network.model):
        return False
    rows, sample = sample.rows, sample.few_examples()
    with counting_work(network.model) as work:
        loss = learner.trial_loss(sample)
    products, outputs = (count * rows / sample.rows for count in (work.products, work.outputs))
    if products < max(_LEAST_PRODUCTS, _LEAST_PRODUCTS_PER_ELEMENT * (outputs + work.weights)):
        return False
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    exact = torch.autograd.grad(loss, parameters, materialize_grads=True)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            loss = learner.trial_loss(sample)
        rounded = torch.autograd.grad(loss, parameters, materialize_grads=True)
    except RuntimeError:  # a module of the user's may not take bf16
        return False

    def dot(first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> float:
        return sum(float((a * b).sum()) for a, b in zip(first, second, strict=True))

    return dot(exact, rounded) > _LEAST_COSINE * (dot(exact, exact) * dot(rounded, rounded)) ** 0.5
