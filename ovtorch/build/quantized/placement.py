"""What quantization inserted takes no part in naming, so a quantized model has the module paths of the float one."""

from collections.abc import Iterator
from contextlib import contextmanager

from ovtorch.build.quantized.quantizers import ActivationQuantizer
from ovtorch.build.steps import Arg, Step, Var, exchange


@contextmanager
def without_quantizers(steps: list[Step], results: list[Arg]) -> Iterator[tuple[list[Step], list[Arg]]]:
    """The steps and results of the float model, to be given scopes. Each quantizer then joins its input's maker."""
    sources: dict[Var, Var] = {}
    inserted = [step for step in steps if _is_inserted(step)]
    for step in inserted:
        sources[step.outputs[0]] = sources.get(step.reads[0], step.reads[0])

    def bypass(args: list[Arg]) -> list[Arg]:
        return exchange(args, lambda arg: sources.get(arg, arg))

    others = {step: step.args for step in steps if not _is_inserted(step)}
    for step in others:
        step.args = bypass(step.args)
    yield list(others), bypass(results)
    for step, args in others.items():
        step.args = args
    scopes = {output: step.scope for step in others for output in step.outputs}
    for step in inserted:
        step.scope = scopes.get(sources[step.outputs[0]], ())


def _is_inserted(step: Step) -> bool:
    smooths = len(step.nodes) == 1 and step.nodes[0].name.endswith("/nncf_smooth_quant")
    return len(step.reads) == 1 and (smooths or isinstance(step.module, ActivationQuantizer))
