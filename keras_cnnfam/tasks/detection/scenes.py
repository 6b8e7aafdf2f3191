"""One test image's truth and detections, and VOC's rule for pairing them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keras_cnnfam.data.split import Example

USUAL_THRESHOLD = 0.5  # for a model that has none of its own

HIT, FALSE_ALARM, IGNORED = 1, 0, -1
_LEAST_IOU = 0.5


@dataclass(frozen=True)
class Scene:
    """Boxes are xmin, ymin, xmax, ymax in the photo's pixels. Detections come best first."""

    size: np.ndarray  # height and width
    truth: np.ndarray
    labels: np.ndarray
    is_crowd: np.ndarray
    is_difficult: np.ndarray
    areas: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    @property
    def counted_labels(self) -> np.ndarray:
        """The classes of the objects that a detector must find."""
        return self.labels[~(self.is_crowd | self.is_difficult)]

    def verdicts(self) -> np.ndarray:
        """Say of each detection whether it is a hit, as VOC's kit does.

        It takes the true box that it overlaps most, and is a false alarm if that one is taken. One
        on a difficult object, or mostly in a crowd, is ignored.
        """
        verdicts, taken = np.full(len(self.boxes), FALSE_ALARM), set()
        shared, own, true = overlaps(self.boxes, self.truth, 1.0)  # VOC counts both end pixels
        is_same = self.classes[:, None] == self.labels
        ious = np.where(is_same & ~self.is_crowd, shared / (own + true - shared), 0)
        for row in np.flatnonzero(ious.max(1, initial=0) >= _LEAST_IOU):
            best = ious[row].argmax()
            if self.is_difficult[best]:
                verdicts[row] = IGNORED
            elif best not in taken:
                verdicts[row] = HIT
                taken.add(best)
        is_in_crowd = (is_same & self.is_crowd & (shared >= _LEAST_IOU * own)).any(1)
        return np.where(is_in_crowd & (verdicts == FALSE_ALARM), IGNORED, verdicts)

    def localisation_error(self, guesses: int) -> float:
        """Return ImageNet's error: the share of true classes that the top guesses' boxes miss."""
        firsts = np.sort(np.unique(self.classes, return_index=True)[1])[:guesses]
        shared, own, true = overlaps(self.boxes[firsts], self.truth, 1.0)
        is_near = shared >= _LEAST_IOU * (own + true - shared)
        found = self.labels[(is_near & (self.classes[firsts, None] == self.labels)).any(0)]
        return 1 - float(np.isin(np.unique(self.counted_labels), found).mean())


def overlaps(
    rows: np.ndarray, columns: np.ndarray, extra: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair's shared area, and the two sets' own, with `extra` added to every side."""

    def area(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.maximum(ends - starts + extra, 0).prod(-1)

    a, b = rows[:, None], columns[None]
    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    return shared, area(a[..., :2], a[..., 2:]), area(b[..., :2], b[..., 2:])


def scenes_of(batch: Example, results: Example) -> Iterator[Scene]:
    """Yield each image's annotations and detections, in pixels.

    Both hold padded boxes, as fractions of each image's sides.
    """
    for row, size in enumerate(batch["size"]):
        pixels = np.tile(size[::-1], 2).astype(np.float64)
        is_true, is_found = batch["labels"][row] >= 0, results["classes"][row] >= 0
        yield Scene(
            size=size,
            # To a thousandth of a pixel, which undoes the rounding of the stored fractions.
            truth=np.round(batch["boxes"][row][is_true] * pixels, 3),
            labels=batch["labels"][row][is_true],
            is_crowd=batch["crowd"][row][is_true] > 0,
            is_difficult=batch["difficult"][row][is_true] > 0,
            areas=batch["area"][row][is_true],
            boxes=np.asarray(results["boxes"][row])[is_found] * pixels,
            classes=np.asarray(results["classes"][row])[is_found].astype(int),
            scores=np.asarray(results["scores"][row])[is_found],
        )
