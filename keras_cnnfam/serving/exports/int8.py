"""A LiteRT file in int8, calibrated and tested on the user's images."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm.auto import tqdm

from keras_cnnfam._support.errors import ExportFailed, UsageError
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.readers.locating import DataLike
from keras_cnnfam.formats.runners import litert_runner
from keras_cnnfam.layers.backends import to_arrays
from keras_cnnfam.serving.drift import drifts
from keras_cnnfam.serving.exports import litert
from keras_cnnfam.serving.gate import Gate
from keras_cnnfam.tasks.opening import open_for_model
from keras_cnnfam.tasks.scoring import Figures
from keras_cnnfam.tasks.served import Served

_CALIBRATION_IMAGES = 200
_BATCH_SIZE = 16
_TRIAL_IMAGES, _COMPARED_IMAGES = 8, 64
# Scores that move by a tenth of their length cost an ImageNet classifier a point or two.
_DRIFT_FOR_A_DROP = 5


def write(
    served: Served, path: Path, data: DataLike, skip_unreadable: bool, max_drop: float
) -> dict[str, Any]:
    """Write an int8 LiteRT file, run it, and return its score and the model's."""
    task, framed, score = served.task, served.framed, served.task.score
    if not (framed and score.is_fraction and score.higher_is_better):
        raise UsageError("int8 needs a model of a known size, with a score such as an accuracy.")
    if not (task.class_names or "outputs" in served.source_outputs(served.sample())):
        raise UsageError(f"To be scored in int8, the answers of {task.name} must hold 'outputs'.")
    opened = open_for_model(data, task, skip_unreadable)
    test = Gate.of(opened, task)
    training = opened.sets.get("train", test.split).for_resizing_to(framed.resized_side)

    def calibration() -> Iterator[np.ndarray]:
        shuffled = training.records(tf.constant([0, 0], tf.int64))
        examples = framed_examples(training, framed.frame, shuffled)
        for example in examples.take(_CALIBRATION_IMAGES).as_numpy_iterator():
            image = np.clip(example["image"], 0, 255)
            # With exactly this range, the input's bytes are the pixels themselves.
            image[0, 0], image[-1, -1] = 0, 255
            yield image

    examples = framed_examples(test.split.for_resizing_to(framed.resized_side), framed.frame)

    in_fractions = task.presenter().in_fractions

    def scored(answer: Callable[[np.ndarray], Any]) -> Figures:
        batches = examples.batch(_BATCH_SIZE).as_numpy_iterator()
        count = -(-len(test.split) // _BATCH_SIZE)
        shown = tqdm(batches, "Testing", count, leave=False, disable=None, delay=1)
        pairs = ((x, in_fractions(to_arrays(answer(x["image"])), x["image"], np)) for x in shown)
        return task.evaluator(test.split).run(pairs)

    before, most_drift = scored(served.source_outputs), _DRIFT_FOR_A_DROP * max_drop
    is_whole = _convert_whole(served, path, list(calibration()), most_drift)
    if is_whole:
        after = scored(litert_runner(path.read_bytes())[0])
        # A model is so sure of the images that it has learnt that they may hide its drift.
        is_whole = not test.fault(score, before, after, max_drop)
    if not is_whole:
        litert.convert(served, path, rounds_kernels=True)
        after = scored(litert_runner(path.read_bytes())[0])
    if fault := test.fault(score, before, after, max_drop):
        raise ExportFailed(
            f"int8 {fault}. Nothing was written. Export in float, or raise max_drop."
        )
    is_scored = test.description is not None
    return {
        f"{score.name}_float": score.read(before) if is_scored else None,
        f"{score.name}_int8": score.read(after) if is_scored else None,
        "test_images": len(test.split) if is_scored else 0,
        "tested_on": test.description,
        "float_maps": not is_whole,
    }


def _convert_whole(served: Served, path: Path, images: list[np.ndarray], most_drift: float) -> bool:
    """Write the file with its maps in int8 too, and return whether it answers as the model does."""
    # Calibrating is slow, and a few images already show a network that cannot take it.
    trials = [images[:_TRIAL_IMAGES]] if len(images) > _COMPARED_IMAGES else []
    for chosen in (*trials, images):
        litert.convert(served, path, chosen.__iter__)
        if not _drift(served, path, np.stack(chosen[:_COMPARED_IMAGES])) <= most_drift:
            return False
    return True


def _drift(served: Served, path: Path, images: np.ndarray) -> float:
    """Return how far the file's scores are from the model's, as a mean share of their length."""
    run, shares = litert_runner(path.read_bytes())[0], []
    for batch in np.array_split(images, -(-len(images) // _BATCH_SIZE)):
        shares += list(drifts(run(batch), served.source_outputs(batch)))
    return float(np.mean(shares))
