"""What a recipe holds. Hardware stays out of it: the trainer picks devices and precision."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number
from keras_cnnfam.data.augmentations import AUGMENTATIONS, FRAMINGS
from keras_cnnfam.zoo.variants import get_variant

NORMALIZATIONS = ("model", "channel", "pixel", "zca")
PROTOCOLS = ("1-crop", "10-crop", "144-crop", "dense")
BOX_PROTOCOLS = ("refined", "multi-scale", "refined-multi-scale")
WEIGHT_KINDS = ("conv", "depthwise", "dense", "bias", "norm")
# Off unless set, and only some tasks honour them.
OPTIONAL_SETTINGS = (
    *("data.mixup", "data.cutmix", "data.label_smoothing", "data.class_weights"),
    *("transfer.head_fraction", "transfer.head_first", "test.protocols", "data.longest_side"),
    "data.balanced",
)
# The parts of a recipe that take any key.
ARGUMENTS = ("model_args", "task_args")
# In a recipe's `model`, for a task that brings a model of the user's.
GIVEN_MODEL = "(given)"

_SET_BY_THE_TRAINER = {
    "input_shape": "Set data.image_size.",
    "resolution": "Set data.image_size.",
    "classes": "Set data.classes.",
    "input_tensor": "The trainer makes the input.",
    "include_top": "Training needs the classifier.",
    "include_preprocessing": "Training feeds raw pixels.",
    "classifier_activation": "Training needs the softmax.",
}


@dataclass(frozen=True)
class Data:
    """The images and what is done to them. docs/recipes.md describes each field."""

    source: str
    classes: int = 0  # as many as the data has
    image_size: int = 224
    augmentation: str = "none"
    normalization: str = "model"
    padding: int = 4
    holdout: float = 0.0
    tfds_train_split: str = "train"
    cutout: int = 0
    mixup: float = 0.0
    cutmix: float = 0.0
    label_smoothing: float = 0.0
    class_weights: bool = False
    skip_unreadable: bool = False
    image_width: int = 0  # that is, square
    longest_side: int = 0
    columns: tuple[str, ...] = ()  # that is, those that fit the task
    framing: str | None = None  # that is, the augmentation's own
    balanced: bool = False
    rand_augment: float = 0.0
    interpolation: str | None = None  # that is, the augmentation's own

    def __post_init__(self) -> None:
        require_int("data.classes", self.classes, minimum=2 if self.classes else 0)
        require_int("data.image_size", self.image_size)
        require_int("data.image_width", self.image_width, minimum=0)
        require_int("data.longest_side", self.longest_side, self.longest_side and self.image_size)
        if self.image_width and self.longest_side:
            raise UsageError("Set data.image_width or data.longest_side to 0.")
        require_choice("data.augmentation", self.augmentation, AUGMENTATIONS)
        require_choice("data.normalization", self.normalization, NORMALIZATIONS)
        require_choice("data.framing", self.framing, (None, *FRAMINGS))
        require_choice("data.interpolation", self.interpolation, (None, "bilinear", "bicubic"))
        require_number("data.rand_augment", self.rand_augment, at_least=0, at_most=30)
        if self.balanced and self.class_weights:
            raise UsageError("Balanced sampling and class weights each even the classes. Pick one.")
        require_int("data.padding", self.padding, minimum=0)
        require_number("data.holdout", self.holdout, at_least=0, below=1)
        require_number("data.cutout", self.cutout, at_least=0, at_most=self.image_size)
        require_number("data.mixup", self.mixup, at_least=0)
        require_number("data.cutmix", self.cutmix, at_least=0)
        require_number("data.label_smoothing", self.label_smoothing, at_least=0, below=1)


@dataclass(frozen=True)
class Optimizer:
    """The update rule and its weight decay. docs/recipes.md describes each field."""

    lr: float
    weight_decay: float
    decay_on: tuple[str, ...] = WEIGHT_KINDS
    name: str = "sgd"
    momentum: float = 0.9
    nesterov: bool = False
    style: str = "caffe"
    rho: float = 0.9
    epsilon: float = 1.0
    clip_norm: float | None = None
    averaging: float = 0.0

    def __post_init__(self) -> None:
        require_number("optimizer.lr", self.lr, above=0)
        require_number("optimizer.weight_decay", self.weight_decay, at_least=0)
        for kind in self.decay_on:
            require_choice("optimizer.decay_on", kind, WEIGHT_KINDS)
        require_choice("optimizer.name", self.name, ("sgd", "rmsprop", "adam", "adamw"))
        if self.name == "adam" and self.weight_decay:
            raise UsageError(
                "Adam has no weight decay. Set optimizer.weight_decay=0, or use adamw."
            )
        require_number("optimizer.momentum", self.momentum, at_least=0, below=1)
        require_choice("optimizer.style", self.style, ("caffe", "torch"))
        require_number("optimizer.rho", self.rho, at_least=0, below=1)
        require_number("optimizer.epsilon", self.epsilon, above=0)
        if self.clip_norm is not None:
            require_number("optimizer.clip_norm", self.clip_norm, above=0)
        require_number("optimizer.averaging", self.averaging, at_least=0, below=1)
        if self.nesterov and self.name != "sgd":
            raise UsageError("optimizer.nesterov is for SGD. Set optimizer.nesterov=false.")


@dataclass(frozen=True)
class Schedule:
    """`drops` are fractions of the run, so that a shortened run keeps the schedule's shape."""

    name: str
    drops: tuple[float, ...] = ()
    factor: float = 0.1
    factors: tuple[float, ...] = ()
    every_epochs: float = 1.0
    patience: int = 5
    max_drops: int = 3
    warmup_steps: int = 0
    warmup_fraction: float = 0.0
    warmup_lr: float | None = None

    def __post_init__(self) -> None:
        names = ("step", "linear", "cosine", "exponential", "plateau")
        require_choice("schedule.name", self.name, names)
        for drop in self.drops:
            require_number("Each of schedule.drops, a fraction of the run,", drop, above=0, below=1)
        require_number("schedule.factor", self.factor, above=0, below=1)
        for factor in self.factors:
            require_number("Each of schedule.factors", factor, above=0, below=1)
        if self.factors and len(self.factors) != len(self.drops):
            raise UsageError(
                "schedule.factors needs one value for each of schedule.drops, or none."
            )
        require_number("schedule.every_epochs", self.every_epochs, above=0)
        require_int("schedule.patience", self.patience)
        require_int("schedule.max_drops", self.max_drops)
        require_int("schedule.warmup_steps", self.warmup_steps, minimum=0)
        require_number("schedule.warmup_fraction", self.warmup_fraction, at_least=0, below=1)
        if self.warmup_lr is not None:
            require_number("schedule.warmup_lr", self.warmup_lr, above=0)
        if self.warmup_steps and self.warmup_fraction:
            raise UsageError("Set schedule.warmup_steps or schedule.warmup_fraction, not both.")
        if self.name == "plateau" and (self.warmup_steps or self.warmup_fraction):
            raise UsageError("A plateau schedule has no warm-up.")


@dataclass(frozen=True)
class Transfer:
    """For a pretrained start. docs/recipes.md describes each field.

    With `head_first`, the first epoch solves the head on the frozen features. Otherwise the head
    may train alone for `head_fraction` of the epochs. Then `stages`, counted from the head, are
    unfrozen; None is all. `head_lr` and `body_lr` are relative to the size of the weights.
    """

    head_fraction: float = 0.0
    head_lr: float = 0.02
    freeze_bn: bool = False
    refit_head: bool = False
    stages: int | None = None
    body_lr: float | None = None
    head_first: bool = False
    patience: int = 0

    def __post_init__(self) -> None:
        require_int("transfer.patience", self.patience, minimum=0)
        if self.head_first and self.head_fraction:
            raise UsageError("Set transfer.head_first or transfer.head_fraction, not both.")
        require_number("transfer.head_fraction", self.head_fraction, at_least=0, at_most=1)
        require_number("transfer.head_lr", self.head_lr, above=0)
        if self.stages is not None:
            require_int("transfer.stages", self.stages)
        if self.body_lr is not None:
            require_number("transfer.body_lr", self.body_lr, above=0)


@dataclass(frozen=True)
class Evaluation:
    """Test protocols to report besides the single crop that the model is served with."""

    protocols: tuple[str, ...] = ()
    crop_size: int | None = None
    scales: tuple[int, ...] = (224, 256, 384, 480, 640)
    mirror: bool = False

    def __post_init__(self) -> None:
        for protocol in self.protocols:
            require_choice("test.protocols", protocol, PROTOCOLS)
        if self.crop_size is not None:
            require_int("test.crop_size", self.crop_size)
        require_int("The number of test.scales", len(self.scales))
        for scale in self.scales:
            require_int("Each of test.scales", scale)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A whole training run, as plain values.

    The usual way to get one is `get_recipe`. The classes of its parts are in `cf.recipes`, and
    docs/recipes.md describes each setting.

    `source` cites where the values come from. `open_choices` maps each setting that the source
    leaves open, or that departs from it, to the reason for our value.
    """

    name: str
    source: str
    model: str
    model_args: Mapping[str, Any] = field(default_factory=dict)
    task: str | None = None
    task_args: Mapping[str, Any] = field(default_factory=dict)
    data: Data
    optimizer: Optimizer
    schedule: Schedule
    transfer: Transfer = Transfer()
    test: Evaluation = Evaluation()
    batch_size: int
    accumulation: int = 1
    synchronized_bn: bool = False
    epochs: int | None = None
    steps: int | None = None
    keep: str = "last"
    seed: int = 0
    open_choices: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model != GIVEN_MODEL:
            get_variant(self.model)
        for key in self.model_args.keys() & _SET_BY_THE_TRAINER.keys():
            raise UsageError(f"A recipe cannot set model_args.{key}. {_SET_BY_THE_TRAINER[key]}")
        if self.data.normalization != "model" and self.model_args.keys() & {"mean", "std"}:
            raise UsageError("model_args.mean and model_args.std need data.normalization=model.")
        require_int("batch_size", self.batch_size)
        require_int("accumulation", self.accumulation)
        if self.batch_size % self.accumulation:
            raise UsageError(
                f"batch_size ({self.batch_size}) must be a multiple of accumulation "
                f"({self.accumulation})."
            )
        if (self.epochs is None) == (self.steps is None):
            raise UsageError("Set either epochs or steps.")
        if self.steps is None:
            require_int("epochs", self.epochs)
        else:
            require_int("steps", self.steps)
        require_choice("keep", self.keep, ("last", "best"))
        require_int("seed", self.seed, minimum=0)
        require_number("seed", self.seed, below=2**32)
        has_state = self.optimizer.averaging or self.schedule.name == "plateau"
        transfer = self.transfer
        if (transfer.head_first or transfer.head_fraction or transfer.body_lr) and has_state:
            raise UsageError(
                "Averaging and plateau drops need transfer.head_fraction=0 and "
                "transfer.body_lr=none."
            )
        changes_size = "dense" in self.test.protocols or self.test.crop_size is not None
        if changes_size and self.data.normalization in ("pixel", "zca"):
            raise UsageError(
                "A per-pixel mean or ZCA fixes the image size, which the dense protocol and "
                "test.crop_size change. Set data.normalization=channel."
            )

    @property
    def has_boxes(self) -> bool:
        """Whether it trains a detector."""
        is_named = self.model != GIVEN_MODEL and get_variant(self.model).task == "detection"
        return is_named or AUGMENTATIONS[self.data.augmentation].moves_boxes

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.steps or (self.epochs or 0) * steps_per_epoch

    def total_epochs(self, steps_per_epoch: int) -> int:
        return math.ceil(self.total_steps(steps_per_epoch) / steps_per_epoch)

    def head_epochs(self, steps_per_epoch: int) -> int:
        if self.transfer.head_first:
            return 1
        return math.ceil(self.transfer.head_fraction * self.total_epochs(steps_per_epoch) - 1e-9)

    def settings(self) -> dict[str, Any]:
        """Every value that shapes the run, by the key that `--set` takes."""
        return flatten_settings(asdict(self))


def flatten_settings(recipe: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for key, value in recipe.items():
        if key in ("name", "source", "open_choices"):
            continue
        if isinstance(value, Mapping):
            settings.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            settings[key] = value
    return settings
