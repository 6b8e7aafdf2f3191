"""The images that a student learns on, with their labels where the teacher's task can use them."""

import contextlib
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import locate
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.readers.converting import as_kind
from keras_cnnfam.data.readers.locating import DataLike, is_table, prepared_tfds
from keras_cnnfam.data.readers.roles import tested_role
from keras_cnnfam.data.reading import Reading
from keras_cnnfam.data.split import REGION_KINDS, VECTOR_KINDS, IndexedSplit, Opened
from keras_cnnfam.data.splits.training import with_test_set
from keras_cnnfam.recipes.schema import Data
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.opening import images_to_retrain, open_for_model
from keras_cnnfam.tasks.registry import STUDENT_TASKS
from keras_cnnfam.training.run_data import Stored, as_begun


class Images(NamedTuple):
    """`test_attributes` has a row of yes and no for each image in the test set's store."""

    opened: Opened
    has_labels: bool
    test_attributes: np.ndarray | None = None


def open_images(data: DataLike, teacher: Task, settings: Data, stored: Stored) -> Images:
    if teacher.targets in REGION_KINDS:
        raise UsageError(
            f"A model of {teacher.targets} cannot be distilled. Fine-tune a smaller --model."
        )
    skip_unreadable, group = settings.skip_unreadable, settings.group or None

    def labelled(opened: Opened | None = None) -> Images:
        opened = opened or open_for_model(data, teacher, skip_unreadable, group=group)
        return Images(images_to_retrain(as_begun(opened, stored), teacher), True)

    is_users = not type(teacher).__module__.startswith("keras_cnnfam.")
    is_only_copied = type(teacher) in STUDENT_TASKS.values()
    in_a_table = isinstance(data, str | os.PathLike) and is_table(locate(data))
    if is_users or (in_a_table and not is_only_copied):
        return labelled()

    # The names of folders are not taken for tags or numbers, as they may mean anything.
    path = locate(data) if isinstance(data, str | os.PathLike) else None
    is_a_folder = path is not None and path.is_dir() and not prepared_tfds(path)
    may_have_targets = teacher.targets in VECTOR_KINDS and (in_a_table or not is_only_copied)
    if teacher.targets == "identities" or (may_have_targets and not is_a_folder):
        with contextlib.suppress(UsageError):
            return labelled()

    reading = Reading(("classes", "boxes", "other"), group=group, skip_unreadable=skip_unreadable)
    opened = open_data(data, reading)
    # Images of other things serve as well. Only their labels are of no use.
    with contextlib.suppress(UsageError):
        if opened.kind == "boxes":
            opened = as_kind(opened, teacher.targets if may_have_targets else "numbers")
        if opened.kind == teacher.targets and (teacher.class_names or may_have_targets):
            return labelled(opened)

    role = tested_role(opened.sets)
    tested, attributes = opened.sets[role], None
    if isinstance(tested, IndexedSplit) and "attributes" in tested.targets:
        attributes = tested.targets["attributes"]
        opened = replace(opened, sets={**opened.sets, role: replace(tested, targets={})})
    return Images(with_test_set(as_begun(opened, stored)), False, attributes)
