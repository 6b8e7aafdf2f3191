"""The first epoch and the end of such a run. The trainer runs the epochs between."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_cnnfam.data.split import IndexedSplit, Split
from keras_cnnfam.data.splits.training import MOST_CROSS_VALIDATED, folds_of
from keras_cnnfam.formats.card import Card, attach_card
from keras_cnnfam.formats.keras_file import save
from keras_cnnfam.formats.unseen_results import UnseenResults
from keras_cnnfam.tasks.earlier_head import EarlierHead
from keras_cnnfam.tasks.feature_reader import FeatureReader, Kept
from keras_cnnfam.tasks.novelty import measure_familiar
from keras_cnnfam.tasks.scoring import Figures, bootstrap_interval
from keras_cnnfam.training.engine import Engine
from keras_cnnfam.training.head_first.copies import near_copies
from keras_cnnfam.training.head_first.review import Place, Review
from keras_cnnfam.training.head_first.solving import Judged, Solver, Tail, Weights
from keras_cnnfam.training.job import Job
from keras_cnnfam.training.messages import describe_choice
from keras_cnnfam.training.run_folder import RunFolder
from keras_cnnfam.training.selection import Row, merit, standard_error

_FOLDS = 5


class HeadFirst:
    """`folder` is None where nothing is to be written."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        folder: RunFolder | None,
        say: Callable[[str], None],
        earlier_head: EarlierHead | None,
    ) -> None:
        self._job, self._task, self._engine, self._folder = job, job.task, engine, folder
        self._reader, self._tail, self._say = FeatureReader(job.task.model), Tail(job.task), say
        self._earlier_head = earlier_head
        self._splits: dict[str, Split] = {"training": job.train, "test": job.test}
        self._splits |= {} if job.validation is None else {"validation": job.validation}
        self._learns_all = job.held_out is not None and job.recipe.transfer.refit_head
        self._own, self._scored = len(job.train), self._splits.get("validation", job.test)

    def begin(self, shows_progress: bool) -> Row:
        """Solve the head alone and save that model. Return its epoch's row of the history."""
        job, score, started = self._job, self._task.score, time.perf_counter()
        self._shows_progress = shows_progress
        own, unseen = self._read()
        kept = Kept.joined([own, unseen]) if self._learns_all or self._is_by_identity else own
        self._frozen = Solver(self._task, self._tail, kept, self._folds(kept), self._earlier_head)
        self._alone = self._solved(self._frozen), self._frozen.judged()
        self._settle(self._frozen, *self._alone)
        figures, judged = self._tail.score(self._alone[1], job.test), self._alone[1]
        how = "on held-out identities" if self._is_by_identity else "by cross-validation"
        line = f"Epoch 1, the head alone: {score.title} {score.format(score.read(figures))} {how}."
        if self._folder:
            save(self._task.model, self._folder.model)
        self._say(line + (f" Saved {self._folder.model}" if self._folder else ""))
        if self._earlier_head:
            self._say(_describe_share(self._frozen.earlier_share))
        seconds = time.perf_counter() - started
        self.is_faultless = score.is_share and score.read(figures) == 1

        self._test = unseen if job.validation is None else None
        if self._test is None and not job.is_cross_validated:
            self._test = self._reader.keep(job.test, shows_progress)
        self._review(kept, unseen, judged)
        tested = judged if self._test is None else self._judge(self._alone[0], job.test, self._test)
        self._score_alone = score.read(self._tail.score(tested, job.test))
        self._start = self._frozen.solve(slice(self._own), job.recipe.data.label_smoothing)
        return self._first_row(self._start, own, unseen, seconds)

    def apply_starting_head(self) -> None:
        """Give the model the head to train from, which has not seen the validation images."""
        self._apply(self._start)

    def finish(self, kept: Row, history: Sequence[Row]) -> Figures:
        """Give the kept epoch's body its final head, and return the test's figures."""
        job, score = self._job, self._task.score
        self._say(describe_choice(job, kept, history, self.is_faultless))
        if kept["epoch"] == 1:
            solver, (weights, judged), is_solved = self._frozen, self._alone, True
        else:
            solver, weights, judged, is_solved = self._after_unfreezing(kept)
        self._settle(solver, weights, judged)
        if self._test is not None:
            judged = self._judge(weights, job.test, self._test if kept["epoch"] == 1 else None)
        elif self._folder and isinstance(job.test, IndexedSplit) and not job.goes_on_without:
            self._store(judged, job.test).write(self._folder.unseen_results)
        figures = self._tail.score(judged, job.test) | {
            "test_images": len(judged.outputs),
            "cross_validated": job.is_cross_validated,
            f"head_{score.name}": self._score_alone,
            "head_refitted": is_solved and self._learns_all,
            "near_copies": self._leaks,
        }
        if not score.is_share:
            figures["interval"] = bootstrap_interval(
                lambda rows: score.read(self._tail.score(judged[rows], job.test)),
                len(judged.outputs),
            )
        return figures

    @property
    def _is_by_identity(self) -> bool:
        """Vectors from two heads cannot be compared, so such a head is judged on one part alone."""
        return self._task.targets == "identities"

    def _read(self) -> tuple[Kept, Kept]:
        """Return the features of the training images, and of those that each epoch is scored on."""
        own, unseen = (
            self._reader.keep(x, self._shows_progress) for x in (self._job.train, self._scored)
        )
        return own, unseen

    def _folds(self, kept: Kept) -> np.ndarray:
        """Give each image its fold. Those of fold -1 are never judged."""
        if self._is_by_identity:
            return np.where(np.arange(len(kept)) < self._own, -1, 0)
        parts = [self._job.train, self._scored] if self._learns_all else [self._job.train]
        copies = near_copies(kept).tolist() if len(kept) <= MOST_CROSS_VALIDATED else []
        return folds_of(parts, kept.targets["label"], copies, _FOLDS)

    def _solved(self, solver: Solver) -> Weights:
        return solver.solve(slice(None if self._learns_all else self._own))

    def _after_unfreezing(self, kept: Row) -> tuple[Solver, Weights, Judged, bool]:
        """Choose the last head, once the body has trained.

        The body has seen the training images, so only the others can judge or calibrate. A solved
        head replaces the trained one, unless they show it to be clearly worse.
        """
        job, score, (own, unseen) = self._job, self._task.score, self._read()
        both = Kept.joined([own, unseen])
        folds = np.where(np.arange(len(both)) < len(own), -1, 0)
        solver = Solver(self._task, self._tail, both, folds, self._earlier_head)
        judged = solver.judged()
        if job.validation is not None and job.recipe.transfer.refit_head:
            reached, found = merit(kept, score), self._tail.score(judged, job.validation)
            shortfall = reached - score.read(found) - standard_error(reached, len(unseen))
            if self._engine.gather(shortfall)[0] <= 1e-6:
                return solver, self._solved(solver), judged, True
        weights = self._tail.head.get_weights()
        if job.validation is not None:
            results = self._tail.results(self._judge(weights, job.validation, unseen))
            weights = self._task.head_solver().tempered(weights, unseen.targets, results)
        judged = replace(self._judge(weights, self._scored, unseen), positions=judged.positions)
        return solver, weights, judged, False

    def _judge(self, weights: Weights, split: Split, kept: Kept | None) -> Judged:
        """Return the model's exact outputs, from the split's kept features where those suffice."""
        is_enough = kept is not None and kept.features.shape[1] == 1
        return self._tail.judge(
            weights, kept.batches() if kept and is_enough else self._reader.read(split)
        )

    def _settle(self, solver: Solver, weights: Weights, judged: Judged) -> None:
        """Make the model ready to save: its head, any thresholds, and what is familiar to it."""
        task = self._task
        self._apply(weights)
        self._job.complete_card(lambda: self._tail.score(judged, self._scored))
        card: Any = Card.of(task.model)
        divisions = ([*map(np.flatnonzero, each.parts)] for each in {solver, self._frozen})
        familiar = measure_familiar(task.model, solver.kept.pooled, *divisions)
        attach_card(task.model, replace(card, familiar=familiar))

    def _apply(self, weights: Weights) -> None:
        """Set the head's weights.

        All take the chief's head, since unlike processors round differently.
        """
        self._tail.head.set_weights([self._engine.gather(weight)[0] for weight in weights])

    def _first_row(self, weights: Weights, own: Kept, unseen: Kept, seconds: float) -> Row:
        job, score = self._job, self._task.score
        prefix = "test_" if job.validation is None else "val_"
        learnt = self._tail.score(self._tail.judge(weights, own.batches()), job.train)
        found = self._tail.score(self._judge(weights, self._scored, unseen), self._scored)
        row = {
            "loss": learnt["loss"],
            **({score.column: score.read(learnt)} if score.column else {}),
        }
        row |= {f"{prefix}loss": found["loss"], prefix + score.history_name: score.read(found)}
        row |= {"learning_rate": 0.0, "images_per_second": (len(own) + len(unseen)) / seconds}
        self.is_faultless = bool(self._engine.gather(self.is_faultless)[0])
        values = self._engine.gather([*row.values()])[0].tolist()
        return dict(zip(row, values, strict=True)) | {"unfrozen": 0, "seconds": seconds}

    def _place(self, position: int) -> Place:
        is_own = position < self._own
        return Place("training", position) if is_own else Place("validation", position - self._own)

    def _review(self, kept: Kept, unseen: Kept, judged: Judged) -> None:
        job, own = self._job, kept[: self._own]
        copies = {"validation": near_copies(unseen, own)} if job.validation is not None else {}
        if self._test is not None:
            copies["test"] = near_copies(self._test, kept if self._learns_all else own)
        pairs = [
            (Place(k, x), self._place(y)) for k, found in copies.items() for x, y in found.tolist()
        ]
        places = [*map(self._place, judged.positions.tolist())]
        doubts = self._task.presenter().doubts(judged.targets, self._tail.results(judged))
        review = Review(self._splits, places, doubts, pairs)
        self._leaks = len(copies.get("test", ()))
        where = f" See {self._folder.review}" if self._folder else ""
        for role, found in copies.items():
            if len(found):
                example = next(map(review.name, pair) for pair in pairs if pair[0].role == role)
                warnings.warn(
                    f"{len(found):,} of the {len(self._splits[role]):,} {role} images are near "
                    f"copies of training images, so their score flatters the model. One is "
                    f"{', of '.join(example)}.{where}",
                    stacklevel=2,
                )
        if self._folder:
            review.write(self._folder)
        if doubts and (count := int(np.sum(doubts.amounts > doubts.SUSPECT))):
            self._say(f"{count:,} label(s) look doubtful.{where}")

    def _store(self, judged: Judged, whole: IndexedSplit) -> UnseenResults:
        parts: Any = self._job.train, self._job.held_out
        rows = np.concatenate([part.rows for part in parts])[judged.positions]
        positions = np.searchsorted(whole.rows, rows)
        order = np.argsort(positions)
        return UnseenResults(positions[order], judged.outputs[order], whole.fingerprint())


def _describe_share(share: float) -> str:
    done = {1.0: "kept", 0.5: "averaged with new ones", 0.0: "replaced, since new ones did better"}
    return f"The earlier head's rows for the classes that remain were {done[share]}."
