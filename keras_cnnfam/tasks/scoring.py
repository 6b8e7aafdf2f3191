"""How a task's results are measured and compared."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam._support.tables import describe_score
from keras_cnnfam.data.split import Example

Figures = dict[str, Any]

# Further keys of a batch whose answers also chose the model's thresholds: each image's group, and
# whether it was one of those that chose.
GROUP, CHOSE = "image_group", "image_chose"

_FOLDS = 5
_USUAL_SLIPS = 0.08  # the most of a label's images that are likely to be wrong in one way


@dataclass(frozen=True)
class Score:
    """The figure that a run reports, and picks its best epoch by.

    Args:
        name: A key of the evaluator's result, such as "top1" or "mae".
        higher_is_better: Which way is up.
        is_fraction: It lies between 0 and 1, and is shown as a percentage.
        column: What `history.csv` calls it, if not `name`.
        is_share: It is the share of images that are right, so its uncertainty has a formula.

    Example:
        score = cf.tasks.Score("degrees_off", higher_is_better=False)
    """

    name: str
    higher_is_better: bool = True
    is_fraction: bool = False
    column: str | None = None
    is_share: bool = False

    @property
    def history_name(self) -> str:
        return self.column or self.name

    @property
    def title(self) -> str:
        return describe_score(self.name)

    def read(self, figures: Figures) -> float:
        if isinstance(figures.get(self.name), dict | None):
            raise UsageError(describe_unknown("score", self.name, figures.keys() - {self.name}))
        return figures[self.name]

    def format(self, value: float) -> str:
        return f"{value:.2%}" if self.is_fraction else f"{value:.4g}"


@dataclass(frozen=True)
class Doubts:
    """How far each image's label is from the model's answer: 0 to 1, and past 0.5 they disagree.

    `describe` gives an image's label and that answer, in words.
    """

    SUSPECT = 0.85

    amounts: np.ndarray
    describe: Callable[[int], tuple[str, str]]


def slips_among(others: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return the share of some mistakes that wrong labels may explain, and not a weak head.

    Of so many `images` with a label, so many `others` got the same wrong answer.
    """
    return _USUAL_SLIPS / np.maximum(others / images, _USUAL_SLIPS)


class Evaluator(ABC):
    """Turns a pass over a test or validation set into figures. Each pass gets a new one.

    Subclass it for a score that is not a mean over images, such as a rank correlation.

    Example:
        class WorstError(cf.tasks.Evaluator):
            worst = 0.0

            def add(self, batch, results):
                self.worst = max(self.worst, abs(results["outputs"][:, 0] - batch["level"]).max())

            def result(self):
                return {"loss": float(self.worst)}
    """

    # For `evaluate`: the page, and the names of the files that `write_details` writes.
    template = "report.html.jinja"
    files: tuple[str, ...] = ()

    @abstractmethod
    def add(self, batch: Example, results: Example) -> None:
        """Take a batch's targets, and the task's answers with the model's "outputs", as arrays."""

    @abstractmethod
    def result(self) -> Figures:
        """Return the figures by name. They include "loss" and the task's score."""

    def write_details(self, folder: Path) -> dict[str, Any]:
        """Write a report's other files, and return what its template needs besides the figures."""
        return {}

    def run(self, batches: Iterable[tuple[Example, Example]]) -> Figures:
        for batch, results in batches:
            self.add(batch, results)
        return self.result()


class Means(Evaluator):
    """Averages the figures that `measure(batch, results)` gives for each image."""

    def __init__(
        self,
        measure: Callable[[Example, Example], Figures],
        weigh: Callable[[Example], np.ndarray] | None = None,
    ) -> None:
        self._measure, self._weigh = measure, weigh
        self._sums, self._weight = defaultdict[str, float](float), 0.0

    def add(self, batch: Example, results: Example) -> None:
        from keras.ops import convert_to_numpy  # here, since presenters open without Keras

        weights = self._weigh(batch) if self._weigh else np.ones(len(batch["label"]))
        for name, values in self._measure(batch, results).items():
            self._sums[name] += float(weights @ convert_to_numpy(values))
        self._weight += float(weights.sum())

    def result(self) -> Figures:
        return {name: total / self._weight for name, total in self._sums.items()}


class Collected(Evaluator):
    """Keeps a target and a result of every image, for `score` to take all at once."""

    def __init__(
        self,
        result: str,
        score: Callable[[np.ndarray, np.ndarray], Figures],
        target: str = "target",
    ) -> None:
        self._names, self._score, self._pairs = (target, result), score, list[tuple[Any, Any]]()

    def add(self, batch: Example, results: Example) -> None:
        self._pairs.append((batch[self._names[0]], results[self._names[1]]))

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        wanted, found = map(np.concatenate, zip(*self._pairs, strict=True))
        return wanted, found

    def result(self) -> Figures:
        return self._score(*self.arrays())


def as_floats(figures: Figures) -> Figures:
    """Convert figures to plain floats.

    A figure may be a dict, with a number for each column, tag or distance.
    """
    return {k: as_floats(x) if isinstance(x, dict) else float(x) for k, x in figures.items()}


def thresholds_apart(batch: Example, choose: Callable[[np.ndarray], Any], own: Any) -> np.ndarray:
    """Return the threshold to judge each image by: the model's `own`, unless the image chose it.

    Such an image gets the one that `choose` gives for a mask of the other folds.
    """
    thresholds = np.tile(np.asarray(own, np.float64), (len(batch["label"]), *[1] * np.ndim(own)))
    if CHOSE in batch:
        folds = np.unique(batch[GROUP], return_inverse=True)[1] % _FOLDS
        for fold in np.unique(folds[batch[CHOSE]]):
            thresholds[batch[CHOSE] & (folds == fold)] = choose(batch[CHOSE] & (folds != fold))
    return thresholds


def joined_targets(batches: Sequence[Example]) -> Example:
    """Return the labels of all the batches, with their groups and choices if they have those."""
    keys = batches[0].keys() & {"label", GROUP, CHOSE}
    return {key: np.concatenate([batch[key] for batch in batches]) for key in keys}
