"""A model together with its objective."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.train.batches import Batch
from ovtorch.train.gradients import missing_gradient, require_no_selection
from ovtorch.train.objectives import Loss, Objective

Tallies = dict[str, Tensor]


class Learner(nn.Module):
    """Called on a batch, it gives the loss. Use it inside `bypassed(model, objective.activations)`."""

    def __init__(
        self,
        model: nn.Module,
        sample: Batch,
        loss: Loss | None,
        device: torch.device,
        autocast: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.model, self.device, self.autocast = model.to(device), device, autocast
        modules = list(model.modules())
        self._loaded = [module for module in modules if isinstance(module, IRModule)]
        self._norms = [module for module in modules if isinstance(module, nn.modules.batchnorm._BatchNorm)]
        self._few_rows = max(1, sample.rows // 4)
        self._row_by_row = any(fixed_batch(module) == 1 for module in self._loaded)
        if loss is None and isinstance(model, IRModule) and not isinstance(sample.target, dict):
            require_no_selection(model, list(range(len(model.outputs))))
        with torch.no_grad():
            outputs = self.eval().predict(sample := sample.to(device))
        if loss is None and not any(tensor.is_floating_point() for tensor in pytree.tree_leaves(outputs)):
            raise self._missing_gradient(sample)
        loss = loss.to(device) if isinstance(loss, nn.Module) else loss
        self.objective = Objective(model, outputs, sample.target, loss)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        for norm in self._norms:
            if norm.affine and not norm.weight.requires_grad:
                norm.eval()  # frozen means its statistics too
        return self

    def forward(self, batch: Batch) -> Tensor:
        if self.training and self._norms and batch.rows <= self._few_rows:  # an epoch's remainder has poor statistics
            for norm in self._norms:
                norm.eval()
            try:
                return self._loss(batch)
            finally:
                self.train()
        return self._loss(batch)

    def _loss(self, batch: Batch) -> Tensor:
        batch = batch if self.device.type == "cpu" else batch.to(self.device)
        return self.objective.loss(self.predict(batch), batch.target)

    def predict(self, batch: Batch) -> Any:
        if not self._row_by_row or batch.rows == 1:
            return self._call(batch.args, batch.kwargs)
        inputs = batch.args, batch.kwargs
        rows = [self._call(*pytree.tree_map(lambda x, i=i: x[i : i + 1], inputs)) for i in range(batch.rows)]
        return pytree.tree_map(lambda *parts: torch.cat([torch.atleast_1d(part) for part in parts]), *rows)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for module in self._loaded:
            module.reset_state()  # each example is a sequence of its own
        if self.autocast is None:
            return self.model(*args, **kwargs)
        with torch.autocast(self.device.type, self.autocast):
            outputs = self.model(*args, **kwargs)
        return pytree.tree_map_only(Tensor, lambda x: x.float() if x.dtype == self.autocast else x, outputs)

    def require_gradient(self, sample: Batch) -> None:
        loss = self.eval()(sample)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise IRError(f"the loss must give a tensor with one number, but gave {found}. Return the batch's mean.")
        if not loss.requires_grad:
            raise self._missing_gradient(sample.to(self.device), list(self.objective.tasks))

    def _missing_gradient(self, sample: Batch, outputs: list[int] | None = None) -> IRError:
        if self._row_by_row:
            sample = sample._replace(**pytree.tree_map(lambda x: x[:1], {"args": sample.args, "kwargs": sample.kwargs}))
        return missing_gradient(self.model, sample, outputs or list(range(len(getattr(self.model, "outputs", ())))))

    @torch.no_grad()
    def tally(self, loader: Iterable[Any]) -> Tallies:
        """Sums over these batches, from which `scores` makes the loss and the metrics."""
        self.eval()
        sums: Tallies = defaultdict(lambda: torch.zeros((), dtype=torch.float64))
        for item in loader:
            batch = Batch.of(item, self.model).to(self.device)
            outputs = self.predict(batch)
            loss = torch.tensor([[float(self.objective.loss(outputs, batch.target))], [1.0]]) * batch.rows
            for name, tally in ({"loss": loss} | self.objective.tallies(outputs, batch.target)).items():
                sums[name] = sums[name] + tally.cpu().double()
        return dict(sums)

    @staticmethod
    def scores(parts: list[Tallies]) -> dict[str, float]:
        """`parts` has the tallies of each process."""
        scores = {}
        for name in parts[0]:
            numerators, denominators = torch.stack([part[name] for part in parts if part]).sum(0)
            counted = denominators > 0  # a class may be in no mask and no prediction
            scores[name] = ((numerators / denominators)[counted].sum() / counted.sum().clamp_min(1)).item()
        return scores


def fixed_batch(model: IRModule) -> int | None:
    """The batch size that the inputs are declared with, if any."""
    sizes = [spec.shape[0] for spec in model.inputs if spec.shape]
    return None if not sizes or None in sizes else min(sizes)  # type: ignore[type-var]
