"""A network cut in two: its backbone, and the head that reads the backbone's maps."""

from dataclasses import replace
from typing import Any

import keras

from keras_cnnfam.data.split import Example
from keras_cnnfam.graph.features import level_marked_by
from keras_cnnfam.graph.tracing import trace
from keras_cnnfam.layers.casting import in_float32


class Halves:
    """Both share the weights of `trunk`, which is the network up to what its losses take."""

    def __init__(self, trunk: keras.Model) -> None:
        whole = trace(trunk)
        marks = [step.output for step in whole.steps if level_marked_by(step.operation)]
        needed = set(marks)
        for step in reversed(whole.steps):
            if needed.intersection(keras.tree.flatten(step.output)):
                needed.update(step.inputs())
        early = [x for x in whole.steps if needed.intersection(keras.tree.flatten(x.output))]
        late = [step for step in whole.steps if step not in early]
        read = {value for step in late for value in step.inputs()}
        made = (value for step in early for value in keras.tree.flatten(step.output))
        self._maps = {f"map_{n}": x for n, x in enumerate(made) if x in read}
        self._backbone = replace(whole, steps=tuple(early), output=self._maps)
        self._head = replace(whole, steps=tuple(late))

    def backbone(self, images: Any) -> Example:
        return self._backbone.run(images)

    def has_maps(self, batch: Example) -> bool:
        return self._maps.keys() <= batch.keys()

    def head(self, batch: Example) -> Any:
        """Run the head in training, on a batch that holds the backbone's maps."""
        known = {value: batch[name] for name, value in self._maps.items()}
        return in_float32(self._head.run(batch["image"], mode={"training": True}, known=known))
