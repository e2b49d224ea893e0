"""Which folders hold a language model, and its task."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ovtorch.exporting.companions import root_of
from ovtorch.exporting.ir import FolderModel
from ovtorch.graph.sidecars import transformers_config
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import as_path, models_in
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.language.base import LanguageTask
from ovtorch.tasks.language.classification import TextClassification
from ovtorch.tasks.language.generation import TextGeneration
from ovtorch.tasks.language.speech import SpeechRecognition
from ovtorch.tasks.language.text_to_text import TextToText

LANGUAGE_TASKS = (TextGeneration, TextToText, TextClassification, SpeechRecognition)
_VOCABULARIES = ("tokenizer*", "vocab.*", "*.model", "*.spm")


def language_folder(path: PathLike) -> Path | None:
    """The folder from Optimum that `path` is, or is an IR of, if it has a tokenizer."""
    given = as_path(path)
    is_ir = given.match("openvino_*model.xml") and os.path.isfile(given)  # noqa: PTH113 (never raises)
    folder = root_of(given) if is_ir else given
    has_irs = transformers_config(folder) and any([*folder.glob("openvino_*model.xml"), *folder.glob("openvino/*.xml")])
    if not (has_irs and any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)):
        return None
    # An image model may come with the tokenizer of its other half, as CLIP's does.
    return None if (folder / "preprocessor_config.json").exists() and not models_in(folder)[1:] else folder


def role_of(xml: Path) -> str:
    """What `from_pretrained` calls an IR of such a folder: "model", "encoder", "decoder" and so on."""
    return xml.name.removeprefix("openvino_").removesuffix("_model.xml") if xml.match("*_*_model.xml") else "model"


def pretrained_in(model: Any) -> Any:
    """The model from `from_pretrained` that this is, or that PEFT and the like have wrapped. Else None."""
    *_, inner = wrappers_of(model)
    return inner if isinstance(inner, FolderModel) else None


def task_of_folder(config: Mapping[str, Any], networks: Mapping[str, IRModule]) -> type[LanguageTask] | None:
    return next((each for each in LANGUAGE_TASKS if each.suits(config, networks)), None)


def task_class(model: Any, name: str | None = None) -> type[LanguageTask]:
    """For a model from `from_pretrained`. `name` is the task that the user expects."""
    if (task := task_of_folder(model.config.to_dict(), model.networks)) is None:
        names = ", ".join(each.name for each in LANGUAGE_TASKS)
        raise IRError(
            f"this model is for {model.kind}, and text or speech is read only for {names}. Give its inputs as arrays "
            "in an .npz, or train it with transformers' Trainer."
        )
    if name and name.lower() != task.name:
        raise IRError(f"this model is for {task.name}, not {name!r}. Leave out the task.")
    return task
