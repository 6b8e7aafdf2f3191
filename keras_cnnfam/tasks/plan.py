"""A fine-tuning's recipe while it is being decided, and the choices for a pooled head."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.recipes.overrides import apply_overrides
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.summary import Summary
from keras_cnnfam.tasks.tunings import tuning_for

USERS_REASON = "Your choice."
CUT_SHORT = "Training is cut short to save time."  # It may begin the reason for the epochs.
SHAPE = ("data.image_size", "data.image_width")
# These are checked against other settings, so they wait until those are chosen.
_GIVEN_LAST = ("data.cutout", "data.first_size", "transfer.crop_size")
# On a last map of 2x2, oneDNN without AVX-512 trains several times more slowly.
_LEAST_SIDE = 96
_LEAST_PRETRAINED_SIDE = 160  # Thumbnails gain up to 4 points over 96.


class Plan:
    """The settings of a fine-tuning, each with its reason. A task's `plan` is given one.

    Its `summary` has facts of the training images: how many `images`, and what `pictures` they
    are. Its `recipe` has the settings so far.

    Args:
        base: The recipe to start from.
        given: The user's own settings, by dotted key.
        is_pretrained: Whether the network starts from weights that have learnt something.
        has_shape: Whether the model brings its input's shape with it.

    Example:
        class Steady(cf.tasks.Regression):
            def plan(self, plan: cf.tasks.Plan):
                super().plan(plan)
                plan.choose("batch_size", 32, "Our measurements are noisy.")
    """

    summary: Summary
    network = ""  # the name of the one that was pretrained
    most_side: int | None = None  # of a square input, within a budget
    is_on_a_cpu = True
    has_stages = True  # whether the network marks where they end

    def __init__(
        self, base: Recipe, given: Mapping[str, Any], is_pretrained: bool, has_shape: bool
    ) -> None:
        self._base, self._given = base, given
        self._values: dict[str, Any] = {}
        self._reasons: dict[str, str] = {}
        self.is_pretrained, self.has_shape = is_pretrained, has_shape

    def choose(self, key: str, value: Any, reason: str) -> None:
        """Set a recipe's value by its dotted key. What the user gave comes first all the same."""
        if key == "data.holdout" and hasattr(self, "summary"):
            raise UsageError("The images are divided before a task plans. Set data.holdout itself.")
        self._values[key], self._reasons[key] = value, reason

    def choose_all(self, values: Mapping[str, Any], reason: str) -> None:
        """Set several values for one reason."""
        for key, value in values.items():
            self.choose(key, value, reason)

    def replace_given(self, key: str, value: Any) -> None:
        """Put the value that the user meant in place of one that they set, if they did."""
        if key in self._given:
            self._given = {**self._given, key: value}

    def is_given(self, *keys: str) -> bool:
        """Return whether the user set any of these."""
        return any(key in self._given for key in keys)

    @property
    def recipe(self) -> Recipe:
        """The recipe as it stands so far."""
        given = {key: x for key, x in self._given.items() if key not in _GIVEN_LAST}
        return apply_overrides(apply_overrides(self._base, self._values), given)

    def finish(self) -> Recipe:
        """Return the recipe, with the reasons as its `open_choices`."""
        ours = apply_overrides(self._base, self._values)
        recipe = apply_overrides(ours, self._given)
        # A value of the user's may clear another, whose reason then no longer holds.
        before, after = ours.settings(), recipe.settings()
        reasons = {
            key: why for key, why in self._reasons.items() if why and before[key] == after[key]
        }
        return replace(recipe, open_choices=reasons | dict.fromkeys(self._given, USERS_REASON))


def fit_input(plan: Plan) -> None:
    """Give the input a size and shape that suit the pictures."""
    if plan.has_shape or plan.is_given(*SHAPE):
        return
    most, least = plan.recipe.data.image_size, _LEAST_SIDE
    if plan.is_pretrained:
        most, least = tuning_for(plan.network).photo_sides.get(most, most), _LEAST_PRETRAINED_SIDE
    pictures, most = plan.summary.pictures, plan.most_side or most
    plan.choose_all(pictures.shape(most, least), f"The images are {pictures}.")


def fit_unfreezing(plan: Plan) -> None:
    """Choose how much of a pretrained network trains, how fast and for how long."""
    pictures, tuning = plan.summary.pictures, tuning_for(plan.network)
    plan.choose("transfer.freeze_bn", True, "Small batches would spoil the learnt statistics.")
    rate = tuning.rates[0] if pictures.are_photos else tuning.rates[1]
    plan.choose("transfer.body_lr", rate, "Checkpoints differ in scale, so the rate is relative.")
    if not pictures.are_photos:
        plan.choose("data.interpolation", "bicubic", "Bilinear enlargement blurs too much.")
    # Colour thumbnails are near enough to ImageNet to be harmed by training its first stages.
    is_foreign = pictures.is_grey or pictures.aspect != 1
    stages = tuning.stages[is_foreign]
    reason = "The first stages already suit such images." if stages else "All stages need to adapt."
    plan.choose("transfer.stages", stages, reason)

    transfer, schedule = plan.recipe.transfer, plan.recipe.schedule
    if tuning.is_steady and transfer.head_first and not transfer.patience:
        if schedule.name != "plateau":
            plan.choose(
                "keep", "last", "It is the best, unless the held-out images clearly say no."
            )
        plain = {"optimizer.weight_decay": 0, "optimizer.clip_norm": None}
        plan.choose_all(plain, "In so short a run it would only cost time.")
    # Only photos train on smaller crops, so any other pass costs what a foreign one does.
    is_costly = is_foreign or (tuning.crop_share < 1 and not pictures.are_photos)
    fit_length(plan, tuning.images_shown[is_costly], tuning.least_passes[is_costly])


def fit_length(plan: Plan, shown: int, least: int) -> None:
    """Choose the epochs that show about so many images, in at least so many passes."""
    passes = min(max(least, round(shown / plan.summary.images)), 3 * least)
    if plan.recipe.transfer.head_first:
        reason = f"One for the head, then about {shown:,} images in {least} to {3 * least} passes."
        plan.choose("epochs", 1 + passes, reason)
    else:
        plan.choose("epochs", 2 * passes, "The head starts untrained, so twice the usual passes.")


def fit_crops(plan: Plan) -> None:
    """Train on crops of the photos, in fewer pixels if the network is costly."""
    data, tuning = plan.recipe.data, tuning_for(plan.network)
    plan.choose("data.augmentation", tuning.crops, "Most photos bear crops and mirrors.")
    is_free = not (data.image_width or data.first_size or plan.is_given("data.first_size"))
    if tuning.crop_share < 1 and is_free and plan.recipe.transfer.head_first:
        side = max(_LEAST_SIDE, 32 * round(tuning.crop_share * data.image_size / 32))
        if side < data.image_size:
            plan.choose("transfer.crop_size", side, "A crop needs fewer pixels than the whole.")
