"""From what the user names as data to a `Source`."""

import os
from importlib import resources
from pathlib import Path

from keras_cnnfam.data.arrays import load_arrays
from keras_cnnfam.data.folders import load_folders
from keras_cnnfam.data.split import Source
from keras_cnnfam.errors import UsageError
from keras_cnnfam.files import PathLike

_TFDS_PREFIX = "tfds:"
_TFDS_MARK = "dataset_info.json"


def load(
    source: PathLike, *, classes: int | None = None, tfds_train_split: str = "train"
) -> Source:
    """Open and check a dataset. The result has `train`, `test`, `validation` and `class_names`.

    Args:
        source: A `.npz` file, a folder of class folders, a prepared TFDS folder, "tfds:NAME"
            (downloaded if need be), or "quickstart" for the bundled slice of Fashion-MNIST.
        classes: The number of classes, for a `.npz` file that does not name them. By default
            the largest training label plus one.
        tfds_train_split: The TFDS split to train on, such as "train+extra".
    """
    text = os.fspath(source)
    if source == "quickstart":
        bundled = resources.files(__package__) / "quickstart" / "fashion_mnist_slice.npz"
        with resources.as_file(bundled) as path:
            return load_arrays(path, classes)
    if text.lower().startswith(_TFDS_PREFIX):
        # Imported only when needed, since it takes seconds.
        from keras_cnnfam.data.tfds import load_by_name

        return load_by_name(text[len(_TFDS_PREFIX) :], tfds_train_split)

    path = Path(text).expanduser()
    if not text or not path.exists():
        hint = f" For the TFDS dataset, write tfds:{text}." if text.isidentifier() else ""
        raise UsageError(f"The data {text!r} does not exist.{hint}")
    if path.is_file():
        return load_arrays(path, classes)
    # TFDS keeps a dataset in NAME/VERSION, and users name either folder.
    prepared = [*path.glob(_TFDS_MARK), *path.glob(f"*.*.*/{_TFDS_MARK}")]
    if len(prepared) > 1:
        raise UsageError(f"{path} holds several versions. Name one, such as {prepared[0].parent}.")
    if prepared:
        from keras_cnnfam.data.tfds import load_prepared

        return load_prepared(prepared[0].parent, tfds_train_split)
    return load_folders(path)
