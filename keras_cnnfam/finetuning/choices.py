"""What the user asks of a fine-tuning."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from keras_cnnfam._support import errors
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam._support.quantities import Budget
from keras_cnnfam.data.reading import as_texts
from keras_cnnfam.recipes.general import general_recipe
from keras_cnnfam.recipes.schema import GIVEN_MODEL, Data, Recipe
from keras_cnnfam.tasks.plan import Plan
from keras_cnnfam.training.given_models import ModelOrBuilder

_MOST_FOLDS = 100


@dataclass(frozen=True)
class Length:
    """How long to train, and how often. `minutes` count from when this was made."""

    epochs: int | None
    minutes: float | None
    head_only: bool
    folds: int | None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        errors.require_bool("head_only", self.head_only)
        if self.minutes is not None:
            errors.require_number("minutes", self.minutes, above=0)
        if self.folds is not None:
            errors.require_int("folds", self.folds, minimum=2)
            errors.require_number("folds", self.folds, at_most=_MOST_FOLDS)

    def require_possible(self, recipe: Recipe) -> None:
        if self.head_only and not recipe.transfer.head_first:
            raise UsageError(
                "head_only needs a pretrained network, and a task with a `head_solver`. Those "
                "that mark regions have none."
            )


@dataclass(frozen=True)
class Images:
    """How to read the images, and feed them to the network."""

    size: int | None
    framing: str | None
    class_weights: bool
    balanced: bool
    columns: Sequence[str] | None
    group: str | None
    skip_unreadable: bool
    exclude: Sequence[str]
    ignore: Sequence[str]


@dataclass(frozen=True)
class Aim:
    """The classes to catch, and how many of them or how surely."""

    positive: str | Sequence[str] | None
    recall: float | None
    min_precision: float | None

    @property
    def settings(self) -> dict[str, Any]:
        names = () if self.positive is None else as_texts(self.positive)
        return {
            "task_args.positive": list(names) or None,
            "task_args.recall": self.recall,
            "task_args.min_precision": self.min_precision,
        }


@dataclass(frozen=True)
class Choices:
    """`finetune` describes each field."""

    model: str | ModelOrBuilder | None
    weights: PathLike | None
    budget: Budget | None
    length: Length
    images: Images
    aim: Aim
    seed: int
    overrides: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.budget and (self.model is not None or self.weights != "imagenet"):
            raise UsageError("A budget chooses the network, so give no model or weights with it.")
        length = self.length
        has_count = length.epochs is not None or bool(self.overrides.keys() & {"epochs", "steps"})
        if [has_count, bool(length.minutes), length.head_only].count(True) > 1:
            raise UsageError("Give only one of epochs, minutes and head_only.")

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe's values that the user set, by dotted key."""
        named = {
            "epochs": 1 if self.length.head_only else self.length.epochs,
            "seed": self.seed or None,
            "data.image_size": self.images.size,
            "data.framing": self.images.framing,
            "data.class_weights": self.images.class_weights or None,
            "data.balanced": self.images.balanced or None,
            "data.skip_unreadable": self.images.skip_unreadable or None,
            "data.exclude": self.images.exclude or None,
            "data.ignore": self.images.ignore or None,
            "data.columns": self.images.columns or None,
            "data.group": self.images.group or None,
            **self.aim.settings,
        }
        settings = {key: value for key, value in named.items() if value is not None}
        return settings | {
            key: x for key, x in self.overrides.items() if key not in ("task", "data.source")
        }

    @property
    def data_settings(self) -> Data:
        """How to read the data. Asking refuses a wrong setting before any image is read."""
        blank = general_recipe("", GIVEN_MODEL, "", 32)
        return Plan(blank, {"data.classes": 0} | self.settings, False, False).recipe.data
