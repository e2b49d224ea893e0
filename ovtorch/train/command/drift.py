"""What training has done to the outputs that it had no targets for."""

import torch

from ovtorch.nn.module import IRModule
from ovtorch.tasks.head import answering, heads_of
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.data import TaskData
from ovtorch.train.feeding.inference import device_of, for_batches
from ovtorch.train.feeding.network import Network, listed

_MOST_EXAMPLES = 256


@torch.no_grad()
def drift(original: IRModule, tuned: IRModule, data: TaskData) -> dict[str, float]:
    """For each output that wasn't trained, how far it has moved on the validation data, in relative L2."""
    trained = {task.head.index for task in data.tasks}
    if not (others := [head for head in answering(heads_of(original)) if head.index not in trained]):
        return {}
    examples = data.parts["validation"].subset(range(min(len(data.parts["validation"]), _MOST_EXAMPLES)))
    networks = [Network(for_batches(model, len(examples)), tasks=data.tasks) for model in (original, tuned)]
    squares = torch.zeros(len(others), 2)
    for item in as_loader(examples, 16, shuffle=False):
        batch = Batch.of(item, tuned).to(device_of(tuned))
        old, new = (listed(network(batch).outputs) for network in networks)
        for row, head in zip(squares, others, strict=True):
            if (was := old[head.index].float()).shape == new[head.index].shape:  # else it shared the replaced head
                row += torch.stack([(new[head.index] - was).square().sum(), was.square().sum()]).cpu()
    return {
        head.name: float((moved / size).sqrt()) for head, (moved, size) in zip(others, squares, strict=True) if size
    }
