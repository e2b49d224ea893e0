"""The files of an Optimum folder: finding them, reading its configurations, and writing what has changed in those."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from transformers import CONFIG_MAPPING, GenerationConfig, PreTrainedConfig

from ovtorch.exporting.companions import COMPANIONS, companions_of, root_of
from ovtorch.ir.errors import IRError, gist
from ovtorch.ir.files import PathLike, find_xml
from ovtorch.ir.paths import as_path, models_in, recover

CONFIG, GENERATION_CONFIG, WEIGHTS = "config.json", "generation_config.json", "model.safetensors"
_EXPORT = "Make the folder with `optimum-cli export openvino`, or use ovtorch.load for a single IR."
_PARTS = {role: f"openvino_{role}_model.xml" for role in ("encoder", "decoder", "decoder_with_past")}
_WHOLE = ("openvino_model.xml", "openvino/openvino_model.xml")
# These choose how transformers' own layers run. Some name a kernel on the Hub, which it would download and import.
_OF_THE_IMPLEMENTATION = (
    "attn_implementation", "_attn_implementation", "_attn_implementation_internal", "experts_implementation",
    "_experts_implementation", "_experts_implementation_internal", "quantization_config", "transformers_weights",
    "gradient_checkpointing", "cache_implementation",
)  # fmt: skip
_OF_THIS_PROCESS = ("_name_or_path", "transformers_version", "use_cache")  # Trainer turns the cache off in the config


@dataclass(frozen=True)
class Folder:
    """What a folder held when it was opened.

    Attributes:
        name: its path or its id on the Hub, where tokenizers and processors are found.
        irs: each .xml by its role: "model", or "encoder", "decoder" and perhaps "decoder_with_past".
    """

    name: str
    irs: Mapping[str, Path]
    config: Mapping[str, Any]
    generation_config: Mapping[str, Any] | None

    def companions(self) -> dict[str, Path]:
        """Its tokenizer and its other files besides the model's own IRs, by their names."""
        xml = next(iter(self.irs.values()))
        return {name: root_of(xml) / name for name in companions_of(xml) if not fnmatch(name, "openvino_*_model.*")}

    def read_config(self) -> PreTrainedConfig:
        """An architecture that needs the folder's own code gets a plain config, since the IR has its layers."""
        model_type = self.config.get("model_type")
        known = isinstance(model_type, str) and model_type in CONFIG_MAPPING
        config = _parsed(CONFIG_MAPPING[model_type] if known else PreTrainedConfig, self.config, CONFIG)
        config.name_or_path = self.name
        return config

    def read_generation_config(self) -> GenerationConfig:
        if self.generation_config is None:
            return GenerationConfig.from_model_config(self.read_config())
        return _parsed(GenerationConfig, self.generation_config, GENERATION_CONFIG)

    def config_text(self, config: PreTrainedConfig, **entries: Any) -> str:
        written = {key: value for key, value in self.config.items() if key != "transformers_weights"}
        written |= {key: config.num_labels for key in ("num_labels", "_num_labels") if key in written}
        before = self.read_config()
        if config.id2label != before.id2label:
            written["label2id"] = {name: index for index, name in config.id2label.items()}
        return _text(written | entries, before, config)

    def generation_config_text(self, config: GenerationConfig) -> str:
        before = self.read_generation_config()
        return _text(self.generation_config or before.to_diff_dict(), before, config)


def open_folder(folder_or_hub_id: PathLike, revision: str | None = None) -> Folder:
    path = as_path(folder_or_hub_id)
    recover(path)
    if path.is_file():
        raise IRError(f"{str(path)!r} is a file. Pass the folder that holds it, or use ovtorch.load.")
    name = os.fspath(folder_or_hub_id)
    path = path if path.is_dir() else _download(name, revision)
    if (config := read_json(path / CONFIG)) is None:
        raise IRError(f"{name!r} has no {CONFIG}. {_EXPORT}")
    return Folder(name, _irs_in(path, name), config, read_json(path / GENERATION_CONFIG))


def _download(name: str, revision: str | None) -> Path:
    irs = [ir.removesuffix("xml") + suffix for ir in (*_WHOLE, *_PARTS.values()) for suffix in ("xml", "bin")]
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=[*irs, *COMPANIONS]))
    except HFValidationError:
        raise IRError(f"there is no folder {name!r}. Check the path.") from None
    except OSError as error:
        raise IRError(
            f"there is no folder {name!r}, and the Hub gives no model of that name: {gist(error)}. Check the name; a "
            "private or gated model needs `hf auth login`."
        ) from error


def _irs_in(path: Path, name: str) -> dict[str, Path]:
    parts = {role: path / file for role, file in _PARTS.items() if (path / file).exists()}
    if missing := [_PARTS[role] for role in ("encoder", "decoder") if parts and role not in parts]:
        raise IRError(f"{name!r} lacks {missing[0]}. Download or export the model again.")
    if parts:
        return parts
    if whole := [path / file for file in _WHOLE if (path / file).exists()]:
        return {"model": whole[0]}
    if len(others := models_in(path)) == 1:
        return {"model": find_xml(path)}
    if others:
        names = ", ".join(file.name for file in others)
        raise IRError(f"{name!r} holds IRs that no supported model is made of: {names}. Use ovtorch.load for each.")
    raise IRError(f"{name!r} holds no OpenVINO IR. {_EXPORT}")


def read_json(path: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    try:
        content = json.loads(path.read_bytes()) if path.exists() else None
    except (OSError, ValueError, RecursionError) as error:
        raise IRError(f"cannot read {str(path)!r}: {gist(error)}. Mend it, or export the model again.") from None
    if not isinstance(content, dict | None):
        raise IRError(f"{str(path)!r} holds no JSON object. Mend it, or export the model again.")
    return content


def _parsed(config_class: Any, content: Mapping[str, Any], file: str) -> Any:
    try:
        return config_class.from_dict(_without_implementation(content))
    except Exception as error:  # each architecture checks its settings in its own way
        reason = " ".join(str(error).split()).rstrip(".")
        raise IRError(f"transformers refuses its {file}: {reason}. Mend it, or export the model again.") from error


def _without_implementation(content: Any) -> Any:
    if isinstance(content, list):
        return list(map(_without_implementation, content))
    if isinstance(content, Mapping):
        return {key: _without_implementation(x) for key, x in content.items() if key not in _OF_THE_IMPLEMENTATION}
    return content


def _text(written: Mapping[str, Any], before: Any, after: Any) -> str:
    """The file with only the changed entries replaced. Optimum may read it with an older transformers than ours."""
    old, new = before.to_dict(), after.to_dict()
    changed = {key: value for key, value in new.items() if old.get(key) != value and key not in _OF_THIS_PROCESS}
    return json.dumps({**written, **changed}, indent=2) + "\n"
