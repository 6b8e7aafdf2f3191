"""Loss and accuracy under the papers' test protocols."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from keras_cnnfam.card import View
from keras_cnnfam.classifier import Classifier
from keras_cnnfam.data.split import Split
from keras_cnnfam.errors import UsageError
from keras_cnnfam.recipes.schema import Evaluation
from keras_cnnfam.training.protocols import make_predictor

Scores = dict[str, float]
SCORE_NAMES = ("loss", "top1", "top5")


def evaluate(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    *,
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    mirror: bool = False,
    batch_size: int = 64,
) -> Scores:
    """`{"loss", "top1", "top5"}` of a classifier, with accuracies as fractions.

    Args:
        model: From `applications`, `load` or `train`.
        split: Such as `data.load(...).test`.
        protocol: "1-crop"; "10-crop", the mean softmax over the corners, the centre and their
            mirrors; GoogLeNet's "144-crop"; or "dense", the mean softmax over whole images at
            several scales.
        view: How to frame the crops. By default as the model was trained for.
        scales: The shorter sides for "dense".
        mirror: For "dense": also average over the mirrored image, as VGG does.
        batch_size: About how many crops run at once.
    """
    return make_scorer(model, split, protocol, view, scales, batch_size, mirror)()


def make_scorer(
    model: keras.Model,
    split: Split,
    protocol: str = "1-crop",
    view: View | None = None,
    scales: Sequence[int] = Evaluation.scales,
    batch_size: int = 64,
    mirror: bool = False,
    class_weights: np.ndarray | None = None,
) -> Callable[[], Scores]:
    """Check and wire an evaluation once, to be run whenever the weights have changed."""
    classifier = Classifier.of(model, view)
    if len(classifier.class_names) != split.classes:
        raise UsageError(
            f"The model has {classifier.shape[2]} channels and {len(classifier.class_names)} "
            f"classes; the data has {split.channels} and {split.classes}."
        )
    predict = make_predictor(model, split, protocol, view, scales, batch_size, mirror)

    def score() -> Scores:
        totals, total_weight = np.zeros(len(SCORE_NAMES)), 0.0
        for probabilities, labels in predict():
            weights = np.ones(len(labels)) if class_weights is None else class_weights[labels]
            totals += weights @ score_each(probabilities, labels)
            total_weight += weights.sum()
        return dict(zip(SCORE_NAMES, (totals / total_weight).tolist(), strict=True))

    return score


def score_each(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row of `SCORE_NAMES` for each image."""
    losses = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30))
    # A tie goes to the first class, or a dead network would score 100%.
    hits = np.argsort(-probabilities, axis=1, kind="stable")[:, :5] == labels[:, None]
    return np.stack([losses, hits[:, 0], hits.any(axis=1)], axis=1, dtype=np.float64)
