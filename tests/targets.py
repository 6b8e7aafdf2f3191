"""Plain photos whose colour gives their class, tags, numbers, identity and place."""

import itertools

import keras
import numpy as np
from PIL import Image

CHANNELS = ("red", "green", "blue")
CITIES = np.array([(48.86, 2.29), (-33.87, 151.21), (40.71, -74.01)])
PALETTE = np.array([*itertools.product((20, 95, 165, 235), repeat=3)])
PALETTE = PALETTE[np.ptp(np.sort(PALETTE)[:, 1:], axis=1) > 0]  # one channel leads


def shades(count, side=8):
    """Return the images, and the number of each one's colour."""
    rng, which = np.random.default_rng(0), np.arange(count) % len(PALETTE)
    noise = rng.integers(-12, 13, (count, side, side, 3))
    return (PALETTE[which][:, None, None] + noise).astype("uint8"), which


def targets_of(which):
    colours = PALETTE[which]
    nearby = np.random.default_rng(1).normal(0, 0.02, (len(which), 2))
    return {
        "classification": colours.argmax(1),
        "multilabel": colours > 128,
        "regression": colours[:, :2] * (1000, 0.001) + (50_000, -3),
        "embedding": which,
        "geolocation": CITIES[colours.argmax(1)] + nearby,
    }


def write_shades(folder, count):
    """Return a table for each task."""
    (images, which), tables = shades(count), {}
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
    forms = {
        "classification": ("label", lambda x: CHANNELS[x]),
        "multilabel": ("tags", lambda x: " ".join(itertools.compress(CHANNELS, x))),
        "regression": ("price;depth", lambda x: f"{x[0]:.0f};{x[1]:.3f}".replace(".", ",")),
        "embedding": ("label", lambda x: f"colour {x}"),
        "geolocation": ("lat;lon", lambda x: f"{x[0]};{x[1]}"),
    }
    for task, values in targets_of(which).items():
        heading, cells = forms[task]
        lines = (f"{number}.png;{cells(each)}\n" for number, each in enumerate(values))
        tables[task] = folder / f"{task}.csv"
        tables[task].write_text(f"path;{heading}\n{''.join(lines)}")
    return tables


def learnt_body():
    """A backbone of the user's own, which passes for pretrained and gives the mean colour."""
    norm = keras.layers.BatchNormalization()
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(3, 1), norm])
    ones = np.ones(3)
    model.set_weights([np.eye(3)[None, None], 0 * ones, ones, 0 * ones, 128 * ones, 6400 * ones])
    return model
