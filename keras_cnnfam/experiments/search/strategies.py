"""Ways to choose the next trial. None stores anything: its state follows from the trials."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from keras_cnnfam.experiments.runner import Trial
from keras_cnnfam.experiments.search.choices import Choices, Picks
from keras_cnnfam.experiments.search.controller import Controller, Settings

_MUTANTS, _CONTROLLER_DRAWS, _TPE_DRAWS = 16, 64, 2


class Strategy:
    """Random search, which the others build on."""

    def __init__(self, choices: Choices, seed: int) -> None:
        self._choices, self._seen = choices, set[int]()

    def propose(self, finished: Sequence[Trial], random: np.random.Generator) -> Iterator[Picks]:
        """Yield one or more candidates. The first that is new and allowed is tried."""
        return self._choices.shuffled(random)

    def _unseen(self, finished: Sequence[Trial]) -> list[Trial]:
        new = [trial for trial in finished if trial.number not in self._seen]
        self._seen.update(trial.number for trial in new)
        return new


class Evolution(Strategy):
    """Mutate the best of a few that are drawn from the newest (Real et al. 2019)."""

    def __init__(self, choices: Choices, seed: int, population: int, drawn: int) -> None:
        super().__init__(choices, seed)
        self._population, self._drawn = population, drawn

    def propose(self, finished: Sequence[Trial], random: np.random.Generator) -> Iterator[Picks]:
        if len(living := finished[-self._population :]) < self._population:
            yield from super().propose(finished, random)
            return
        rivals = (living[at] for at in random.integers(len(living), size=self._drawn))
        parent = max(rivals, key=lambda trial: trial.reward)
        for _ in range(_MUTANTS):
            yield self._choices.mutated(parent.picks, random)


class Controlled(Strategy):
    """Draw from NASNet's LSTM controller."""

    def __init__(self, choices: Choices, seed: int, settings: Settings) -> None:
        super().__init__(choices, seed)
        self._controller = Controller(choices.sizes, settings, seed)

    def propose(self, finished: Sequence[Trial], random: np.random.Generator) -> Iterator[Picks]:
        for trial in self._unseen(finished):
            self._controller.learn(trial.picks, trial.score)
        return iter(self._controller.policy.sample(_CONTROLLER_DRAWS, random))


class ParzenEstimator(Strategy):
    """Ask Optuna's TPE, through a study in memory that mirrors the finished trials."""

    def __init__(self, choices: Choices, seed: int) -> None:
        import optuna

        super().__init__(choices, seed)
        self._mirror = optuna.create_study(direction="maximize")
        listing = optuna.distributions.CategoricalDistribution
        self._lists: dict = {name: listing(each) for name, each in choices.labels.items()}

    def propose(self, finished: Sequence[Trial], random: np.random.Generator) -> Iterator[Picks]:
        import optuna

        for trial in self._unseen(finished):
            labels = self._choices.labels_of(trial.picks)
            self._mirror.add_trial(
                optuna.create_trial(params=labels, distributions=self._lists, value=trial.reward)
            )
        self._mirror.sampler = optuna.samplers.TPESampler(seed=int(random.integers(2**31)))
        for _ in range(_TPE_DRAWS):
            asked = self._mirror.ask(self._lists)
            self._mirror.tell(asked, state=optuna.trial.TrialState.FAIL)  # which TPE ignores
            yield self._choices.picks_of(asked.params)


FOR_SMALL_BUDGETS = Settings(units=32, rate=0.02, children=4, entropy_weight=0.01, ranks=True)
STRATEGIES: dict[str, Callable[[Choices, int], Strategy]] = {
    "random": Strategy,
    "evolution": partial(Evolution, population=20, drawn=5),
    "evolution_paper": partial(Evolution, population=100, drawn=25),
    "controller": partial(Controlled, settings=FOR_SMALL_BUDGETS),
    "controller_paper": partial(Controlled, settings=Settings()),
    "tpe": ParzenEstimator,
}
DEFAULT_STRATEGY = "tpe"
