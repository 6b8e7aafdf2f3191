"""Several classifiers as one, which gives the mean of their probabilities."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example, TestPass
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.exported import require_layers
from keras_cnnfam.formats.learnt import merged
from keras_cnnfam.graph.endings import MEAN_PROBABILITIES
from keras_cnnfam.graph.wiring import functional_view
from keras_cnnfam.layers.backends import to_arrays
from keras_cnnfam.serving.voting import Votes, require_classifiers
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.framed_model import FramedModel


class Ensemble:
    """Tasks with the same classes. The mean is in the order of the first one's."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if not task.presenter().can_average:
                raise UsageError(f"The task {task.name} has no ensembles. Give one model.")
        self._tasks = tasks
        self._votes = Votes(tasks, [task.model.name for task in tasks])
        self._average = keras.layers.Average(name=MEAN_PROBABILITIES, dtype="float32")

    @classmethod
    def of_classifiers(cls, tasks: Sequence[Task]) -> Self:
        require_classifiers(tasks, [task.model.name for task in tasks])
        return cls(tasks)

    def mean(self, probabilities: Sequence[Any]) -> Any:
        """Return the mean of each member's probabilities, which may be arrays or any tensors."""
        return self._average(self._votes.lined_up(probabilities, ops))

    def mean_of_outputs(self, outputs: Sequence[Any]) -> Any:
        pairs = zip(self._tasks, outputs, strict=True)
        return self.mean([task.answers(each)["probabilities"] for task, each in pairs])

    def mean_of_passes(self, passes: Sequence[TestPass]) -> Iterator[tuple[Example, Example]]:
        """Yield the first member's batches, with the mean. The others' may be of other sizes."""
        first, *others = (test_pass() for test_pass in passes)
        streams = [
            itertools.chain.from_iterable(results["probabilities"] for _, results in batches)
            for batches in others
        ]
        for batch, results in first:
            own = results["probabilities"]
            theirs = [np.stack(list(itertools.islice(rows, len(own)))) for rows in streams]
            yield batch, {"probabilities": to_arrays(self.mean([own, *theirs]))}

    def as_one_model(self, may_take_any_size: bool) -> keras.Model:
        """Return the ensemble as one Keras model.

        Members that frame images differently each do so inside it, so it then takes any size.
        """
        members = [FramedModel.of(task.model) for task in self._tasks]
        lead = max(members, key=lambda member: member.resized_side)
        if len({member.white for member in members}) > 1:
            raise UsageError("The models take pixels of different depths, so cannot be one file.")
        view, sides = lead.view, lead.shape[:2]
        frames_apart = len({(member.view, member.shape[:2]) for member in members}) > 1
        if frames_apart and not may_take_any_size:
            raise UsageError(
                "The models frame images differently, and this format takes images of one size. "
                "Export a SavedModel, or export each model by itself."
            )
        if frames_apart:
            view, sides = View(lead.resized_side, frames_itself=True), (None, None)
        channels = max(member.shape[2] or 3 for member in members)
        images, outputs = keras.Input((*sides, channels)), []
        for number, member in enumerate(members, 1):
            require_layers(member.model)
            member.require_channels(channels)
            own = (
                MemberFraming(member)(images) if frames_apart else member.with_own_channels(images)
            )
            network = functional_view(member.model)
            network.name = f"member{number}"  # as two may have one name
            outputs.append(network(own))
        model = keras.Model(images, self.mean_of_outputs(outputs), name="ensemble")
        cards: Any = [describe(task.model) for task in self._tasks]
        origins: Any = {
            key: "; ".join(dict.fromkeys(filter(None, (getattr(x, key) for x in cards)))) or None
            for key in ("weights", "licence")
        }
        first = self._tasks[0]
        card = Card(view, first.class_names, task=first.name, white=lead.white)
        tested = next(filter(None, (each.test_set for each in cards)), None)
        card = replace(card, learnt=merged(*(each.learnt for each in cards)), group=cards[0].group)
        attach_card(model, replace(card, outputs="probabilities", test_set=tested, **origins))
        return model


class MemberFraming(keras.layers.Lambda):
    """Frames each image of a batch as a member does."""

    def __init__(self, member: FramedModel) -> None:
        import tensorflow as tf

        frame, spec = member.frame, tf.TensorSpec(member.shape)
        super().__init__(lambda x: tf.map_fn(frame, x, fn_output_signature=spec), member.shape)
