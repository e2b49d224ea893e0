"""The loss and the metric that suit an output and its targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovtorch.ir.errors import IRError, located, suggest
from ovtorch.nn.module import IRModule
from ovtorch.train.logits import Activation, final_activation

Loss = Callable[[Any, Any], Tensor]
IGNORED = -100  # as a class, it marks a pixel or token without a target


@dataclass(frozen=True)
class Task:
    """How one output is trained and scored."""

    class_axis: int = 1
    activation: Activation | None = None  # the model's own, which is skipped
    loss_name = ""
    metric = "accuracy"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        """Numerators and denominators as two rows, to be summed over batches. The metric is the mean quotient."""
        raise NotImplementedError


class Classes(Task):
    """One class for each example or token, as an index."""

    loss_name = "cross-entropy"

    def aligned(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """A row of scores for each class index that counts."""
        scores = output.movedim(self.class_axis, -1).flatten(0, -2)
        classes = target.reshape(-1).long()
        if len(classes) != len(scores):
            raise _misfit(output, target)
        wrong = (classes >= scores.shape[1]) | ((classes < 0) & (classes != IGNORED))
        if wrong.any():
            raise IRError(
                f"the targets hold the class {int(classes[wrong][0])}, but the model scores the classes 0 to "
                f"{scores.shape[1] - 1}. Number the classes from 0, or give it more with ovtorch.replace_head."
            )
        return scores, classes

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        scores, classes = self.aligned(output, target)
        return F.cross_entropy(scores, classes, reduction="sum") / (classes != IGNORED).sum().clamp_min(1)

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        scores, classes = self.aligned(output, target)
        return torch.stack([(scores.argmax(1) == classes).sum(), (classes != IGNORED).sum()])[:, None]


class Segments(Classes):
    """One class for each pixel."""

    metric = "mean_iou"

    def aligned(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if self.class_axis == 1 and output.shape[2:] != target.shape[-2:]:
            output = F.interpolate(output, target.shape[-2:], mode="bilinear")
        return super().aligned(output, target)

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        scores, classes = self.aligned(output, target)
        predicted, actual = scores.argmax(1)[classes != IGNORED], classes[classes != IGNORED]
        both, *each = (c.bincount(minlength=scores.shape[1]) for c in (actual[predicted == actual], predicted, actual))
        return torch.stack([both, sum(each) - both])


class Distribution(Task):
    """Class probabilities, such as one-hot rows or a teacher's outputs."""

    loss_name = "cross-entropy"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return -(_like(output, target) * output.log_softmax(self.class_axis)).sum(self.class_axis).mean()

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        return _mean_tally(output.argmax(self.class_axis) == _like(output, target).argmax(self.class_axis))


class Flags(Task):
    """A yes or no for each element."""

    loss_name = "binary cross-entropy"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(output, _like(output, target))

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        return _mean_tally((output > 0) == (_like(output, target) > 0.5))


class Fractions(Flags):
    """Numbers from 0 to 1 behind a Sigmoid, such as landmarks."""

    metric = "mean_absolute_error"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        target = _like(output, target)
        if (outside := (target < 0) | (target > 1)).any():
            raise IRError(
                f"the targets hold {float(target[outside][0]):g}, but the model ends in a Sigmoid, which gives 0 to 1. "
                "Scale them: divide coordinates by the image's width and height."
            )
        entropy = -(target.xlogy(target) + (1 - target).xlogy(1 - target)).mean()
        return super().loss(output, target) - entropy  # so that a perfect fit scores 0

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        return _mean_tally((output.sigmoid() - _like(output, target)).abs())


class Numbers(Task):
    loss_name = "mean squared error"
    metric = "mean_absolute_error"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(output, _like(output, target))

    def tally(self, output: Tensor, target: Tensor) -> Tensor:
        return _mean_tally((output - _like(output, target)).abs())


def _mean_tally(values: Tensor) -> Tensor:
    return torch.stack([values.sum(dtype=torch.float32), torch.tensor(values.numel(), device=values.device)])[:, None]


def _same_shape(output: Tensor, target: Tensor) -> bool:
    """Apart from axes of size 1, and from rows that list a whole image."""
    return output.numel() == target.numel() and (output.squeeze().shape == target.squeeze().shape or target.ndim <= 2)


def _like(output: Tensor, target: Tensor) -> Tensor:
    if not _same_shape(output, target):
        raise _misfit(output, target)
    return target.reshape(output.shape).to(output.dtype)


def _misfit(output: Tensor, target: Tensor) -> IRError:
    return IRError(
        f"targets of shape {list(target.shape)} don't fit an output of shape {list(output.shape)}. Give a class index "
        "for each example, token or pixel, or numbers in the output's shape. For other targets, change the output "
        "with ovtorch.replace_head or pass a loss."
    )


def _class_axis(output: Tensor, target: Tensor) -> int | None:
    """The axis that `output` has and a tensor of class indices lacks."""
    sizes = [size for size in target.shape if size != 1]
    for axis in (-1, 1) if output.ndim == 3 else (1, -1) if output.ndim > 1 else ():
        *others, classes = output.movedim(axis, -1).shape
        if classes > 1 and [size for size in others if size != 1] == sizes:
            return axis
    return 1 if output.ndim == 4 and target.ndim == 3 and min(output.shape[1:]) > 1 else None


def choose_task(output: Tensor, target: Tensor, activation: Activation | None) -> Task:
    """From a sample of the targets."""
    ending = activation and activation.name
    binary = bool(((target == 0) | (target == 1)).all())
    if not _same_shape(output, target):
        whole = not target.is_floating_point() or bool((target == target.round()).all())
        if not whole or (axis := _class_axis(output, target)) is None:
            raise _misfit(output, target)
        is_image = output.ndim == 4 and output[0].numel() > output.shape[axis]
        return (Segments if is_image else Classes)(axis, activation)
    axis = -1 if output.ndim == 3 else min(1, output.ndim - 1)
    one_hot = binary and output.ndim > 1 and output.shape[axis] > 1
    one_hot = one_hot and bool((_like(output, target).sum(axis) == 1).all())
    if ending == "Softmax" or (one_hot and not ending):
        return Distribution(axis, activation)
    if binary:
        return Flags(axis, activation)
    return Fractions(axis, activation) if ending else Numbers()


class Objective:
    """The loss and the metrics of a whole model."""

    def __init__(self, model: nn.Module, outputs: Any, target: Any, loss: Loss | None) -> None:
        """`outputs` and `target` are those of a sample batch."""
        self.custom = loss
        specs = model.outputs if isinstance(model, IRModule) else ()
        self.names = [spec.name for spec in specs] or [str(index) for index in range(len(_listed(outputs)))]
        self._indices = {name: index for index, spec in enumerate(specs) for name in (*spec.names, spec.name)}
        self.tasks: dict[int, Task] = {}
        self._keys: dict[int, Any] = {}
        if loss is None or _takes_logits(loss):
            self._choose(model, _listed(outputs), target)

    def _choose(self, model: nn.Module, outputs: Sequence[Tensor], target: Any) -> None:
        if isinstance(target, Mapping):
            if unknown := [key for key in target if key not in self._indices]:
                raise IRError(f"there is no output {unknown[0]!r}. {suggest(str(unknown[0]), self._indices)}")
            self._keys = {self._indices[key]: key for key in target}
        elif isinstance(target, tuple | list) and len(target) == len(outputs):
            self._keys = {index: index for index in range(len(outputs))}
        elif len(outputs) == 1:
            self._keys = {0: None}
        else:
            raise IRError(
                f"the model has the outputs {self.names}. Give the targets as a mapping by output name or one for "
                "each output, keep one output with ovtorch.load(path, outputs=[...]), or pass a loss."
            )
        for index, values in self._targets(target).items():
            if not isinstance(values, Tensor):
                raise IRError(f"a target is a {type(values).__name__} and no tensor. Turn class names into indices.")
            with located(f"the output {self.names[index]!r}"):
                self.tasks[index] = choose_task(outputs[index].detach(), values, final_activation(model, index))

    def _targets(self, target: Any) -> dict[int, Tensor]:
        return {index: target if key is None else target[key] for index, key in self._keys.items()}

    @property
    def activations(self) -> list[Activation]:
        return [task.activation for task in self.tasks.values() if task.activation]

    def loss(self, outputs: Any, target: Any) -> Tensor:
        if self.custom:
            return self.custom(outputs, target)
        listed = _listed(outputs)
        first, *others = (self.tasks[i].loss(listed[i], values) for i, values in self._targets(target).items())
        return sum(others, first)

    def tallies(self, outputs: Any, target: Any) -> dict[str, Tensor]:
        """By the metric's name, which includes the output's if several are trained."""
        listed, several = _listed(outputs), len(self.tasks) > 1
        return {
            self.tasks[i].metric + f"/{self.names[i]}" * several: self.tasks[i].tally(listed[i], values)
            for i, values in self._targets(target).items()
        }

    def describe(self) -> str:
        def place(task: Task) -> str:
            return f" on the logits before the final {task.activation.name}" if task.activation else ""

        if self.custom:
            name = getattr(self.custom, "__name__", type(self.custom).__name__)
            return name + "".join(map(place, self.tasks.values()))
        return " + ".join(
            task.loss_name + f" of {self.names[index]!r}" * (len(self.names) > 1) + place(task)
            for index, task in self.tasks.items()
        )


def _takes_logits(loss: Loss) -> bool:
    functions = (F.cross_entropy, F.binary_cross_entropy_with_logits)
    return isinstance(loss, nn.CrossEntropyLoss | nn.BCEWithLogitsLoss) or loss in functions


def _listed(outputs: Any) -> Sequence[Tensor]:
    if isinstance(outputs, Mapping):
        return list(outputs.values())
    return outputs if isinstance(outputs, tuple | list) else [outputs]
