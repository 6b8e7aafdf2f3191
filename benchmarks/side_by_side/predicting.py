"""One pass from a folder of photos to their classes, with a model that is already built."""

from pathlib import Path

from keras_cnnfam._support import onednn
from side_by_side.racing import Step
from side_by_side.serving import our_model, stock_model

PHOTOS = 1000


def ours(name: str, photos: Path) -> Step:
    """What `cnnfam predict` runs."""
    onednn.choose(smallest_batch=2)
    import keras_cnnfam as cf

    model = our_model(name)
    return lambda: sum("labels" in row for row in cf.predict(model, photos))


def stock_keras(name: str, photos: Path) -> Step:
    import keras

    model = stock_model(name)

    def step() -> int:
        batches = keras.utils.image_dataset_from_directory(
            photos, None, image_size=model.input_shape[1:3], shuffle=False, verbose=False
        )
        return len(model.predict(batches, verbose=0))

    return step
