"""Which kind of data a path holds, and its training and validation parts."""

from collections.abc import Sequence
from pathlib import Path

from ovtorch.ir.errors import IRError
from ovtorch.nn.module import IRModule
from ovtorch.train.datasets.arrays import TRAINING, VALIDATION, read_archive
from ovtorch.train.datasets.folders import IMAGE_FOLDERS, MASK_FOLDERS, read_class_folders, read_masked
from ovtorch.train.datasets.listing import Listing, child, entries, images_in, some
from ovtorch.train.datasets.tables import NoImagesError, read_table

_TABLES = (".csv", ".tsv")


def find_examples(path: Path, model: IRModule, columns: Sequence[str] = ()) -> tuple[Listing, Listing | None]:
    if not path.exists():
        raise IRError(f"there is no {str(path)!r}. Check the path.")
    if path.is_file():
        if path.suffix.lower() == ".npz":
            return read_archive(path, model)
        if path.suffix.lower() in (*_TABLES, ".txt"):
            return read_table(path, columns), None
        raise IRError(f"cannot train on {str(path)!r}. Give a folder of images, a .csv or an .npz.")

    images, masks = child(path, IMAGE_FOLDERS), child(path, MASK_FOLDERS)
    if images and masks and images_in(masks):
        training, validation = ([child(top, names) for top in (images, masks)] for names in (TRAINING, VALIDATION))
        if training[0] and training[1]:
            held_out = read_masked(validation[0], validation[1]) if validation[0] and validation[1] else None
            return read_masked(training[0], training[1]), held_out
        return read_masked(images, masks), None

    if table := child(path, TRAINING, ".csv"):
        second = child(path, VALIDATION[:-1], ".csv")  # a test.csv seldom has targets
        return read_table(table, columns), read_table(second, columns) if second else None

    folders = [entry for entry in entries(path) if entry.is_dir() and images_in(entry)]
    if tables := [entry for entry in entries(path) if entry.suffix.lower() in _TABLES]:
        if len(tables) > 1 and len(folders) < 2:
            raise IRError(f"{str(path)!r} holds the tables {some(tables)}. Pass the path of the one to train on.")
        try:
            return read_table(tables[0], columns), None
        except NoImagesError:
            if len(folders) < 2:  # else it is a stray file among the folders
                raise

    part, second = child(path, TRAINING), child(path, VALIDATION)
    # Beside a folder of cars, one of trains is a class.
    if part and (len(folders) == 1 or (second and _has_structure(part))):
        return find_examples(part, model, columns)[0], find_examples(second, model, columns)[0] if second else None
    if len(folders) == 1 and _has_structure(folders[0]):  # as an archive unpacks
        return find_examples(folders[0], model, columns)
    return read_class_folders(path), None


def _has_structure(folder: Path) -> bool:
    return any(entry.is_dir() or entry.suffix.lower() in _TABLES for entry in entries(folder))
