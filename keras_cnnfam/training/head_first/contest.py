"""The trained head against the one that is solved again, on images that neither has seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from keras_cnnfam.training.head_first.solving import Judged
from keras_cnnfam.training.selection import standard_error


@dataclass(frozen=True)
class Contest:
    """Both heads' answers for the same images. `merit` scores some, and higher is better."""

    trained: Judged
    solved: Judged
    merit: Callable[[Judged], float]

    def trained_wins(self, among: np.ndarray | slice = slice(None)) -> bool:
        """The solved head has learnt from more images, so the other must be clearly better."""
        trained = self.trained[among]
        if not len(trained.outputs):
            return False
        reached, found = self.merit(trained), self.merit(self.solved[among])
        return reached - found > standard_error(reached, len(trained.outputs)) + 1e-6

    def cross_fitted(self, folds: np.ndarray) -> Judged:
        """Answer each fold by the head that the others choose, so no image chooses its own."""
        outputs = self.solved.outputs.copy()
        for fold in np.unique(folds):
            if self.trained_wins(folds != fold):
                outputs[folds == fold] = self.trained.outputs[folds == fold]
        return replace(self.solved, outputs=outputs)
