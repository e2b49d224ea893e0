"""Tuned folders and their adapters in the real OpenVINO GenAI."""

import pytest
import torch

import ovtorch
from tests import optimum

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.slow
PROMPT, COUNT = [1, 504, 3575, 282, 4649], 12
GENERATE = f"""
import sys, numpy, openvino, openvino_genai as genai
exact = dict(INFERENCE_PRECISION_HINT="f32", KV_CACHE_PRECISION="f32", DYNAMIC_QUANTIZATION_GROUP_SIZE=0)
def answer(folder, **options):
    pipeline = genai.LLMPipeline(folder, "CPU", **exact, **options)
    ids = openvino.Tensor(numpy.array([{PROMPT}]))
    return pipeline.generate(ids, max_new_tokens={COUNT}, ignore_eos=True, do_sample=False).tokens[0]
original, *tuned = sys.argv[1:]
adapters = [genai.AdapterConfig(genai.Adapter(folder + "/genai_adapter.safetensors")) for folder in tuned]
result = [answer(original), [answer(folder) for folder in tuned], [answer(original, adapters=a) for a in adapters]]
"""


def adapted(folder, **options):
    config = peft.LoraConfig(r=4, lora_alpha=12, task_type="CAUSAL_LM", init_lora_weights=False, **options)
    return peft.get_peft_model(ovtorch.from_pretrained(folder), config).eval()


def answer(model):
    ids = model.generate(torch.tensor([PROMPT]), max_new_tokens=COUNT, do_sample=False, eos_token_id=None)
    return ids[0, len(PROMPT) :].tolist()


@pytest.mark.parametrize(("name", "rounds"), [("llama-int4", 2), ("llama", 1)])
def test_the_folder_and_the_adapter_answer_as_the_model_does(name, rounds, tmp_path):
    torch.manual_seed(0)
    folders, expected = [optimum.folder(name)], []
    for index in range(rounds):
        tuned = adapted(folders[-1], target_modules="all-linear")
        folders.append(tmp_path / str(index))
        ovtorch.save(tuned, folders[-1])
        expected.append(answer(tuned))
    untuned, from_folders, from_adapters = optimum.run(GENERATE, *folders)
    assert from_folders == expected and from_adapters == expected and untuned not in expected
    assert len({(folder / "openvino_model.bin").stat().st_size for folder in folders[1:]}) == 1


def test_what_an_adapter_file_cannot_hold_is_named(tmp_path):
    folder = optimum.folder("llama-int4")
    ovtorch.save(adapted(folder, target_modules=["q_proj"]), tmp_path)
    with pytest.warns(UserWarning, match="can't hold modules_to_save"):
        ovtorch.save(adapted(folder, target_modules=["q_proj"], modules_to_save=["norm"]), tmp_path)
    assert not list(tmp_path.glob("*.safetensors"))
