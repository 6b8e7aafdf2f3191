"""Geolocation as a task."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, require_int, require_number
from keras_cnnfam.data.split import IndexedSplit, Opened, Split
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task, is_training
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.geolocation.answers import Places
from keras_cnnfam.tasks.geolocation.cells import FINEST_KM, Cells, usual_limits
from keras_cnnfam.tasks.geolocation.scores import Distances
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Score


class Geolocation(Classification):
    """The task of saying where a photo was taken.

    It classifies among cells of the Earth that follow the training photos. The answer is the mean
    position of the likeliest cell's photos, to about 10 km, so that the model holds no address.

    Example:
        recipe = cf.get_recipe("quickstart", {"steps": 2, "batch_size": 8, "data.classes": 0})
        cf.train(recipe, None, task=cf.tasks.Geolocation, data="places.csv")
    """

    name, targets = "geolocation", "places"
    augmentation = "crops"  # A mirror would turn signs and traffic around.
    score = Score("mean_within", is_fraction=True)
    optional_settings = Classification.optional_settings - {"test.protocols"}
    cross_validates = False  # The cells follow the training photos.
    arguments: ClassVar = {"most_photos": None, "least_photos": None, "finest_km": FINEST_KM}
    cells: Cells

    def match(self, opened: Opened) -> Opened:
        return opened.changed(self._in_cells, self.class_names)

    def plan(self, plan: Plan) -> None:
        Task.plan(self, plan)  # Every part of a photo was taken in the same place.

    def start(self, recipe: Recipe, data: Sets) -> None:
        is_matched = bool(self.class_names) and data.class_names == self.class_names
        super().start(recipe, data if is_matched else self._with_new_cells(recipe, data))

    def record(self) -> dict[str, Any]:
        return {"task": {"task": self.name}, "class_names": list(self.data.class_names)}

    def adopt(self, model: keras.Model) -> None:
        super().adopt(model)
        if not is_training(self):
            places = getattr(Card.of(model), "places", ())
            if not places:
                raise UsageError(f"{model.name} has no cells. It was not trained for geolocation.")
            self.cells = Cells(self.class_names, np.array(places))

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        return replace(card, places=tuple(map(tuple, self.cells.places.tolist())))

    def presenter(self) -> Presenter:
        return Places(self)

    def evaluator(self, split: Split) -> Evaluator:
        return Distances(self.cells.places)

    def _with_new_cells(self, recipe: Recipe, data: Sets) -> Sets:
        """Divide the Earth by the training photos, and label every photo with its cell."""
        train: Any = data.train
        places = train.targets["target"][train.rows]
        # A run of an earlier release goes on with the cells that it began with.
        finest_km = 0 if train.ties and not train.ties.bind else FINEST_KM
        self.cells = _partition(places, recipe, recipe.task_args.get("finest_km", finest_km))
        is_inside = self.cells.holding(places) >= 0
        if not is_inside.all():
            warnings.warn(
                f"{np.sum(~is_inside):,} of {len(places):,} training photos are in cells with too "
                "few others, so are left out. To keep them, lower task_args.least_photos.",
                stacklevel=2,
            )
        validation = data.validation and self._in_cells(data.validation)
        return replace(
            data,
            class_names=tuple(self.cells.tokens),
            train=self._in_cells(train.only(is_inside)),
            validation=validation,
            held_out=data.held_out and validation,
            test=self._in_cells(data.test),
        )

    def _in_cells(self, split: Split) -> Split:
        assert isinstance(split, IndexedSplit)
        labels = self.cells.nearest(split.targets["target"])
        return replace(split, labels=labels, classes=len(self.cells.tokens))


def _partition(places: np.ndarray, recipe: Recipe, finest_km: float) -> Cells:
    most, least = usual_limits(len(places))
    most, least = (
        recipe.task_args.get("most_photos", most),
        recipe.task_args.get("least_photos", least),
    )
    require_int("task_args.most_photos", most)
    require_int("task_args.least_photos", least)
    require_number("task_args.finest_km", finest_km, at_least=0)
    cells = Cells.partition(places, most, least, finest_km)
    if len(cells.tokens) < 2:
        raise UsageError(
            f"{len(places):,} photos make {len(cells.tokens)} cell(s) of {least} to {most} photos, "
            "and two are needed. Lower task_args.most_photos or task_args.least_photos. For photos "
            f"within {finest_km:g} km of each other, lower task_args.finest_km."
        )
    return cells
