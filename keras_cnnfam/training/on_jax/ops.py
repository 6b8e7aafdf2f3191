"""The CIFAR recipes' augmentation ops, which compile into the step. `data.ops` describes each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.data.split import Example
from keras_cnnfam.formats.card import View
from keras_cnnfam.recipes.schema import Data


class Keys(NamedTuple):
    """One image's random key for each op."""

    corner: jax.Array
    flip: jax.Array
    cutout: jax.Array
    mix: jax.Array


Op = Callable[[jax.Array, Keys], jax.Array]


def augment(
    batch: Example, keys: jax.Array, ops: Sequence[Op], prepare: Callable[..., Example], data: Data
) -> Example:
    """Apply the ops to each image with its own key, prepare the targets, and do any mixing."""

    def one(image: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        crop, cutout, mix = jax.random.split(key, 3)
        corner, flip = jax.random.split(crop)
        for op in ops:
            image = op(image, Keys(corner, flip, cutout, mix))
        return image, mix

    images, mix_keys = jax.vmap(one)(batch["image"], keys)
    batch = prepare(batch | {"image": images})
    if data.mixup or data.cutmix:
        shares = jax.vmap(lambda key: _partners_share(key, images.shape[1], data))(mix_keys)
        for name, share in (("image", shares[..., None]), ("target", shares.mean((1, 2))[:, None])):
            if name in batch:
                batch[name] += share * (jnp.roll(batch[name], 1, 0) - batch[name])
    return batch


def frame(images: jax.Array, view: View) -> jax.Array:
    """Resize and crop a batch, as `data.views.one_crop` does an image."""
    if view.interpolation != "bilinear":
        raise UsageError("JAX cannot resize bicubically. Set KERAS_BACKEND=tensorflow.")
    count, *sides, channels = images.shape
    sides = [side * view.resize // (min(sides) if view.keep_aspect else side) for side in sides]
    images = jax.image.resize(images.astype("float32"), (count, *sides, channels), "bilinear")
    border = max(0, (view.size - view.resize + 1) // 2)
    images = jnp.pad(images, [(0, 0), (border, border), (border, border), (0, 0)])
    top, left = (round((side - view.size) / 2) for side in images.shape[1:3])
    return images[:, top : top + view.size, left : left + view.size]


def center_crop(view: View) -> Op:
    return lambda image, keys: frame(image[None], view)[0]


def shift(offset: ArrayLike) -> Op:
    return lambda image, keys: image + np.asarray(offset, np.float32)


def flip() -> Op:
    return lambda image, keys: jnp.where(jax.random.bernoulli(keys.flip), image[:, ::-1], image)


def pad_crop(size: int, padding: int) -> Op:
    def op(image: jax.Array, keys: Keys) -> jax.Array:
        top, left = jax.random.randint(keys.corner, (2,), 0, 2 * padding + 1)
        padded = jnp.pad(image, [(padding, padding), (padding, padding), (0, 0)])
        return jax.lax.dynamic_slice(padded, (top, left, 0), (size, size, image.shape[-1]))

    return op


def cutout(size: int, fill: ArrayLike) -> Op:
    def op(image: jax.Array, keys: Keys) -> jax.Array:
        side = len(image)
        offsets = jnp.arange(side) - (jax.random.randint(keys.cutout, (2, 1), 0, side) - size // 2)
        rows, columns = (offsets >= 0) & (offsets < size)
        return jnp.where((rows[:, None] & columns)[..., None], np.asarray(fill, np.float32), image)

    return op


def _partners_share(key: jax.Array, side: int, settings: Data) -> jax.Array:
    """Draw the partner's share of each pixel: even for mixup, and all or nothing for CutMix."""
    kind_key, share_key, centre_key = jax.random.split(key, 3)
    chance = 0.5 if settings.mixup and settings.cutmix else float(bool(settings.cutmix))
    is_cut = jax.random.bernoulli(kind_key, chance)
    alpha = jnp.where(is_cut, float(settings.cutmix), float(settings.mixup))
    share = jax.random.beta(share_key, alpha, alpha)
    distances = jnp.abs((jnp.arange(side) + 0.5) / side - jax.random.uniform(centre_key, (2, 1)))
    rows, columns = distances < jnp.sqrt(share) / 2
    return jnp.where(is_cut, rows[:, None] & columns, share)
