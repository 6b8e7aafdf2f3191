"""How one set of choices becomes a recipe: in full, and cut short for a child."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice
from keras_cnnfam.data.readers.locating import reference
from keras_cnnfam.data.splits.kin import examined
from keras_cnnfam.data.splits.training import first_dealt, with_test_set
from keras_cnnfam.experiments.search.cells import cell_choices, genotype_of
from keras_cnnfam.experiments.search.spaces import Request
from keras_cnnfam.finetuning.planning import draft_plan, make_plan
from keras_cnnfam.finetuning.start import Start
from keras_cnnfam.recipes import get_recipe
from keras_cnnfam.recipes.general import THUMBNAIL_SIDE, general_recipe
from keras_cnnfam.recipes.overrides import apply_overrides, parse_model_argument
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Evaluation, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.opening import open_to_learn
from keras_cnnfam.tasks.registry import make_task
from keras_cnnfam.tasks.summary import Pictures
from keras_cnnfam.training.run_data import borrowed_for, fitted_to, sets_for
from keras_cnnfam.zoo.starting import as_detector
from keras_cnnfam.zoo.variants import get_variant

Settings = Mapping[str, Any]

_HOLDOUT = 0.1
_CHILDS_SHARE, _CHILDS_LEAST_EPOCHS = 1 / 6, 3
_LEAST_SIDE = 32
_RESOLUTIONS = (4 / 7, 5 / 7, 6 / 7, 1)  # MobileNet's multipliers
_FACTORS = (0.1, 0.3, 1, 3, 10)
_CELLS = cell_choices()
_BLANK = general_recipe("search", GIVEN_MODEL, "", 224)


class Candidates:
    """Opens the data, and settles the task, the `choices` and what all candidates share."""

    def __init__(self, request: Request) -> None:
        self._request, space = request, request.space
        named = request.recipe or space.recipe
        self._given = given = get_recipe(named) if named else None
        if not (data := request.data or (given and given.data.source)):
            raise UsageError("A search needs --data, or a --recipe that names its data.")
        reading = {key: x for key, x in request.fixed.items() if key.startswith("data.")}
        asked = replace(apply_overrides(given or _BLANK, reading).data, classes=0)
        task = request.task or request.fixed.get("task") or (given and given.task)
        if not task and given and given.trains_a_detector:
            task = TASK_FOR["boxes"]
        found, chosen = open_to_learn(data, task or None, asked)
        self.opened, self.task = with_test_set(examined(found)), chosen.name
        self._has_detectors = chosen.targets == "boxes"
        # A search knows its data by these images, which are divided alike for every task.
        train = first_dealt(found)
        self.fingerprint = train.fingerprint()[:16]
        self._data, self._pictures = reference(data), Pictures.of(train)
        side = given.data.image_size if given else self._pictures.side
        self._model = space.models[side > THUMBNAIL_SIDE or self._has_detectors]
        self._fixed = _keyed(space.fixed) | _keyed(request.fixed)
        if given and (space.varies == "recipe" or _family(given.model) == _family(self._model)):
            self._model, self._fixed = given.model, _keyed(request.fixed)
        usual = {**space.choices, **self._worked_out_choices()}
        kept = {k: x for k, x in usual.items() if _key(k) not in map(_key, request.fixed)}
        self.choices = {**kept, **request.choices}
        if not self.choices:
            raise UsageError("There is nothing to search. Add choices, as --choose depth=8,14,20.")
        if both := [x for x in self.choices if _key(x) in {*map(_key, request.fixed), "seed"}]:
            raise UsageError(f"{both[0]} is set, so it cannot be chosen too.")
        for name in request.choices.keys() & _CELLS.keys():
            for value in request.choices[name]:
                require_choice(name, value, usual.get(name, ()))
        if set_cells := request.fixed.keys() & _CELLS.keys():
            raise UsageError(
                f"To fix a part of a cell, give it one value: --choose {min(set_cells)}=..."
            )

    def full(self, chosen: Settings, devices: int = 1) -> Recipe:
        return self._recipe(self._settings(chosen), devices)

    def child(self, chosen: Settings, devices: int = 1) -> Recipe:
        request, settings = self._request, self._settings(chosen)
        usual = {k: x for k, x in request.space.for_children.items() if k not in self.choices}
        asked, full = _keyed(request.for_children), self._recipe(settings, devices)
        shorter = _keyed({k: x for k, x in usual.items() if k != "epochs"})
        shorter = {key: min(x, settings.get(key, x)) for key, x in shorter.items()}
        if not asked.keys() & {"epochs", "steps"}:
            if epochs := full.epochs:
                share = max(_CHILDS_LEAST_EPOCHS, round(epochs * _CHILDS_SHARE))
                shorter["epochs"] = min(epochs, usual.get("epochs", share))
            else:
                shorter["steps"] = max(1, round((full.steps or 0) * _CHILDS_SHARE))
        lengthless = {k: x for k, x in settings.items() if k not in ("epochs", "steps")}
        return self._recipe(lengthless | shorter | asked, devices)

    def _settings(self, chosen: Settings) -> dict[str, Any]:
        own = {key: x for key, x in chosen.items() if key not in _CELLS}
        if len(own) < len(chosen):
            own["genotype"] = genotype_of(chosen)
        return self._fixed | _keyed(own)

    def _recipe(self, settings: Settings, devices: int) -> Recipe:
        """Return a trial's recipe.

        Those of `settings` that begin with a dot are for the searched model's constructor.
        """
        model = settings.get("model", self._model)
        arguments = {key[1:]: x for key, x in settings.items() if key.startswith(".")}
        settings = {key: x for key, x in settings.items() if key[0] != "." and key != "model"}
        if self._has_detectors and not get_variant(model).is_detector:
            settings |= {"model_args.backbone": model} if self._given else {}
            arguments = {"backbone_args": arguments} if arguments else {}
        settings |= {f"model_args.{key}": value for key, value in arguments.items()}
        if self._given:
            recipe = self._borrowed(self._given, model)
        elif self._has_detectors:
            recipe = self._planned(model, settings)
            settings = {}
        else:
            recipe = self._usual(model)
            if "data.image_size" in settings:
                settings = {"data.image_width": 0} | settings
        recipe = apply_overrides(recipe, {**settings, "data.source": self._data})
        if "validation" not in self.opened.sets and not recipe.data.holdout:
            recipe = apply_overrides(recipe, {"data.holdout": _HOLDOUT})
        task = make_task(self.task)
        with warnings.catch_warnings(action="ignore"):  # Training gives them again.
            task.start(recipe, sets_for(recipe, task, self.opened))
        return replace(fitted_to(recipe, task.data, devices), name="search")

    def _planned(self, model: str, settings: Settings) -> Recipe:
        """Return the recipe by which `finetune` would train this detector from scratch."""
        task = make_task(self.task)
        start = Start(*as_detector(get_variant(model), None), is_pretrained=False)
        draft = draft_plan(self._data, task, start, settings)
        recipe = make_plan(draft, sets_for(draft.recipe, task, self.opened), task, start, 1)
        return replace(recipe, task=None, open_choices={})

    def _borrowed(self, given: Recipe, model: str) -> Recipe:
        recipe = replace(borrowed_for(given, make_task(self.task)), test=Evaluation())
        if model == given.model or (given.trains_a_detector and not get_variant(model).is_detector):
            return recipe
        return replace(recipe, model=model, model_args=general_recipe("", model, "", 1).model_args)

    def _usual(self, model: str) -> Recipe:
        pictures, size = self._pictures, get_variant(model).input_size
        if size <= THUMBNAIL_SIDE:  # such a model takes thumbnails as they are
            shape = {"data.image_size": min(round(pictures.side), THUMBNAIL_SIDE)}
        else:
            shape = pictures.shape(size, THUMBNAIL_SIDE)
        augmentation = "photos" if pictures.are_photos else "warps"
        is_tiny = pictures.side <= THUMBNAIL_SIDE and pictures.aspect == 1
        recipe = general_recipe("", model, "", size, "pad_crop" if is_tiny else augmentation)
        recipe = apply_overrides(recipe, {**shape, "batch_size": 32})
        safe = make_task(self.task).augmentation
        return apply_overrides(
            recipe, {"task": self.task, "data.augmentation": safe} if safe else {}
        )

    def _worked_out_choices(self) -> dict[str, Any]:
        if (varies := self._request.space.varies) in (None, "cells"):
            return _CELLS if varies else {}
        recipe = self.full({})
        if varies == "resolution":
            size = max(recipe.data.image_size, recipe.data.image_width)
            sides = {max(_LEAST_SIDE, 8 * round(size * share / 8)) for share in _RESOLUTIONS}
            return {"resolution": sorted(sides)}
        rate = "transfer.body_lr" if recipe.transfer.body_lr else "optimizer.lr"
        around = {key: recipe.settings()[key] for key in (rate, "optimizer.weight_decay")}
        choices = {
            k: [float(f"{x * factor:.3g}") for factor in _FACTORS] for k, x in around.items()
        }
        if "data.label_smoothing" in make_task(self.task).optional_settings:
            choices["data.label_smoothing"] = [0.0, 0.1]
        return choices | {"batch_size": [max(2, recipe.batch_size * n // 2) for n in (1, 2, 4)]}


def _family(model: str) -> str:
    return get_variant(model).constructor or model


def _key(name: str) -> str:
    """Return a recipe's key as it is, and a constructor's argument with a dot before it."""
    if name == "resolution":
        return "data.image_size"
    return name if "." in name or name in _BLANK.settings() else f".{name}"


def _keyed(settings: Settings) -> dict[str, Any]:
    keyed = {_key(name): value for name, value in settings.items()}
    return {key: parse_model_argument(x) if key[0] == "." else x for key, x in keyed.items()}
