"""How far from its photo each answer lies."""

import numpy as np

from keras_cnnfam.data.split import Example
from keras_cnnfam.tasks.classification.scores import score_each
from keras_cnnfam.tasks.geolocation.sphere import kilometres, shares_within
from keras_cnnfam.tasks.scoring import Figures, Means


class Distances(Means):
    """`places` has the one that each of the model's outputs stands for."""

    def __init__(self, places: np.ndarray) -> None:
        super().__init__(lambda batch, results: {"loss": score_each(batch, results)["loss"]})
        self._places, self._parts = places, list[tuple[np.ndarray, ...]]()

    def add(self, batch: Example, results: Example) -> None:
        super().add(batch, results)
        scores = np.asarray(results["probabilities"])
        best_possible, answers = self._places[batch["label"]], self._places[scores.argmax(1)]
        self._parts.append((batch["target"], answers, scores.max(1), best_possible))

    def arrays(self) -> list[np.ndarray]:
        """Return each photo's place, the answer, its score, and the place of the photo's cell."""
        return [*map(np.concatenate, zip(*self._parts, strict=True))]

    def result(self) -> Figures:
        places, answers, *_ = self.arrays()
        errors = kilometres(places, answers)
        within = shares_within(errors)
        mean, median = float(np.mean([*within.values()])), float(np.median(errors))
        return super().result() | {"within_km": within, "mean_within": mean, "median_km": median}
