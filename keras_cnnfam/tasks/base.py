"""The seam between a job, such as classifying, and everything that is the same for every job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data.augmentations import view_for
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import Example, Kind, Opened, Source, Split, TestPass
from keras_cnnfam.data.splits.training import Sets, as_source
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.recipes.schema import Data, Recipe
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.head_fit import HeadFit
from keras_cnnfam.tasks.plan import Plan, fit_input, fit_unfreezing
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.scoring import Evaluator, Figures, Means, Score

# Every task that has been defined. A card's name is looked up here, and never imported.
TASKS: dict[str, type["Task"]] = {}


class Task(ABC):
    """What a network learns: its targets, head, losses, score and answers.

    A subclass defines `head` and `losses`, and usually `load_data`, `metrics` and `score`. Write
    them in `keras.ops`, and they serve TensorFlow and JAX. Pass it to `finetune` or `train`, which
    bring resuming, devices, history and an export. Our own tasks use nothing but what is here.

    Attributes:
        name: Stored in the model's card. By default the class's name.
        outputs: What the model's outputs mean, in a few words, for the card.
        targets: What to read from data: "classes", "identities", "boxes", "masks", "tags",
            "numbers" or "places". A task that defines `load_data` need not say.
        augmentation: The name of one that keeps the targets true, for when no recipe says.
        score: The figure to report and to pick the best epoch by. By default the loss.
        chosen_by: Another figure to pick the best epoch by.
        optional_settings: Which of `data.mixup`, `data.cutmix`, `data.label_smoothing`,
            `data.class_weights` and `transfer.head_first` it honours. A recipe that sets another
            is refused.
        arguments: Its own settings, a recipe's `task_args`, with their defaults.
        cross_validates: Whether a head-first run on few images needs no test set aside.
        tests_itself: Whether `evaluate` needs its `test_pass`. By default that is so for one that
            is defined outside this package.
        holdout: The share that `finetune` keeps for validation, if not the usual one.
        companion: Another network that `forward` runs on the batch, such as a teacher.
        class_names: What each output is called, for the card.
        recipe: Set by `start`.
        data: Set by `start`: the `train`, `validation` and `test` sets.
        model: Set by `adopt`.

    Example:
        class Brightness(cf.tasks.Task):
            def head(self, features):
                return keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(features))

            def losses(self, batch, outputs):
                return {"squared": keras.ops.square(outputs[:, 0] - batch["level"])}
    """

    name: ClassVar[str]
    outputs: str | None = None
    targets: Kind = "classes"
    augmentation: str | None = None
    score = Score("loss", higher_is_better=False)
    chosen_by: Score | None = None
    optional_settings: frozenset[str] = frozenset()
    arguments: ClassVar[Mapping[str, Any]] = {}
    cross_validates = False
    tests_itself = False
    holdout: float | None = None
    companion: FramedModel | None = None
    class_names: tuple[str, ...] = ()

    recipe: Recipe
    data: Sets
    model: keras.Model

    def __init_subclass__(cls, is_a_part: bool = False) -> None:
        if is_a_part:  # of several tasks, and not one itself
            return
        name = getattr(cls, "name", "")
        # One of ours may not have been imported yet.
        is_awaited = name in TASK_FOR.values() and not cls.__module__.startswith("keras_cnnfam.")
        if is_awaited or getattr(TASKS.get(name), "__module__", "").startswith("keras_cnnfam."):
            if "name" in vars(cls):
                raise UsageError(f"{name!r} is one of our tasks. Choose another name.")
            return  # a variation on one of ours, whose models open as that one's
        cls.name = vars(cls).get("name", cls.__name__)
        TASKS[cls.name] = cls

    def load_data(self, settings: Data) -> Source:
        """Open `settings.source`. Batches have "label"; for other targets see `from_arrays`."""
        return as_source(open_data(settings.source, reading_of(settings, [self.targets])))

    def match(self, opened: Opened) -> Opened:
        """Return data for the trained model, with its targets in that model's terms."""
        return opened

    def plan(self, plan: Plan) -> None:
        """Choose the settings of `finetune` that suit the task and the images."""
        fit_input(plan)
        if not plan.is_given("data.augmentation"):
            plan.choose("data.framing", "squash", "The model sees the whole of each image.")
        if self.augmentation:
            plan.choose("data.augmentation", self.augmentation, "It keeps the task's targets true.")
        elif plan.summary.has_only_spatial_targets:
            plan.choose("data.augmentation", "warps", "The targets move with the pixels.")
        else:
            plan.choose("data.augmentation", "whole", "Any change might make the targets untrue.")
        if plan.is_pretrained:
            fit_unfreezing(plan)
            if "data.label_smoothing" in self.optional_settings:
                plan.choose("data.label_smoothing", 0.1, "Few images make a model overconfident.")

    def start(self, recipe: Recipe, data: Sets) -> None:
        """Begin a run. Measure here what the model needs from the training images."""
        self.recipe, self.data = recipe, data

    def record(self) -> dict[str, Any]:
        """Return what, besides its recipe and images, a run must not change on resuming."""
        return {"task": {"task": self.name}}

    def view(self) -> View:
        """Return how a run's test images are resized and cropped."""
        data = self.recipe.data
        return view_for(
            data.augmentation, data.image_size, data.image_width, data.framing, data.interpolation
        )

    def examples(self, train: Split) -> Split:
        """Return what an epoch is made of, such as several crops of each training image."""
        return train

    def order(self, epoch: int) -> np.ndarray | None:
        """Return positions in `data.train` to fill an epoch's batches with, or None to shuffle.

        It must depend on `epoch` and `recipe.seed` alone, or a resumed run will differ.
        """
        return None

    def prepare_batch(self, batch: Example) -> Example:
        """Turn stored targets into those that `losses` takes. Mixup blends one named "target"."""
        return batch

    def head(self, features: keras.KerasTensor) -> Any:
        """Return the model's outputs, from the last feature map of the recipe's backbone."""
        raise UsageError(f"The task {self.name} needs a `head`, or its own `build_model`.")

    def build_model(self, **inputs: Any) -> keras.Model:
        """Build the recipe's backbone under `head`. `inputs` go to the backbone's constructor."""
        arguments = {**inputs, **self.recipe.model_args}
        body = create_model(self.recipe.model, include_top=False, **arguments)
        model = keras.Model(body.inputs[0], self.head(body.outputs[0]), name=body.name)
        attach_card(model, Card.of(body))
        return model

    def adopt(self, model: keras.Model) -> None:
        """Take a model that was just built, or else one that was opened with its card."""
        self.model = model

    def head_solver(self) -> HeadFit:
        """Return what fits the head in one go, for a task that honours `transfer.head_first`."""
        raise UsageError(f"For transfer.head_first, the task {self.name} needs a `head_solver`.")

    def frozen_outputs(self, batch: Example) -> Example:
        """Return, by name, what layers that never train make of a batch.

        With `transfer.reuse` on a CPU, they are added to the batch, so `forward` may start there.
        """
        return {}

    def forward(self, batch: Example) -> Any:
        """Run the model in training, and return what `losses` takes."""
        return in_float32(self.model(batch["image"], training=True))

    @abstractmethod
    def losses(self, batch: Example, outputs: Any) -> Figures:
        """Return named terms, each with one value for each image. Their sum is minimised."""

    def metrics(self, batch: Example, outputs: Any) -> Figures:
        """Return other figures, each with one value for each image. Their means are reported."""
        return {}

    def adjust_gradients(self, gradients: list[Any], weights: Sequence[Any]) -> list[Any]:
        """Return the gradients to apply, for a task that constrains its weights."""
        return gradients

    def evaluator(self, split: Split) -> Evaluator:
        """Return a new evaluator for a split. By default it averages `losses` and `metrics`."""
        return Means(lambda batch, out: measure(self, self.prepare_batch(batch), out["outputs"]))

    def test_pass(self, split: Split, batch_size: int, **protocol: Any) -> TestPass:
        """Wire a pass of the model's current weights over a split."""
        from keras_cnnfam.data.passes import make_pass

        if protocol.get("protocol", "1-crop") != "1-crop":
            raise UsageError(f"The task {self.name} has only 1-crop.")
        framed = FramedModel.of(self.model)
        return make_pass(
            framed.prepared(split),
            framed.frame,
            lambda batch: results_of(self, framed.model(batch["image"], training=False)),
            batch_size,
            self.model,
            keeps_images=True,
        )

    def complete_card(self, card: Card, validate: Callable[[], Figures] | None) -> Card:
        """Return the card with what only the task knows, such as a threshold.

        It is called before training, and again with a function that scores the kept model on the
        validation set.
        """
        return card

    def imitation(self, temperature: float) -> "Task | None":
        """Return the task that judges a student by its teacher. None is squared distance."""
        return None

    def answers(self, outputs: Any) -> Example:
        """Return named tensors for `predict` and every export. By default, the outputs."""
        if isinstance(outputs, dict):
            return outputs
        each = keras.tree.flatten(outputs)
        return {f"outputs_{n}" if len(each) > 1 else "outputs": x for n, x in enumerate(each)}

    def presenter(self) -> Presenter:
        """Return what puts the answers and results in words."""
        return Presenter(self)


def reading_of(settings: Data, kinds: Sequence[Kind]) -> Reading:
    """Return how a recipe reads its data."""
    return Reading(
        kinds,
        settings.columns,
        group=settings.group or None,
        exclude=settings.exclude,
        ignore=settings.ignore,
        classes=settings.classes,
        tfds_train_split=settings.tfds_train_split,
        skip_unreadable=settings.skip_unreadable,
    )


def is_training(task: Task) -> bool:
    """Return whether a task is in a run, rather than holding a model that was opened."""
    return hasattr(task, "data")


def is_validation(task: Task, split: Split) -> bool:
    return is_training(task) and split is task.data.validation


def results_of(task: Task, outputs: Any) -> Example:
    """Return what an evaluator is given: the answers, and the outputs that they came from."""
    outputs = in_float32(outputs)
    return task.answers(outputs) | {"outputs": outputs}


def measure(task: Task, batch: Example, outputs: Any) -> Figures:
    """Return each image's "loss", its terms if there are several, and the task's metrics."""
    terms = task.losses(batch, outputs)
    if not isinstance(terms, dict) or not terms:
        raise UsageError(f"The losses of {task.name} must be a dict of named terms.")
    figures = {f"{name}_loss": term for name, term in terms.items()} | task.metrics(batch, outputs)
    for name, values in figures.items():
        if len(values.shape) != 1:
            shape = tuple(values.shape)
            raise UsageError(f"{name} of {task.name} needs one value an image; got shape {shape}.")
    figures = in_float32(figures)
    names = [f"{name}_loss" for name in terms]
    total = sum(figures[name] if len(names) > 1 else figures.pop(name) for name in names)
    return {"loss": total, **figures}
