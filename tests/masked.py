"""Photos of red and green patches on noise, with their masks."""

import numpy as np
from PIL import Image


def scene(seed, sides=(40, 56)):
    """Return a photo, and its labels: 0 for noise, 1 for red and 2 for green."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 200, (12, 14), "uint8")).resize(sides[::-1])
    photo, labels = np.dstack([coarse] * 3), np.zeros(sides, "uint8")
    for label in (1, 2):
        top, left = (random.integers(0, side - 14) for side in sides)
        patch = np.s_[top : top + random.integers(8, 14), left : left + random.integers(8, 14)]
        labels[patch], photo[patch] = label, 230 * np.eye(3)[label - 1]
    return photo, labels


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_masked(folder, count, values=(0, 1, 2), sides=(40, 56)):
    """Write a training set, and a test set of four."""
    for n in range(count + 4):
        role, (photo, labels) = "test" if n < 4 else "train", scene(n, sides)
        save(photo, folder / role / f"images/{n}.png")
        save(np.uint8(values)[labels], folder / role / f"masks/{n}.png")
    return folder
