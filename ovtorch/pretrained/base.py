"""What all kinds of model share: IRs behind the module tree and the methods of a `PreTrainedModel`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import Any, ClassVar, Self

import torch
import transformers
from safetensors.torch import save as to_safetensors
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedConfig, PreTrainedModel

from ovtorch.exporting.folder import Files
from ovtorch.exporting.ir import Precision
from ovtorch.graph.model_info import as_label, labels_in
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import as_path
from ovtorch.layers.adapters import AdapterHost
from ovtorch.nn.audit import member_at
from ovtorch.nn.casting import keeping_ties
from ovtorch.nn.introspection import anchor_of, set_checkpoint
from ovtorch.nn.module import IRModule
from ovtorch.pretrained.folder import CONFIG, GENERATION_CONFIG, WEIGHTS, Folder, read_json
from ovtorch.pretrained.layout import TABLES, Layout, TransformerLayer, name_of, show_members
from ovtorch.pretrained.twins import tie_equal_weights
from ovtorch.saving import save_folder

_COUNT_FROM_TWO = ("roberta", "xlm-roberta", "camembert", "mpnet")  # their first position follows the padding's
_ELSEWHERE = "Use `ovtorch export --format transformers`, and do that with the checkpoint."


class IRPreTrainedModel(PreTrainedModel, AdapterHost):
    """A transformers model that IRs compute. `ovtorch.from_pretrained` makes one.

    Its members are the IRs' own, without a module in between, so their paths are those of the original checkpoint.

    Attributes:
        networks: each `IRModule` by its role: "model", or "encoder", "decoder" and perhaps "decoder_with_past".
        folder: where they came from.
        kind: what it is for, by Optimum's name for the task.
    """

    config: PreTrainedConfig
    main_input_name: str
    can_generate: Callable[[], bool]
    post_init: Callable[[], None]
    kind: ClassVar[str]
    architectures: ClassVar[Mapping[str, Any]]  # transformers' class for this kind, by model type
    input_names: ClassVar[tuple[str, ...]]  # those that the forward can feed
    main_role: ClassVar[str] = "model"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    _no_split_modules = (TransformerLayer.__name__,)
    _supports_sdpa = True

    def __init__(self, config: PreTrainedConfig, networks: Mapping[str, IRModule], folder: Folder) -> None:
        super().__init__(config)
        self.post_init()  # while there are no weights for it to initialise
        self.networks, self.folder, self.gradient_checkpointing = dict(networks), folder, False
        self.base_model_prefix = self._base_model_prefix()
        self._layouts = {role: Layout.of(network, self.base_model_prefix) for role, network in networks.items()}
        for layer in self._layers():
            layer.__class__ = TransformerLayer
        if self.can_generate():
            self.generation_config = folder.read_generation_config()
        self._prepare()
        self._show_members()
        self._tie_embeddings()

    @classmethod
    @cache
    def named(cls, architecture: str) -> type[Self]:
        """A subclass with the original's name, by which Trainer and the pipelines tell what a model is."""
        return type(architecture, (cls,), {"__module__": cls.__module__, "_unnamed": cls})

    def _base_model_prefix(self) -> str:
        is_known = self.config.model_type in self.architectures
        return getattr(transformers, type(self).__name__).base_model_prefix if is_known else ""

    def _prepare(self) -> None:
        """Check that the forward can feed the IRs, and set up what it needs."""
        require_inputs(self.networks[self.main_role], self.input_names)

    # The module tree.

    def _top(self) -> nn.Module:
        return self.networks[self.main_role].get_submodule(self._layouts[self.main_role].top)

    def _show_members(self) -> None:
        show_members(self, self._top())

    def _member(self, role: str, path: str | None) -> Any:
        return None if path is None else self.networks[role].get_submodule(path)

    def _layers(self) -> list[Any]:
        return [member_at(self.networks[role], path) for role, each in self._layouts.items() for path in each.layers]

    def get_input_embeddings(self) -> nn.Module:
        if (layer := self._member(self.main_role, self._layouts[self.main_role].embeddings)) is None:
            raise NotImplementedError("this model embeds no tokens")
        return layer

    def get_output_embeddings(self) -> nn.Module | None:
        return None

    def _tie_embeddings(self) -> None:
        """Exporting copies a tied table into each IR that reads it."""
        layers = [self._member(role, layout.embeddings) for role, layout in self._layouts.items()]
        layers.append(self.get_output_embeddings() if getattr(self.config, "tie_word_embeddings", True) else None)
        tie_equal_weights([layer for layer in layers if layer is not None])
        first: dict[nn.Parameter, str] = {}
        keys = {key: first.setdefault(x, key) for key, x in self.named_parameters(remove_duplicate=False)}
        self._tied_weights_keys = {key: source for key, source in keys.items() if key != source}
        self.all_tied_weights_keys = dict(self._tied_weights_keys)

    def get_expanded_tied_weights_keys(self, all_submodels: bool = False) -> dict[str, str]:
        """The ties of the IRs hold whatever the config says. An adapter's wrapper hides its layer's from this."""
        held = dict(self.named_parameters(remove_duplicate=False))
        return {key: source for key, source in (self._tied_weights_keys or {}).items() if {key, source} <= held.keys()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        with keeping_ties(self):
            return super().load_state_dict(state_dict, strict, assign)

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any) -> nn.Module:
        table: Any = self.get_input_embeddings()
        if new_num_tokens not in (None, table.weight.size(0)):
            raise IRError(f"the IR's vocabulary of {table.weight.size(0)} tokens can't be resized. {_ELSEWHERE}")
        return table

    @property
    def device(self) -> torch.device:
        return anchor_of(self.networks[self.main_role]).device

    @property
    def dtype(self) -> torch.dtype:
        return anchor_of(self.networks[self.main_role]).dtype

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        with keeping_ties(self):
            for network in self.networks.values():
                network._apply(fn, recurse)
        return self

    def _set_gradient_checkpointing(
        self, enable: bool = True, gradient_checkpointing_func: Callable[..., Any] = checkpoint, every_n_layers: int = 1
    ) -> None:
        self.gradient_checkpointing = enable
        for index, layer in enumerate(self._layers()):
            set_checkpoint(layer, gradient_checkpointing_func if enable and index % every_n_layers == 0 else None)

    def _replicate_for_data_parallel(self) -> Self:
        raise IRError("nn.DataParallel can't copy this model. Start with `accelerate launch`, or use one GPU.")

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in self.__getstate__().items() if name not in TABLES}
        return _blank, (getattr(self, "_unnamed", type(self)), type(self).__name__), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._show_members()

    def with_network(self, network: IRModule, labels: Sequence[str] | None = None) -> Self:
        """This model around an edit of its one IR, such as one with a new head for these classes."""
        config, shape = deepcopy(self.config), network.outputs[0].shape or ()
        if self._classifies:
            names = labels or [f"LABEL_{index}" for index in range(shape[-1] or 0)]
            config.id2label, config.problem_type = dict(enumerate(map(str, names))), None
            config.label2id = {name: index for index, name in config.id2label.items()}
        elif "model" not in self.networks or shape != self.networks["model"].outputs[0].shape:
            raise IRError(f"a model for {self.kind} has no classes. Export the checkpoint for a task that has.")
        return type(self)(config, {"model": network}, self.folder).train(self.training)

    @property
    def _classifies(self) -> bool:
        return self.kind.endswith("classification")

    # Calls.

    def _require_no_internals(self, kwargs: Mapping[str, Any]) -> None:
        for name in ("output_attentions", "output_hidden_states"):
            if kwargs.get(name):
                raise IRError(f"an IR has no outputs for {name}. Hook its layers instead, or leave that out.")

    @contextmanager
    def _token_ids(self, input_ids: Any, inputs_embeds: Tensor | None, past: int = 0) -> Iterator[Tensor]:
        """The ids to feed. An IR takes no embeddings, so those take the place of what it looks up."""
        if (input_ids is None) == (inputs_embeds is None):
            raise IRError("pass either input_ids or inputs_embeds.")
        if inputs_embeds is None:
            yield self._checked(torch.as_tensor(input_ids, device=self.device), past)
            return
        ids = self._checked(torch.zeros(inputs_embeds.shape[:2], dtype=torch.long, device=self.device), past)
        thread = get_ident()

        def replace(layer: nn.Module, args: Any, rows: Tensor) -> Tensor:
            return inputs_embeds.to(rows.dtype) if get_ident() == thread else rows

        with self.get_input_embeddings().register_forward_hook(replace):
            yield ids

    def _checked(self, ids: Tensor, past: int) -> Tensor:
        """An IR looks up zeros beyond the end of a table, where transformers would raise."""
        if ids.ndim != 2 or not ids.numel():
            raise IRError(f"token ids must have the shape [batch, length], not {list(ids.shape)}.")
        if rows := self._layouts[self.main_role].positions:
            limit = min(rows, getattr(self.config, "max_position_embeddings", None) or rows)
            limit -= 2 if self.config.model_type in _COUNT_FROM_TWO else 0
            if past + ids.size(1) > limit:
                raise IRError(f"the model takes {limit} tokens at most, not {past + ids.size(1)}. Truncate the text.")
        size = self._layouts[self.main_role].vocabulary
        if size and not torch.compiler.is_compiling() and (outside := ids[(ids < 0) | (ids >= size)]).numel():
            raise IRError(f"the token {int(outside[0])} is not among the model's {size}. Use its own tokenizer.")
        return ids

    # Saving.

    def folder_parts(self) -> list[IRModule]:
        """The IRs for `ovtorch.save` to write. Their labels become those of the config."""
        metadata = self.networks[self.main_role].metadata
        labels = [as_label(name) for _, name in sorted(self.config.id2label.items())]
        if self._classifies and labels_in(metadata) not in ([], labels):
            metadata["model_info"]["labels"] = " ".join(labels)
        return list(self.networks.values())

    def folder_files(self, folder: Path) -> Files:
        """The configurations for `ovtorch.save` to write, and what becomes of files that `folder` has already."""
        files: dict[str, str | Path | None] = {}
        if (earlier := read_json(folder / CONFIG)) is None:  # a tokenizer may have been saved there first
            files |= {name: folder / name for name in self.folder.companions() if (folder / name).is_file()}
        elif str(earlier.get("transformers_weights")).endswith(".xml"):  # Trainer's weights would now be stale
            files[WEIGHTS] = None
        files[CONFIG] = self.folder.config_text(self.config)
        if self.can_generate():
            files[GENERATION_CONFIG] = self.folder.generation_config_text(self.generation_config)
        return files

    def save_pretrained(
        self, save_directory: PathLike, is_main_process: bool = True, *, precision: Precision = "auto", **kwargs: Any
    ) -> None:
        """Write a folder for Optimum, OpenVINO GenAI and `from_pretrained`, as `ovtorch.save` does.

        Trainer passes `state_dict=`, and resumes from model.safetensors alone. With that argument, the folder gets the
        unrounded weights in such a file too.
        """
        if kwargs.get("push_to_hub"):
            raise IRError("save_pretrained uploads nothing. Save the folder, and then call push_to_hub().")
        if not is_main_process:
            return
        folder, gathered = as_path(save_directory), kwargs.get("state_dict")
        files = dict(self.folder_files(folder))
        if "state_dict" in kwargs:
            files[WEIGHTS] = _serialized(gathered or self.state_dict())
            # transformers would take that file for its own and fill the gaps at random. This entry makes it refuse.
            marker = self.folder.irs[self.main_role].name
            files[CONFIG] = self.folder.config_text(self.config, transformers_weights=marker)
        with _reparametrize_module(self, dict(gathered)) if gathered else nullcontext():
            save_folder(self, folder, precision=precision, files=files)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        raise IRError("a model that IRs compute is loaded with ovtorch.from_pretrained.")


def _serialized(state: Mapping[str, Tensor]) -> bytes:
    """safetensors refuses tensors that share memory, as tied ones do."""
    users = Counter(x.untyped_storage().data_ptr() for x in state.values())
    own = {key: x.clone() if users[x.untyped_storage().data_ptr()] > 1 else x for key, x in state.items()}
    return to_safetensors({key: x.detach().cpu().contiguous() for key, x in own.items()})


def _blank(cls: type[IRPreTrainedModel], name: str) -> IRPreTrainedModel:
    return object.__new__(cls if cls.__name__ == name else cls.named(name))


def require_inputs(network: IRModule, known: tuple[str, ...]) -> None:
    if unknown := [name_of(spec) for spec in network.inputs if not name_of(spec).startswith(known)]:
        raise IRError(
            f"from_pretrained can't feed the IR's input {unknown[0]!r}. Use ovtorch.load, and pass it yourself."
        )
