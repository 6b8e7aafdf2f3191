"""How a task's answers and results are put before people. It needs no Keras."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import describe_score
from keras_cnnfam.data.augmentations import Step
from keras_cnnfam.data.split import Example, Split
from keras_cnnfam.formats.card import Card
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.figures import describe_images
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures

if TYPE_CHECKING:
    from PIL import Image

    from keras_cnnfam.tasks.served import Served

# One image's answers as plain values, such as a line of `predict --json`.
Row = dict[str, Any]

PHOTO_SIZE = "photo_size"
MOST_PRINTED = 6  # numbers or boxes, on one line


@dataclass(frozen=True)
class Described:
    """Stands in for a task where only an export is at hand. `width` is of its first output."""

    card: Card
    width: int

    @property
    def name(self) -> str:
        return self.card.task or "outputs"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names or tuple(map(str, range(max(2, self.width))))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.card, name)

    def presenter(self) -> "Presenter":
        """Return our task's, which its `answers.py` names. For any other, the plain numbers."""
        if self.name not in TASK_FOR.values():
            return Presenter(self)
        return importlib.import_module(f"{__package__}.{self.name}.answers").PRESENTER(self)


class Presenter:
    """Puts a task's answers and results in words. A task's `presenter` returns one.

    An image's answers pass through `readable` and `rows`, and then `line`, `cells` or `draw`. The
    defaults serve any task, so define only what you want to change.

    Args:
        task: The task, which holds its model.

    Attributes:
        bytes_signature: The name of a SavedModel's signature for encoded images, if it has one.
        has_thresholds: Whether `predict` takes a `threshold`.
        can_average: Whether `evaluate` may average several models' "probabilities".
        locates: Whether the answers are positions in the photo. `readable` is then also given
            each upright photo's height and width, as "photo_size".
        resizes: Whether a SavedModel's signatures for pixels take images of any size.
        picture_name: What the answer is called, if it is itself a `picture`. For files, a server
            then gives a PNG as NAME_bytes. A row's arrays are left out of JSON.
        most_at_once: A limit on the images in a batch, where they are large.
        drawn_as: What the files of `--draw` are called, after the photo's own name.
        float_layer: The name of a last layer for which int8 is too coarse.

    Example:
        class InDegrees(cf.tasks.Presenter):
            def line(self, row):
                return f"turned by {row['outputs'][0]:.1f} degrees"

        print(InDegrees(task=None).line({"outputs": [12.5]}))
    """

    bytes_signature: str | None = "predict_bytes"
    has_thresholds = False
    can_average = False
    locates = False
    resizes = False
    picture_name: str | None = None
    most_at_once: int | None = None
    drawn_as = "answer"
    float_layer: str | None = None

    def __init__(self, task: Any) -> None:
        self.task = task

    @property
    def card(self) -> Any:
        """The model's card, or None."""
        return self.task.card if isinstance(self.task, Described) else Card.of(self.task.model)

    @cached_property
    def names(self) -> np.ndarray:
        """The class names, as an array that `ops.take` can pick from."""
        return np.array(self.task.class_names, object)

    def aim(self, positive: Sequence[str] | None, threshold: float | None, is_mean: bool) -> None:
        """Take the user's `positive` classes and `threshold`, or refuse them.

        `is_mean` says that the answers are an ensemble's.
        """
        if positive:
            raise UsageError(f"positive is for a classifier; the model's task is {self.task.name}.")
        if threshold is not None and not self.has_thresholds:
            raise UsageError(
                "threshold is for a classifier, a detector or tags; the model's task is "
                f"{self.task.name}."
            )

    def in_fractions(self, answers: Example, images: Any, ops: Any) -> Example:
        """Return the answers with any positions as fractions of the images that the model saw."""
        return answers

    def readable(self, answers: Example, ops: Any) -> Example:
        """Return the answers as a server gives them for image files, with names as text.

        `ops` is `numpy` or, inside a SavedModel, `keras.ops`. Use only what the two share.
        """
        return answers

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Row]:
        """Return what `predict` gives for each image, from `readable` answers as arrays."""
        rows = zip(*(values.tolist() for values in answers.values()), strict=True)
        return [dict(zip(answers, row, strict=True)) for row in rows]

    def look_closer(
        self, row: Row, sides: tuple[int, int], look: Callable[[np.ndarray], list[Row]]
    ) -> Row:
        """Return the row of a photo of this height and width, for a presenter that `locates`.

        `look` answers for parts of the photo, each given as xmin, ymin, xmax, ymax.
        """
        return row

    def line(self, row: Row) -> str:
        """Return what `cnnfam predict` prints of a row, after the image's path."""
        parts = []
        for name, values in row.items():
            flat = np.ravel(values).tolist()
            words = [x if isinstance(x, str) else f"{x:.4g}" for x in flat[:MOST_PRINTED]]
            if len(flat) > MOST_PRINTED:
                words.append(f"... (--json gives all {len(flat):,})")
            parts.append(" ".join([name, *words]))
        return ", ".join(parts)

    def cells(self, row: Row) -> list[Row]:
        """Return an image's lines in the table of `--csv`. By default, a cell for each number."""
        cells = {}
        for name in sorted(row):
            for number, value in enumerate(np.ravel(row[name]).tolist(), 1):
                cells[f"{name}_{number}"] = value
        return [cells]

    def draw(self, row: Row, photo: np.ndarray) -> "Image.Image":
        """Return the upright photo with a row drawn on it, for `--draw`."""
        from keras_cnnfam.tasks.drawing import captioned

        return captioned(photo, self.line(row))

    def picture(self, row: Row) -> "Image.Image":
        """Return the answer itself, for a presenter with a `picture_name`."""
        raise NotImplementedError

    def describe_outputs(self) -> str:
        """Say what the model gives, as a run starts."""
        count = sum(output.shape[-1] for output in self.task.model.outputs)
        return "1 output" if count == 1 else f"{count} outputs"

    def describe_result(self, metrics: Figures) -> str:
        """Say how well the model did, as a run ends."""
        score = self.task.score
        return f"{score.title} {score.format(score.read(metrics))}"

    def describe_details(self, figures: Figures) -> list[str]:
        """Return lines that follow the score and its interval, in a run and in `evaluate`."""
        return []

    def describe_figures(self, figures: Figures) -> list[str]:
        """Return the lines that `cnnfam evaluate` prints."""
        scores = [
            f"{describe_score(name)} {value:.4g}"
            for name, value in figures.items()
            if isinstance(value, float)
        ]
        return [describe_images(figures), ", ".join(scores).capitalize()]

    def report(self, split: Split) -> Evaluator:
        """Return the evaluator of `evaluate`, which may keep more than training needs."""
        return self.task.evaluator(split)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        """Return how far each image's targets are from a model that has not seen it."""
        return None

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes | None:
        """Return a JPEG of augmented examples, where seeing them can catch a mistake."""
        return None

    def served(self) -> "Served":
        """Return what exports are made from, and checked against."""
        from keras_cnnfam.tasks.served import Served

        return Served(self.task)


class Labels(Presenter):
    """For rows of "labels" and their "scores", which come from probabilities."""

    can_average = True

    def line(self, row: Row) -> str:
        pairs = zip(row["labels"], row["scores"], strict=True)
        return ", ".join(f"{label} {score:.1%}" for label, score in pairs) or "no tags"

    def cells(self, row: Row) -> list[Row]:
        cells: Row = {"label_1": None, "score_1": None}  # for an image with no tag
        for rank, (label, score) in enumerate(zip(row["labels"], row["scores"], strict=True), 1):
            cells |= {f"label_{rank}": label, f"score_{rank}": round(score, 6)}
        return [cells]


def as_json(row: Row) -> Row:
    """Return a row without its arrays."""
    return {key: value for key, value in row.items() if not isinstance(value, np.ndarray)}


def ranked(scores: Any, ops: Any) -> tuple[Any, Any]:
    """Return each row's scores from the highest, and where they were. Of equals, the first."""
    order = np.argsort(-scores, 1, kind="stable") if ops is np else ops.argsort(-scores, 1)
    return ops.take_along_axis(scores, order, 1), order
