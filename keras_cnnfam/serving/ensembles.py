"""Several classifiers as one, which gives the mean of their probabilities."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.formats.loading import ModelLike, open_model
from keras_cnnfam.graph.endings import MEAN_PROBABILITIES
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.graph.wiring import functional_view
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.tasks import Classification
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.classification.protocols import class_orders
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import TaskLike, task_of

Models = ModelLike | Sequence[ModelLike]


def open_models(models: Models) -> list[keras.Model]:
    if not (given := list(models) if isinstance(models, list | tuple) else [models]):
        raise UsageError("Give at least one model.")
    return list(map(open_model, given))


class Ensemble:
    def __init__(self, models: Sequence[keras.Model], task: TaskLike | None) -> None:
        self.tasks: list[Task] = [task_of(model, task, "linear") for model in models]
        for each in self.tasks:
            if each.name != Classification.name:  # not isinstance, which a locator would pass
                raise UsageError(
                    f"An ensemble is of classifiers, and {each.model.name} is not one."
                )
        self._orders, self.members = class_orders(self.tasks), list(map(FramedModel.of, models))
        self._average = keras.layers.Average(name=MEAN_PROBABILITIES, dtype="float32")

    def answerer(self) -> Callable[[list[Any]], dict[str, Any]]:
        """Return a function to readable answers. Each image comes framed for every member."""
        runs = [fold(trace(each.model), is_tensorflow_on_cpu()).run for each in self.members]

        @tf.function(autograph=False, reduce_retracing=True)
        def forward(batches: list[tf.Tensor]) -> dict[str, Any]:
            outputs = [run(batch) for run, batch in zip(runs, batches, strict=True)]
            return self.tasks[0].presenter().readable({"probabilities": self._mean(outputs)})

        def answer(images: list[Any]) -> dict[str, Any]:
            batches = [tf.stack(each) for each in zip(*images, strict=True)]
            return {name: x.numpy() for name, x in onednn.run_padded(forward, batches).items()}

        return answer

    def as_one_model(self) -> keras.Model:
        """Return the ensemble as one Keras model.

        It takes images as the largest member does, and resizes those for the others.
        """
        lead = max(self.members, key=lambda member: member.resized_side)
        if len({(member.view, member.shape, member.white) for member in self.members}) > 1:
            warnings.warn(
                f"The models frame images differently. All get {lead.model.name}'s framing, "
                "resized for each, so evaluate the export itself.",
                stacklevel=3,
            )
        channels = max(member.shape[2] or 3 for member in self.members)
        images, outputs = keras.Input((*lead.shape[:2], channels)), []
        for number, member in enumerate(self.members, 1):
            require_layers(member.model)
            member.require_channels(channels)
            own, network = member.with_own_channels(images), functional_view(member.model)
            if member.shape[:2] != lead.shape[:2]:
                own = keras.layers.Resizing(*member.shape[:2], dtype="float32")(own)
            network.name = f"member{number}"  # as two may have one name
            outputs.append(network(own))
        model = keras.Model(images, self._mean(outputs), name="ensemble")
        cards: Any = [describe(task.model) for task in self.tasks]
        origins: Any = {
            key: "; ".join(dict.fromkeys(filter(None, (getattr(x, key) for x in cards)))) or None
            for key in ("weights", "licence")
        }
        card = Card(
            lead.view, self.tasks[0].class_names, task=Classification.name, white=lead.white
        )
        tested = next(filter(None, (each.test_set for each in cards)), None)
        attach_card(model, replace(card, outputs="probabilities", test_set=tested, **origins))
        return model

    def _mean(self, outputs: Sequence[Any]) -> Any:
        votes = []
        for task, order, each in zip(self.tasks, self._orders, outputs, strict=True):
            scores = task.answers(each)["probabilities"]
            scores = ops.concatenate([1 - scores, scores], 1) if scores.shape[1] == 1 else scores
            votes.append(scores if order == sorted(order) else ops.take(scores, order, axis=1))
        return self._average(votes)
