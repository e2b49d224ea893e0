"""Times inference against the OpenVINO runtime: `python -m benchmarks.speed`.

The contenders take turns, after a check that their outputs agree. OVTORCH_TEST_DATA adds every published IR in it.
"""

import argparse
import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import openvino as ov
import torch
import torch._inductor.config

import ovtorch
from benchmarks.speed_cases import Case, Inputs, cases
from benchmarks.timing import print_table, race, timed
from ovtorch.nn.introspection import blueprint_of
from tests import oracle

Row = dict[str, Any]

COLUMNS = {
    "optimized": "`optimize`",
    "eager": "the module from `load`",
    "defaults": "the runtime with its defaults, which are bf16 where the CPU has it",
    "bf16": "`optimize` of the model in bf16",
    "portable": "`optimize` without a C++ compiler: oneDNN with its fusions",
    "inductor": "torch.compile of the module, with freezing",
    "torchao": "the floats quantized anew by torchao, which must be installed, under Inductor",
    "original": "the PyTorch model that was converted",
}
USUAL = ("optimized", "eager", "defaults", "bf16")
INEXACT = ("defaults", "bf16", "torchao")


class Runtime:
    def __init__(self, path: Path, config: dict[str, str]) -> None:
        threads = {"INFERENCE_NUM_THREADS": torch.get_num_threads()}
        self.request = ov.Core().compile_model(path, "CPU", config | threads).create_infer_request()
        self.reset_state = self.request.reset_state

    def __call__(self, *inputs: torch.Tensor) -> tuple[Any, ...]:
        return self.request.infer([x.numpy() for x in inputs], share_inputs=True, share_outputs=True).to_tuple()


def run_calls(model: Any, calls: list[Inputs]) -> tuple[Any, float]:
    """The last call's first output, and the mean seconds of a call after the prompt."""
    if len(calls) > 1:
        model.reset_state()
    results = [timed(partial(model, *inputs)) for inputs in calls]
    seconds = [seconds for _, seconds in results[len(calls) > 1 :]]
    return oracle.as_list(results[-1][0])[0], sum(seconds) / len(seconds)


def by_torchao(model: Any, example: Inputs) -> Any:
    """It can't take a file's own ranges."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config())
    observed = prepare_pt2e(torch.export.export(model, example).module(), quantizer)
    observed(*example)
    torch.compiler.reset()
    return torch.compile(convert_pt2e(observed))


def contender(name: str, case: Case, example: Inputs) -> Any:
    path = case.path()
    if name == "defaults":
        return Runtime(path, {})
    if name == "original":
        return case.original and case.original()
    if name == "torchao":
        return by_torchao(ovtorch.load(path, quantized="float"), example) if case.group == "int8" else None
    model = ovtorch.load(path, dtype=torch.bfloat16 if name == "bf16" else None)
    if name == "inductor":
        torch.compiler.reset()
        return torch.compile(model)
    with patch.dict(os.environ, {"CXX": "false"} if name == "portable" else {}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ovtorch could not build")
        return model if name == "eager" else ovtorch.optimize(model, example)


def require_agreement(case: Case, models: dict[str, Any], calls: list[Inputs]) -> None:
    """Quantizers amplify rounding, so there the measure is how far the runtime is from its own exact mode."""
    view = blueprint_of(ovtorch.load(case.path())).view
    if any(view.op_class(node).selects_boxes or node.type == "TopK" for node in view.order) and case.group == "int8":
        return  # a changed level reorders the boxes
    expected = run_calls(Runtime(case.path(), oracle.EXACT), calls)[0].copy()
    exact = {name: model for name, model in models.items() if name not in INEXACT}
    errors = {name: float(oracle.relative_l2(run_calls(model, calls)[0], expected)) for name, model in exact.items()}
    if max(errors.values()) > max(1e-3, 2 * errors["runtime"]):
        raise SystemExit(f"The outputs of {case.name} disagree: {errors}")


@torch.no_grad()
def measure(case: Case, columns: Sequence[str], rounds: int) -> Row:
    calls = case.inputs()
    if len(calls) > 1:  # the eager decoder takes too long
        columns = [name for name in columns if name not in ("eager", "inductor")]
    built = {name: timed(partial(contender, name, case, calls[0])) for name in columns}
    models = {"runtime": Runtime(case.path(), {"INFERENCE_PRECISION_HINT": "f32"})}
    models |= {name: model for name, (model, _) in built.items() if model is not None}
    first = {name: timed(partial(run_calls, model, calls))[1] for name, model in models.items()}
    for model in models.values():
        getattr(model, "reset_state", int)()
    require_agreement(case, models, calls)
    ms, ratios = race(
        {name: lambda m=model: run_calls(m, calls)[1] for name, model in models.items()}, "runtime", rounds
    )
    setup = {name: seconds + first[name] for name, (_, seconds) in built.items() if name in first}
    return {"name": case.name, "group": case.group, "ms": ms, "ratios": ratios, "setup": setup}


def report(rows: list[Row], columns: Sequence[str]) -> None:
    slow = [name for name in ("optimized", "inductor", "torchao") if name in columns]
    print_table(
        ["model", "runtime, ms", *columns, *(f"{name}: load and first call, s" for name in slow)],
        [
            [
                row["name"],
                row["ms"],
                *(row["ratios"].get(n, "") for n in columns),
                *(row["setup"].get(n, "") for n in slow),
            ]
            for row in rows
        ],
    )
    means = []
    for group in dict.fromkeys(row["group"] for row in rows):
        ratios = [row["ratios"] for row in rows if row["group"] == group]
        cells = (geometric_mean(r[name] for r in ratios) if all(name in r for r in ratios) else "" for name in columns)
        means.append([f"{group} ({len(ratios)})", *cells])
    print_table(["geometric mean", *columns], means)


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row["group"] != "trivial"]
    figure = Figure(figsize=(8, 1 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, marker in (("optimized", "o"), ("eager", "x")):
        axes.scatter([row["ratios"].get(name, torch.nan) for row in rows], range(len(rows)), marker=marker, label=name)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="time of a call, relative to the OpenVINO runtime in f32")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", default=[""], metavar="TEXT", help="only those whose name has such a text"
    )
    parser.add_argument(
        "--columns", nargs="+", default=USUAL, choices=COLUMNS, help="; ".join(map(": ".join, COLUMNS.items()))
    )
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--chart", type=Path, help="draw the times into this image")
    parser.add_argument("--json", type=Path, help="write all measurements to this file")
    options = parser.parse_args()
    chosen = [case for case in cases() if any(text in case.name for text in options.models)]
    if not chosen or options.rounds < 1:
        parser.error(f"choose at least one round, and models among: {', '.join(case.name for case in cases())}")
    print(f"torch {torch.__version__}, OpenVINO {ov.get_version()}, {torch.get_num_threads()} threads\n")
    torch._inductor.config.freezing = True  # as an option of torch.compile, it would come too late for the tracer
    rows: list[Row] = []
    with suppress(KeyboardInterrupt):  # report what there is
        for case in chosen:
            rows.append(measure(case, options.columns, options.rounds))
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))
    report(rows, options.columns)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
