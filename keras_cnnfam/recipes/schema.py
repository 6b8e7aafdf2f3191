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
KERNELS = ("conv", "depthwise", "dense")
WEIGHT_KINDS = (*KERNELS, "bias", "norm")
# Off unless set, and only some tasks honour them.
OPTIONAL_SETTINGS = (
    *("data.mixup", "data.cutmix", "data.label_smoothing", "data.class_weights"),
    *("transfer.head_first", "test.protocols", "data.longest_side"),
    "data.balanced",
)
# The parts of a recipe that take any key.
ARGUMENTS = ("model_args", "task_args")
# In a recipe's `model`, for a task that brings a model of the user's.
GIVEN_MODEL = "(given)"

# Shares of the epochs. There are few sizes, since each is compiled anew.
_GROWS_AFTER = (0.35, 0.7)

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
    """A recipe's images, and what is done to them. Their keys start with `data.`.

    Args:
        source: A folder, table or `.npz` file, or "tfds:NAME". `--data` sets it.
        classes: How many classes. 0 is as many as the data has.
        image_size: The input's side, or with `image_width` its height.
        augmentation: A name that `data.augmentation` takes, such as "pad_crop".
        normalization: "model" keeps the model's constants. The others are measured on up to 50,000
            training images: per "channel", a mean per "pixel", or "zca" whitening.
        padding: For "pad_crop": pixels added to each side.
        holdout: The share of the training images kept for validation, where the data has no such
            set. They are the same images for every seed.
        tfds_train_split: The TFDS split to train on, such as "train+extra".
        cutout: The side of a square to blank in each image, in pixels. 0 is off.
        mixup: Alpha of mixup's Beta distribution. 0 is off.
        cutmix: Alpha of CutMix's Beta distribution. 0 is off.
        label_smoothing: The share of each label that is spread over all classes.
        class_weights: Weigh the loss so that every class counts alike.
        skip_unreadable: Go on without the image files that cannot be read.
        image_width: For an oblong input. 0 is square. Not for an augmentation that resizes and then
            cuts a square, such as "vgg".
        longest_side: For a detector that takes any shape: `image_size` is then the shorter side,
            unless the longer would pass this. 0 is off.
        columns: The table's columns to learn. By default all that fit the task.
        framing: How an image is made to fit the input: "crop", "squash" or "pad". By default as the
            augmentation does.
        balanced: Draw every class equally often.
        rand_augment: RandAugment's magnitude, up to 30, for two changes to each image. 0 is off.
        interpolation: "bilinear" or "bicubic". By default the augmentation's own.
        first_size: Train on images of this side for the first 35% of the epochs, and halfway to
            `image_size` for the next 35%, which saves time. 0 is off. Scores are taken at
            `image_size`, so they stay low until then, and `transfer.patience` waits. Not for
            detectors, plateau drops, or models that take one size.
        group: A table's column, or a pattern for paths, that gives each image's group. By default,
            or if empty, a column of ids is looked for. "none" takes no column.
        exclude: Globs of files and folders to pass over.
        rand_augment_chance: That each of RandAugment's two changes is made.
        auto_augment: Use AutoAugment, with EfficientNet's policy.
        random_erasing: The chance that an oblong of an image is filled with noise.
        ignore: The values of masks that mean unlabelled, such as "255" or "#e0e0c0"; or "none".

    Example:
        data = cf.recipes.Data("photos", image_size=64, augmentation="photos", holdout=0.1)
    """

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
    first_size: int = 0  # that is, `image_size` throughout
    group: str = ""  # that is, any column of ids
    exclude: tuple[str, ...] = ()
    rand_augment_chance: float = 1.0
    auto_augment: bool = False
    random_erasing: float = 0.0
    ignore: tuple[str, ...] = ()  # that is, 255 if the other values are indices

    def __post_init__(self) -> None:
        require_int("data.classes", self.classes, minimum=2 if self.classes else 0)
        require_int("data.image_size", self.image_size)
        require_int("data.first_size", self.first_size, minimum=0)
        if self.first_size > self.image_size:
            raise UsageError(
                f"data.first_size is {self.first_size}, and images can only grow to "
                f"data.image_size, {self.image_size}. Set data.first_size lower, or to 0."
            )
        require_int("data.image_width", self.image_width, minimum=0)
        require_int("data.longest_side", self.longest_side, self.longest_side and self.image_size)
        if self.image_width and self.longest_side:
            raise UsageError("Set data.image_width or data.longest_side to 0.")
        require_choice("data.augmentation", self.augmentation, AUGMENTATIONS)
        require_choice("data.normalization", self.normalization, NORMALIZATIONS)
        require_choice("data.framing", self.framing, (None, *FRAMINGS))
        require_choice("data.interpolation", self.interpolation, (None, "bilinear", "bicubic"))
        require_number("data.rand_augment", self.rand_augment, at_least=0, at_most=30)
        require_number("data.rand_augment_chance", self.rand_augment_chance, above=0, at_most=1)
        require_number("data.random_erasing", self.random_erasing, at_least=0, at_most=1)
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
    """A recipe's update rule and weight decay. Their keys start with `optimizer.`.

    Args:
        lr: The learning rate, at its peak.
        weight_decay: Added to the gradient as `decay * w`. AdamW's is decoupled, and Adam and Muon
            have none.
        decay_on: The kinds of weight that decay: any of "conv", "depthwise", "dense", "bias" and
            "norm".
        name: "sgd", "rmsprop", "adam", "adamw" or "muon".
        momentum: Decay of the velocity, or Adam's first beta.
        nesterov: For SGD: use Nesterov momentum.
        style: For SGD: the rate goes inside the velocity ("caffe") or after it ("torch").
        rho: For RMSprop: decay of the mean square.
        epsilon: For RMSprop: added under the root.
        clip_norm: A limit on the norm of the whole batch's gradient.
        averaging: Decay of a running average of the weights, which is what gets validated and
            saved. It is lowered in a run too short for it. 0 is off.

    Example:
        optimizer = cf.recipes.Optimizer(lr=0.002, weight_decay=0.01, name="adamw")
    """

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
        require_choice("optimizer.name", self.name, ("sgd", "rmsprop", "adam", "adamw", "muon"))
        if self.name == "adam" and self.weight_decay:
            raise UsageError(
                "Adam has no weight decay. Set optimizer.weight_decay=0, or use adamw."
            )
        if self.name == "muon" and self.weight_decay:
            raise UsageError(
                "Muon limits its kernels' size in place of decay. Set optimizer.weight_decay=0."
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
    """How a recipe's learning rate changes. The keys start with `schedule.`.

    Args:
        name: "step", "linear", "cosine", "exponential", or "plateau", which watches the task's
            score on the validation set.
        drops: For "step": when the rate drops, as fractions of the run. So a shortened run keeps
            its shape.
        factor: What each drop multiplies the rate by.
        factors: For "step": one such value for each of `drops`.
        every_epochs: For "exponential": the time between drops.
        patience: For "plateau": epochs without progress before a drop.
        max_drops: For "plateau": how many drops at most.
        warmup_steps: Steps over which the rate rises linearly at the start.
        warmup_fraction: That length as a fraction of the run instead.
        warmup_lr: Hold this rate during the warm-up, rather than rise.
        first_cycle: Run a whole schedule in so many first epochs and save that model, which can be
            used while the other epochs run through a second one. 0 is off.

    Example:
        schedule = cf.recipes.Schedule("step", drops=(0.5, 0.75))
    """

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
    first_cycle: int = 0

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
        require_int("schedule.first_cycle", self.first_cycle, minimum=0)
        if self.name == "plateau" and self.first_cycle:
            raise UsageError("A plateau schedule has no cycles. Set schedule.first_cycle=0.")
        if self.name == "plateau" and (self.warmup_steps or self.warmup_fraction):
            raise UsageError("A plateau schedule has no warm-up.")


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """How a recipe trains from pretrained weights. The keys start with `transfer.`.

    Args:
        freeze_bn: Keep BN's statistics, scales and shifts as they are.
        refit_head: At the end, fit the head again, on the held-out images too.
        stages: How many resolutions, counted from the head, are unfrozen. None is all, and 0
            leaves only the head to train.
        body_lr: Their rate, relative to the size of their weights. Setting `optimizer.lr` clears
            it.
        top_lr: The peak rate of the layers after the backbone, if it is not the others'. Setting
            `optimizer.lr` clears it.
        head_first: Fit the head in one go on the frozen network's features, as the first epoch.
        patience: Stop after so many epochs that do not help. 0 never stops.
        ends_if_faultless: Train no further than a head that makes no mistakes in cross-validation.
        checks_augmentation: Drop the mirror, or the crops and warps, if the solved head shows that
            they hide an image's label.
        crop_size: With `head_first`: train on crops of this side, which saves time. A crop shows
            things larger than the whole image does, so they look as they will at `data.image_size`.
            0 is off.
        reuse: Show each augmented image so many times in an epoch. On a CPU, a frozen
            backbone then runs only once for all of them.

    Example:
        transfer = cf.recipes.Transfer(head_first=True, freeze_bn=True)
    """

    freeze_bn: bool = False
    refit_head: bool = False
    stages: int | None = None
    body_lr: float | None = None
    top_lr: float | None = None
    head_first: bool = False
    patience: int = 0
    ends_if_faultless: bool = False
    checks_augmentation: bool = False
    crop_size: int = 0
    reuse: int = 1

    def __post_init__(self) -> None:
        require_int("transfer.patience", self.patience, minimum=0)
        require_int("transfer.crop_size", self.crop_size, minimum=0)
        require_int("transfer.reuse", self.reuse)
        if self.crop_size and not self.head_first:
            raise UsageError("transfer.crop_size needs transfer.head_first. Set it to 0.")
        if self.stages is not None:
            require_int("transfer.stages", self.stages, minimum=0)
        if self.body_lr is not None:
            require_number("transfer.body_lr", self.body_lr, above=0)
        if self.top_lr is not None:
            require_number("transfer.top_lr", self.top_lr, above=0)


@dataclass(frozen=True)
class Evaluation:
    """What a recipe reports besides the single crop. The keys start with `test.`.

    Args:
        protocols: Any of "1-crop", "10-crop", "144-crop" and "dense".
        crop_size: For those: crop the whole shorter side, at this size.
        scales: For "dense": the shorter sides to average over.
        mirror: For "dense": also average over the mirrored image.

    Example:
        test = cf.recipes.Evaluation(protocols=("10-crop",))
    """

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

    The usual way to get one is `get_recipe`. The classes of its parts are in `cf.recipes`.

    Args:
        name: What the run is called.
        source: Where the values come from, such as a paper.
        model: A name from `list_models`.
        model_args: Arguments for its constructor, each set as `model_args.NAME`. On the command
            line `none` is text there; write `None` for Python's.
        task: What to learn. By default classes, or a detector's boxes.
        task_args: That task's own settings, each set as `task_args.NAME`.
        data: The images.
        optimizer: The update rule.
        schedule: How the learning rate changes.
        transfer: How to train from pretrained weights.
        test: Further test protocols.
        batch_size: Images in one update, over all devices.
        accumulation: Parts that a batch is run in, to save memory. BN sees one part at a time.
        synchronized_bn: Take BN's statistics over all devices, rather than on each.
        epochs: The run's length. Setting it clears `steps`.
        steps: The length in updates instead. Setting it clears `epochs`.
        keep: Which epoch becomes the model: the "last", or the "best" on the validation set.
        seed: Seeds the weights, the order of the images and the augmentation.
        open_choices: For each setting that the source leaves open, or that departs from it: the
            reason for our value.

    Example:
        recipe = cf.Recipe(
            name="mine",
            source="My own tuning",
            model="resnet20",
            data=cf.recipes.Data("photos", image_size=32, augmentation="pad_crop"),
            optimizer=cf.recipes.Optimizer(lr=0.1, weight_decay=5e-4),
            schedule=cf.recipes.Schedule("cosine"),
            batch_size=64,
            epochs=30,
        )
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
        if (self.transfer.head_first or self.transfer.body_lr) and has_state:
            raise UsageError(
                "Averaging and plateau drops need transfer.head_first=false and "
                "transfer.body_lr=none."
            )
        changes_size = "dense" in self.test.protocols or self.test.crop_size is not None
        if (changes_size or self.data.first_size) and self.data.normalization in ("pixel", "zca"):
            raise UsageError(
                "A per-pixel mean or ZCA fixes the image size, which the dense protocol, "
                "test.crop_size and data.first_size change. Set data.normalization=channel."
            )
        if self.data.first_size and self.schedule.name == "plateau":
            raise UsageError(
                "Scores stay low while the images grow, which looks like a plateau. "
                "Set data.first_size=0, or schedule.name=linear."
            )
        if self.data.first_size and self.transfer.crop_size:
            raise UsageError("Set data.first_size or transfer.crop_size to 0.")
        if self.data.first_size and self.trains_a_detector:
            raise UsageError("A detector trains at one size. Set data.first_size=0.")

    @property
    def trains_a_detector(self) -> bool:
        is_named = self.model != GIVEN_MODEL and get_variant(self.model).is_detector
        return is_named or AUGMENTATIONS[self.data.augmentation].moves_boxes

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.steps or (self.epochs or 0) * steps_per_epoch

    def total_epochs(self, steps_per_epoch: int) -> int:
        return math.ceil(self.total_steps(steps_per_epoch) / steps_per_epoch)

    def training_size(self, epoch: int, steps_per_epoch: int) -> int:
        """Return the images' side in an epoch, counted from 0."""
        first, last = self.data.first_size or self.data.image_size, self.data.image_size
        done = (epoch + 1) / self.total_epochs(steps_per_epoch)
        return first + (last - first) * sum(done > x for x in _GROWS_AFTER) // len(_GROWS_AFTER)

    def settings(self) -> dict[str, Any]:
        """Return every value that shapes the run, by the key that `--set` takes."""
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
