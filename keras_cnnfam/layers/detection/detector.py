"""A detector as a Keras model, and its stages as training and testing need them."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.block import serializable
from keras_cnnfam.layers.casting import in_float32
from keras_cnnfam.layers.detection.aligned import PointDetections
from keras_cnnfam.layers.detection.base import Detections
from keras_cnnfam.layers.detection.matching import Truth
from keras_cnnfam.layers.detection.one_stage import AnchorDetections
from keras_cnnfam.layers.detection.two_stages import Proposals, RegionDetections, RegionPooling
from keras_cnnfam.layers.nesting import all_layers

REGION_HEAD = "region_head"


def detections_layer(model: keras.Model) -> Detections | None:
    """Return the last layer of the detector in a model, if there is one."""
    return next((x for x in reversed(all_layers(model)) if isinstance(x, Detections)), None)


class OneStage:
    """Runs a detector in two parts: `trunk`, which is all of its weights, and what follows."""

    def __init__(self, model: keras.Model, last: AnchorDetections | PointDetections) -> None:
        self.last, self.anchored = last, last if isinstance(last, AnchorDetections) else None
        self.network = keras.Model(model.inputs[0], last.input)

    def trunk(self, images: Any, training: bool) -> list[Any]:
        return in_float32(self.network(images, training=training))

    def detect(self, outputs: Sequence[Any]) -> dict[str, Any]:
        return self.last(outputs)

    def loss_terms(self, outputs: Sequence[Any], targets: Any, training: bool) -> dict[str, Any]:
        return self.last.loss_terms(outputs, Truth.of(targets, len(self.last.class_names)))


class TwoStages:
    """Runs Faster R-CNN in parts. `trunk` gives the proposals' inputs, then the feature maps."""

    def __init__(self, model: keras.Model, last: RegionDetections) -> None:
        self.last, self._head = last, model.get_layer(REGION_HEAD)
        self.anchored, self._pool = (
            next(layer for layer in model.layers if isinstance(layer, kind))
            for kind in (Proposals, RegionPooling)
        )
        self._first_map = len(self.anchored.input)
        self.network = keras.Model(model.inputs[0], [*self.anchored.input, *self._pool.input[2:]])

    def trunk(self, images: Any, training: bool) -> list[Any]:
        return in_float32(self.network(images, training=training))

    def detect(self, outputs: Sequence[Any]) -> dict[str, Any]:
        return self.last.selection.apply(*self.candidates(outputs))

    def candidates(self, outputs: Sequence[Any], regions: Any = None) -> tuple[Any, Any]:
        """Return a box and a score for each class, of each region: by default, each proposal."""
        regions = self.anchored(outputs[: self._first_map]) if regions is None else regions
        return self.last.candidates([outputs[0], regions, *self._read(outputs, regions, False)])

    def loss_terms(self, outputs: Sequence[Any], targets: Any, training: bool) -> dict[str, Any]:
        truth, first = Truth.of(targets, len(self.last.class_names)), outputs[: self._first_map]
        proposals = self.anchored.propose(first, *self.anchored.settings.in_training)
        regions, matches = self.last.draw_regions(proposals, truth)
        second = self.last.loss_terms(regions, matches, *self._read(outputs, regions, training))
        return self.anchored.loss_terms(first, truth) | second

    def _read(self, outputs: Sequence[Any], regions: Any, training: bool) -> list[Any]:
        pooled = self._pool([outputs[0], regions, *outputs[self._first_map :]])
        return in_float32(self._head(pooled, training=training))


def stages_of(model: keras.Model) -> OneStage | TwoStages | None:
    """Return None for an export, or for a model that only holds a detector."""
    last = model.layers[-1]
    if isinstance(last, AnchorDetections | PointDetections):
        return OneStage(model, last)
    return TwoStages(model, last) if isinstance(last, RegionDetections) else None


@serializable
class Detector(keras.Model):
    """Gives "boxes", "scores" and "classes" for images, best first and padded with the class -1.

    It has its own loss: `compile` it with an optimiser alone, and `fit` it on images and
    `{"boxes": ..., "labels": ...}`.
    """

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        self._stages: Any = stages_of(self)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        """Return the detections or, in training, what `compute_loss` needs."""
        if training:
            return self._stages.trunk(inputs, True)
        return super().call(inputs, training=training, mask=mask)

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if loss is not None or kwargs.get("metrics"):
            raise UsageError(
                "A detector has its own loss, and `cf.evaluate` scores it. Compile it with an "
                "optimiser alone."
            )
        super().compile(optimizer, None, *args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras's own method does nothing for a class that has its own `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        outputs = self._stages.trunk(x, False) if isinstance(y_pred, dict) else y_pred
        losses = sum(self._stages.loss_terms(outputs, y, training).values())
        losses *= 1.0 if sample_weight is None else ops.cast(sample_weight, "float32")
        return (ops.mean(losses) + sum(in_float32(self.losses))) / _replicas()


def _replicas() -> int:
    """Return the number of replicas whose gradients are summed, as they are on TensorFlow."""
    if keras.config.backend() != "tensorflow":
        return 1
    import tensorflow as tf

    return tf.distribute.get_strategy().num_replicas_in_sync
