"""Makes the folders of `tests.optimum`. It runs in Optimum's environment, and takes the recipes by path as JSON."""

import json
import multiprocessing
import sys
import tempfile
from pathlib import Path

import optimum.intel.openvino  # noqa: F401 (imported once, before the forks)
import torch
import transformers
from optimum.commands import optimum_cli
from sentence_transformers import SentenceTransformer


def make_checkpoint(recipe, path):
    torch.manual_seed(0)
    model_class = getattr(transformers, recipe["model_class"])
    model = model_class(model_class.config_class.from_dict(recipe["config"]))
    with torch.no_grad():  # as initialised, biases are zero, norms are one, and attention hardly matters
        for parameter in filter(lambda each: each.requires_grad, model.parameters()):
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    if "speech" in recipe["task"]:
        model.generation_config = transformers.GenerationConfig.from_pretrained(recipe["processor"])
        model.generation_config.alignment_heads = [[1, 0], [1, 1]]
    model.save_pretrained(path)
    if "image" in recipe["task"]:
        transformers.ViTImageProcessorPil.from_pretrained(recipe["processor"]).save_pretrained(path)
    else:
        transformers.AutoProcessor.from_pretrained(recipe["processor"]).save_pretrained(path)
    if "sentence_transformers" in recipe["options"]:
        SentenceTransformer(str(path)).save(str(path))


def export(recipe, place):
    with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        draft = Path(scratch, "draft")
        make_checkpoint(recipe, draft / "checkpoint")
        source = ["--model", str(draft / "checkpoint"), "--task", recipe["task"]]
        sys.argv = ["optimum-cli", "export", "openvino", *source, *recipe["options"], str(draft / "openvino")]
        optimum_cli.main()
        draft.rename(place)


if __name__ == "__main__":
    failed = []
    for place, recipe in json.loads(sys.argv[1]).items():
        # An export patches transformers, so each gets a process of its own.
        child = multiprocessing.get_context("fork").Process(target=export, args=(recipe, Path(place)))
        child.start()
        child.join()
        failed += [place] if child.exitcode else []
    sys.exit(f"Not exported: {failed}" if failed else 0)
