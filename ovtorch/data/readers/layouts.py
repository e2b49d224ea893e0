"""Which layout a path holds, and its parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ovtorch.data.readers.arrays import read_archive
from ovtorch.data.readers.boxes.formats import read_boxes
from ovtorch.data.readers.classes import read_class_folders, refuse_unread_annotations, unknown_layout
from ovtorch.data.readers.files import contents, folded, image_folders, is_image, some
from ovtorch.data.readers.headers import UnrelatedTableError
from ovtorch.data.readers.listing import LayoutError, Listing, NoTargetsError
from ovtorch.data.readers.pairs import read_pairs
from ovtorch.data.readers.parts import Parts, read_parts, remarking, with_same_columns, without_leaks
from ovtorch.data.readers.splits import find_splits, sole
from ovtorch.data.readers.table_files import read_table_file, read_tables, tables_in
from ovtorch.graph.interface import TensorSpec
from ovtorch.ir.errors import IRError


def read_data(
    path: Path,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    columns: Sequence[str] = (),
    *,
    prefer: Literal["boxes", "keypoints"] | None = None,
) -> dict[str, Listing]:
    """The parts of the data at `path`: some of "train", "validation" and "test", or "all" if it has no splits.

    Args:
        path: a folder, a table, an .npz file, a YOLO data.yaml or a COCO file.
        inputs: the model's inputs, by whose names the arrays of an .npz are found.
        outputs: the same for its targets. If none is an image, folders such as low/ and high/ are classes.
        columns: a table's targets. By default they are all its columns but those of images, splits and row numbers.
        prefer: what a detector learns from. A folder may hold masks or a table too, which otherwise come first.
    """
    if not path.exists():
        raise IRError(f"there is no {str(path)!r}. Check the path.")
    is_archive = path.suffix.lower() == ".npz" and path.is_file()
    reader = _ImageReader(columns, makes_images=not outputs or any(map(_could_be_image, outputs)))
    boxes = read_boxes(path, keypoints=prefer == "keypoints") if prefer else None
    parts = boxes or (read_archive(path, inputs, outputs) if is_archive else reader.read(path))
    if columns and next(iter(parts.values())).targets[0].lines is None:
        raise IRError(f"{str(path)!r} has no table to take the columns {some(columns)} from. Leave out --columns.")
    parts = with_same_columns(parts)
    # A model that is no detector refuses boxes, and that says more than any complaint about their images.
    is_refused = bool(inputs) and not prefer and next(iter(parts.values())).targets[0].kind == "boxes"
    return parts if is_archive or is_refused else without_leaks(parts)


def _could_be_image(spec: TensorSpec) -> bool:
    return spec.shape is None or sum(size != 1 for size in spec.shape[1:]) >= 2


def _has_structure(folder: Path) -> bool:
    return bool(image_folders(folder) or tables_in(folder))


@dataclass(frozen=True)
class _ImageReader:
    columns: Sequence[str]
    makes_images: bool

    def read(self, path: Path) -> Parts:
        try:
            parts = self._folder(path) if path.is_dir() else read_table_file(path, self.columns)
        except LayoutError:
            if boxes := read_boxes(path):
                return boxes
            raise
        target = next(iter(parts.values())).targets[0]
        if target.kind == "names" and not target.source:  # folders of annotated images only look like classes
            return read_boxes(path, may_be_classes=True) or parts
        return parts

    def _folder(self, folder: Path) -> Parts:
        folders = image_folders(folder)
        if not self.columns and (parts := read_pairs(folders, self.makes_images)):
            unused = [table.name for table in tables_in(folder)]
            return remarking(parts, f"tables that are not used: {some(unused)}") if unused else parts
        try:
            if parts := read_tables(folder, self.columns):
                return parts
        except (UnrelatedTableError, NoTargetsError) as error:
            is_stray = len(folders) > 1 or (folders and _has_structure(folders[0]))
            if not is_stray or (self.columns and isinstance(error, NoTargetsError)):
                raise
            unused = [table.name for table in tables_in(folder)]
            return remarking(self._subfolders(folder, folders), f"tables without targets of images: {some(unused)}")
        return self._subfolders(folder, folders)

    def _subfolders(self, folder: Path, folders: list[Path]) -> Parts:
        refuse_unread_annotations(folder, folders)
        splits = find_splits(folders)
        named = [path for paths in splits.values() for path in paths]
        # Beside a folder of cars, one of trains is a class.
        is_vehicle = list(splits) == ["train"] and len(folders) > 1 and not _has_structure(named[0])
        if splits and not is_vehicle:
            others = [path.name for path in folders if path not in named]
            if others and (len(splits) < 2 or not _has_structure(named[0])):
                found = (
                    f"the splits {some([path.name for path in named])} among other folders of images, {some(others)}"
                )
                raise unknown_layout(folder, found)
            parts = read_parts({split: partial(self._split, sole(split, paths)) for split, paths in splits.items()})
            return remarking(parts, f"in no split, and left out: {some(others)}") if others else parts
        if len(folders) == 1 and _has_structure(folders[0]) and sum(map(is_image, contents(folder)[1])) < 2:
            return self._folder(folders[0])  # as an archive unpacks
        return {"all": read_class_folders(folder, folders)}

    def _split(self, folder: Path) -> Listing:
        folders = image_folders(folder)
        # Unlabelled images are often nested, as in test/test/, to suit readers of class folders.
        is_nested = [folded(path.name) for path in folders] in ([folded(folder.name)], ["unknown"])
        if is_nested and not tables_in(folder) and not _has_structure(folders[0]):
            raise unknown_layout(folder, "images without targets", NoTargetsError)
        parts = self._folder(folder)
        if len(parts) > 1:
            raise unknown_layout(folder, f"the name of a split, and the splits {some(list(parts))} inside")
        return next(iter(parts.values()))
