"""A search's trials, in an Optuna study that any number of workers share."""

import contextlib
import hashlib
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from keras_cnnfam._support.locking import Lease
from keras_cnnfam.experiments.runner import Trial
from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.storages import open_storage
from keras_cnnfam.formats.records import FORMAT_VERSION, require_readable_version, versioned

_STATES = {"done": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}
_STATUSES = {state: status for status, state in _STATES.items()}
_OUTCOME = ("score", "curve", "error", "seconds", "facts")


class Store:
    """`trials` holds them by key, in order, as of the last `refresh`."""

    def __init__(self, choices: Choices, name: str, folder: Path | None, url: str | None) -> None:
        self._choices, self._storage = choices, open_storage(folder, url)
        self._study = optuna.create_study(
            storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._id = self._storage.get_study_id_from_name(name)
        # Workers in one place have the same folder, and so see each other's locks.
        where = f"{socket.gethostname()} {folder.resolve()}" if folder and url else ""
        self._place = hashlib.sha256(where.encode(errors="replace")).hexdigest()[:12]
        self._stored: dict[str, FrozenTrial] = {}
        self._leases: dict[str, Lease] = {}
        self.trials: dict[str, Trial] = {}

    def refresh(self) -> list[Trial]:
        """Read them all. Where two workers added equal ones at once, only the first counts."""
        firsts: dict[str, FrozenTrial] = {}
        for stored in self._study.get_trials(deepcopy=False):
            firsts.setdefault(stored.user_attrs["key"], stored)
        self._stored = firsts
        for number, (key, stored) in enumerate(firsts.items()):
            if key not in self.trials or self.trials[key].status == "running":
                self.trials[key] = self._read(number, stored)
        return list(self.trials.values())

    def add(self, picks: Picks, key: str, facts: Mapping[str, Any]) -> Trial | None:
        """Add a running trial, unless another worker has just added its equal.

        It takes one write, so that a kill never leaves half of a trial.
        """
        listing = optuna.distributions.CategoricalDistribution
        template = optuna.create_trial(
            state=TrialState.RUNNING,
            params=self._choices.labels_of(picks),
            distributions={name: listing(each) for name, each in self._choices.labels.items()},
            user_attrs=versioned({"key": key, "facts": facts, "beat": [self._place, "new"]}),
        )
        added = self._storage.create_new_trial(self._id, template)
        self.refresh()
        if self._id_of(key) == added:
            return self.trials[key]
        self._storage.set_trial_state_values(added, TrialState.FAIL)
        return None

    def notes(self, trial: Trial) -> Mapping[str, Any]:
        """Return what workers have noted on a trial, as of the last `refresh`."""
        return self._stored[trial.key].user_attrs

    def note(self, trial: Trial, name: str, value: Any) -> None:
        if self.trials[trial.key].status == "running":
            with contextlib.suppress(UpdateFinishedTrialError):
                self._storage.set_trial_user_attr(self._id_of(trial.key), name, value)

    def may_be_abandoned(self, trial: Trial) -> bool:
        """Say whether a running trial's worker is dead, unless it holds a lock in this folder."""
        place, token = self.notes(trial)["beat"]
        return place == self._place or self.lease(trial).has_lapsed(token)

    def lease(self, trial: Trial) -> Lease:
        """Return the claim on a trial among workers that share nothing but a database."""
        lease = Lease(
            read=lambda: self._storage.get_trial_user_attrs(self._id_of(trial.key))["beat"][1],
            write=lambda token: self.note(trial, "beat", [self._place, token]),
            renewals_to_lapse=6,
        )
        return self._leases.setdefault(trial.key, lease)

    def finish(self, trial: Trial) -> None:
        """Record its outcome, unless a worker that took this one for dead has done so."""
        self.note(trial, "outcome", {name: getattr(trial, name) for name in _OUTCOME})
        state = _STATES[trial.status]
        values = None if trial.score is None else [trial.score]
        with contextlib.suppress(UpdateFinishedTrialError):
            self._storage.set_trial_state_values(self._id_of(trial.key), state, values)

    def _id_of(self, key: str) -> int:
        number = self._stored[key].number
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _read(self, number: int, stored: FrozenTrial) -> Trial:
        notes, picks = stored.user_attrs, self._choices.picks_of(stored.params)
        require_readable_version("The search", notes["format_version"], FORMAT_VERSION)
        known = {"picks": picks, "key": notes["key"], "facts": notes["facts"]}
        if stored.state in _STATUSES:
            known |= {"status": _STATUSES[stored.state], **notes.get("outcome", {})}
        return Trial(number, self._choices.values(picks), **known)
