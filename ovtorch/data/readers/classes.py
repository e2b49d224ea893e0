"""A folder of images for each class."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ovtorch.data.readers.files import contents, folded, images_in, is_image, some
from ovtorch.data.readers.listing import Column, LayoutError, Listing, NoTargetsError
from ovtorch.data.readers.pairs import names_a_pair
from ovtorch.data.readers.splits import split_named
from ovtorch.ir.errors import IRError

_NO_CLASSES = ("images", "imgs", "jpegimages", "unlabeled", "unlabelled")
_ANNOTATIONS = ("labels", "annotations", "annotation", "masks")
_LAYOUTS = (
    "It should hold a folder of images for each class, images with a .csv of targets, images/ with masks/, or input/ "
    "with target/, either directly or in train/, val/ and test/."
)


def unknown_layout(folder: Path, found: str, error: type[LayoutError] = LayoutError) -> IRError:
    return error(f"{str(folder)!r} has {found}. {_LAYOUTS}")


def refuse_unread_annotations(folder: Path, folders: Sequence[Path]) -> None:
    """The targets of images/ are in the labels/ beside it, and not in the names of its subfolders."""
    annotations = [name for name in contents(folder)[0] if folded(name) in _ANNOTATIONS]
    if annotations and (images := [path.name for path in folders if folded(path.name) in _NO_CLASSES]):
        raise unknown_layout(folder, f"{images[0]!r} beside {annotations[0]!r}, which holds no masks")


def read_class_folders(folder: Path, folders: Sequence[Path]) -> Listing:
    """`folders` are the subfolders that hold images."""
    names, files = contents(folder)
    loose = sorted(filter(is_image, files))
    if not folders and not loose:
        raise LayoutError(f"found no examples in {str(folder)!r}. {_LAYOUTS}")
    if all(folded(path.name) in _NO_CLASSES for path in folders):
        raise unknown_layout(folder, "images without targets", NoTargetsError)
    classes = {path.name: images_in(path) for path in folders}
    # A train is also a vehicle.
    if odd := [
        name for name in classes if folded(name) in _NO_CLASSES or (split_named(name) and folded(name) != "train")
    ]:
        others = [name for name in classes if name not in odd]
        raise unknown_layout(folder, f"{some(odd)}, which is no name for a class, beside {some(others) or 'nothing'}")
    if len(loose) >= max(2, min(map(len, classes.values()))):
        raise unknown_layout(
            folder, f"images at mixed depths: {some(loose, 3)} beside the folders {some(list(classes))}"
        )
    _check_depths(folder, classes)
    remarks = [f"in no class's folder, and left out: {some(loose, 3)}"] if loose else []
    if empty := [name for name in names if name not in classes]:
        remarks.append(f"no class, for want of images: {some(empty)}")
    paths = [path for paths in classes.values() for path in paths]
    column = Column("", "names", [name for name, paths in classes.items() for _ in paths])
    found = f"a folder for each of {len(classes)} classes" if len(classes) > 1 else "a folder for one class"
    return Listing((paths,), (column,), found, tuple(remarks))


def _check_depths(folder: Path, classes: dict[str, list[str]]) -> None:
    """A class may have subfolders, such as one for each video, if they can't be the classes, splits or targets."""
    by_depth = {path.count(os.sep): path for paths in classes.values() for path in paths}
    if len(by_depth) > 1:
        raise unknown_layout(folder, f"images at mixed depths, such as {some(list(by_depth.values()), 2)}")
    inner = {name: contents(folder / name)[0] for name in classes}
    for name, subfolders in inner.items():
        if any(map(split_named, subfolders)) or names_a_pair(subfolders):
            raise unknown_layout(folder, f"{some(subfolders)} inside {name!r}, which is then no class")
    shared = [name for name, count in Counter(name for names in inner.values() for name in names).items() if count > 1]
    if len(shared) > 1:
        raise unknown_layout(folder, f"two levels that could be the classes: {some(list(classes))} and {some(shared)}")
