"""A SavedModel's signature from image files to masks, as `tiles` makes them in NumPy."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_cnnfam.data.decoding import decode_request
from keras_cnnfam.data.pillow_decoding import FULL_SIZE
from keras_cnnfam.formats.export_files import DEFAULT
from keras_cnnfam.tasks.segmentation.tiles import spans
from keras_cnnfam.tasks.served import Outputs, Served, one_at_a_time, require_small


class ServedMasks(Served):
    def output_names(self) -> tuple[str, ...]:
        return self.task.class_names

    def check_saved(self, signatures: Any) -> float:
        difference = self.check_portable(lambda images: signatures[DEFAULT](images=images))
        images, pixels = self.sample().astype(np.uint8), self.presenter.legend.pixels()
        expected = np.asarray(self.source_outputs(images.astype(np.float32))["probabilities"])
        is_tiled = any(np.less(self.presenter.tile, images.shape[1:3]))
        if self.presenter.bytes_signature not in signatures or is_tiled:
            return difference
        found = signatures[self.presenter.bytes_signature](image_bytes=tf.io.encode_png(images))
        masks = np.stack([tf.io.decode_png(x, dtype=pixels.dtype) for x in found["mask_bytes"]])
        expected = tf.image.resize(expected, images.shape[1:3]).numpy()
        is_chosen = (masks[..., None, :] == pixels.reshape(len(pixels), -1)).all(-1)
        # Of two classes that are as likely, it may choose either.
        require_small(float(np.max(expected.max(-1) - np.sum(expected * is_chosen, -1))))
        return difference

    def _from_bytes(self, image_bytes: tf.Tensor) -> Outputs:
        return one_at_a_time(self._mask_of, image_bytes)

    def _mask_of(self, contents: tf.Tensor) -> Outputs:
        photo, tile = decode_request(contents, FULL_SIZE, self.framed.white), self.presenter.tile
        tops, height, owner_down = spans(tf.shape(photo)[0], tile[0], ops)
        lefts, width, owner_across = spans(tf.shape(photo)[1], tile[1], ops)

        def labels_of(corner: tf.Tensor) -> tf.Tensor:
            part = photo[corner[0] : corner[0] + height, corner[1] : corner[1] + width]
            scores = self.forward(self.framed.frame(part)[None])["probabilities"][0]
            shrinks = tf.reduce_any(tf.shape(scores)[:2] > tf.stack([height, width]))
            scores = tf.cond(
                shrinks,
                lambda: tf.image.resize(scores, (height, width), antialias=True),
                lambda: tf.image.resize(scores, (height, width)),
            )
            return tf.cast(tf.argmax(scores, -1, tf.int32), tf.uint8)

        corners = tf.stack(tf.meshgrid(tops, lefts, indexing="ij"), -1)
        each = tf.map_fn(
            labels_of,
            tf.reshape(corners, (-1, 2)),
            fn_output_signature=tf.uint8,
            parallel_iterations=1,
        )
        each = tf.transpose(tf.reshape(each, (tf.size(tops), -1, height, width)), (0, 2, 1, 3))
        labels = tf.reshape(each, (tf.size(tops) * height, -1))
        for axis, owners, starts, length in (
            (0, owner_down, tops, height),
            (1, owner_across, lefts, width),
        ):
            places = owners * length + tf.range(tf.size(owners)) - tf.gather(starts, owners)
            labels = tf.gather(labels, places, axis=axis)
        pixels = self.presenter.legend.pixels()
        mask = tf.gather(pixels.reshape(len(pixels), -1), tf.cast(labels, tf.int32))
        return {"mask_bytes": tf.io.encode_png(mask)[None]}
