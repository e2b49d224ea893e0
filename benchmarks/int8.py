"""What int8 costs and gains: `python -m benchmarks.int8`.

A published face-landmark network gets a new head and learns Fashion-MNIST, from its float file and from its int8 file.
The OpenVINO runtime scores the saved files on 1,000 test images. The IRs are read from $OVTORCH_TEST_DATA.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

import ovtorch
from benchmarks.fashion import fashion
from ovtorch.train.command.workflow import Job, finetune_file
from tests.oracle import kernel_types

TRAINING, TEST, EPOCHS = 1600, 1000, 4


def prepared(images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    return F.interpolate(images.float(), 48, mode="bilinear").expand(-1, 3, -1, -1).contiguous(), classes


def main(scratch: Path) -> None:
    files = Path(os.environ["OVTORCH_TEST_DATA"], "real-irs", "runnable")
    floats, int8 = (files / f"landmarks-regression-retail-0009-{kind}.xml" for kind in ("fp32-v10", "int8-v11"))
    train, test = prepared(*fashion("train", TRAINING)), prepared(*fashion("t10k", TEST))

    def report(title: str, path: Path) -> None:
        accuracy, kernels = ovtorch.evaluate(path, test, runtime=True)["accuracy"], kernel_types(path)
        print(
            f"{title:<36}accuracy {accuracy:.3f}, {path.with_suffix('.bin').stat().st_size:>7,} bytes, "
            f"{sum(kind in ('u8', 'i8') for kind in kernels)} of {len(kernels)} kernels in int8",
            flush=True,
        )

    np.savez(scratch / "data.npz", x=train[0].numpy(), y=train[1].numpy())
    ovtorch.save(ovtorch.replace_head(ovtorch.load(floats), 10), scratch / "start.xml")
    job = Job(scratch / "start.xml", scratch / "data.npz", scratch / "small.xml", precision="int8")
    summary = finetune_file(job, epochs=EPOCHS, progress=False)
    assert summary and summary["matches_runtime"]
    report("float file, tuned", scratch / "small.float.xml")
    report("float file, --precision int8", scratch / "small.xml")

    tuned = ovtorch.finetune(ovtorch.replace_head(ovtorch.load(int8), 10), train, epochs=EPOCHS, progress=False).model
    for title, precision in (("float", "f32"), ("int8", "auto")):
        ovtorch.save(tuned, scratch / "tuned.xml", precision=precision)
        report(f"int8 file, new head saved as {title}", scratch / "tuned.xml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as _scratch:
        main(Path(_scratch))
