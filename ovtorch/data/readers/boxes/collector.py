"""From objects as a format writes them to a listing: upright, in shares, clipped, and each only once."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ovtorch.data.readers.boxes.frames import Frame, turned
from ovtorch.data.readers.files import some
from ovtorch.data.readers.listing import Column, Listing, NoTargetsError
from ovtorch.data.readers.objects import Categories, Objects
from ovtorch.data.readers.parts import Parts, read_parts
from ovtorch.ir.errors import IRError, counted

_OVERHANG = 0.25  # of the image's side: a box may be drawn around an object that the edge cuts off, but no further
_KEYPOINT_OVERHANG = 0.01
_ROUNDING = 1e-4  # of shares that were written with few decimals


class Collector:
    """The objects of one part. They are kept in flat arrays and checked together, as there may be a million.

    Args:
        place: what a message calls the place of an object within its file, such as "line".
    """

    def __init__(self, place: str = "line") -> None:
        self.images: dict[str, str] = {}  # each with the file that annotates it
        self.classes: list[str | int] = []  # a name, or an index into the names
        self.keypoint_counts = array("q")
        self.remarks: list[str] = []
        self._place = place
        self._frames: list[Frame] = []
        self._owners, self._boxes, self._keypoints, self._ignored = array("q"), array("d"), array("d"), array("b")
        self._places: list[object] = []
        self._polygons: list[int] = []

    def add_image(self, path: str, source: str, frame: Frame = Frame()) -> None:  # noqa: B008
        if path in self.images:
            files = some(list(dict.fromkeys((self.images[path], source))))
            raise IRError(f"{path!r} is annotated twice, in {files}. Keep one entry, or add the image that is missing.")
        self.images[path] = source
        self._frames.append(frame)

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
            corners = min(corners[::2]), min(corners[1::2]), max(corners[::2]), max(corners[1::2])
        self._boxes.extend(corners)
        self._keypoints.extend(keypoints)
        self.keypoint_counts.append(len(keypoints) // 3)
        self._owners.append(len(self.images) - 1)
        self._places.append(place)
        self.classes.append(category)
        self._ignored.append(ignored)

    def listing(self, split: str, categories: Categories, form: str) -> Listing:
        part = "the data" if split == "all" else f"the {split} part"
        owners, ignored = np.array(self._owners), np.array(self._ignored, bool)
        indices: dict[str | int, int] = {name: index for index, name in enumerate(categories.names)}
        classes = np.array([indices.get(category, category) for category in self.classes], np.int64)
        written, keypoints = self._upright(owners, categories.keypoints)
        boxes = written.clip(0, 1).astype(np.float32)
        is_empty = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        is_lost = (keypoints[..., 2] > 0) & (abs(keypoints[..., :2] - 0.5) > 0.5 + _KEYPOINT_OVERHANG).any(2)
        keypoints[is_lost | (keypoints[..., 2] == 0)] = 0
        keypoints[..., :2] = keypoints[..., :2].clip(0, 1)
        is_repeat = _repeats(owners, classes, boxes, ignored, keypoints) & ~is_empty
        if not (kept := ~(is_empty | is_repeat)).any():
            raise NoTargetsError(
                f"no image of {part} has a box in the {form} format: {some(list(self.images), 2) or 'it has none'}. "
                "Add their annotations, or remove that part."
            )
        starts = np.searchsorted(owners[kept], np.arange(len(self.images) + 1))
        fields = boxes[kept], classes[kept], keypoints[kept], ignored[kept]
        values = [Objects(*(field[start:end] for field in fields)) for start, end in pairwise(starts.tolist())]
        findings = {
            "polygons taken as their bounds": self._polygons,
            "boxes clipped to the image": np.flatnonzero(kept & (abs(written - boxes) > _ROUNDING).any(1)).tolist(),
            "empty boxes skipped": np.flatnonzero(is_empty).tolist(),
            "duplicated boxes skipped": np.flatnonzero(is_repeat).tolist(),
            "keypoints outside the image, taken as not labelled": np.nonzero(is_lost)[0].tolist(),
        }
        remarks = [
            f"{what} in {part}: {len(rows)}, first {self._at(rows[0])}" for what, rows in findings.items() if rows
        ]
        remarks += self._remarks_on_images(part, np.diff(starts))
        points = f" with {counted(categories.keypoints, 'keypoint')}" if categories.keypoints else ""
        found = f"boxes{points} in the {form} format"
        column = Column("", "boxes", values, categories=categories)
        return Listing((list(self.images),), (column,), found, (*self.remarks, *remarks))

    def _upright(self, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The boxes [n, 4] and the keypoints [n, count, 3], as shares."""
        sizes = np.array([frame[:2] for frame in self._frames], float).reshape(-1, 2)[owners, None]
        written = np.array(self._boxes).reshape(-1, 2, 2)
        keypoints = np.zeros((len(owners), count, 3), np.float32)
        with np.errstate(over="ignore"):  # it gives infinity, which is refused
            keypoints[np.arange(count) < np.array(self.keypoint_counts)[:, None]] = np.reshape(self._keypoints, (-1, 3))
        self._check(written, sizes, keypoints)
        stored = self._are_mostly_stored()
        turns = [f.orientation if (stored if f.is_stored is None else f.is_stored) else 1 for f in self._frames]
        orientations = np.array(turns, np.int64)[owners]
        keypoints[..., :2] = turned(keypoints[..., :2] / sizes.astype(np.float32), orientations)
        keypoints[..., 2] = np.ceil(keypoints[..., 2]).clip(0, 2)
        return np.sort(turned(written / sizes, orientations), 1).reshape(-1, 4), keypoints

    def _check(self, corners: np.ndarray, sizes: np.ndarray, keypoints: np.ndarray) -> None:
        faults = {
            "a coordinate is no finite number": ~(
                np.isfinite(corners).all((1, 2)) & np.isfinite(keypoints).all((1, 2))
            ),
            "the box lies far outside the image": (abs(corners - sizes / 2) > (0.5 + _OVERHANG) * sizes).any((1, 2)),
            "the box has a negative width or height": (corners[:, 1] < corners[:, 0]).any(1),
        }
        for fault, is_faulty in faults.items():
            if len(rows := np.flatnonzero(is_faulty)):
                (x1, y1), (x2, y2), (width, height) = *corners[rows[0]], sizes[rows[0], 0]
                others = f", and the {len(rows) - 1} more like it" if len(rows) > 1 else ""
                raise IRError(
                    f"{self._at(rows[0])}: {fault}. It reaches from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}), and the "
                    f"image to ({width:g}, {height:g}). Correct or remove it{others}."
                )
        if (sizes > 1).any() and 0 < corners.max() <= 1 + _OVERHANG:
            raise IRError(f"{self._at(0)}: all boxes are in fractions of the image. This format takes pixels.")

    def _are_mostly_stored(self) -> bool:
        """One tool usually made all annotations, so the images whose size tells decide for the others."""
        votes = [frame.is_stored for frame in self._frames if frame.orientation > 1]
        return votes.count(True) > votes.count(False)

    def _remarks_on_images(self, part: str, counts: np.ndarray) -> Iterator[str]:
        taken = "stored" if self._are_mostly_stored() else "shown"
        findings = {
            "images without objects": (counts == 0).tolist(),
            "images that were resized after annotation, and their boxes with them,": [
                f.is_resized for f in self._frames
            ],
            f"images with an EXIF turn, taken to be annotated as they are {taken},": [
                frame.is_stored is None and count for frame, count in zip(self._frames, counts.tolist(), strict=True)
            ],
        }
        for what, flags in findings.items():
            if images := [image for image, flag in zip(self.images, flags, strict=True) if flag]:
                yield f"{what} in {part}: {len(images)}, first {images[0]!r}"

    def _at(self, row: int) -> str:
        return f"{list(self.images.values())[self._owners[row]]!r}, {self._place} {self._places[row]}"


def listings(collectors: Mapping[str, Collector], categories: Categories, form: str) -> Parts:
    """`form` is the name of the format."""
    return read_parts({split: partial(each.listing, split, categories, form) for split, each in collectors.items()})


def _repeats(*fields: np.ndarray) -> np.ndarray:
    """For each row, whether an earlier one has the same bytes in all fields."""
    rows = np.hstack(
        [
            field.reshape(len(field), np.prod(field.shape[1:], dtype=int)).view(np.uint8)
            for field in map(np.ascontiguousarray, fields)
        ]
    )
    is_repeat = np.ones(len(rows), bool)
    is_repeat[np.unique(rows.view(f"V{rows.shape[1]}"), return_index=True)[1]] = False
    return is_repeat
