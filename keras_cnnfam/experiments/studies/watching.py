"""Reading a model's inner tensors over some of a split's images."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_cnnfam._support import onednn
from keras_cnnfam.data.batches import framed_examples
from keras_cnnfam.data.split import Split
from keras_cnnfam.graph.tracing import Trace, Value
from keras_cnnfam.tasks.framed_model import FramedModel

_BATCH_SIZE = 16


def watch(
    framed: FramedModel,
    traced: Trace,
    values: Sequence[Value],
    summarize: Callable[[tf.Tensor], tf.Tensor],
    split: Split,
    images: int,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the images' labels and, for each value, the row that `summarize` gives an image."""

    @tf.function(autograph=False, reduce_retracing=True)
    def summaries(batch: tf.Tensor) -> list[tf.Tensor]:
        tensors: dict[Value, tf.Tensor] = {}
        traced.run(batch, tensors.__setitem__)
        return [summarize(tf.cast(tensors[value], tf.float64)) for value in values]

    # Shuffled, since files come class by class.
    records = split.records(tf.constant([0, 0], tf.int64)).take(images)
    batches = framed_examples(framed.prepared(split), framed.frame, records).batch(_BATCH_SIZE)
    each = [[batch["label"], *onednn.run_padded(summaries, batch["image"])] for batch in batches]
    labels, *rows = map(np.concatenate, zip(*each, strict=True))
    return labels, rows
