"""Lining up the probabilities of an ensemble's members. It needs no Keras."""

from collections.abc import Sequence
from typing import Any

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.task_names import TASK_FOR


class Votes:
    """For tasks with the same classes. `names` are their models'."""

    def __init__(self, tasks: Sequence[Any], names: Sequence[str]) -> None:
        first, self._orders = tasks[0].class_names, []
        for task, name in zip(tasks, names, strict=True):
            own = task.class_names
            if sorted(own) != sorted(first):
                raise UsageError(
                    f"An ensemble needs the same classes, and {name}'s differ from {names[0]}'s."
                )
            # Equal lists go by place, since ImageNet has two cranes.
            self._orders.append(None if own == first else [own.index(each) for each in first])
        self._classes = len(first)

    def lined_up(self, probabilities: Sequence[Any], ops: Any) -> list[Any]:
        """Return each member's probabilities in the order of the first one's classes."""
        votes = []
        for order, scores in zip(self._orders, probabilities, strict=True):
            if scores.shape[1] < self._classes:  # A lone output is the second of two classes.
                scores = ops.concatenate([1 - scores, scores], 1)
            votes.append(scores if order is None else ops.take(scores, order, axis=1))
        return votes


def require_classifiers(tasks: Sequence[Any], names: Sequence[str]) -> None:
    """To answer, other tasks need more than a mean, such as thresholds."""
    for task, name in zip(tasks, names, strict=True):
        if task.name != TASK_FOR["classes"]:
            raise UsageError(f"An ensemble is of classifiers, and {name} is not one.")
