"""The images that a compressed model is retrained and tested on."""

from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.data.splits.scoring import TestSet
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.opening import images_to_retrain, images_to_score, open_for_model
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.training.engine import Engine

_BATCH_SIZE = 64


class Images:
    """Without retraining, the test images are those that `evaluate` would use."""

    def __init__(self, task: Task, data: DataLike | None, retrains: bool, skips: bool) -> None:
        self._task, self.opened, self._test = task, None, None
        if data is not None:
            opened = open_for_model(data, task, skips, only_tested=not retrains)
            if retrains:
                self.opened = images_to_retrain(opened, task)
                test, train = self.opened.sets["test"], self.opened.sets["train"]
                self._test = TestSet(test, f"the test set of {opened.origin}", train)
            else:
                self._test = images_to_score(opened, task)
        self.name = None if self._test is None else self._test.description

    def fingerprint(self) -> str | None:
        return None if self._test is None else self._test.split.fingerprint()[:16]

    def test(self, engine: Engine) -> Figures:
        """Score the current weights of the task's model."""
        if self._test is None:
            return {}
        task, split = self._task, self._test.split
        figures = task.evaluator(split).run(engine.make_test_pass(task, split, _BATCH_SIZE)())
        shown = (k for k in figures if k != "loss" or k == task.score.name)
        return {k: float(figures[k]) for k in shown if not isinstance(figures[k], dict)}
