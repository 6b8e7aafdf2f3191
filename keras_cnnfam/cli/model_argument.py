"""A command's MODEL: a name, or the path of something saved."""

from pathlib import Path

from keras_cnnfam.registry import VARIANTS, get_variant
from keras_cnnfam.weights.catalogue import records


def is_path(model: str) -> bool:
    """Refuses what is neither, before TensorFlow takes its seconds to start."""
    if model in VARIANTS or model in records():
        return False
    path = Path(model)
    if path.exists() or path.suffix == ".keras" or "/" in model:
        return True
    get_variant(model.partition(".")[0])
    return False
