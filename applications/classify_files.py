"""Classify JPEG, PNG or WebP files with a SavedModel and TensorFlow alone.

python applications/classify_files.py run/saved_model rose.jpg tulip.png
"""

import sys
from pathlib import Path

import tensorflow as tf


def main(saved_model: str, *files: str) -> None:
    loaded = tf.saved_model.load(saved_model)
    classify = loaded.signatures["classify_bytes"]
    found = classify(image_bytes=[Path(file).read_bytes() for file in files])
    for file, labels, scores in zip(files, found["labels"], found["scores"], strict=True):
        print(f"{file}: {labels[0].numpy().decode()} {scores[0].numpy():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
