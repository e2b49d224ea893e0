"""Which of the files around an IR belong to it. Whatever merely lies beside it must not travel with it."""

from collections.abc import Iterable
from pathlib import Path

from ovtorch.graph.sidecars import CONFIG, METADATA, transformers_config, ultralytics_export
from ovtorch.ir.paths import models_in

GENAI_ADAPTER = "genai_adapter.safetensors"
_TOKENIZER_IRS = ("openvino_*tokenizer.xml", "openvino_*tokenizer.bin")
_READ_BY_TRANSFORMERS = (
    CONFIG, "generation_config.json", "openvino_config.json", "preprocessor_config.json", "processor_config.json",
    "tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "vocab.json", "vocab.txt", "merges.txt", "normalizer.json", "spiece.model", "sentencepiece.bpe.model", "spm.model",
    "chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja",
)  # fmt: skip
NOTES = ("*.md", "LICENSE*", "NOTICE*")
# In an exporter's own folder: all but data and the original's weights in other formats, which would now be stale.
_IN_AN_EXPORT = (
    *NOTES, "*.json", "*.jinja", "*.txt", "*.model", "*.spm", "*.tiktoken", "*.codes", "configuration_*.py",
    "modeling_*.py", "tokenization_*.py", "*processing_*.py", "openvino_*_model.xml", "openvino_*_model.bin",
    "[0-9]_*/config.json", "[0-9]_*/model.safetensors",  # the further modules of sentence-transformers
)  # fmt: skip
COMPANIONS = (*_TOKENIZER_IRS, *_READ_BY_TRANSFORMERS, *_IN_AN_EXPORT)


def root_of(xml: Path) -> Path:
    """The model's folder. sentence-transformers keeps the IR one folder down."""
    above = xml.parent.parent
    is_nested = xml.parent.name == "openvino" and not transformers_config(xml.parent) and transformers_config(above)
    return above if is_nested else xml.parent


def sidecars_in(folder: Path) -> list[str]:
    """The files that transformers, GenAI or Ultralytics would take as the description of an IR in `folder`."""
    patterns = [*_TOKENIZER_IRS, *(_READ_BY_TRANSFORMERS if transformers_config(folder) else ())]
    return _matching(folder, [*patterns, METADATA] if ultralytics_export(folder) else patterns)


def companions_of(xml: Path) -> list[str]:
    """The files that belong to an IR, by their paths from `root_of(xml)`."""
    root = root_of(xml)
    by_optimum = xml.name.startswith("openvino_") and transformers_config(root)
    by_ultralytics = "_openvino_model" in root.name and ultralytics_export(root)
    if by_optimum or by_ultralytics:
        return sorted({*sidecars_in(root), *_matching(root, _IN_AN_EXPORT)})
    is_alone = all(other == xml for other in models_in(xml.parent))
    return [name for name in sidecars_in(root) if is_alone or name == METADATA]  # the others may be a neighbour's


def _matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    files = (file for pattern in patterns for file in folder.glob(pattern))
    return [file.relative_to(folder).as_posix() for file in files if file.is_file() and not file.name.startswith(".")]
