"""What a detector's own layers have in common."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import keras

from keras_cnnfam.layers.detection.suppression import Selection


class BoxLayer(keras.layers.Layer):
    """A layer that computes in float32 under any precision, since it handles coordinates.

    Its settings are plain values. Its inputs are one list.
    """

    def __init__(self, settings: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.settings = SimpleNamespace(**settings)  # Keras would track a dict's every list

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"settings": vars(self.settings)}


class Detections(BoxLayer):
    """A detector's last layer. Its first input is the images.

    Its settings include `class_names`, and the fields of a `Selection` as `selection`.
    """

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.settings.class_names)

    @property
    def selection(self) -> Selection:
        return Selection(**self.settings.selection)

    def compute_output_spec(self, inputs: Sequence[Any]) -> dict[str, keras.KerasTensor]:
        shape = (inputs[0].shape[0], self.selection.max_detections)
        return {
            "boxes": keras.KerasTensor((*shape, 4)),
            "scores": keras.KerasTensor(shape),
            "classes": keras.KerasTensor(shape, "int32"),
        }


def halves(values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    return list(values[: len(values) // 2]), list(values[len(values) // 2 :])
