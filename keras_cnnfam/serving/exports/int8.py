"""A LiteRT file in int8, calibrated and tested on the user's images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import ExportFailed
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.held_out import HeldOut
from keras_cnnfam.serving.exports import litert
from keras_cnnfam.serving.exports.served import Served
from keras_cnnfam.tasks.framed_model import Classifier

_CALIBRATION_IMAGES = 200
_BATCH_SIZE = 16


def write(
    served: Served, classifier: Classifier, path: Path, test: HeldOut, max_drop: float
) -> dict[str, Any]:
    """Write, load and run it. Returns its accuracy and the model's."""
    training = test.training_images().for_resizing_to(classifier.resized_side)

    def calibration() -> Iterator[np.ndarray]:
        shuffled = training.records(tf.constant([0, 0], tf.int64))
        examples = framed_examples(training, classifier.frame, shuffled)
        for image, _ in examples.take(_CALIBRATION_IMAGES).as_numpy_iterator():
            image = np.clip(image, 0, 255)
            # With exactly this range, the input's bytes are the pixels themselves.
            image[0, 0], image[-1, -1] = 0, 255
            yield image

    litert.convert(served, path, calibration)
    run, hits = litert.open_runner(path), np.zeros(2)
    examples = framed_examples(
        test.split.for_resizing_to(classifier.resized_side), classifier.frame
    )
    batches = examples.batch(_BATCH_SIZE).as_numpy_iterator()
    count = -(-len(test.split) // _BATCH_SIZE)
    for images, labels in tqdm(batches, "Testing", count, leave=False, disable=None, delay=1):
        # A batch of one is slow on some processors.
        before = served.source_outputs(np.repeat(images, 1 + (len(images) == 1), 0))
        after = run(images=np.round(images).astype(np.uint8))
        scores = (np.asarray(before["probabilities"])[: len(images)], after["probabilities"] / 256)
        hits += [np.sum(_best_class(each) == test.to_model[labels]) for each in scores]

    top1_float, top1_int8 = (hits / len(test.split)).tolist()
    if (hits[0] - hits[1]) / len(test.split) > max_drop:
        raise ExportFailed(
            f"int8 lowers top-1 from {top1_float:.2%} to {top1_int8:.2%} on {test.description}, "
            f"past max_drop={max_drop:g}. Nothing was written. Export in float, or raise max_drop."
        )
    return {
        "top1_float": top1_float,
        "top1_int8": top1_int8,
        "test_images": len(test.split),
        "tested_on": test.description,
    }


def _best_class(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(1) if probabilities.shape[1] > 1 else probabilities[:, 0] > 0.5
