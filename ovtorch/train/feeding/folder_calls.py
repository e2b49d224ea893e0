"""The IRs of a language model one by one, as the OpenVINO runtime takes them."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import find_bin
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.loading import from_pretrained
from ovtorch.saving import save
from ovtorch.tasks.base import mapped
from ovtorch.tasks.language.base import Inputs, LanguageTask, xml_of
from ovtorch.tasks.language.folders import pretrained_in
from ovtorch.train.feeding.batches import Batch, as_loader
from ovtorch.train.feeding.examples import Examples
from ovtorch.train.feeding.inference import RUNTIME_SETTINGS, run_in
from ovtorch.train.feeding.network import Forward, Network
from ovtorch.verify.runners import RuntimeRunner
from ovtorch.verify.runtime import Runtime

_Run = Callable[[list[Tensor]], Any]


class Call(NamedTuple):
    xml: Path
    model: IRModule  # as loaded from there
    inputs: list[Any]


def first_calls(model: Any, examples: Examples) -> list[Call]:
    """A call of each IR of a model that has just been loaded, on the shortest of the first examples."""
    task: Any = examples.tasks[0]
    lengths = [task.length(examples[index]) for index in range(min(len(examples), 32))]
    shortest = examples.subset([lengths.index(min(lengths))])
    batch, calls = Batch.of(next(iter(as_loader(shortest, 1, shuffle=False))), model).to(model.device), []

    def run(network: IRModule, inputs: list[Tensor]) -> Any:
        calls.append(Call(xml_of(network), network, inputs))
        with dry_run(network):
            return network(*inputs)

    with dry_run(model):
        inputs, _ = task.completed(model, batch.kwargs, batch.target)
    _logits(model.networks, {role: partial(run, network) for role, network in model.networks.items()}, inputs)
    return calls


class _RuntimeNetwork(Network):
    """The runtime gets one example at a time, since the logits of a batch of texts may take gigabytes."""

    def __init__(self, model: nn.Module, task: LanguageTask, runs: Mapping[str, _Run]) -> None:
        super().__init__(model, tasks=[task])
        self._task, self._runs = task, runs

    def forward(self, batch: Batch) -> Forward:
        model: Any = self.model
        inputs, target = self._task.completed(model, batch.kwargs, batch.target)
        rows = []
        for row in range(batch.rows):
            logits = _logits(model.networks, self._runs, mapped(itemgetter(slice(row, row + 1)), inputs))
            rows.append(self._task.from_output(logits, target[row : row + 1]))
        joined = pytree.tree_map(lambda *parts: torch.cat(parts), *rows)
        return Forward(joined, [joined])


@contextmanager
def folder_in_runtime(model: nn.Module, source: nn.Module | PathLike, task: LanguageTask) -> Iterator[Network]:
    """`source` is the folder that `model` was loaded from, or a module to be saved."""
    if task.generates_to_score:
        raise IRError(
            f"the metrics of {task.name} need generated text, which the runtime alone doesn't make. Score it in "
            "PyTorch; `ovtorch check` compares each IR with the runtime."
        )
    with ExitStack() as stack:
        if isinstance(source, nn.Module):
            save(source, folder := Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ovtorch-")), "model"))
            model = from_pretrained(folder)
        runs: dict[str, _Run] = {}
        for role, network in (model := pretrained_in(model)).networks.items():
            xml, runtime = xml_of(network), stack.enter_context(Runtime())
            runner = RuntimeRunner(runtime, xml, find_bin(xml), network.inputs, "", "CPU", RUNTIME_SETTINGS)
            runs |= {} if role == "decoder_with_past" else {role: partial(run_in, runner)}
        yield _RuntimeNetwork(model, task, runs)


def _logits(networks: Mapping[str, IRModule], runs: Mapping[str, _Run], inputs: Inputs) -> Tensor:
    """Each IR that has a run is called once, from an empty cache, on inputs that are padded on the right."""

    def call(role: str, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        outputs = runs[role](_filled(networks[role], given))
        outputs = outputs if isinstance(outputs, list) else as_list(outputs)
        return {spec.name: output for spec, output in zip(networks[role].outputs, outputs, strict=True)}

    if "model" in runs:
        return call("model", inputs)["logits"]
    encoded, ids = next(iter(call("encoder", inputs).values())), inputs["decoder_input_ids"]
    mask = inputs["attention_mask"] if "input_ids" in inputs else ids.new_ones(encoded.shape[:2])
    context = {"encoder_hidden_states": encoded, "encoder_attention_mask": mask}
    outputs = call("decoder", context | {"input_ids": ids})
    if "decoder_with_past" in runs:
        past = {name.replace("present", "past_key_values"): tensor for name, tensor in outputs.items()}
        call("decoder_with_past", context | past | {"input_ids": ids[:, -1:], "cache_position": ids.new([ids.size(1)])})
    return outputs["logits"]


def _filled(network: IRModule, given: Mapping[str, Tensor]) -> list[Tensor]:
    """The IR's inputs in order, with those that follow from its tokens."""
    if (ids := given.get("input_ids")) is not None:
        places = torch.arange(ids.size(1), device=ids.device)
        implied = {"attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
        implied |= {"position_ids": places[None], "cache_position": places, "beam_idx": ids.new_zeros(1)}
        for spec in network.inputs:
            if spec.name.startswith("past_key_values"):
                implied[spec.name] = ids.new_zeros([1, *(size or 0 for size in (spec.shape or ())[1:])])
        given = implied | dict(given)
    return [given[spec.name].to(spec.dtype) for spec in network.inputs]
