from pathlib import Path

from ovtorch.data.readers.layouts import read_data
from ovtorch.graph.interface import TensorSpec


def write(root, paths, files=None):
    """Empty files at `paths`, which spaces separate, and `files` with their texts."""
    for path, text in (dict.fromkeys(paths.split(), "") | (files or {})).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
    return root


def read(path, *columns, output=None):
    return read_data(path, (), [TensorSpec("output", (), output, None)], columns)


def examples(path, *columns):
    """For each part, a line for each example, with paths as seen from the folder."""
    root = path if path.is_dir() else path.parent

    def short(value):
        return Path(value).relative_to(root).as_posix() if value.startswith(str(root)) else value

    return {
        split: [" ".join(map(short, row)) for row in zip(*part.inputs, *(c.texts() for c in part.targets), strict=True)]
        for split, part in read(path, *columns).items()
    }
