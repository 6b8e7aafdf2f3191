"""The task of a student that copies attributes."""

import numpy as np

from keras_cnnfam.data.split import Split
from keras_cnnfam.tasks.classification.task import Classification
from keras_cnnfam.tasks.multilabel.scores import score_tags
from keras_cnnfam.tasks.multilabel.task import MultiLabel
from keras_cnnfam.tasks.scoring import Collected, Evaluator, Figures, Score


class CopiedTags(MultiLabel):
    """The attributes of a teacher that did not learn them here, and so has no thresholds."""

    score = Score("mean_average_precision", is_fraction=True)
    build_model = Classification.build_model

    def evaluator(self, split: Split) -> Evaluator:
        def score(wanted: np.ndarray, found: np.ndarray) -> Figures:
            figures = score_tags(wanted, found)
            return figures | {self.score.name: figures["mean_ap"]}

        return Collected("probabilities", score)
