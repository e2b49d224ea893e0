"""A LoRA step on a decoder's packed weights, against the same file as floats.

    python -m benchmarks.lora_step FOLDER

FOLDER is from `optimum-cli export openvino --weight-format int4`. A step is forward, loss, backward and AdamW, with
rank 8 on every projection. With CXX=false it shows the cost without a C++ compiler.
"""

import argparse
import time
from pathlib import Path
from statistics import median

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import ovtorch


def with_lora(model: nn.Module) -> tuple[nn.Module, torch.optim.Optimizer]:
    tuned = get_peft_model(model, LoraConfig(r=8, target_modules=r".*_proj")).train()
    return tuned, torch.optim.AdamW([p for p in tuned.parameters() if p.requires_grad], 1e-4, fused=True)


def step_seconds(model: nn.Module, optimizer: torch.optim.Optimizer, ids: Tensor) -> float:
    start, positions = time.process_time(), torch.arange(ids.size(1))[None]
    model.reset_state()
    logits = model(input_ids=ids, attention_mask=torch.ones_like(ids), position_ids=positions, beam_idx=torch.arange(1))
    cross_entropy(logits[0, :-1], ids[0, 1:]).backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokens", type=int, nargs="+", default=[32, 128, 512])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    contenders = [with_lora(ovtorch.load(options.folder, quantized=mode)) for mode in ("float", "packed")]
    for count in options.tokens:
        ids = torch.randint(1000, (1, count))
        rounds = [[step_seconds(*each, ids) for each in contenders] for _ in range(options.rounds + 1)][1:]
        floats, ratio = median(floats for floats, _ in rounds), median(packed / floats for floats, packed in rounds)
        print(f"{count} tokens: {floats:.2f} s as floats, {ratio:.2f} times that packed", flush=True)


if __name__ == "__main__":
    main()
