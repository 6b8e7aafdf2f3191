"""The CIFAR recipes' augmentation, as functions of whole batches that compile into the step."""

import jax
import jax.numpy as jnp
import numpy as np

from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Data

AUGMENTATIONS = ("none", "pad_crop", "lenet")


def frame(images: jax.Array, view: View) -> jax.Array:
    """As `data.views.one_crop`, for the bilinear views of these augmentations."""
    count, height, width, channels = images.shape
    sides = [side * view.resize // min(height, width) for side in (height, width)]
    images = jax.image.resize(images.astype("float32"), (count, *sides, channels), "bilinear")
    border = max(0, (view.size - view.resize + 1) // 2)
    images = jnp.pad(images, [(0, 0), (border, border), (border, border), (0, 0)])
    top, left = (round((side - view.size) / 2) for side in images.shape[1:3])
    return images[:, top : top + view.size, left : left + view.size]


def augment(
    images: jax.Array, targets: jax.Array, keys: jax.Array, settings: Data, mean: np.ndarray
) -> tuple[jax.Array, jax.Array]:
    """Framed images and their one-hot labels, each with a random key of its own."""
    crop_keys, cutout_keys, mix_keys = jax.vmap(lambda k: jax.random.split(k, 3), out_axes=1)(keys)
    if settings.augmentation == "pad_crop":
        images = jax.vmap(_pad_crop_flip, (0, 0, None))(images - mean, crop_keys, settings.padding)
        images += mean
    if settings.cutout:
        holes = jax.vmap(_square, (0, None, None))(cutout_keys, images.shape[1], settings.cutout)
        images = jnp.where(holes[..., None], mean, images)
    smoothing = settings.label_smoothing
    targets = targets * (1 - smoothing) + smoothing / targets.shape[-1]
    if settings.mixup or settings.cutmix:
        shares = jax.vmap(lambda key: _partners_share(key, images.shape[1], settings))(mix_keys)
        images += shares[..., None] * (jnp.roll(images, 1, 0) - images)
        targets += shares.mean((1, 2))[:, None] * (jnp.roll(targets, 1, 0) - targets)
    return images, targets


def _pad_crop_flip(image: jax.Array, key: jax.Array, padding: int) -> jax.Array:
    corner_key, flip_key = jax.random.split(key)
    top, left = jax.random.randint(corner_key, (2,), 0, 2 * padding + 1)
    padded = jnp.pad(image, [(padding, padding), (padding, padding), (0, 0)])
    image = jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)
    return jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)


def _square(key: jax.Array, side: int, size: int) -> jax.Array:
    offsets = jnp.arange(side) - (jax.random.randint(key, (2, 1), 0, side) - size // 2)
    rows, columns = (offsets >= 0) & (offsets < size)
    return rows[:, None] & columns


def _partners_share(key: jax.Array, side: int, settings: Data) -> jax.Array:
    """Of each pixel: the same everywhere for mixup, and all or nothing for CutMix."""
    kind_key, share_key, centre_key = jax.random.split(key, 3)
    chance = 0.5 if settings.mixup and settings.cutmix else float(bool(settings.cutmix))
    is_cut = jax.random.bernoulli(kind_key, chance)
    alpha = jnp.where(is_cut, float(settings.cutmix), float(settings.mixup))
    share = jax.random.beta(share_key, alpha, alpha)
    distances = jnp.abs((jnp.arange(side) + 0.5) / side - jax.random.uniform(centre_key, (2, 1)))
    rows, columns = distances < jnp.sqrt(share) / 2
    return jnp.where(is_cut, rows[:, None] & columns, share)
