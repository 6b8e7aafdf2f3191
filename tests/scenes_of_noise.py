"""Made-up photos that differ as real ones do, and the ways in which one leaks into another."""

import io

import keras
import numpy as np
from PIL import Image, ImageEnhance


def scene(seed, side=64):
    """Return a photo with detail at several sizes, which says nothing of any label."""
    rng, total = np.random.default_rng(seed), np.zeros((side, side, 3))
    for cells in (3, 6, 12):
        coarse = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), "uint8"))
        total += np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))
    return Image.fromarray(np.clip(128 + (total / 3 - 128) * 1.6, 0, 255).astype("uint8"))


def resaved(image, rng):
    contents, side = io.BytesIO(), int(rng.integers(48, 96))
    image.resize((side, side)).save(contents, "JPEG", quality=int(rng.integers(60, 95)))
    return Image.open(contents)


def shifted(image, rng):
    x, y = rng.integers(0, 5, 2).tolist()
    return image.crop((x, y, x + image.width - 4, y + image.height - 4))


def exposed(image, rng):
    return ImageEnhance.Brightness(shifted(image, rng)).enhance(rng.uniform(0.4, 1.2))


def turned(image, rng):
    tilted = image.rotate(rng.uniform(-5, 5), Image.Resampling.BICUBIC)
    return shifted(tilted, rng).transpose(Image.Transpose(rng.integers(7)))


LEAKS = {"resaved": resaved, "shifted": shifted, "exposed": exposed, "turned": turned}


def family(seed, size, leak):
    rng = np.random.default_rng(seed)
    return [LEAKS[leak](scene(seed), rng) for _ in range(size)]


def write_families(root, seeds, size=1, leak="resaved"):
    """Write class folders. A family's label is its seed's parity, which no pixel shows."""
    for seed in seeds:
        for number, image in enumerate(family(seed, size, leak)):
            (root / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
            image.save(root / "ab"[seed % 2] / f"s{seed}_{number}.png")
    return root


def good_memory():
    """A network that passes for pretrained, and whose features can tell every photo apart."""
    norm = keras.layers.BatchNormalization()
    steps = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Conv2D(256, 8), norm]
    model = keras.Sequential([keras.Input((8, 8, 3)), *steps, keras.layers.ReLU()])
    norm.moving_mean.assign(np.full(256, 0.01))
    return model
