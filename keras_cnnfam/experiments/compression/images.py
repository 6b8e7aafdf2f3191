"""The images that a compressed model is retrained and tested on."""

import keras
import numpy as np

from keras_cnnfam import data as sources
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.data.held_out import open_held_out, with_classes
from keras_cnnfam.formats.card import card_of
from keras_cnnfam.tasks.classification.protocols import make_predictor
from keras_cnnfam.tasks.classification.scores import Scores, score
from keras_cnnfam.tasks.framed_model import Classifier


class Images:
    """Without retraining, the test images are those that `evaluate` would use."""

    def __init__(
        self, model: keras.Model, data: PathLike | None, retrains: bool, skip_unreadable: bool
    ) -> None:
        self.source = self.name = self._test = None
        names, card = Classifier.of(model).class_names, card_of(model)
        if data is not None and retrains:
            loaded = sources.load(data, skip_unreadable=skip_unreadable)
            self.source = with_classes(loaded, names, data)
            self._test, self._to_model = self.source.test, np.arange(len(names))
            self.name = f"the test set of {data}"
        elif data is not None:
            held_out = open_held_out(data, names, card.test_set if card else None, skip_unreadable)
            self._test, self._to_model = held_out.split, held_out.to_model
            self.name = held_out.description

    def fingerprint(self) -> str | None:
        return None if self._test is None else self._test.fingerprint()[:16]

    def test(self, model: keras.Model) -> Scores:
        if self._test is None:
            return {}
        predict = make_predictor(model, self._test)
        scores = score(lambda: ((each, self._to_model[labels]) for each, labels in predict()))
        return {"top1": scores["top1"], "top5": scores["top5"]}
