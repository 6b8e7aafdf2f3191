"""Opening data for a task: to learn from, or to score its trained model on."""

import os
from collections.abc import Sequence
from dataclasses import replace

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.reading import ANY_KIND, Reading
from keras_cnnfam.data.split import Opened, Source
from keras_cnnfam.data.splits.scoring import TestSet, for_scoring
from keras_cnnfam.data.splits.training import with_test_set
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import describe
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.recipes.schema import Data
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.tasks.base import Task, reading_of
from keras_cnnfam.tasks.framed_model import FramedModel
from keras_cnnfam.tasks.registry import TaskLike, make_task


def open_to_learn(data: DataLike, task: TaskLike | None, settings: Data) -> tuple[Opened, Task]:
    """Return the data and its task, which by default is the one that the data is for."""
    if task is None:
        opened = open_data(data, reading_of(settings, ANY_KIND))
        return opened, make_task(TASK_FOR.get(opened.kind, TASK_FOR["classes"]))
    task = make_task(task)
    return _open(data, task, settings, reading_of(settings, [task.targets])), task


def open_for_model(
    data: DataLike,
    task: Task,
    skip_unreadable: bool,
    only_tested: bool = False,
    group: str | None = None,
) -> Opened:
    """Open data for the task's trained model. Its targets are yet to be matched to that."""
    card, size = Card.of(task.model), FramedModel.of(task.model).view.size
    columns = card.columns if card else ()
    settings = Data("", image_size=size, skip_unreadable=skip_unreadable, columns=columns)
    reading = Reading(
        [task.targets],
        likely_columns=columns,
        group=group,
        likely_group=card.group if card else None,
        ignore=(card.legend.ignored or ("none",)) if card and card.legend else (),
        skip_unreadable=skip_unreadable,
        trains=False,
        only_tested=only_tested,
    )
    return _open(data, task, settings, reading)


def images_to_score(
    opened: Opened, tasks: Sequence[Task], unseen: UnseenResults | None = None
) -> TestSet:
    """Return the images that a task's trained model, or an ensemble, may be scored on."""
    cards = [card for card in (describe(task.model) for task in tasks) if card]
    return for_scoring(opened, tasks[0].match, cards, unseen)


def images_to_retrain(opened: Opened, task: Task) -> Opened:
    """Return sets for the task's trained model or its student, divided as its own run would."""
    return task.match(with_test_set(opened))


def _open(data: DataLike, task: Task, settings: Data, reading: Reading) -> Opened:
    has_own_reader = getattr(task.load_data, "__func__", None) is not Task.load_data
    if not (has_own_reader and isinstance(data, str | os.PathLike)):
        return open_data(data, reading)
    source = task.load_data(replace(settings, source=os.fspath(data)))
    if not isinstance(source, Source):
        raise UsageError("load_data must return what `cf.data.load` or `from_arrays` gives.")
    return replace(open_data(source, reading), origin=os.fspath(data))
