"""Which folders hold a language model, and its task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ovtorch.exporting.companions import root_of
from ovtorch.exporting.ir import FolderModel
from ovtorch.graph.sidecars import transformers_config
from ovtorch.ir.errors import IRError
from ovtorch.ir.files import PathLike
from ovtorch.ir.paths import as_path
from ovtorch.nn.audit import wrappers_of
from ovtorch.nn.module import IRModule
from ovtorch.tasks.language.base import LanguageTask, has_tokenizer
from ovtorch.tasks.language.classification import TextClassification
from ovtorch.tasks.language.generation import TextGeneration
from ovtorch.tasks.language.speech import SpeechRecognition
from ovtorch.tasks.language.text_to_text import TextToText

LANGUAGE_TASKS = (TextGeneration, TextToText, TextClassification, SpeechRecognition)
_WHOLE = "openvino_model.xml"


def language_folder(path: PathLike) -> Path | None:
    """The folder from Optimum that `path` is, or is the one IR of, if its model has a vocabulary."""
    given = as_path(path)
    folder = root_of(given) if given.name == _WHOLE else given
    if not (config := transformers_config(folder)):
        return None
    if is_encoder_decoder(folder):
        return folder
    # A model for images may have a vocabulary too, as BEiT does, or come with the tokenizer of CLIP's other half.
    takes_images = (folder / "preprocessor_config.json").exists() or "image_size" in config
    is_whole = (folder / _WHOLE).exists() or (folder / "openvino" / _WHOLE).exists()
    return folder if is_whole and not takes_images and ("vocab_size" in config or has_tokenizer(folder)) else None


def is_encoder_decoder(folder: Path) -> bool:
    return (folder / "openvino_decoder_model.xml").exists()


def role_of(xml: Path) -> str:
    """What `from_pretrained` calls an IR of an encoder-decoder: "encoder", "decoder" or "decoder_with_past"."""
    return xml.name.removeprefix("openvino_").removesuffix("_model.xml")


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
