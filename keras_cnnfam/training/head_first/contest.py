"""One model against another, on images that neither has seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from keras_cnnfam.training.head_first.solving import Judged
from keras_cnnfam.training.selection import standard_error


@dataclass(frozen=True)
class Contest:
    """Both models' answers for the same images. `merit` scores some, and higher is better.

    The favourite is the one that is usually better, so the challenger must be clearly so.
    """

    challenger: Judged
    favourite: Judged
    merit: Callable[[Judged], float]

    def challenger_wins(self, among: np.ndarray | slice = slice(None)) -> bool:
        challenger = self.challenger[among]
        if not len(challenger.outputs):
            return False
        reached, found = self.merit(challenger), self.merit(self.favourite[among])
        return reached - found > standard_error(reached, len(challenger.outputs)) + 1e-6

    def cross_fitted(self, folds: np.ndarray) -> Judged:
        """Answer each fold by the model that the others choose, so no image chooses its own."""
        outputs = self.favourite.outputs.copy()
        for fold in np.unique(folds):
            if self.challenger_wins(folds != fold):
                outputs[folds == fold] = self.challenger.outputs[folds == fold]
        return replace(self.favourite, outputs=outputs)
