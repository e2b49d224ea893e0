"""`check`: does a model compute what its reference computes?"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from ovtorch.build.arguments import in_file_order
from ovtorch.build.loading import load
from ovtorch.build.snapshot import unwrap
from ovtorch.deploy.saving import save
from ovtorch.feed.examples import example_inputs as make_inputs
from ovtorch.ir.files import find_xml
from ovtorch.verify.metrics import Difference, Tolerance, as_tensor, compare
from ovtorch.verify.runtime import Runtime
from ovtorch.verify.sides import ModuleSide, RuntimeSide, Side


@dataclass(frozen=True)
class Report:
    outputs: list[Difference]

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)

    def __bool__(self) -> bool:
        return self.ok


def check(
    model_or_path: Any,
    example_inputs: Any = None,
    *,
    against: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Report:
    """Compare a model's outputs with those of the OpenVINO runtime, or of another module."""
    model = unwrap(model_or_path) if isinstance(model_or_path, nn.Module) else load(model_or_path)
    given = make_inputs(model, seed) if example_inputs is None else example_inputs
    values = in_file_order(model.inputs, given if isinstance(given, tuple | list) else [given], {})
    steps = [[as_tensor(value) for value in values]]
    with tempfile.TemporaryDirectory() as folder, Runtime() as runtime:
        if against is None and isinstance(against := model_or_path, nn.Module):
            save(model, against := Path(folder, "model.xml"), precision="f32")
        if isinstance(against, nn.Module):
            reference: Side = ModuleSide(against, model.inputs, "the reference")
        else:
            xml = find_xml(against).resolve()
            reference = RuntimeSide(runtime, xml, xml.with_suffix(".bin"), model.inputs, "the reference")
        pairs = zip(ModuleSide(model, model.inputs, "the model").run(steps)[0], reference.run(steps)[0], strict=True)
        return Report([compare(ours.value, theirs.value, Tolerance(rtol, atol)) for ours, theirs in pairs])
