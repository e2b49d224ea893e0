"""How long files take for one call in the OpenVINO runtime."""

from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

from ovtorch.data.results import as_array
from ovtorch.ir.errors import IRError
from ovtorch.ir.paths import find_bin
from ovtorch.nn.introspection import admit
from ovtorch.train.feeding.folder_calls import Call
from ovtorch.verify.runners import RuntimeRunner
from ovtorch.verify.runtime import Runtime, RuntimeFailure

_TURNS, _SECONDS_PER_TURN = 7, 0.04


def latencies(calls: Sequence[Call]) -> list[float]:
    """The median seconds of each call, with the runtime's defaults. They take turns, so other load hits all alike."""
    with ExitStack() as stack:
        runtimes, arrays = [stack.enter_context(Runtime()) for _ in calls], []
        for runtime in runtimes:
            runtime.start()
        try:
            for runtime, (xml, model, inputs) in zip(runtimes, calls, strict=True):
                values = [x.to(spec.dtype) for x, spec in zip(admit(model, inputs), model.inputs, strict=True)]
                RuntimeRunner(runtime, xml, find_bin(xml), model.inputs, "", "CPU", {}).run([values])  # compiles it
                arrays.append([as_array(value) for value in values])
            pairs = list(zip(runtimes, arrays, strict=True))
            turns = [
                [median(runtime.call("durations", values, _SECONDS_PER_TURN)) for runtime, values in pairs]
                for _ in range(_TURNS)
            ]
        except RuntimeFailure as error:
            raise IRError(f"{error} `ovtorch check` may show why.") from None
    return [median(seconds) for seconds in zip(*turns, strict=True)]
