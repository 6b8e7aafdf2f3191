"""Weights from a Keras file of the user's own."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.formats.card import Card
from keras_cnnfam.formats.describing import adopt_card, learnt_by
from keras_cnnfam.formats.keras_file import read_model
from keras_cnnfam.formats.round_trips import NORMALIZATION, require_settings, stored_with
from keras_cnnfam.layers.nesting import leaf_layers


def is_keras_file(weights: object) -> bool:
    is_path = isinstance(weights, str | os.PathLike)
    return is_path and str(weights).endswith((".keras", ".cnnz", ".weights.h5"))


class WeightFile:
    """A `.keras` or `.cnnz` file, matched by layer name, or a `.weights.h5` one, by position."""

    def __init__(self, weights: PathLike) -> None:
        self.path = Path(weights).expanduser()
        if not self.path.is_file():
            raise UsageError(f"The weights file {self.path} does not exist.")
        stored = None if self.path.suffix == ".h5" else read_model(self.path)
        self._settings, card = ({}, None) if stored else stored_with(self.path)
        self.learnt = learnt_by(stored) if stored else card.learnt if card else ()
        self._layers = {layer.name: layer for layer in leaf_layers(stored)} if stored else {}
        if "whitening" in self._layers:
            raise UsageError(
                f"{self.path} whitens its input, which no constructor does. Use `load`."
            )

    def statistics(self) -> tuple[Any, Any]:
        """Return the mean and standard deviation that the weights were trained with, if known."""
        layer = self._layers.get(NORMALIZATION)
        config = layer.get_config() if layer else self._settings.get(NORMALIZATION)
        return (config["mean"], np.sqrt(config["variance"])) if config else (None, None)

    def load_into(self, model: keras.Model, layers: dict[str, keras.Layer]) -> None:
        """Fill `layers`, which are the model's by their unprefixed names."""
        if not self._layers:
            # Keras's own method, since the constructor has settled the normalisation.
            require_settings(model, self._settings, self.path)
            type(model).load_weights(model, self.path)
            self._pass_on(model)
            return
        for name, layer in layers.items():
            source = self._layers.get(layer.name, self._layers.get(name))
            if source is None:
                raise UsageError(f"{self.path} has no layer named {layer.name!r}.")
            wanted, found = ([tuple(w.shape) for w in each.weights] for each in (layer, source))
            if wanted != found:
                raise UsageError(f"{layer.name!r} needs {wanted}, and {self.path} has {found}.")
            layer.set_weights(source.get_weights())
        self._pass_on(model)

    def _pass_on(self, model: keras.Model) -> None:
        card = Card.of(model)
        adopt_card(model, card and replace(card, learnt=self.learnt))
