"""NASNet's scheduled drop-path."""

from typing import Any

import keras
from keras import ops

from keras_cnnfam.layers.stand_in import stand_in

PER_EXAMPLE = (None, 1, 1, 1)
PROGRESS_STEPS = 1000


@stand_in
class Dropout(keras.layers.Dropout):
    """Dropout at `rate` times the share of training that is done, which starts as all of it.

    With the noise shape `PER_EXAMPLE` it drops a whole path of one image.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # A generator's state is the one variable that every backend feeds to a compiled step,
        # and that is no weight: the stock layer could not load those.
        self._progress = keras.random.SeedGenerator(PROGRESS_STEPS)
        super().__init__(*args, **kwargs)  # which builds the layer, and so closes it to new state

    def set_progress(self, thousandths: int) -> None:
        self._progress.state.assign([thousandths, 0])

    def call(self, inputs: Any, training: bool | None = False) -> Any:
        if not training or self.rate == 0:
            return inputs
        keep = 1 - self.rate * ops.cast(self._progress.state, "float32")[0] / PROGRESS_STEPS
        draws = keras.random.uniform(
            (ops.shape(inputs)[0], 1, 1, 1), dtype="float32", seed=self.seed_generator
        )
        return inputs * ops.cast(ops.cast(draws < keep, "float32") / keep, inputs.dtype)
