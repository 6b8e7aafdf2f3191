"""The seam between a job, such as classifying, and everything that is the same for every job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike, locate
from keras_cnnfam.applications.by_name import create_model
from keras_cnnfam.data import sources
from keras_cnnfam.data.augmentations import Step, view_for
from keras_cnnfam.data.held_out import HeldOut
from keras_cnnfam.data.image_table import ImageTable
from keras_cnnfam.data.split import Example, Predictor, Source, Split, hold_out
from keras_cnnfam.data.targets.listed import Targets
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.recipes.schema import Data, Recipe
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.scoring import Doubts, Evaluator, Figures, Means, Score

# Every task that has been defined. A card's name is looked up here, and never imported.
TASKS: dict[str, type["Task"]] = {}


class Task(ABC):
    """What a network learns: its targets, head, losses, score and answers.

    A subclass defines `head` and `losses`, and usually `load_data`, `metrics` and `score`. Write
    them in `keras.ops`, and they serve TensorFlow and JAX. Pass it to `train`, which brings
    resuming, devices, history and an export. docs/guides/own_tasks.md lists every method.

    Attributes:
        name: Stored in the model's card. By default the class's name.
        outputs: What the model's outputs mean, in a few words, for the card.
        optional_settings: Which of `data.mixup`, `data.cutmix`, `data.label_smoothing` and
            `data.class_weights` it honours. A recipe that sets another is refused.
        recipe: Set by the trainer.
        data: Set by the trainer: the `train`, `validation` and `test` sets.
        model: Set once it is built or opened.
        score: The figure to report and to pick the best epoch by. By default the loss.

    Example:
        class Brightness(cf.tasks.Task):
            def head(self, features):
                return keras.layers.Dense(1)(keras.layers.GlobalAveragePooling2D()(features))

            def losses(self, batch, outputs):
                return {"squared": keras.ops.square(outputs[:, 0] - batch["level"])}
    """

    name: ClassVar[str]
    outputs: str | None = None
    score = Score("loss", higher_is_better=False)
    optional_settings: frozenset[str] = frozenset()
    recipe: Recipe
    data: Source
    model: keras.Model

    def __init_subclass__(cls, is_a_part: bool = False) -> None:
        if is_a_part:  # of several tasks, and not one itself
            return
        name = getattr(cls, "name", "")
        if getattr(TASKS.get(name), "__module__", "").startswith("keras_cnnfam."):
            if "name" in vars(cls):
                raise UsageError(f"{name!r} is one of our tasks. Choose another name.")
            return  # a variation on one of ours, whose models open as that one's
        cls.name = vars(cls).get("name", cls.__name__)
        TASKS[cls.name] = cls

    def load_data(self, settings: Data) -> Source:
        """Open `settings.source`. Batches have "label"; for other targets see `from_arrays`."""
        return sources.load(
            settings.source,
            classes=settings.classes,
            tfds_train_split=settings.tfds_train_split,
            skip_unreadable=settings.skip_unreadable,
            boxes=False,
            columns=settings.columns,
            identities=self.targets == "identities",
        )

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

    def answers(self, outputs: Any) -> Example:
        """Return named tensors for `predict` and every export. By default, the outputs."""
        if isinstance(outputs, dict):
            return outputs
        each = keras.tree.flatten(outputs)
        return {f"outputs_{n}" if len(each) > 1 else "outputs": x for n, x in enumerate(each)}

    # The rest is how our own tasks meet the trainer and the tools. It is not yet public.

    class_names: tuple[str, ...] = ()
    bytes_signature: str | None = "predict_bytes"
    evaluator_reads_images = True
    allows_xla = True
    has_boxes = False
    targets: Targets = None
    arguments: ClassVar[Mapping[str, Any]] = {}  # a recipe's `task_args`, with their defaults
    has_thresholds = False
    earlier_head: EarlierHead | None = None
    needs_test_set = True  # even where few images could be cross-validated instead
    float_layer: str | None = None  # a last layer for which int8 is too coarse

    def arrange(self, source: Source, recipe: Recipe) -> Source:
        """Return the sets to train on, choose by and test on."""
        train, validation = hold_out(source, recipe.data.holdout)
        return replace(source, train=train, validation=validation)

    def start(self, recipe: Recipe, data: Source) -> None:
        self.recipe, self.data = recipe, data

    def adopt(self, model: keras.Model) -> None:
        self.model = model

    def complete_card(self, card: Card) -> Card:
        """Return the card of a model that is about to train, with what only this task knows."""
        return replace(card, threshold=None, thresholds=(), places=())

    def use_precision(self, precision: str) -> None:
        """Set how any other network of the task's computes in training."""
        return None

    def view(self) -> View:
        data = self.recipe.data
        return view_for(
            data.augmentation, data.image_size, data.image_width, data.framing, data.interpolation
        )

    def fed_sizes(self, view: View) -> tuple[int, int]:
        """Return the side of a training batch's images, and the side to decode them for."""
        return self.recipe.data.image_size, max(view.resize, view.width or 0)

    def record(self) -> dict[str, Any]:
        """Return what, besides its recipe and images, a run must not change on resuming."""
        return {"task": {"task": self.name}}

    def selection_score(self) -> Score:
        return self.score

    def head_solver(self) -> Any:
        """Return a `HeadFit`, for a task that honours `transfer.head_first`."""
        raise NotImplementedError

    def doubts(self, batch: Example, results: Example) -> Doubts | None:
        """Return how far each image's targets are from a model that has not seen it."""
        return None

    def conclude(self, validate: Callable[[], Figures]) -> None:
        """Settle what the kept model needs from the validation set, such as a threshold."""
        return None

    def draw_examples(self, split: Split, steps: Sequence[Step]) -> bytes | None:
        """Return a JPEG of augmented examples, where seeing them can catch a mistake."""
        return None

    def make_further_tests(self, batch_size: int) -> Callable[[], Figures]:
        """Return a function that gives what `metrics.json` holds besides the evaluator's."""
        return dict

    def describe_outputs(self) -> str:
        count = sum(output.shape[-1] for output in self.model.outputs)
        return "1 output" if count == 1 else f"{count} outputs"

    def describe_result(self, metrics: Figures) -> str:
        return f"{self.score.title} {self.score.format(self.score.read(metrics))}"

    def readable(self, answers: Example) -> Example:
        """Return the answers as `predict` prints them. On TensorFlow, so that they can be text."""
        return answers

    def rows(self, answers: Example, top: int, threshold: float | None) -> list[Example]:
        """Return what `predict` gives for each image, from `readable` answers as arrays."""

        def plain(values: np.ndarray) -> list[Any]:
            is_text = values.dtype == object
            return (np.vectorize(bytes.decode, "O")(values) if is_text else values).tolist()

        rows = zip(*map(plain, answers.values()), strict=True)
        return [dict(zip(answers, row, strict=True)) for row in rows]

    def match_data(self, source: Source, origin: object) -> Source:
        """Return the data with its targets in the terms of the trained model."""
        return source

    def open_data(self, data: PathLike | Source, skip_unreadable: bool) -> Source:
        """Open data for a trained model, which comes without a recipe."""
        if isinstance(data, Source):
            return data
        size, columns = FramedModel.of(self.model).view.size, self.columns_in(data)
        settings = Data(str(data), 0, size, skip_unreadable=skip_unreadable, columns=columns)
        return self.load_data(settings)

    def columns_in(self, data: PathLike | Source) -> tuple[str, ...]:
        """Return the columns that the model learnt from, if `data` is a table that has them."""
        columns = getattr(Card.of(self.model), "columns", ())
        if not columns or isinstance(data, Source) or not sources.is_table(path := locate(data)):
            return ()
        return columns if ImageTable(sources.local(path)).has(columns) else ()

    def test_set(self, data: PathLike | Source, skip_unreadable: bool) -> HeldOut:
        source = self.open_data(data, skip_unreadable)
        return HeldOut(source.test, f"the test set of {data}", lambda: source.train)

    def reporter(self, split: Split) -> Evaluator:
        """Return the evaluator of `evaluate`, which may keep more than training needs."""
        return self.evaluator(split)

    def make_predictor(
        self, split: Split, batch_size: int, others: Sequence["Task"] = (), **protocol: Any
    ) -> Predictor:
        """Wire a pass over a split on TensorFlow. `others` make an ensemble."""
        from keras_cnnfam.data.passes import make_pass

        if others or protocol.get("protocol", "1-crop") != "1-crop":
            raise UsageError(f"The task {self.name} has no ensembles, and only 1-crop.")
        framed = FramedModel.of(self.model)
        return make_pass(
            framed.prepared(split),
            framed.frame,
            lambda batch: results_of(self, framed.model(batch["image"], training=False)),
            batch_size,
            self.model.distribute_strategy,
            keeps_images=self.evaluator_reads_images,
        )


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
