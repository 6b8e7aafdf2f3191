"""Rebuild the quick start's data from the four official Fashion-MNIST files.

python tools/make_quickstart_slice.py /usr/share/datasets/fashion-mnist
"""

import gzip
import sys
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "keras_cnnfam/data/quickstart/fashion_mnist_slice.npz"
CLASS_NAMES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def first_of_each_class(folder: Path, prefix: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    rows = np.sort(np.concatenate([np.flatnonzero(labels == k)[:count] for k in range(10)]))
    return images[rows], labels[rows]


if __name__ == "__main__":
    x_train, y_train = first_of_each_class(Path(sys.argv[1]), "train", 550)
    x_test, y_test = first_of_each_class(Path(sys.argv[1]), "t10k", 100)
    np.savez_compressed(
        TARGET,
        x_train=x_train,
        y_train=y_train,
        x_test=x_test,
        y_test=y_test,
        class_names=CLASS_NAMES.split(","),
    )
