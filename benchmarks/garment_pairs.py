"""Writes Fashion-MNIST's garments in pairs side by side, each picture tagged with both classes.

python benchmarks/garment_pairs.py pairs.npz
"""

from importlib import resources

import numpy as np
from absl import app


def main(arguments: list[str]) -> None:
    bundled = resources.files("keras_cnnfam.data") / "quickstart/fashion_mnist_slice.npz"
    found = dict(np.load(str(bundled)))
    for role in ("train", "test"):
        (left, right), labels = np.split(found[f"x_{role}"], 2), np.split(found[f"y_{role}"], 2)
        found[f"x_{role}"] = np.concatenate([left, right], axis=2)
        found[f"y_{role}"] = np.eye(len(found["class_names"]), dtype=np.uint8)[labels].max(0)
    np.savez(arguments[1], **found)


if __name__ == "__main__":
    app.run(main)
