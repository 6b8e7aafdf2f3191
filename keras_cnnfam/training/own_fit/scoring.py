"""Loss and accuracy under the papers' test protocols."""

from collections.abc import Sequence

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Split
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Evaluation
from keras_cnnfam.tasks.classification.protocols import make_predictor
from keras_cnnfam.tasks.classification.scores import Scores, score
from keras_cnnfam.tasks.framed_model import Classifier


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
    classifier = Classifier.of(model, view)
    if len(classifier.class_names) != split.classes:
        raise UsageError(
            f"The model has {classifier.shape[2]} channels and {len(classifier.class_names)} "
            f"classes; the data has {split.channels} and {split.classes}."
        )
    return score(make_predictor(model, split, protocol, view, scales, batch_size, mirror))
