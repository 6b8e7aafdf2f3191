"""Geolocation as a task."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, require_int
from keras_cnnfam.data.split import Example, IndexedSplit, Source, Split
from keras_cnnfam.data.targets.listed import Opened
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.geolocation.cells import Cells, usual_limits
from keras_cnnfam.tasks.geolocation.scores import Distances
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures, Score
from keras_cnnfam.tasks.with_targets import WithTargets

PRIVACY = (
    "The model and its exports store the mean position of each cell's photos, which reveals where "
    "they were taken. Share them as carefully as the photos."
)


class Geolocation(WithTargets, Classification):
    """The task of saying where a photo was taken.

    It classifies among cells of the Earth that follow the training photos. The answer is the mean
    position of the likeliest cell's photos.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.Geolocation, data="places.csv")
    """

    name, targets, bytes_signature = "geolocation", "places", "predict_bytes"
    score = Score("mean_within", is_fraction=True)
    optional_settings = Classification.optional_settings - {"test.protocols"}
    needs_test_set = True  # since the cells follow the training photos
    arguments: ClassVar = {"most_photos": None, "least_photos": None}
    cells: Cells
    _is_trained = False

    def arrange(self, source: Source, recipe: Recipe) -> Source:
        if self._is_trained:  # so it keeps its cells, and the data is matched to them
            return Task.arrange(self, source, recipe)
        data = super().arrange(source, recipe)
        train: Any = data.train
        places = train.targets["target"][train.rows]
        self.cells = _partition(places, recipe)
        if outside := int(np.sum(~(is_inside := self.cells.holding(places) >= 0))):
            warnings.warn(
                f"{outside:,} of {len(places):,} training photos are in cells with too few others, "
                "so are left out. To keep them, lower task_args.least_photos.",
                stacklevel=2,
            )
        warnings.warn(PRIVACY, stacklevel=2)
        train = self._in_cells(replace(train, rows=train.rows[is_inside]))
        validation = None if data.validation is None else self._in_cells(data.validation)
        return Source(tuple(self.cells.tokens), train, self._in_cells(data.test), validation)

    def adopt(self, model: keras.Model) -> None:
        super().adopt(model)
        if not hasattr(self, "data"):
            if not (places := getattr(Card.of(model), "places", ())):
                raise UsageError(f"{model.name} has no cells. It was not trained for geolocation.")
            self.cells, self._is_trained = Cells(self.class_names, np.array(places)), True

    def complete_card(self, card: Card) -> Card:
        places = tuple(map(tuple, self.cells.places.tolist()))
        return replace(super().complete_card(card), places=places)

    def evaluator(self, split: Split) -> Evaluator:
        return Distances(self.cells.places)

    def readable(self, answers: Example) -> Example:
        import tensorflow as tf

        scores = answers["probabilities"]
        lat, lon = tf.unstack(tf.gather(self.cells.places, tf.argmax(scores, 1)), axis=1)
        return {"lat": lat, "lon": lon, "score": tf.reduce_max(scores, 1)}

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        return Task.rows(self, answers, top, threshold)

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        return None  # most photos cannot be placed, however right their positions are

    def make_further_tests(self, batch_size: int) -> Callable[[], Figures]:
        return dict

    def describe_outputs(self) -> str:
        return f"{len(self.class_names):,} cells"

    def describe_result(self, metrics: Figures) -> str:
        shares = ", ".join(f"{km} km {share:.1%}" for km, share in metrics["within_km"].items())
        return f"photos within {shares}"

    def matched(self, opened: Opened, origin: object) -> Opened:
        splits = {role: self._in_cells(split) for role, split in opened.splits.items()}
        return Opened(self.class_names, splits)

    def reporter(self, split: Split) -> Evaluator:
        from keras_cnnfam.tasks.geolocation.report import Report

        return Report(self.cells.places, split)

    def _in_cells(self, split: Split) -> Split:
        assert isinstance(split, IndexedSplit)
        labels = self.cells.nearest(split.targets["target"])
        return replace(split, labels=labels, classes=len(self.cells.tokens))


def _partition(places: np.ndarray, recipe: Recipe) -> Cells:
    most, least = usual_limits(len(places))
    most, least = (
        recipe.task_args.get("most_photos", most),
        recipe.task_args.get("least_photos", least),
    )
    require_int("task_args.most_photos", most)
    require_int("task_args.least_photos", least)
    if len((cells := Cells.partition(places, most, least)).tokens) < 2:
        raise UsageError(
            f"{len(places):,} photos make {len(cells.tokens)} cell(s) of {least} to {most} photos, "
            "and two are needed. Lower task_args.most_photos or task_args.least_photos."
        )
    return cells
