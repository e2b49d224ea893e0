"""From objects as a format writes them to a listing: upright, in shares, clipped, and each only once."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ovtorch.data.readers.boxes.frames import SHARES, Frame, are_mostly_stored, turned
from ovtorch.data.readers.files import contents, is_image, natural, some, stem
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.objects import Categories, Objects
from ovtorch.data.readers.parts import Parts, read_parts
from ovtorch.ir.errors import IRError, counted

_OVERHANG = 0.25  # of the image's side: a box may be drawn around an object that the edge cuts off, but no further
_KEYPOINT_OVERHANG = 0.01
_ROUNDING = 1e-4  # of shares that were written with few decimals
_WHERE = {
    "YOLO": "Put a .txt of each image's name beside it, or in a labels/ beside images/.",
    "COCO": "Add them to `annotations`.",
    "Pascal VOC": "Put an .xml of each image's name beside it, or in Annotations/.",
}


class Collector:
    """The objects of one part. They are kept in flat arrays and checked together, as there may be a million.

    Args:
        place: what a message calls the place of an object within its file, such as "line".
    """

    def __init__(self, place: str = "line") -> None:
        self.images: dict[str, str] = {}  # each with the file that annotates it
        self.classes: list[str | int] = []  # a name, or an index into the names
        self.keypoint_counts = array("q")
        self.frames: list[Frame] = []
        self._place = place
        self._owners, self._boxes, self._keypoints, self._ignored = array("q"), array("d"), array("f"), array("b")
        self._places: list[object] = []
        self._polygons: list[int] = []

    def add_image(self, path: str, source: str, frame: Frame = SHARES) -> None:
        if path in self.images:
            files = some(list(dict.fromkeys((self.images[path], source))))
            raise IRError(f"{path!r} is annotated twice, in {files}. Keep one entry, or add the image that is missing.")
        self.images[path] = source
        self.frames.append(frame)

    def add(
        self,
        place: object,
        category: str | int,
        corners: Sequence[float],
        keypoints: Sequence[float] = (),
        *,
        ignored: bool = False,
    ) -> None:
        """An object of the last image. `corners` are x1 y1 x2 y2, or a polygon's. `keypoints` are x y visibility."""
        if len(corners) > 4:
            self._polygons.append(len(self.classes))
            points = np.reshape(corners, (-1, 2))
            corners = (*points.min(0), *points.max(0))
        self._boxes.extend(corners)
        self._keypoints.extend(keypoints)
        self.keypoint_counts.append(len(keypoints) // 3)
        self._owners.append(len(self.images) - 1)
        self._places.append(place)
        self.classes.append(category)
        self._ignored.append(ignored)

    def listing(self, split: str, categories: Categories, form: str, *, stored: bool) -> Listing:
        """`stored` is taken for the frames that don't tell."""
        part = "the data" if split == "all" else f"the {split} part"
        if not self.classes:
            images = f"for {some(list(self.images), 2)}" if self.images else "as it has no annotated images"
            raise NoTargetsError(f"{part} has no boxes in the {form} format, {images}. {_WHERE[form]}")
        owners, ignored = np.array(self._owners), np.array(self._ignored, bool)
        indices: dict[str | int, int] = {name: index for index, name in enumerate(categories.names)}
        classes = np.array([indices.get(category, category) for category in self.classes], np.int64)
        written, keypoints = self._upright(owners, categories.keypoints, stored)
        boxes, is_lost = written.clip(0, 1).astype(np.float32), _clip_keypoints(keypoints)
        is_empty = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        if is_empty.all():
            raise IRError(f"all boxes of {part} are empty, as in {self._at(0)}. Give them a width and a height.")
        is_repeat = _repeats(owners, classes, boxes, ignored, keypoints) & ~is_empty
        kept = ~(is_empty | is_repeat)
        starts = np.searchsorted(owners[kept], np.arange(len(self.images) + 1))
        fields = boxes[kept], classes[kept], keypoints[kept], ignored[kept]
        values = [Objects(*(field[start:end] for field in fields)) for start, end in pairwise(starts.tolist())]
        findings = {
            "polygons taken as their bounds": np.array(self._polygons),
            "boxes clipped to the image": np.flatnonzero(kept & (abs(written - boxes) > _ROUNDING).any(1)),
            "empty boxes skipped": np.flatnonzero(is_empty),
            "duplicated boxes skipped": np.flatnonzero(is_repeat),
            "keypoints outside the image taken as not labelled": np.nonzero(is_lost)[0],
        }
        remarks = [
            f"{what} in {part}: {len(rows)}, first {self._at(rows[0])}" for what, rows in findings.items() if len(rows)
        ]
        remarks += self._remarks_on_images(part, np.diff(starts), stored)
        points = f" with {counted(categories.keypoints, 'keypoint')}" if categories.keypoints else ""
        column = Column("", "boxes", values, categories=categories)
        return Listing((list(self.images),), (column,), f"boxes{points} in the {form} format", tuple(remarks))

    def _upright(self, owners: np.ndarray, count: int, stored: bool) -> tuple[np.ndarray, np.ndarray]:
        """The boxes [n, 4] and the keypoints [n, count, 3], as shares."""
        sizes = np.array([(frame.width, frame.height) for frame in self.frames], float)[owners, None]
        written = np.reshape(self._boxes, (-1, 2, 2))
        keypoints = np.zeros((len(owners), count, 3), np.float32)
        keypoints[np.arange(count) < np.array(self.keypoint_counts)[:, None]] = np.reshape(self._keypoints, (-1, 3))
        self._check(written, sizes, keypoints)
        turns = [f.orientation if (stored if f.is_stored is None else f.is_stored) else 1 for f in self.frames]
        orientations = np.array(turns)[owners]
        keypoints[..., :2] = turned(keypoints[..., :2] / sizes.astype(np.float32), orientations)
        return np.sort(turned(written / sizes, orientations), 1).reshape(-1, 4), keypoints

    def _check(self, corners: np.ndarray, sizes: np.ndarray, keypoints: np.ndarray) -> None:
        is_finite = np.isfinite(corners).all((1, 2)) & np.isfinite(keypoints).all((1, 2))
        faults = {
            "a coordinate is no finite number": ~is_finite,
            "the box lies far outside the image": (abs(corners - sizes / 2) > (0.5 + _OVERHANG) * sizes).any((1, 2)),
            "the box has a negative width or height": (corners[:, 1] < corners[:, 0]).any(1),
        }
        for fault, is_faulty in faults.items():
            if len(rows := np.flatnonzero(is_faulty)):
                x1, y1, x2, y2, width, height = np.append(corners[rows[0]], sizes[rows[0]]).tolist()
                others = f", and the {len(rows) - 1} more like it" if len(rows) > 1 else ""
                raise IRError(
                    f"{self._at(rows[0])}: {fault}. It reaches from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}), and the "
                    f"image to ({width:g}, {height:g}). Correct or remove it{others}."
                )
        if (sizes > 1).any() and 0 < corners.max() <= 1 + _OVERHANG:
            raise IRError(f"{self._at(0)}: all boxes are in fractions of the image. Write them in pixels.")

    def _remarks_on_images(self, part: str, counts: np.ndarray, stored: bool) -> Iterator[str]:
        taken = "as stored" if stored else "upright"
        findings = {
            "images without objects": (counts == 0).tolist(),
            "images taken as resized since their annotation": [frame.is_resized for frame in self.frames],
            f"EXIF-turned images taken as annotated {taken}": [frame.is_stored is None for frame in self.frames],
        }
        for what, flags in findings.items():
            if images := [image for image, flag in zip(self.images, flags, strict=True) if flag]:
                yield f"{what} in {part}: {len(images)}, first {images[0]!r}"

    def _at(self, row: int) -> str:
        return f"{list(self.images.values())[self._owners[row]]!r}, {self._place} {self._places[row]}"


def listings(collectors: Mapping[str, Collector], categories: Categories, form: str) -> Parts:
    """`form` is the name of the format."""
    stored = are_mostly_stored(frame for each in collectors.values() for frame in each.frames)
    return read_parts(
        {split: partial(each.listing, split, categories, form, stored=stored) for split, each in collectors.items()}
    )


def unlisted(collectors: Iterable[Collector]) -> list[str]:
    """The images that share a folder with the collected ones, and aren't one of them in another file type."""
    stems = dict.fromkeys(stem(image) for each in collectors for image in each.images)
    folders = dict.fromkeys(map(os.path.dirname, stems))
    paths = (os.path.join(folder, name) for folder in folders for name in contents(folder or ".")[1])
    return sorted((path for path in paths if is_image(path) and stem(path) not in stems), key=natural)


def _clip_keypoints(keypoints: np.ndarray) -> np.ndarray:
    """In place. Returns which of them were labelled but lay outside, and are now not labelled."""
    keypoints[..., 2] = np.ceil(keypoints[..., 2]).clip(0, 2)
    is_lost = (keypoints[..., 2] > 0) & (abs(keypoints[..., :2] - 0.5) > 0.5 + _KEYPOINT_OVERHANG).any(2)
    keypoints[is_lost | (keypoints[..., 2] == 0)] = 0
    keypoints[..., :2] = keypoints[..., :2].clip(0, 1)
    return is_lost


def _repeats(*fields: np.ndarray) -> np.ndarray:
    """For each row, whether an earlier one has the same bytes in all fields."""
    rows = np.hstack([field.reshape(len(field), -1).view(np.uint8) for field in fields])
    is_repeat = np.ones(len(rows), bool)
    is_repeat[np.unique(rows.view(f"V{rows.shape[1]}"), return_index=True)[1]] = False
    return is_repeat
