"""The memory that loading and tuning an int4 decoder of a billion parameters take.

    python -m benchmarks.large_decoder FOLDER

The decoder has the sizes of Llama 3.2 1B and random weights, stored as Optimum does: int4 in groups of 128, and a tied
int8 table. It is made in FOLDER unless it is there. Each figure is from a new process, as Linux's /proc gives it.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.load import peak_bytes

SIZES = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
TOKENS, GROUP = 512, 128


def random_weight(name: str, rows: int, columns: int) -> Any:
    import openvino as ov
    import openvino.opset13 as ops

    is_table = rows == SIZES["vocab_size"]
    shape = (rows, columns) if is_table else (rows, columns // GROUP, GROUP)
    kind, middle = (ov.Type.u8, 128) if is_table else (ov.Type.u4, 8)

    def random_codes(shape: tuple[int, ...], name: str, choices: Any) -> Any:
        codes = ov.Tensor(kind, shape)
        codes.data[...] = np.resize(np.random.default_rng().choice(np.uint8(choices), 1_000_003), codes.data.shape)
        return ops.convert(ops.constant(codes, name=name), "f16")

    grid = (*shape[:-1], 1)
    zero_point = random_codes(grid, f"{name}/zero_point", [127, 128] if is_table else [0x78, 0x87])
    values = ops.subtract(random_codes(shape, name, range(256)), zero_point)
    values = ops.multiply(
        values, ops.constant(np.random.default_rng().uniform(0.02, 0.04, grid).astype(np.float16) / middle)
    )
    return ops.convert(values if is_table else ops.reshape(values, [rows, columns], False), "f32")


def make(folder: Path) -> None:
    import openvino as ov
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from tests.stateful import convert_stateful

    config = LlamaConfig(**SIZES, num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True)
    with torch.device("meta"):
        decoder = LlamaForCausalLM(config).eval()
    for module in decoder.modules():
        for name, tensor in module.named_parameters(recurse=False):
            values = torch.from_numpy(np.zeros(tensor.shape, np.float32))  # which take no memory until written to
            values.view(-1)[: SIZES["hidden_size"]].uniform_(0.5, 1.5)  # or the converter would merge equal layers
            setattr(module, name, torch.nn.Parameter(values))
    decoder.model.rotary_emb = type(decoder.model.rotary_emb)(config)
    decoder.tie_weights()
    model = convert_stateful(decoder)
    for node in model.get_ops():
        if node.get_type_name() == "Constant" and len(node.shape) == 2 and min(node.shape) >= GROUP:
            node.output(0).replace(random_weight(node.get_friendly_name(), *node.shape).output(0))
    config.architectures = ["LlamaForCausalLM"]
    config.save_pretrained(folder)
    ov.save_model(model, folder / "openvino_model.xml", compress_to_fp16=False)


def loading(folder: Path) -> int:
    """The rise of the peak above the imports."""
    from ovtorch import load

    before = peak_bytes()
    load(folder)
    return peak_bytes() - before


def tuning(folder: Path) -> tuple[int, int, float]:
    """The peak after two steps and after saving, and the last loss."""
    import tempfile

    import torch
    from peft import LoraConfig, get_peft_model

    import ovtorch

    model = ovtorch.from_pretrained(folder)
    model.activation_checkpointing_enable()
    tuned = get_peft_model(model, LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM")).train()
    optimizer = torch.optim.AdamW([p for p in tuned.parameters() if p.requires_grad], 1e-4)
    ids = torch.randint(SIZES["vocab_size"], (1, TOKENS))
    for _ in range(2):
        (loss := tuned(input_ids=ids, labels=ids, skip_logits=True).loss).backward()
        optimizer.step()
        optimizer.zero_grad()
    trained = peak_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        ovtorch.save(tuned, scratch)
    return trained, peak_bytes(), loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if not (weights := folder / "openvino_model.bin").exists():
            pool.submit(make, folder).result()
        size, rise = weights.stat().st_size, pool.submit(loading, folder).result()
        print(f"loading: {rise / size:.2f} times the .bin of {size / 1e6:.0f} MB, above the imports", flush=True)
        trained, saved, loss = pool.submit(tuning, folder).result()
        print(f"LoRA on {TOKENS} tokens: {trained / 1e9:.2f} GB in all, {saved / 1e9:.2f} with saving; loss {loss:.2f}")


if __name__ == "__main__":
    main()
