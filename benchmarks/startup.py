"""`ovtorch info` on small files against `import torch`, in turns: `python -m benchmarks.startup [MODEL.xml ...]`."""

import compileall
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import ovtorch

ROUNDS = 3


def processor_seconds(*arguments: str) -> float:
    before = os.times()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    compileall.compile_dir(Path(ovtorch.__file__).parent, quiet=1)  # as pip does
    for path in sys.argv[1:] or ["models/digits.xml", "models/text_encoder.xml"]:
        pairs = [
            (processor_seconds("-c", "import torch"), processor_seconds("-m", "ovtorch", "info", path))
            for _ in range(ROUNDS)
        ]
        ratio = median(ours / base for base, ours in pairs)
        print(f"{path}: {ratio:.2f} times the {median(base for base, _ in pairs):.2f} s of `import torch`", flush=True)


if __name__ == "__main__":
    main()
