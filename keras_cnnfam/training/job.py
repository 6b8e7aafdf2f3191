"""A recipe and a task bound to their data: the splits, their statistics, and a model that fits."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.account import count_and_list
from keras_cnnfam.data.augmentations import AUGMENTATIONS, Step, less_harmful, steps_of, view_for
from keras_cnnfam.data.split import WHITE, IndexedSplit, Split, steps_per_epoch
from keras_cnnfam.data.splits import kin, manifest
from keras_cnnfam.data.splits.memory import note, note_left_out
from keras_cnnfam.data.splits.training import Sets
from keras_cnnfam.data.statistics import (
    CONTRAST_EPSILON,
    Sampler,
    measure_pixels,
    measure_whitening,
)
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import adopt_card, describe, learnt_by
from keras_cnnfam.formats.learnt import Role, merged
from keras_cnnfam.graph.outline import outline
from keras_cnnfam.graph.wiring import image_shape, replay
from keras_cnnfam.layers.nesting import batch_norms
from keras_cnnfam.recipes.schema import GIVEN_MODEL, OPTIONAL_SETTINGS, Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.zoo.variants import VARIANTS

# What may be left of BN's starting statistics at the end of a run.
_SETTLED = 0.01
_SIDES_SAMPLED, _MOST_CUT = 24, 0.35


class Job:
    # Whether the augmentation may mirror, and crop or warp, where it does.
    mirrors = moves = True

    def __init__(
        self,
        recipe: Recipe,
        task: Task,
        sets: Sets,
        sample: Sampler,
        listed: manifest.Manifest | None = None,
    ) -> None:
        """Start the task on its sets. `listed` has the files that a resumed run began with."""
        self.recipe, self.task, settings = recipe, task, recipe.data
        self._dealt = sets.train  # A task may leave some of them out, yet they shape its outputs.
        _require_honoured(recipe, task)
        task.start(recipe, sets)
        self.changes = {}
        if listed:
            self.changes = manifest.differences(listed, manifest.manifest_of(task.data))
        self.goes_on_without = settings.skip_unreadable and [*self.changes] == ["gone or changed"]
        if listed and self.goes_on_without:
            lost = manifest.describe_differences(self.changes)
            warnings.warn(f"Going on without {lost}.", stacklevel=2)
            task.start(recipe, manifest.as_listed(task.data, listed))
        data = task.data
        self.validation, self.held_out = data.validation, data.held_out
        self.is_cross_validated = data.is_cross_validated
        if self.validation is None and (recipe.keep == "best" or recipe.schedule.name == "plateau"):
            raise UsageError(
                "keep=best and plateau drops need images other than the test set to judge by. "
                "Set data.holdout above 0, with images that the model has not learnt and that are "
                "no near copies; or keep=last and another schedule."
            )
        self.view = task.view()
        _warn_if_much_is_cut(self.view, data.train)
        self._fed_size, decoded_for = (
            settings.image_size,
            max(self.view.resize, self.view.width or 0),
        )
        if task.companion:
            # Both networks see the same crop, cut at the larger of their sizes.
            height, width, _ = task.companion.shape
            self._fed_size = max(self._fed_size, height or 0, 0 if self.view.width else width or 0)
            decoded_for = max(decoded_for, task.companion.resized_side)
        self.train = task.examples(data.train).for_resizing_to(decoded_for)
        self._take_test_set(data.scored)
        self._batches = steps_per_epoch(self.train, recipe.batch_size)
        self.steps_per_epoch = recipe.transfer.reuse * self._batches
        self.total_steps = recipe.total_steps(self.steps_per_epoch)
        self.part_size = recipe.batch_size // recipe.accumulation
        self._statistics: dict[str, np.ndarray] = {}
        if settings.normalization != "model":
            images = sample(self.train, self.view)
            mean, std = measure_pixels(images, settings.normalization == "pixel")
            self._statistics = {"mean": mean, "std": std}
        self._whitening = None
        if settings.normalization == "zca":
            length = self.view.size * (self.view.width or self.view.size) * self.train.channels
            self._whitening = measure_whitening(sample(self.train, self.view), length)

    def _take_test_set(self, scored: Split | None) -> None:
        """Without images to score, the test is still wired, but no figure comes of it."""
        self.is_scored, self.test = scored is not None, scored or self.task.data.test

    def describe_data(self) -> dict[str, Any]:
        tested = self.task.data.test
        splits = dict(zip(manifest.ROLES, (self.train, self.validation, tested), strict=True))
        record = self.task.record()
        if getattr(VARIANTS.get(self.recipe.model.lower()), "builder", None):
            # The user's code may have changed under the same name. Its weights may be drawn anew.
            record["task"] = record.get("task", {}) | {"architecture": outline(self.build_model())}
        record |= {} if getattr(self.train, "groups", None) is None else {"has_groups": True}
        ties = getattr(self.train, "ties", None)
        record |= {"keeps_kin_together": True} if ties and ties.bind else {}
        return record | {
            role: {"images": len(split), "fingerprint": split.fingerprint()}
            for role, split in splits.items()
            if split is not None
        }

    def require_unchanged_files(self) -> None:
        changed = list(map(str, manifest.changed_files(self.task.data)))
        if changed:
            raise UsageError(
                f"Gone or changed during the run: {count_and_list(changed)}. {manifest.ADVICE}"
            )

    def build_model(self, may_grow: bool = True) -> keras.Model:
        task, grows = self.task, may_grow and bool(self.recipe.data.first_size)
        shape: Any = (*((None, None) if grows else self.view.sides), self.train.channels)
        inputs: dict[str, Any] = {"input_shape": shape, **self._statistics}
        if self._whitening:
            whitened = _whiten(keras.Input(shape), *self._whitening)
            inputs = {"input_tensor": whitened, "include_preprocessing": False}
        model = task.build_model(**inputs)
        if self.recipe.transfer.crop_size:
            _let_take_any_size(model)
        task.adopt(model)
        if grows and any(image_shape(model)[:2]):
            raise UsageError(f"{model.name} takes one size of image. Set data.first_size=0.")
        tested = task.data.test.fingerprint()
        card = replace(
            describe(model) or Card(self.view),
            view=self.view,
            columns=self.recipe.data.columns,
            class_names=task.class_names or None,
            recipe=self.recipe.name,
            test_set=None if self.is_cross_validated else tested,
            cross_validated=tested if self.is_cross_validated else None,
            group=task.data.group,
            operating_point=None,
            white=None if self.train.white == WHITE else self.train.white,
            familiar=None,
            threshold=None,
            thresholds=(),
            places=(),
            legend=None,
            photo_side=None,
            photo_aspect=None,
            task=task.name,
            outputs=task.outputs,
        )
        attach_card(model, task.complete_card(card, None))
        norms, self.unsettled = batch_norms(model), list[Any]()
        if self.recipe.transfer.freeze_bn:
            # Such a layer uses its moving statistics in training too, and is saved that way.
            for layer in norms:
                layer.trainable = False
        else:
            self._settle_momentum(norms)
        return model

    def note_images(self) -> None:
        """Put in the new model's card what it will have learnt from."""
        model, data = self.task.model, self.task.data
        earlier = merged(data.learnt, learnt_by(model))
        if earlier != data.learnt:  # A user's builder has loaded weights of its own choosing.
            test = kin.marked({"test": data.test}, earlier)["test"]
            self._take_test_set(replace(data, test=test).scored)
        is_refitted = self.held_out is not None and self.recipe.transfer.refit_head
        role: Role = "trained" if is_refitted and self.recipe.transfer.head_first else "chose"
        scored = self.test if self.is_scored and not self.is_cross_validated else None
        learnt = merged(
            earlier, note(self._dealt, "trained", scored), note(data.validation, role, scored)
        )
        if not self.is_cross_validated:
            learnt = merged(learnt, note_left_out(data.test, scored))
        card: Any = Card.of(model)
        adopt_card(model, replace(card, learnt=learnt))

    def complete_card(self, validate: Callable[[], Figures]) -> None:
        """Let the task settle what the kept model needs from the validation set."""
        if self.validation is not None:
            model = self.task.model
            card: Any = Card.of(model)
            attach_card(model, self.task.complete_card(card, validate))

    def fix_input_size(self) -> None:
        """Replace a model that was trained on growing images by one that takes the last size."""
        if self.recipe.data.first_size:
            trained = self.task.model
            model = self.build_model(may_grow=False)
            model.set_weights(trained.get_weights())
            adopt_card(model, describe(trained))

    def fed_size(self, epoch: int) -> int:
        """Return the side of an epoch's training images."""
        side = self.recipe.training_size(epoch, self.steps_per_epoch)
        if self.recipe.transfer.crop_size and self.moves:
            side = self.recipe.transfer.crop_size
        return self._fed_size * side // self.recipe.data.image_size

    def augmentation(self, side: int | None = None) -> list[Step]:
        """Return the steps for each training image. Call it after `build_model`."""
        settings, mean = self.recipe.data, self._pixel_mean()
        if AUGMENTATIONS[settings.augmentation].moves_boxes:
            return steps_of(settings.augmentation, self.view)
        side = side or self._fed_size
        scale = side / settings.image_size
        width = round(scale * settings.image_width)
        view = view_for(
            settings.augmentation, side, width, settings.framing, settings.interpolation
        )
        steps = steps_of(settings.augmentation, view, round(scale * settings.padding), mean)
        steps = less_harmful(steps, view, self.mirrors, self.moves)
        if settings.rand_augment:
            steps.append(("rand_augment", settings.rand_augment, 2, settings.rand_augment_chance))
        if settings.auto_augment:
            steps.append(("auto_augment",))
        if settings.random_erasing:
            steps.append(("random_erasing", settings.random_erasing, mean))
        if settings.cutout:
            steps.append(("cutout", round(scale * settings.cutout), mean))
        return steps

    def ordered_split(self, epoch: int) -> Split | None:
        """Return the epoch's images in the task's own order, if it has one."""
        positions = self.task.order(epoch)
        if positions is None:
            return None
        needed = self._batches * self.recipe.batch_size
        if not isinstance(self.train, IndexedSplit) or len(positions) < needed:
            raise UsageError(f"A task's order needs {needed} positions, in arrays or image files.")
        return self.train.only(np.asarray(positions)[:needed])

    def _pixel_mean(self) -> np.ndarray:
        """Return what the model subtracts, and so what augmentation fills with."""
        if "mean" in self._statistics:
            return self._statistics["mean"]
        ours = [layer for layer in self.task.model.layers if layer.name == "normalization"]
        return np.asarray((ours[0].get_config().get("mean") if ours else None) or 0.0)

    def _settle_momentum(self, norms: list[keras.Layer]) -> None:
        """Give BN its released momentum if the run is long enough, and note any too slow."""
        recipe, variant = self.recipe, VARIANTS.get(self.recipe.model.lower())
        updates = self.total_steps * recipe.accumulation
        released = variant and variant.released_bn_momentum
        if released and released**updates <= _SETTLED and "bn_momentum" not in recipe.model_args:
            for layer in norms:
                layer.momentum = released
        self.unsettled = [x for x in norms if x.trainable and x.momentum**updates > _SETTLED]


def _let_take_any_size(model: keras.Model) -> None:
    """Let a model be called on crops. It is still saved and exported for its own size."""
    try:
        replay(model, [(None, None, image_shape(model)[2])])
    except ValueError as error:
        raise UsageError(f"{model.name} takes one size. Set transfer.crop_size=0.") from error
    model.input_spec = keras.InputSpec(ndim=4)


def _warn_if_much_is_cut(view: View, train: Split) -> None:
    if view.framing != "crop" or view.longest or not (sides := train.some_sides(_SIDES_SAMPLED)):
        return
    aspect = (view.width or view.size) / view.size
    ratios = np.array([width / height / aspect for height, width in sides])
    cut = 1 - float(np.median(np.minimum(ratios, 1 / ratios)))
    if cut > _MOST_CUT:
        warnings.warn(
            f"Cropping to the model's shape cuts {cut:.0%} off a typical image. To keep all of it, "
            "set data.framing to squash or pad, or give the model its shape by data.image_width.",
            stacklevel=2,
        )


def _require_honoured(recipe: Recipe, task: Task) -> None:
    needs_boxes = task.targets == "boxes"
    if needs_boxes and not (recipe.trains_a_detector or recipe.model == GIVEN_MODEL):
        raise UsageError(
            f"To learn boxes, {recipe.model} needs a detector. See `cnnfam list detectors`."
        )
    settings, name = recipe.settings(), recipe.data.augmentation
    for key in OPTIONAL_SETTINGS:
        if settings[key] and key not in task.optional_settings:
            off = "()" if key == "test.protocols" else 0
            raise UsageError(f"The task {task.name} has no use for {key}. Set {key}={off}.")
    for key in recipe.task_args.keys() - task.arguments.keys():
        if not task.arguments:
            raise UsageError(f"The task {task.name} has no use for task_args.{key}.")
        raise UsageError(describe_unknown(f"argument of {task.name}", key, task.arguments))
    fitting = [key for key, each in AUGMENTATIONS.items() if each.moves_boxes == needs_boxes]
    if name not in fitting:
        raise UsageError(
            f"The augmentation {name!r} is not for the task {task.name}. These are: "
            f"{', '.join(fitting)}."
        )


def _whiten(images: keras.KerasTensor, kernel: np.ndarray, bias: np.ndarray) -> keras.KerasTensor:
    contrast = keras.layers.LayerNormalization(
        center=False, scale=False, epsilon=CONTRAST_EPSILON, name="whitening_contrast"
    )
    whitening = keras.layers.Dense(len(bias), trainable=False, name="whitening")
    flat = whitening(contrast(keras.layers.Flatten("channels_last", name="whitening_flat")(images)))
    whitening.set_weights([kernel, bias])
    return keras.layers.Reshape(images.shape[1:], name="whitening_image")(flat)
