"""The constructors' `weights` argument."""

import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_cnnfam.errors import UsageError
from keras_cnnfam.files import PathLike
from keras_cnnfam.graphs import leaf_layers
from keras_cnnfam.saving import load


class WeightFile:
    """A `.keras` file, matched by layer name, or a `.weights.h5` file, matched by position."""

    def __init__(self, weights: PathLike) -> None:
        is_path = isinstance(weights, str | os.PathLike)
        if not (is_path and str(weights).endswith((".keras", ".weights.h5"))):
            raise UsageError(
                f"weights must be None, or a .keras or .weights.h5 file; got {weights!r}. "
                "This release has no pretrained weights."
            )
        self.path = Path(weights).expanduser()
        if not self.path.is_file():
            raise UsageError(f"The weights file {self.path} does not exist.")
        stored = leaf_layers(load(self.path)) if self.path.suffix == ".keras" else []
        self._layers = {layer.name: layer for layer in stored}

    def statistics(self) -> tuple[Any, Any]:
        """The mean and standard deviation that the weights were trained with, where known."""
        if "normalization" not in self._layers:
            return None, None
        config = self._layers["normalization"].get_config()
        return config["mean"], np.sqrt(config["variance"])

    def load_into(self, model: keras.Model, prefix: str) -> None:
        if not self._layers:
            model.load_weights(self.path)
            return
        for layer in leaf_layers(model):
            if not layer.weights:
                continue
            source = self._layers.get(layer.name, self._layers.get(layer.name.removeprefix(prefix)))
            if source is None:
                raise UsageError(f"{self.path} has no layer named {layer.name!r}.")
            wanted, found = ([tuple(w.shape) for w in each.weights] for each in (layer, source))
            if wanted != found:
                raise UsageError(f"{layer.name!r} needs {wanted}, and {self.path} has {found}.")
            layer.set_weights(source.get_weights())
