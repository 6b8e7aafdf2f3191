"""A trainer whose first epoch solves the head, and whose last step solves it again."""

from collections.abc import Callable, Sequence

import keras

from keras_cnnfam.data.split import Split
from keras_cnnfam.graph.precision import set_precision
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.feature_reader import FeatureReader
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.training.checkpoints import RunState
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.head_first.method import HeadFirst
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row, most_helpful
from keras_cnnfam.training.trainer import Trainer

# A network of more parameters reads its features in bfloat16, and only the test set's in float32.
_WORTH_TWO_GRAPHS = 20_000_000


class HeadFirstTrainer(Trainer):
    skipped_epochs = 1

    def __init__(
        self,
        job: Job,
        engine: Engine,
        folder: RunFolder | None,
        say: Callable[[str], None],
        earlier_head: EarlierHead | None,
    ) -> None:
        super().__init__(job, engine, folder, say)
        self._earlier_head = earlier_head

    def begin(self, shows_progress: bool) -> None:
        is_quick = self.choices["precision"] == "mixed_bfloat16"
        if not (is_quick and self._model.count_params() > _WORTH_TWO_GRAPHS):
            set_precision(self._model, "float32")
        reader = FeatureReader(self._model)
        set_precision(self._model, "float32")
        parts = self._job, self._engine, self._written, self._say, self._earlier_head
        self._method = HeadFirst(*parts, reader)
        self._first_row = self._method.begin(shows_progress, self._scores_by_column)
        job = self._job
        goes_on = job.total_steps > job.steps_per_epoch and not self._is_enough()
        if job.recipe.transfer.checks_augmentation and goes_on:
            self._method.check_augmentation()
        set_precision(self._model, self.choices["precision"])

    def fit(self, extra_callbacks: Sequence[keras.callbacks.Callback]) -> Row:
        if not self.state.history:
            self._method.apply_starting_head()
            step = min(self._job.steps_per_epoch, self._job.total_steps)
            self.state = RunState(step, [{"epoch": 1, "step": step, **self._first_row}])
            if self._job.recipe.keep == "best":
                self._checkpoints.save(self.state)
        return super().fit(extra_callbacks)

    def _reconsider(self, kept: Row, history: Sequence[Row]) -> Row:
        return kept if kept["epoch"] == 1 or self._method.has_unfreezing_held() else history[0]

    def _conclude(self, kept: Row, history: Sequence[Row]) -> Figures:
        return self._method.finish(kept, history)

    def _make_scorer(self, split: Split) -> Callable[[], Figures]:
        """Score by the pass that reads the features, since another would take long to wire."""
        return lambda: self._method.score(split)

    def _best_of(self, history: Sequence[Row]) -> Row | None:
        task, validation = self._job.task, self._job.validation
        if validation is None:
            return super()._best_of(history)
        return most_helpful(history, task.chosen_by or task.score, len(validation))

    def _should_stop(self) -> bool:
        return self._is_enough() or super()._should_stop()

    def _is_enough(self) -> bool:
        transfer = self._job.recipe.transfer
        return self._method.is_faultless and (transfer.patience > 0 or transfer.ends_if_faultless)
