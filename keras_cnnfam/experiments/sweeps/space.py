"""How a point of a sweep becomes a model and a recipe."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.applications.by_name import constructor_of, create_model
from keras_cnnfam.data.split import Source
from keras_cnnfam.experiments.given import GivenModel
from keras_cnnfam.experiments.sweeps.grids import PRESETS, Point, product
from keras_cnnfam.recipes import RecipeLike, get_recipe, list_recipes
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Evaluation, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.training.run_data import fitted_to, sets_for
from keras_cnnfam.zoo.variants import VARIANTS, get_variant

Builder = Callable[..., keras.Model]


class Space:
    """A key of a point is a recipe's, or else an argument of the model's constructor."""

    holdout = 0.1  # to rank the points by, where their recipe holds out nothing

    def __init__(
        self,
        target: RecipeLike | Builder,
        grid: Mapping[str, Sequence[Any]],
        recipe: RecipeLike | None,
        overrides: Mapping[str, Any],
        points: Sequence[Point] = ({},),
    ) -> None:
        self._builder, asked = target if callable(target) else None, recipe
        if recipe is None and _is_recipe_or_file(target):
            asked = recipe = get_recipe(target)  # type: ignore[arg-type]
            target = recipe.model
        self.name = (
            getattr(target, "__name__", "model") if callable(target) else str(target).lower()
        )
        self._model, self.cost, fixed = GIVEN_MODEL, "macs", dict[str, Any]()
        if self._builder is None:
            if preset := PRESETS.get(self.name):
                self._model, self.cost, fixed = preset.model, preset.cost, preset.fixed
                points = preset.points
            elif self.name in VARIANTS:
                self._model = self.name
            elif self.name in list_recipes() and recipe is None:
                self._model, recipe = get_recipe(self.name).model, self.name
            else:
                known = [*PRESETS, *VARIANTS, *(list_recipes() if recipe is None else ())]
                raise UsageError(describe_unknown("preset, model or recipe", target, known))
        self._recipe = None if recipe is None else get_recipe(recipe)
        is_named = asked is None or (isinstance(asked, str) and asked.lower() in list_recipes())
        self.recipe_record = asked if is_named or not self._recipe else self._recipe.settings()
        self._recipe_keys = general_recipe("", GIVEN_MODEL, "", 1).settings().keys()
        self.shared, self.points = {**fixed, **overrides}, product(grid, points)
        if "seed" in self.shared or "seed" in grid:
            raise UsageError("A sweep sets the seed itself. Give the number of seeds.")
        for point in self.points:
            self._check_keys(point)

    def build(self, point: Point, source: Source | None) -> keras.Model:
        if self._builder is not None:
            return self._builder(**self._divide(point)[0])
        recipe = self.recipe(point, "", source)
        variant, size = get_variant(recipe.model), recipe.data.image_size
        channels = variant.channels if source is None else source.train.channels
        top = {"classes": recipe.data.classes} if source or self._recipe else {}
        return create_model(
            variant.name, input_shape=(size, size, channels), **top, **recipe.model_args
        )

    def recipe(self, point: Point, data: str, source: Source | None, devices: int = 1) -> Recipe:
        arguments, settings = self._divide(point)
        model = settings.get("model", self._model)
        if self._builder is None:
            size = settings.get("data.image_size", get_variant(model).input_size)
            settings |= {f"model_args.{key}": value for key, value in arguments.items()}
        else:
            size = FramedModel.of(self._builder(**arguments)).view.size
            settings |= {"data.image_size": size, "data.normalization": "model"}
        recipe = replace(general_recipe("sweep", model, data, int(size)), batch_size=32)
        if (chosen := self._recipe) is not None:
            own = chosen.model_args if chosen.model == model else recipe.model_args
            recipe = replace(chosen, model=model, model_args=own, test=Evaluation())
        settings = {"data.holdout": recipe.data.holdout or self.holdout} | settings
        recipe = apply_overrides(recipe, {**settings, "data.source": data})
        if source is None:
            return recipe
        return fitted_to(recipe, sets_for(recipe, make_task(TASK_FOR["classes"]), source), devices)

    def task(self, point: Point) -> Task:
        """Return the task of the zoo's plain networks, on which all points are compared."""
        task = make_task(TASK_FOR["classes"])
        if self._builder is None:
            return task
        return GivenModel(task, self._builder(**self._divide(point)[0]))

    def _divide(self, point: Point) -> tuple[Point, Point]:
        """Divide a point into the constructor's arguments and the recipe's settings."""
        arguments, settings = {}, {}
        for key, value in (self.shared | point).items():
            if key == "resolution" and self._builder is None:
                settings["data.image_size"] = value
            elif key in self._recipe_keys:
                settings[key] = value
            else:
                arguments[key.removeprefix("model_args.")] = value
        return arguments, settings

    def _check_keys(self, point: Point) -> None:
        """Refuse an unknown key, which would fail every point. A wrong value fails only its own."""
        arguments, settings = self._divide(point)
        builder = self._builder or constructor_of(settings.get("model", self._model))
        parameters = inspect.signature(builder).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if (unknown := arguments.keys() - parameters.keys()) and not takes_any:
            known = [*parameters, *self._recipe_keys]
            raise UsageError(describe_unknown("argument or recipe key", min(unknown), known))


def _is_recipe_or_file(target: Any) -> bool:
    is_file = isinstance(target, str) and (target.endswith((".json", ".txt")) or "/" in target)
    return is_file or isinstance(target, Recipe | os.PathLike)
