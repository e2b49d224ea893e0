"""Pascal VOC: an XML file for each image, and lists of the splits in ImageSets/Main."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from lxml import etree

from ovtorch.data.readers.boxes.collector import Collector, listings, unlisted
from ovtorch.data.readers.boxes.finder import ImageFinder
from ovtorch.data.readers.boxes.frames import SHARES, frame_of
from ovtorch.data.readers.boxes.texts import class_name, read_bytes, read_lines
from ovtorch.data.readers.cells import number
from ovtorch.data.readers.files import folded, some, stem
from ovtorch.data.readers.objects import Categories
from ovtorch.data.readers.parts import Parts, remarking
from ovtorch.data.readers.splits import by_split, split_named, split_of_path
from ovtorch.ir.errors import IRError, gist, located

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(folder: Path, files: Sequence[str], lists: Sequence[str]) -> Parts:
    """`files` are the XML files in `folder`, and `lists` its text files."""
    reader = _Reader(folder, files)
    sets = _image_sets(lists)
    remarks = reader.read_listed(sets) if sets else reader.read_all()
    names = {str(name) for part in reader.parts.values() for name in part.classes}
    return remarking(listings(reader.parts, Categories(tuple(sorted(names))), "Pascal VOC"), *remarks)


def _image_sets(lists: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each folder with an ImageSets/Main, its lists under "trainval" and the names of the splits."""
    sets: dict[str, dict[str, str]] = defaultdict(dict)
    for path in lists:
        *folders, name = folded(os.path.splitext(path)[0]).split(os.sep)
        # The devkit also has lists for each class, such as train_val.txt for the vehicle.
        if folders[-2:] == ["imagesets", "main"] and name.isalpha() and (split := split_named(name)):
            sets[path.rsplit(os.sep, 3)[0]]["trainval" if name == "trainval" else split] = path
    return sets


def _listed(lists: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each split, the names of its images with the places where they are listed."""
    names = {split: {name: f"{path!r}, line {n}" for n, name in read_lines(path)} for split, path in lists.items()}
    names = {split: listed for split, listed in names.items() if listed}
    both = names.pop("trainval", {})
    for split, other in (("train", "validation"), ("validation", "train")):
        if split not in names and (rest := {k: place for k, place in both.items() if k not in names.get(other, ())}):
            names[split] = rest
    return names


class _Reader:
    def __init__(self, folder: Path, files: Sequence[str]) -> None:
        self.parts: dict[str, Collector] = defaultdict(Collector)
        self._folder, self._files, self._finder = folder, files, ImageFinder(folder)
        self._parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)

    def read_listed(self, sets: dict[str, dict[str, str]]) -> list[str]:
        unused = dict.fromkeys(self._files)
        for root, lists in sets.items():
            by_name = {_below_annotations(file): file for file in self._files if file.startswith(root + os.sep)}
            for split, places in _listed(lists).items():
                part = self.parts[split]
                images = {
                    name: self._finder.find(name, os.path.join(root, "ImageSets"), split)
                    for name in places
                    if name not in by_name
                }
                files = {name: by_name.get(name) or self._by_image.get(images[name]) for name in places}
                if split == "test" and not any(files.values()):  # a competition keeps them, and maybe the images too
                    continue
                for name, file in files.items():
                    if file and (annotation := self._parse(file)) is not None:
                        _add(part, images.get(name) or self._image(file, annotation, split), file, annotation)
                        unused.pop(file, None)
                    elif image := images.get(name):
                        part.add_image(image, lists.get(split) or lists["trainval"])
                    else:
                        raise IRError(f"{places[name]}: there is no image {name!r}. Add it, or remove the line.")
        return [f"in no list of ImageSets/Main, and left out: {some(list(unused), 3)}"] if unused else []

    def read_all(self) -> list[str]:
        """The folders of the files or of their images give the splits."""
        found: dict[str, Collector] = defaultdict(Collector)
        for image, file, annotation in self._annotations():
            _add(found[self._split(file) or self._split(image) or "all"], image, file, annotation)
        owners = {os.path.dirname(image): part for part in found.values() for image in part.images}
        for image in unlisted(found.values()):
            owners[os.path.dirname(image)].add_image(image, image)
        self.parts, others = by_split(found)
        return [f"in no split, and left out: {some(list(others.images), 3)}"] if others else []

    @cached_property
    def _by_image(self) -> dict[str | None, str]:
        """For lists that name the images in another way than their files, such as by a path."""
        return {image: file for image, file, _ in self._annotations()}

    def _annotations(self) -> Iterator[tuple[str, str, etree._Element]]:
        """Each after its image and its file."""
        for file in self._files:
            if (annotation := self._parse(file)) is not None:
                yield self._image(file, annotation, self._split(file) or "all"), file, annotation

    def _split(self, path: str) -> str | None:
        return split_of_path(os.path.relpath(path, self._folder))

    def _parse(self, file: str) -> etree._Element | None:
        """None for XML of another kind."""
        try:
            root = etree.fromstring(read_bytes(file), self._parser)
        except etree.XMLSyntaxError as error:
            raise IRError(f"{file!r}, line {error.lineno}: broken XML ({gist(error)}). Correct or remove it.") from None
        if (entity := next(root.iter(etree.Entity), None)) is not None:
            raise IRError(f"{file!r}, line {entity.sourceline}: entities are not expanded. Write out {entity.text}")
        return root if root.tag == "annotation" or root.find("object/bndbox") is not None else None

    def _image(self, file: str, annotation: etree._Element, split: str) -> str:
        """The devkit goes by the file's own name. Its <filename> stays behind when people rename the pair."""
        own, written = _below_annotations(file), (annotation.findtext("filename") or "").strip()
        suffix = written[len(stem(written)) :]
        with located(repr(file)):
            for name in filter(None, (stem(own) + suffix, own, written)):
                if image := self._finder.find(name, file, split):
                    return image
        raise IRError(f"{file!r} has no image of its name. Add the image, or remove the file.")


def _below_annotations(file: str) -> str:
    """The end that its image's path shares: "day/1" for Annotations/day/1.xml, which has JPEGImages/day/1.jpg."""
    *folders, name = os.path.splitext(file)[0].split(os.sep)
    below = list(takewhile(lambda folder: folded(folder) != "annotations", reversed(folders)))
    return "/".join([*reversed(below), name]) if len(below) < len(folders) else name


def _add(part: Collector, image: str, file: str, annotation: etree._Element) -> None:
    objects = annotation.findall("object")  # not their <part>s, such as a person's hands
    width, height = (_number(annotation, f"size/{side}") or 0 for side in ("width", "height"))
    with located(repr(file)):
        part.add_image(image, file, frame_of(image, width, height) if objects else SHARES)
    for each in objects:
        # The devkit counts pixels from 1 and includes the last. LabelImg and most scripts write the edges, counted
        # from 0, and a file doesn't say which it has. The numbers are taken as edges, which suits the data that
        # people make themselves. A box of the devkit's loses its first row and column.
        corners = [value for corner in _CORNERS if (value := _number(each, f"bndbox/{corner}")) is not None]
        if not (name := class_name(each.findtext("name") or "")) or len(corners) < 4:
            lacking = f"<bndbox> with a number in each of {some(_CORNERS)}" if name else "<name>"
            raise IRError(
                f"{file!r}, line {each.sourceline}: the object has no {lacking}. Add it, or remove the object."
            )
        is_difficult = (each.findtext("difficult") or "").strip().lower() in ("1", "true")
        part.add(each.sourceline, name, corners, ignored=is_difficult)


def _number(element: etree._Element, path: str) -> float | None:
    return number((element.findtext(path) or "").strip())
