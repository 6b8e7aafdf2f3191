"""The images that a compressed model is retrained and tested on."""

from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.held_out import HeldOut
from keras_cnnfam.data.split import Source
from keras_cnnfam.tasks.base import Task
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.training.engine import Engine

_BATCH_SIZE = 64


class Images:
    """Without retraining, the test images are those that `evaluate` would use."""

    def __init__(
        self, task: Task, data: PathLike | Source | None, retrains: bool, skips: bool
    ) -> None:
        self._task, self.source, self._test = task, None, None
        if data is not None and retrains:
            self.source = source = task.match_data(task.open_data(data, skips), data)
            self._test = HeldOut(source.test, f"the test set of {data}", lambda: source.train)
        elif data is not None:
            self._test = task.test_set(data, skips)
        self.name = None if self._test is None else self._test.description

    def fingerprint(self) -> str | None:
        return None if self._test is None else self._test.split.fingerprint()[:16]

    def test(self, engine: Engine) -> Figures:
        """Score the current weights of the task's model."""
        if self._test is None:
            return {}
        task, split = self._task, self._test.split
        predict = engine.make_predictor(task, split, _BATCH_SIZE)
        figures = task.evaluator(split).run(self._test.relabelled(predict))
        shown = (k for k in figures if k != "loss" or k == task.score.name)
        return {k: float(figures[k]) for k in shown if not isinstance(figures[k], dict)}
