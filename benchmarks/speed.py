"""Times ovtorch against the OpenVINO runtime and the original models: `python -m benchmarks.speed`.

The contenders take turns, after a check that their outputs agree. OVTORCH_TEST_DATA adds the published IRs.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import openvino as ov
import torch
import torch._inductor.config
from torch import nn

import ovtorch
from benchmarks.speed_cases import MAIN, TOKENS, Case, Inputs, cases
from tests import oracle, pretrained

Row = dict[str, Any]
Timed = Callable[[], float]

OURS, ORIGINALS = ("optimized", "eager"), ("original", "compiled")
PAUSE = 0.03  # seconds for the last contender's threads to stop spinning
TURN = 0.15  # seconds for which a contender is timed in each round


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(contenders: dict[str, Timed], rounds: int) -> dict[str, float]:
    """Milliseconds: the median over rounds of the median within a turn."""
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(PAUSE)
            end, times = time.perf_counter() + TURN, [contender()]
            while time.perf_counter() < end:
                times.append(contender())
            turns[name].append(median(times))
    return {name: 1e3 * median(times) for name, times in turns.items()}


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


def infer(case: Case, rounds: int, compiles: bool) -> Row:
    path, calls = case.path(), case.inputs()
    eager, load_seconds = timed(lambda: ovtorch.load(path))
    optimized, optimize_seconds = timed(lambda: ovtorch.optimize(eager, calls[0]))
    runtime, compile_seconds = timed(
        lambda: Runtime(path, {} if case.is_quantized else {"INFERENCE_PRECISION_HINT": "f32"})
    )
    models = {"runtime": runtime, "optimized": optimized, "eager": eager}
    if case.original:
        models["original"] = case.original()
    if compiles and case.name in MAIN:
        models["compiled"] = torch.compile(models["original"])
    with torch.no_grad():
        expected = run_calls(Runtime(path, oracle.EXACT), calls)[0].copy()
        errors = {
            name: float(oracle.relative_l2(run_calls(model, calls)[0], expected)) for name, model in models.items()
        }
        # Quantizers amplify rounding, so there the measure is how far the runtime's defaults are from its exact mode.
        if max(errors.values()) > max(1e-3, 2 * errors["runtime"]):
            raise SystemExit(f"The outputs of {case.name} disagree: {errors}")
        if len(calls) > 1:
            del models["eager"]  # it unpacks every weight for every token
        times = race({name: lambda m=model: run_calls(m, calls)[1] for name, model in models.items()}, rounds)
    seconds = {"load": load_seconds, "optimize": optimize_seconds, "runtime": compile_seconds}
    return {"name": case.name, "group": case.group, "ms": times, "seconds": seconds, "errors": errors}


def train(case: Case, rounds: int) -> Row:
    """Forward, backward and SGD. The original is in eval mode, so that both compute the same function."""
    inputs = pretrained.inputs(case.name, MAIN[case.name], TOKENS)
    models = {"eager": ovtorch.load(case.path()).train(), "original": pretrained.original(case.name)}

    def step(model: nn.Module) -> None:
        oracle.as_list(model(*inputs))[0].square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=1e-9).step()
        model.zero_grad()

    memory = {name: peak_megabytes(model, partial(step, model)) for name, model in models.items()}
    times = race({name: lambda m=model: timed(partial(step, m))[1] for name, model in models.items()}, rounds)
    return {"name": case.name, "ms": times, "megabytes": memory}


def peak_megabytes(model: nn.Module, step: Callable[[], None]) -> float:
    """The model's tensors, and the most that torch's allocator holds beside them."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    return (peak + sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))) / 1e6


def ratio(row: Row, name: str, base: str, measure: str = "ms") -> float:
    return row[measure][name] / row[measure][base]


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)), "", sep="\n")


def report(inference: list[Row], training: list[Row]) -> None:
    names = (*OURS, *ORIGINALS)
    print_table(
        ["model", "runtime, ms", *names, "load, s", "optimize, s", "runtime's compile, s"],
        [
            [
                row["name"],
                row["ms"]["runtime"],
                *(ratio(row, n, "runtime") if n in row["ms"] else "" for n in names),
                *row["seconds"].values(),
            ]
            for row in inference
        ],
    )
    print_table(
        ["training step", "original, ms", "ovtorch", "original, MB", "ovtorch"],
        [
            [
                row["name"],
                *(
                    cell
                    for m in ("ms", "megabytes")
                    for cell in (row[m]["original"], ratio(row, "eager", "original", m))
                ),
            ]
            for row in training
        ],
    )
    main, small, packed = (
        [row for row in inference if row["group"] == group] for group in ("main", "small", "quantized")
    )
    targets = [
        ("optimized / runtime", [ratio(row, "optimized", "runtime") for row in main], 1.1),
        ("eager / original", [ratio(row, "eager", "original") for row in main], 0.8),
        ("training step / original", [ratio(row, "eager", "original") for row in training], 0.8),
        ("training memory / original", [ratio(row, "eager", "original", "megabytes") for row in training], 1.0),
        ("small CNNs, optimized / runtime", [ratio(row, "optimized", "runtime") for row in small], 1.5),
        *((f"{row['name']}, optimized / runtime", [ratio(row, "optimized", "runtime")], 2.0) for row in packed),
    ]
    print_table(["geometric mean", "measured", "goal"], [[n, geometric_mean(r), goal] for n, r, goal in targets if r])


def draw(inference: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.5 * len(inference)), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate((*OURS, *ORIGINALS)):
        bars = {
            at + 0.2 * index - 0.3: ratio(row, name, "runtime") for at, row in enumerate(inference) if name in row["ms"]
        }
        if bars:
            label = f"ovtorch, {name}" if name in OURS else name
            axes.bar_label(axes.barh(list(bars), list(bars.values()), 0.2, label=label), fmt=" %.2f", fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(inference)), [row["name"] for row in inference], fontsize=8)
    axes.set_xlabel("time of a call, relative to the OpenVINO runtime")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", default=[""], metavar="TEXT", help="only those whose name has such a text"
    )
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile of the three main originals")
    parser.add_argument("--chart", type=Path, help="draw the inference times into this image")
    parser.add_argument("--json", type=Path, help="write all measurements to this file")
    options = parser.parse_args()
    chosen = [case for case in cases() if any(text in case.name for text in options.models)]
    if not chosen or options.rounds < 1:
        parser.error(f"choose at least one round, and models among: {', '.join(case.name for case in cases())}")
    print(f"torch {torch.__version__}, OpenVINO {ov.get_version()}, {torch.get_num_threads()} threads\n")
    torch._inductor.config.freezing = True  # as an option of torch.compile, it would come too late for the tracer
    inference, training = [], []
    with suppress(KeyboardInterrupt):  # report what there is
        for case in chosen:
            inference.append(infer(case, options.rounds, options.compile))
            training += [train(case, options.rounds)] if case.name in MAIN else []
            if options.json:
                options.json.write_text(json.dumps({"inference": inference, "training": training}, indent=1))
    report(inference, training)
    if options.chart:
        draw(inference, options.chart)


if __name__ == "__main__":
    main()
