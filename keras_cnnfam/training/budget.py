"""The epochs that fit in a time budget, from a few timed steps."""

import time
import warnings

from keras_cnnfam.data.split import Source
from keras_cnnfam.recipes.schema import Recipe
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.trainer import Trainer

_FORWARD_SHARE = 0.5  # of a training step, at most
_SET_UPS = 4  # wiring, saving and exporting take about this many times the first step's set-up
_MOST_EPOCHS = 1000


def epochs_within(
    deadline: float, recipe: Recipe, task: Task, source: Source, engine: Engine
) -> int:
    """Return the most epochs with which a run ends by `deadline`, on `time.monotonic`'s clock."""
    started = time.monotonic()
    with warnings.catch_warnings(action="ignore"):  # which the run gives again
        job = Job(recipe, task, source, engine.sample)
        steps, seconds = Trainer(job, engine, None, lambda line: None).time_steps()
    set_up, an_image = time.monotonic() - started - steps * seconds, seconds / recipe.batch_size
    scored = len(job.test if job.validation is None else job.validation)
    epoch = an_image * (len(job.train) + _FORWARD_SHARE * scored)
    a_pass = an_image * _FORWARD_SHARE * (len(job.train) + scored + len(job.test))
    solves = recipe.transfer.head_first
    left = deadline - time.monotonic() - _SET_UPS * set_up - a_pass * (2 if solves else 0.5)
    epochs = int(engine.gather(left // epoch).min())
    if epochs < 1:
        least = "only the head is fitted" if solves else "one is run all the same"
        warnings.warn(
            f"The time given leaves no room for an epoch of {epoch:.0f} seconds, so {least}.",
            stacklevel=2,
        )
    return min(_MOST_EPOCHS, max(1, epochs + solves))
