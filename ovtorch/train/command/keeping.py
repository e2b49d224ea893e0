"""Where a tuned model goes: checked before training, and with somewhere else to go if the write still fails."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ovtorch.exporting.folder import is_folder, require_place
from ovtorch.exporting.ir import Precision
from ovtorch.ir.atomic import require_writable
from ovtorch.ir.errors import IRError
from ovtorch.ir.paths import find_bin, find_xml, models_in, sibling
from ovtorch.nn.module import IRModule
from ovtorch.saving import save


def require_room(model: Path, outputs: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse outputs that can't be written, or that would replace the model's files."""
    sources = (models_in(model) if model.is_dir() else []) or [find_xml(model)]
    size = sum(path.stat().st_size for source in sources for path in (source, find_bin(source)) if path.is_file())
    for output in outputs:
        if is_folder(output):
            files = require_place(sources, output)
        elif output.suffix.lower() == ".xml" and not output.is_dir():
            files = [output]
        else:
            raise IRError(f"cannot save to {str(output)!r}: give a folder, or the path of a file that ends in .xml.")
        if not overwrite and any(replaces(file, source) for file in files for source in sources):
            raise IRError(
                f"writing {str(output)!r} would replace the model itself. Choose another name, or add --overwrite."
            )
        require_writable(files[0], sibling(files[0], ".bin").name, size=size * len(outputs))


def float_output(output: Path) -> Path:
    """Where the float model is kept if `output` is to be quantized. A folder must hold only one of the two."""
    if not is_folder(output):
        return output.with_suffix(".float.xml")
    named = output if output.name not in ("", "..") else output.resolve()
    return named.with_name(f"{named.name}.float")


def curves_output(output: Path) -> Path:
    return output / "curves.png" if is_folder(output) else output.with_suffix(".curves.png")


def replaces(output: Path, model: Path) -> bool:
    """Whether writing `output` changes the .xml or the .bin of `model`."""
    source = find_xml(model)
    # Through a folder that saving has yet to make, as in new/../model.xml, a path leads nowhere until it is resolved.
    news = (Path(os.path.realpath(path)) for path in (output, sibling(output, ".bin")))
    pairs = zip(news, (source, find_bin(source)), strict=True)
    return any(new.exists() and old.exists() and new.samefile(old) for new, old in pairs)


def save_somewhere(model: IRModule, output: Path, precision: Precision) -> None:
    """`save`, but if that fails, the model is kept in another folder, which the error names."""
    try:
        return save(model, output, precision=precision)
    except IRError as error:
        problem = error
    for place in (os.curdir, os.path.expanduser("~"), None):  # noqa: PTH111 (Path.home can raise)
        with suppress(OSError):
            spare = Path(tempfile.mkdtemp(prefix="ovtorch-tuned-", dir=place), output.name).absolute()
            try:
                save(model, spare, precision=precision)
            except IRError:
                shutil.rmtree(spare.parent)
            else:
                raise IRError(f"{problem} The tuned model is kept in {str(spare)!r}: move its files from there.")
    raise problem
