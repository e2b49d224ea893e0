"""Writes the IRs that the GPU tests need OpenVINO for, so that a machine without it can run them.

`python -m tests.cuda.prepare FOLDER` fills `graphs/NAME/` and `ops/TYPE-VERSION/SEED/`, each with a `model.xml` and a
`calls.pt`, which has the inputs of successive calls.
"""

import shutil
import sys
from pathlib import Path

import openvino as ov
import torch

from tests import quantized, stateful, zoo
from tests.ops.cases import one_op_model
from tests.ops.records import all_records

SEEDS = range(4)
INT4 = {"group_size": 16, "all_layers": True}


def made(folder, calls):
    folder.mkdir(parents=True)
    torch.save([list(inputs) for inputs in calls], folder / "calls.pt")
    return folder / "model.xml"


def copy(source, target):
    for suffix in (".xml", ".bin"):
        shutil.copy(source.with_suffix(suffix), target.with_suffix(suffix))


def write_graphs(folder):
    for name in zoo.ARCHITECTURES:
        copy(zoo.ir_path(name), made(folder / name, [zoo.inputs(name)]))
    copy(stateful.ir_path(), made(folder / "llama-stateful", stateful.steps()))
    quantized.compress_weights(
        stateful.ir_path(), made(folder / "llama-stateful-int4", stateful.steps()), "int4_asym", **INT4
    )
    for mode, options in {"int4_sym": INT4, "nf4": INT4, "int8_asym": {}}.items():
        target = made(folder / f"bert-{mode}", [zoo.inputs("bert")])
        quantized.compress_weights(zoo.ir_path("bert"), target, mode, **options)
    for name in ("resnet", "bert"):
        quantized.quantize(zoo.ir_path(name), made(folder / f"{name}-int8", [zoo.inputs(name)]), [zoo.inputs(name)])


def write_ops(folder):
    for record in all_records().values():
        for seed in SEEDS:
            case = record.draw(seed, for_gradients=seed == 0)
            inputs = [x.astype(object) if x.dtype.kind in "UO" else torch.from_numpy(x.copy()) for x in case.feeds]
            model = one_op_model(record.op_type, record.version, case) if case.model is None else case.model
            ov.save_model(model, made(folder / record.name / str(seed), [inputs] * case.calls), compress_to_fp16=False)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    root.mkdir(parents=True)
    write_ops(root / "ops")
    write_graphs(root / "graphs")
