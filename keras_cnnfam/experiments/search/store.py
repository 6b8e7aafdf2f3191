"""A search's trials, in an Optuna study that any number of workers share."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.storages import open_storage
from keras_cnnfam.experiments.search.trials import Trial
from keras_cnnfam.formats.records import FORMAT_VERSION, require_readable_version

_STATES = {"done": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}
_STATUSES = {state: status for status, state in _STATES.items()}
_OUTCOME = ("score", "curve", "error", "seconds", "facts")


class Store:
    """A trial is added whole in one write, so that a kill never leaves half of one."""

    def __init__(self, choices: Choices, name: str, folder: Path | None, url: str | None) -> None:
        self._choices, self._storage = choices, open_storage(folder, url)
        self._study = optuna.create_study(
            storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._id = self._storage.get_study_id_from_name(name)
        self._stored: dict[str, FrozenTrial] = {}  # by key
        self._finished: dict[str, Trial] = {}

    def trials(self) -> list[Trial]:
        """Read them all. Where two workers added equal ones at once, only the first counts."""
        self._stored = {}
        for stored in self._study.get_trials(deepcopy=False):
            self._stored.setdefault(stored.user_attrs["key"], stored)
        return [
            self._finished.get(key) or self._read(number, stored)
            for number, (key, stored) in enumerate(self._stored.items())
        ]

    def add(self, picks: Picks, key: str, notes: Mapping[str, Any]) -> bool:
        """Add a running trial. Return False if another worker has just added its equal."""
        listing = optuna.distributions.CategoricalDistribution
        template = optuna.create_trial(
            state=TrialState.RUNNING,
            params=self._choices.labels_of(picks),
            distributions={name: listing(each) for name, each in self._choices.labels.items()},
            user_attrs={"format_version": FORMAT_VERSION, "key": key, **notes},
        )
        added = self._storage.create_new_trial(self._id, template)
        self.trials()
        if not (is_first := self._id_of(key) == added):
            self._storage.set_trial_state_values(added, TrialState.FAIL)
        return is_first

    def notes(self, trial: Trial) -> Mapping[str, Any]:
        """Return what workers have noted on a trial, as of the last `trials`."""
        return self._stored[trial.key].user_attrs

    def note(self, trial: Trial, name: str, value: Any) -> None:
        with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            self._storage.set_trial_user_attr(self._id_of(trial.key), name, value)

    def finish(self, trial: Trial) -> None:
        """Record its outcome, unless a worker that took this one for dead has done so."""
        self.note(trial, "outcome", {name: getattr(trial, name) for name in _OUTCOME})
        values = None if trial.score is None else [trial.score]
        with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            self._storage.set_trial_state_values(
                self._id_of(trial.key), _STATES[trial.status], values
            )

    def _id_of(self, key: str) -> int:
        number = self._stored[key].number
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _read(self, number: int, stored: FrozenTrial) -> Trial:
        notes, picks = stored.user_attrs, self._choices.picks_of(stored.params)
        require_readable_version("The search", notes["format_version"], FORMAT_VERSION)
        known = {"picks": picks, "key": notes["key"], "facts": notes["facts"]}
        if is_finished := stored.state in _STATUSES:
            known |= {"status": _STATUSES[stored.state], **notes.get("outcome", {})}
        trial = Trial(number, self._choices.values(picks), **known)
        if is_finished:
            self._finished[trial.key] = trial
        return trial
