"""The first epoch and the end of such a run. The trainer runs the epochs between."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_cnnfam.data.dealing import fold_numbers
from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.data.splits import kin
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.keras_file import save
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.feature_reader import FeatureReader, Kept
from keras_cnnfam.tasks.intervals import bootstrap_interval, groups_of, with_certainty
from keras_cnnfam.tasks.novelty import measure_familiar
from keras_cnnfam.tasks.scoring import CHOSE, GROUP, Figures
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.head_first import harm
from keras_cnnfam.training.head_first.contest import Contest
from keras_cnnfam.training.head_first.review import Place, Review
from keras_cnnfam.training.head_first.solving import Judged, Solver, Tail, Weights
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.messages import describe_choice
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row

_FOLDS = 5


class _LastHead(NamedTuple):
    """`answers` are this head's for images that it has not seen. `scored` may give the score."""

    solver: Solver
    weights: Weights
    is_solved: bool
    answers: Judged
    scored: Judged


class HeadFirst:
    """`folder` is None where nothing is to be written."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        folder: RunFolder | None,
        say: Callable[[str], None],
        earlier_head: EarlierHead | None,
        reader: FeatureReader,
    ) -> None:
        self._job, self._task, self._engine, self._folder = job, job.task, engine, folder
        self._reader, self._tail, self._say = reader, Tail(job.task), say
        self._earlier_head = earlier_head
        self._learns_all = job.held_out is not None and job.recipe.transfer.refit_head
        self._own, self._watched = len(job.train), job.validation or job.test
        # Vectors from two heads cannot be compared, so such a head is judged on one part alone.
        self._is_by_identity = job.task.targets == "identities"
        # For the training images and then those that each epoch is scored on.
        self._kin = np.concatenate(_kin_across(job.train, self._watched))
        self._is_seen = np.concatenate([kin.is_seen(job.train), kin.is_seen(self._watched)])

    def begin(self, shows_progress: bool, as_columns: Callable[[Figures], Row]) -> Row:
        """Solve the head alone and save that model. Return its epoch's row of the history."""
        job, started = self._job, time.perf_counter()
        self._shows_progress = shows_progress
        own, unseen = self._read()
        kept = Kept.joined([own, unseen]) if self._learns_all or self._is_by_identity else own
        self._frozen = Solver(self._task, self._tail, kept, self._folds(kept), self._earlier_head)
        self._alone = self._solved(self._frozen), self._frozen.judged()
        self._settle(self._frozen, *self._alone)
        if self._folder:
            save(self._task.model, self._folder.model)
        judged = self._fair(self._alone[1])
        self._announce(judged)
        seconds = time.perf_counter() - started

        self._review(judged)
        self._score_alone = judged and self._task.score.read(self._tail.score(judged, job.test))
        self._start = self._frozen.solve(slice(self._own), job.recipe.data.label_smoothing)
        self._first_answers = self._judge(self._start, self._watched, unseen)
        self._first_weights, self._first_unseen = self._task.model.get_weights(), unseen
        return self._first_row(own, unseen, seconds, as_columns)

    def check_augmentation(self) -> None:
        """Keep the job from any change that hides labels. Call it while the body is as it came."""
        job = self._job
        if not isinstance(job.train, IndexedSplit) or self._is_by_identity:
            return
        at = harm.images_to_try(self._frozen.kept.targets["label"][: self._own])
        tried, labels = job.train.only(at), self._frozen.kept.targets["label"][at]

        def are_right(ops: list[Any]) -> np.ndarray:
            features = self._reader.keep(tried, ops=ops) if ops else self._frozen.kept[at]
            judged = self._frozen.judged(features, at)
            doubts = self._task.presenter().doubts(judged.targets, self._tail.results(judged))
            return np.zeros(len(at), bool) if doubts is None else doubts.amounts < 0.5

        safe = harm.safe_changes(job.augmentation(), job.view, labels, are_right)
        job.mirrors, job.moves = map(bool, self._engine.gather(safe)[0])
        dropped = ["mirrors"] * (not job.mirrors) + ["crops and warps"] * (not job.moves)
        if dropped:
            self._say(f"Training goes without {', '.join(dropped)}, since they may hide a label.")

    def score(self, split: Split) -> Figures:
        """Return the figures of the model as it is now."""
        return self._tail.score(self._judge(self._tail.head.get_weights(), split, None), split)

    def has_unfreezing_held(self) -> bool:
        """Choose the trained body's head, or else go back to the first body.

        The first comes back if no image chose the epoch, and the held-out ones clearly prefer it.
        """
        job, last = self._job, self._after_unfreezing()
        is_chosen = job.recipe.keep == "best" and not job.is_cross_validated
        if job.validation is not None and not is_chosen:
            first = replace(self._first_answers, positions=last.answers.positions)
            if self._engine.gather(Contest(first, last.answers, self._merit).challenger_wins())[0]:
                self._task.model.set_weights(self._first_weights)
                return False
            if job.is_cross_validated:
                scored = Contest(first, last.scored, self._merit).cross_fitted(
                    self._scoring_folds()
                )
                last = last._replace(scored=scored)
        self._unfrozen = last
        return True

    def apply_starting_head(self) -> None:
        """Give the model the head to train from, which has not seen the validation images."""
        self._apply(self._start)

    def finish(self, kept: Row, history: Sequence[Row]) -> Figures:
        """Give the kept epoch's body its final head, and return the test's figures."""
        job, score = self._job, self._task.score
        self._say(describe_choice(job, kept, history, self.is_faultless))
        if kept["epoch"] == 1:
            weights, held_out = self._alone
            last = _LastHead(self._frozen, weights, True, held_out, held_out)
        else:
            last = self._unfrozen
        self._settle(last.solver, last.weights, last.answers)
        facts = {
            "cross_validated": job.is_cross_validated,
            "head_refitted": last.is_solved and self._learns_all,
        }
        judged = self._tested(last.weights, last.scored, is_frozen=kept["epoch"] == 1)
        if judged is None:
            return facts

        groups = judged.targets.get(GROUP, groups_of(job.test, self._is_by_identity))
        judged = replace(judged, targets=judged.targets | {GROUP: groups})
        is_of_all = job.is_cross_validated and kept["epoch"] == 1
        figures = with_certainty(self._tail.score(judged, job.test), score, groups, is_of_all)
        if not score.is_share:
            figures["interval"] = bootstrap_interval(
                lambda rows: score.read(self._tail.score(judged[rows], job.test)), groups, is_of_all
            )
        # The test set is passed over once, by the model that is kept.
        alone = score.read(figures) if kept["epoch"] == 1 else self._score_alone
        return figures | facts | {f"head_{score.name}": alone}

    def _tested(self, weights: Weights, held_out: Judged, is_frozen: bool) -> Judged | None:
        """Return the answers that the run's figures come from, if there are any."""
        job = self._job
        if not job.is_cross_validated:
            if not job.is_scored:
                return None
            # In float32, so that the figures are those of the model that is saved.
            exact = self._reader if self._reader.is_exact else FeatureReader(self._task.model)
            return self._tail.judge(weights, exact.read(job.test, self._shows_progress))
        judged = self._fair(held_out, has_trained=not is_frozen)
        if judged is None:
            return None
        if self._folder:
            parts: Any = job.train, self._watched
            contents = np.concatenate([part.contents() for part in parts])[judged.positions]
            UnseenResults(contents, judged.outputs).write(self._folder.unseen_results)
        return replace(judged, targets=judged.targets | {CHOSE: np.ones(len(judged.outputs), bool)})

    def _fair(self, judged: Judged, has_trained: bool = False) -> Judged | None:
        """Return, with their groups, the answers for images that the body has not learnt from."""
        is_spoilt, groups = self._is_seen[judged.positions], self._kin[judged.positions]
        if has_trained:
            is_spoilt |= np.isin(groups, self._kin[: self._own])
        grouped = replace(judged, targets=judged.targets | {GROUP: groups})
        return None if is_spoilt.all() else grouped[~is_spoilt]

    def _announce(self, judged: Judged | None) -> None:
        score, line = self._task.score, "Epoch 1, the head alone"
        self.is_faultless = False
        if judged and not (self._is_by_identity and self._job.validation is None):
            value = score.read(self._tail.score(judged, self._job.test))
            how = f"by cross-validation on {len(judged.outputs):,} images"
            how = "on held-out identities" if self._is_by_identity else how
            line += f": {score.title} {score.format(value)} {how}"
            # Telling a few held-out identities apart says little of telling many.
            is_telling = not (self._is_seen.any() or self._is_by_identity)
            self.is_faultless = score.is_share and value == 1 and is_telling
        self._say(f"{line}." + (f" Saved {self._folder.model}" if self._folder else ""))
        if self._earlier_head:
            self._say(_describe_share(self._frozen.earlier_share))

    def _read(self) -> tuple[Kept, Kept]:
        """Return the features of the training images, and of those that each epoch is scored on."""
        own, unseen = (
            self._reader.keep(x, self._shows_progress) for x in (self._job.train, self._watched)
        )
        return own, unseen

    def _folds(self, kept: Kept) -> np.ndarray:
        """Give each image its fold. Those of fold -1 are never judged."""
        if self._is_by_identity:
            return np.where(np.arange(len(kept)) < self._own, -1, 0)
        return fold_numbers(kept.targets["label"], self._kin[: len(kept)], _FOLDS)

    def _solved(self, solver: Solver) -> Weights:
        return solver.solve(slice(None if self._learns_all else self._own))

    def _after_unfreezing(self) -> _LastHead:
        """Choose the last head, once the body has trained.

        The body has seen the training images, so only the others can judge or calibrate.
        """
        job, (own, unseen) = self._job, self._read()
        both = Kept.joined([own, unseen])
        folds = np.where(np.arange(len(both)) < len(own), -1, 0)
        if job.is_cross_validated:
            folds[len(own) :] = self._scoring_folds()
        solver = Solver(self._task, self._tail, both, folds, self._earlier_head)
        solved, weights = solver.judged(), self._tail.head.get_weights()
        if job.validation is not None:
            results = self._tail.results(self._judge(weights, job.validation, unseen))
            weights = self._task.head_solver().tempered(weights, unseen.targets, results)
        trained = replace(self._judge(weights, self._watched, unseen), positions=solved.positions)
        if job.validation is None or not job.recipe.transfer.refit_head:
            return _LastHead(solver, weights, False, trained, trained)

        contest = Contest(trained, solved, self._merit)
        scored = contest.cross_fitted(folds[len(own) :]) if job.is_cross_validated else solved
        if self._engine.gather(contest.challenger_wins())[0]:
            self._say("Kept its trained head, which is clearly better than one solved again.")
            return _LastHead(solver, weights, False, trained, scored)
        return _LastHead(solver, self._solved(solver), True, solved, scored)

    def _scoring_folds(self) -> np.ndarray:
        """Give each held-out image its fold."""
        return fold_numbers(self._first_unseen.targets["label"], self._kin[self._own :], _FOLDS)

    def _merit(self, judged: Judged) -> float:
        score = self._task.score
        grouped = replace(judged, targets=judged.targets | {GROUP: self._kin[judged.positions]})
        value = score.read(self._tail.score(grouped, self._watched))
        return value if score.higher_is_better else -value

    def _judge(self, weights: Weights, split: Split, kept: Kept | None) -> Judged:
        """Return the model's exact outputs, from the split's kept features where those suffice."""
        is_enough = kept is not None and kept.features.shape[1] == 1
        return self._tail.judge(
            weights,
            kept.batches() if kept and is_enough else self._reader.read(split),
        )

    def _settle(self, solver: Solver, weights: Weights, judged: Judged) -> None:
        """Make the model ready to save: its head, any thresholds, and what is familiar to it."""
        task = self._task
        self._apply(weights)
        grouped = replace(judged, targets=judged.targets | {GROUP: self._kin[judged.positions]})
        choosing = self._fair(judged) or grouped
        self._job.complete_card(lambda: self._tail.score(choosing, self._watched))
        card: Any = Card.of(task.model)
        divisions = ([*map(np.flatnonzero, each.parts)] for each in {solver, self._frozen})
        familiar = measure_familiar(task.model, solver.kept.pooled, *divisions)
        attach_card(task.model, replace(card, familiar=familiar))

    def _apply(self, weights: Weights) -> None:
        """Set the head's weights.

        All take the chief's head, since unlike processors round differently.
        """
        self._tail.head.set_weights([self._engine.gather(weight)[0] for weight in weights])

    def _first_row(
        self, own: Kept, unseen: Kept, seconds: float, as_columns: Callable[[Figures], Row]
    ) -> Row:
        job, score = self._job, self._task.score
        learnt = self._tail.score(self._tail.judge(self._start, own.batches()), job.train)
        row = {"loss": learnt["loss"]}
        if score.column:
            row[score.column] = score.read(learnt)
        if job.validation is not None or (job.is_scored and not job.is_cross_validated):
            row |= as_columns(self._tail.score(self._first_answers, self._watched))
        row |= {"learning_rate": 0.0, "images_per_second": (len(own) + len(unseen)) / seconds}
        self.is_faultless = bool(self._engine.gather(self.is_faultless)[0])
        values = self._engine.gather([*row.values()])[0].tolist()
        return dict(zip(row, values, strict=True)) | {"unfrozen": 0, "seconds": seconds}

    def _place(self, position: int) -> Place:
        is_own = position < self._own
        return Place("training", position) if is_own else Place("validation", position - self._own)

    def _review(self, judged: Judged | None) -> None:
        job, doubts = self._job, None
        if judged and (job.validation is not None or not self._is_by_identity):
            doubts = self._task.presenter().doubts(judged.targets, self._tail.results(judged))
        places = [*map(self._place, judged.positions.tolist())] if judged and doubts else []
        splits = {"training": job.train, "test": job.task.data.test}
        splits |= {} if job.validation is None else {"validation": job.validation}
        if self._folder:
            Review(splits, places, doubts, not job.is_cross_validated).write(self._folder)
        count = int(np.sum(doubts.amounts > doubts.SUSPECT)) if doubts else 0
        if count:
            where = f" See {self._folder.review}" if self._folder else ""
            self._say(f"{count:,} label(s) look doubtful.{where}")


def _kin_across(first: Split, second: Split) -> tuple[np.ndarray, np.ndarray]:
    """Return two sets' kin, with numbers that only kin share."""
    if getattr(first, "ties", None):
        return first.kin(), second.kin()
    return np.arange(len(first)), len(first) + np.arange(len(second))


def _describe_share(share: float) -> str:
    done = {1.0: "kept", 0.5: "averaged with new ones", 0.0: "replaced, since new ones did better"}
    return f"The earlier head's rows for the classes that remain were {done[share]}."
