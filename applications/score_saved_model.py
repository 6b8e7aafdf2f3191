"""Score a SavedModel with TensorFlow alone, on the square test images of a `.npz` file.

python applications/score_saved_model.py runs/resnet20_cifar10_short/saved_model cifar10.npz
"""

import sys

import numpy as np
import tensorflow as tf


def main(saved_model: str, npz: str) -> None:
    loaded = tf.saved_model.load(saved_model)
    serve = loaded.signatures["serving_default"]
    size = serve.structured_input_signature[1]["images"].shape[1:3]
    with np.load(npz) as arrays:
        images, labels = arrays["x_test"], arrays["y_test"].ravel()

    predicted = []
    for batch in np.array_split(images.reshape(*images.shape[:3], -1), len(images) // 100 + 1):
        pixels = tf.image.resize(batch, size, antialias=True)
        predicted.extend(serve(images=pixels)["probabilities"].numpy().argmax(axis=1))
    print(f"Top-1: {np.mean(predicted == labels):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
