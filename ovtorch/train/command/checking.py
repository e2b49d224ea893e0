"""Whether what was saved computes what was trained, in the OpenVINO runtime too."""

import math
from typing import Any

from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.tasks.language.base import xml_of
from ovtorch.train.command.int8 import calls_of
from ovtorch.train.evaluation.evaluate import evaluation_of
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.folder_calls import Call, first_calls
from ovtorch.verify.checking import check

_COMPARED = 4  # examples
_RELATIVE, _ABSOLUTE = 0.1, 0.05  # of their loss; saving may round the weights and a new head


def matches_runtime(trained: Any, saved: Any, examples: Examples, notices: list[str]) -> bool | None:
    """`saved` has just been loaded. None if the check could not be made."""
    try:
        if isinstance(saved, IRModule):
            calls = [Call(xml_of(saved), saved, next(calls_of(saved, examples)))]
        elif _is_as_trained(trained, saved, examples, notices):
            calls = first_calls(saved.cpu(), examples)
        else:
            return False
        for xml, model, inputs in calls:
            report = check(xml, inputs) if model is saved else check(model, inputs, against=xml)
            if report.error:
                raise IRError(report.error)
            if not report.ok:
                notices += [f"It is {xml.name} that differs in the runtime."] if calls[1:] else []
                return False
    except (IRError, OSError) as error:
        notices.append(f"The file could not be checked in the OpenVINO runtime: {error}")
        return None
    return True


def _is_as_trained(trained: Any, saved: Any, examples: Examples, notices: list[str]) -> bool:
    few = examples.subset(range(min(len(examples), _COMPARED)))
    ours, theirs = (evaluation_of(model.to(saved.device), few).summary()["loss"] for model in (trained, saved))
    if not (is_close := math.isclose(ours, theirs, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)):
        notices.append(
            f"Saving has changed the model: its loss on a few examples went from {ours:.3g} to {theirs:.3g}. Tune it "
            "again with --precision f32."
        )
    return is_close
