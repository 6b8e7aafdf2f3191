"""Which task a model is of."""

import warnings
from typing import Any, Literal, NoReturn, TypeAlias

import keras

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import with_inputs
from keras_cnnfam.graph.endings import ending
from keras_cnnfam.graph.wiring import image_shape, without_auxiliary_heads
from keras_cnnfam.layers.detection.detector import detections_layer
from keras_cnnfam.tasks.base import TASKS, Task
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.detection.task import Detection
from keras_cnnfam.tasks.embedding.student import CopiedVectors
from keras_cnnfam.tasks.geolocation.task import Geolocation  # noqa: F401  (registers it)
from keras_cnnfam.tasks.multilabel.student import CopiedTags
from keras_cnnfam.tasks.presenter import Presenter
from keras_cnnfam.tasks.regression.task import Regression  # noqa: F401  (registers it)
from keras_cnnfam.tasks.segmentation.task import Segmentation

TaskLike: TypeAlias = Task | type[Task] | str

# A student's task by what it copies, where its teacher has no task of its own to give it.
STUDENT_TASKS: dict[str, type[Task]] = {
    "scores": Classification,
    "attributes": CopiedTags,
    "embeddings": CopiedVectors,
}

_IMPORT_IT = "For a task of your own, import its module first, or give it with --module."


class Unknown(Task):
    """A model whose task is not known here. It answers with its outputs, and cannot be scored."""

    name = "outputs"

    def adopt(self, model: keras.Model) -> None:
        self.model, served = model, without_auxiliary_heads(model)
        self._is_squashed = len(served.outputs) == 1 and ending(served) in ("softmax", "sigmoid")

    def answers(self, outputs: Any) -> Example:
        if self._is_squashed and not isinstance(outputs, dict):
            return {"probabilities": keras.tree.flatten(outputs)[0]}
        return super().answers(outputs)

    def presenter(self) -> Presenter:
        presenter = Presenter(self)
        presenter.bytes_signature = None
        return presenter

    def _refuse(self, *_: Any) -> NoReturn:
        raise UsageError(
            f"{self.model.name} is not a classifier, nor of another task that is defined here. "
            + _IMPORT_IT
        )

    losses = load_data = build_model = _refuse  # type: ignore[assignment]


def make_task(task: TaskLike) -> Task:
    if isinstance(task, str):
        known = {each.__name__: each for each in TASKS.values()} | TASKS
        if task not in known:
            raise UsageError(f"{describe_unknown('task', task, sorted(TASKS))} {_IMPORT_IT}")
        task = known[task]
    try:
        made = task() if isinstance(task, type) else task
    except TypeError as error:
        raise UsageError(f"Cannot make the task {task.name}: {error}.") from error
    if not hasattr(made, "adopt"):
        raise UsageError(f"task must be a subclass of cf.tasks.Task; got {task!r}.")
    return made


def task_of(
    model: keras.Model,
    given: TaskLike | None = None,
    logits: Literal["ours", "linear", "any"] = "any",
) -> Task:
    """Return the task that the card names, holding `model`. Without one, its last layers decide.

    A softmax, a sigmoid or class names make a classifier, and a regression loss makes none.
    `logits` says which other models are taken for one: those with our own head; also those with a
    cross-entropy loss or several linear outputs; or, for a caller that has classes, any.
    """
    if isinstance(given, Task) and getattr(given, "model", None) is model:
        return given
    model = with_inputs(model)
    card = Card.of(model)
    image_shape(model)  # refuses several inputs
    name = given or (card and card.task) or _by_last_layers(model, card, logits)
    if given is None and isinstance(name, str) and name not in TASKS:
        warnings.warn(
            f"The model's task, {name!r}, is not defined here, so its outputs are given as they "
            f"are. {_IMPORT_IT}",
            stacklevel=3,
        )
        name = Unknown
    task = make_task(name)
    task.adopt(model)
    return task


def _by_last_layers(model: keras.Model, card: Card | None, logits: str) -> type[Task]:
    if detections_layer(model):
        return Detection
    served = without_auxiliary_heads(model)
    if [len(x.shape) for x in served.outputs] == [4] and card and card.class_names:
        return Segmentation
    if [len(x.shape) for x in served.outputs] != [2] or (card and card.outputs == "features"):
        return Unknown
    loss = getattr(model, "loss", None)
    loss_name = str(getattr(loss, "name", getattr(loss, "__name__", loss or ""))).lower()
    is_for_classes = any(kind in loss_name for kind in ("crossentropy", "bce", "cce", "kl"))
    if (card and card.class_names) or (last := ending(served)) == "softmax":
        return Classification
    if any(kind in loss_name for kind in ("error", "mse", "mae", "huber", "cos")):
        return Unknown  # a regression
    has_several = served.outputs[0].shape[-1] > 1
    if logits == "any" or last == "sigmoid" or (logits == "linear" and is_for_classes):
        return Classification
    if last == "logits" and (has_several or is_for_classes):
        return Classification
    if logits == "linear" and last == "linear" and has_several:
        warnings.warn(
            f"{model.name} does not say what its outputs mean, so they are read as class logits. "
            "Give class_names to `save`; or for plain numbers, the task 'outputs'.",
            stacklevel=4,
        )
        return Classification
    return Unknown
