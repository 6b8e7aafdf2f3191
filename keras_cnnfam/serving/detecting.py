"""A detector's answers for `predict`, in each photo's own pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam._support.errors import require_number
from keras_cnnfam.data.decoding import FULL_SIZE
from keras_cnnfam.graph.folding import fold
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.layers.detection.boxes import far_corner
from keras_cnnfam.tasks.detection.protocols import in_fractions
from keras_cnnfam.tasks.detection.task import Detection
from keras_cnnfam.tasks.framed_model import FramedModel


def reader_and_answerer(
    task: Detection, framed: FramedModel, images: list[Any], threshold: float | None
) -> tuple[Callable[[Any], Any], Callable[[list[Any]], list[dict[str, Any]]]]:
    """Return a function that reads one image, and one that answers for a list of those."""
    least = task.threshold if threshold is None else threshold
    require_number("threshold", least, at_least=0, at_most=1)
    # At full size, since a reduced one would not tell the photo's own.
    read = framed.reader(images, lambda x: (framed.frame(x), far_corner(x[None])), FULL_SIZE)
    folded = fold(trace(framed.model), for_cpu=is_tensorflow_on_cpu())

    @tf.function(input_signature=[tf.TensorSpec((None, *framed.shape))], autograph=False)
    def forward(batch: tf.Tensor) -> dict[str, Any]:
        return in_fractions(task.answers(in_float32(folded.run(batch))), batch)

    def answer(listed: list[Any]) -> list[dict[str, Any]]:
        rows = []
        for group in [listed] if all(framed.shape) else [[each] for each in listed]:
            pixels, corners = map(tf.stack, zip(*group, strict=True))
            found = onednn.run_padded(forward, pixels)
            boxes, scores, classes = (found[key].numpy() for key in ("boxes", "scores", "classes"))
            boxes = np.round(boxes * corners.numpy()[:, None].astype(float), 2)
            for at, is_shown in enumerate((scores >= least) & (classes >= 0)):
                labels = [task.class_names[each] for each in classes[at, is_shown]]
                shown = {
                    "scores": scores[at, is_shown].tolist(),
                    "boxes": boxes[at, is_shown].tolist(),
                }
                rows.append({"labels": labels, **shown})
        return rows

    return read, answer
