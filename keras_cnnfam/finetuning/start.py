"""The network that a fine-tuning starts from: a named one, the user's own, or an earlier run's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.split import REGION_KINDS, Opened
from keras_cnnfam.finetuning.choices import Choices
from keras_cnnfam.finetuning.earlier_models import builder_from, earlier_model
from keras_cnnfam.finetuning.fitting_a_device import best_within
from keras_cnnfam.formats.describing import describe, learnt_by
from keras_cnnfam.formats.learnt import Learnt
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.layers.nesting import all_layers
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.training.given_models import ModelOrBuilder, has_learnt, registered, settings_of
from keras_cnnfam.zoo.starting import as_detector, default_model, named_start
from keras_cnnfam.zoo.variants import get_variant

_UNKNOWN_WIDTH = 128  # of a head, for targets that have no names


@dataclass(frozen=True)
class Start:
    """A recipe's `model` and `model_args`.

    Attributes:
        fixed: The settings that this network leaves no choice in.
        network: The name of the pretrained network in it, as far as that is known.
        earlier: The model of an earlier run, if the network is made from one.
        learnt: The images that the network has learnt from here.
        most_side: The side of the largest square input that a budget allows.
    """

    model: str
    model_args: Mapping[str, Any]
    is_pretrained: bool
    fixed: Mapping[str, Any] = field(default_factory=dict)
    network: str = ""
    earlier: keras.Model | None = None
    learnt: Learnt = ()
    most_side: int | None = None


def task_of_model(model: str | ModelOrBuilder | None, weights: PathLike | None) -> str | None:
    """Return the task that only this model can do, if any. A wrong name is refused."""
    if isinstance(model, str):
        is_detector = named_start(model, weights)[0].is_detector
    else:
        is_detector = isinstance(model, keras.Model) and detections_layer(model) is not None
    return TASK_FOR["boxes"] if is_detector else None


@contextmanager
def starting_from(
    choices: Choices, task: Task, opened: Opened, resumed: Mapping[str, Any]
) -> Iterator[Start]:
    """Yield the start, under a name that lasts while this is entered.

    `resumed` has the settings of a run that has begun.
    """
    model, weights, earlier = choices.model, choices.weights, None
    if choices.budget:
        yield _within_budget(choices, task, opened, resumed)
        return
    if model is None and weights == "imagenet" and resumed.get("model_args.weights"):
        yield _as_stored(resumed)
        return
    model = model or default_model(weights, task.targets == "boxes", choices.overrides)
    # Arguments for the named model mean that `weights` are only weights, even if they are a run.
    has_arguments = any(key.startswith("model_args.") for key in choices.overrides)
    keeps_name = has_arguments or resumed.get("model_args.weights") == str(weights)
    if isinstance(model, str) and not keeps_name:
        earlier = earlier_model(weights, len(opened.names))
    if earlier:
        model = earlier if detections_layer(earlier) else builder_from(earlier, task.name)
        weights = "imagenet"
    if isinstance(model, str):
        yield _named(model, weights, task, opened)
        return
    with registered(model) as name:
        start = _own(name, model, weights, task)
        yield _as_earlier(start, earlier) if earlier and not detections_layer(earlier) else start


def _as_stored(resumed: Mapping[str, Any]) -> Start:
    """Return the start of a run that has begun, whichever network the default was then."""
    keys = ("weights", "backbone")
    arguments = {x: resumed[f"model_args.{x}"] for x in keys if f"model_args.{x}" in resumed}
    return Start(resumed["model"], arguments, is_pretrained=True)


def _within_budget(
    choices: Choices, task: Task, opened: Opened, resumed: Mapping[str, Any]
) -> Start:
    if task.targets in REGION_KINDS:
        raise UsageError(
            f"A budget chooses no network for {task.targets}. For a small one, give --model "
            "resnet18, or see `cnnfam list`."
        )
    budget: Any = choices.budget
    if resumed and budget.measure == "milliseconds":  # A second timing might choose another.
        return _as_stored(resumed)
    name, side = best_within(budget, len(opened.names) or _UNKNOWN_WIDTH, choices.images.size)
    return replace(_named(name, "imagenet", task, opened), most_side=side)


def _named(model: str, weights: PathLike | None, task: Task, opened: Opened) -> Start:
    variant, chosen = named_start(model, weights)
    if task.targets == "boxes":
        if variant.builder:
            return _own(variant.name, variant.builder, weights, task)
        return Start(*as_detector(variant, chosen), is_pretrained=bool(chosen))
    if variant.is_detector:
        raise UsageError(f"{variant.name} is a detector, and {opened.origin} has no boxes.")
    # A user's builder loads any weights itself.
    if chosen and not (variant.builder and chosen == "imagenet"):
        return Start(variant.name, {"weights": chosen}, is_pretrained=True, network=variant.name)
    # The usual momentum is too slow for BN's statistics to settle in a short run.
    return Start(variant.name, {"bn_momentum": 0.9} if variant.statistics else {}, False)


def _own(name: str, model: ModelOrBuilder, weights: PathLike | None, task: Task) -> Start:
    if weights not in ("imagenet", None):
        raise UsageError("weights is for a model's name. Your own model brings its weights.")
    built = create_model(name, include_top=False)
    start = _built(name, model, built, bool(weights) and has_learnt(built), task)
    return replace(start, network=_origin(built), learnt=learnt_by(built))


def _built(
    name: str, model: ModelOrBuilder, built: keras.Model, is_pretrained: bool, task: Task
) -> Start:
    if detections_layer(built):
        return Start(name, {}, is_pretrained, settings_of(built))
    if task.targets == "boxes":
        detector = as_detector(get_variant(name), "imagenet" if is_pretrained else None)
        return Start(*detector, is_pretrained)
    takes_any_shape = (
        not isinstance(model, keras.Model) and "input_shape" in signature(model).parameters
    )
    fixed = settings_of(model if takes_any_shape else built)
    if not takes_any_shape:
        fixed.setdefault("data.image_size", get_variant(name).input_size)
    if not any(map(level_marked_by, all_layers(built))):
        fixed["transfer.stages"] = None
    return Start(name, {}, is_pretrained, fixed)


def _as_earlier(start: Start, earlier: keras.Model) -> Start:
    view = FramedModel.of(earlier).view
    framing = {
        "data.image_size": view.size,
        "data.image_width": view.width or 0,
        "data.framing": view.framing,
    }
    fixed = {**start.fixed, **framing}
    known: Any = {"network": _origin(earlier), "earlier": earlier, "learnt": learnt_by(earlier)}
    return replace(start, is_pretrained=True, fixed=fixed, **known)


def _origin(model: keras.Model) -> str:
    return getattr(describe(model), "weights", None) or ""
