"""RoI pooling: a fixed grid of features for each region of interest. It needs TensorFlow.

Each function takes feature maps, their strides and (images, regions, 4) boxes, and returns
(images x regions, size, size, channels).
"""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_cnnfam.layers.cpu_conv import is_tensorflow_on_cpu
from keras_cnnfam.layers.detection import boxes as geometry

_SAMPLES = 2  # along each side of a cell
_SPANS = 4  # windows of 1, 2, 4 and 8 cells, two of which cover a bin of up to 16
# On a CPU, TensorFlow's sparse product takes one thread, and a slower loop from 32 channels on.
_SLICE_CHANNELS = 16
_CANONICAL_SIDE, _CANONICAL_STRIDE = 224, 16


def align(maps: Sequence[Any], strides: Sequence[int], boxes: Any, size: int) -> Any:
    """Resample each box to `size` cells a side (RoIAlign), from the map that suits its area."""
    ratios = ops.maximum(ops.sqrt(geometry.areas(boxes)), 1.0) / _CANONICAL_SIDE
    levels = ops.floor(ops.log2(ratios * _CANONICAL_STRIDE / strides[0]) + 1e-6)
    levels = ops.cast(ops.clip(levels, 0, len(maps) - 1), "int32")
    scaled = boxes / ops.take(ops.cast(list(strides), "float32"), levels)[..., None]
    starts, lengths = scaled[..., :2], ops.maximum(scaled[..., 2:] - scaled[..., :2], 1.0)
    steps = (ops.arange(size * _SAMPLES, dtype="float32") + 0.5) / (size * _SAMPLES)
    return _interpolate(maps, levels, starts[..., None] + lengths[..., None] * steps, size)


def crop(features: Any, fractions: Any, size: int) -> Any:
    """Cut regions bilinearly at twice the size, and max-pool them.

    The boxes are fractions of the image.
    """
    scaled = fractions * (geometry.far_corner(features) - 1)
    starts, lengths = scaled[..., :2], scaled[..., 2:] - scaled[..., :2]
    points = starts[..., None] + lengths[..., None] * ops.linspace(0.0, 1.0, 2 * size)
    crops = _interpolate([features], ops.zeros_like(scaled[..., 0], "int32"), points, 2 * size)
    return ops.max_pool(crops, 2, 2, data_format="channels_last")


def max_pool(features: Any, stride: int, boxes: Any, size: int) -> Any:
    """Pool each box as Fast R-CNN does: the maximum of each bin, rounded to whole cells."""
    images, height, width, channels = ops.shape(features)
    # The maximum over a bin is that of four overlapping windows, whose sides are powers of two.
    tables = [table for wide in _windows(features, 2) for table in _windows(wide, 1)]
    cells = ops.reshape(ops.stack(tables, 1), (-1, channels))
    corners, steps = ops.floor(boxes / stride + 0.5), ops.arange(size + 1, dtype="float32")

    def bins(axis: int, side: Any) -> tuple[Any, Any, Any]:
        start, last = corners[..., axis, None], ops.cast(side, "float32")
        edges = steps * (ops.maximum(corners[..., axis + 2, None] - start + 1, 1.0) / size)
        low = ops.clip(ops.floor(edges[..., :-1]) + start, 0.0, last)
        high = ops.clip(ops.ceil(edges[..., 1:]) + start, 0.0, last)
        span = sum(ops.cast(high - low >= 2**n, "float32") for n in range(1, _SPANS))
        ends = [ops.clip(each, 0.0, last - 1) for each in (low, high - 2.0**span)]
        return ops.cast(span, "int32"), [ops.cast(each, "int32") for each in ends], high > low

    (across, xs, is_wide), (down, ys, is_tall) = bins(0, width), bins(1, height)
    table = (ops.arange(images)[:, None, None, None] * _SPANS + across[..., None, :]) * _SPANS
    first_rows = (table + down[..., None]) * height
    a, b, c, d = (
        ops.take(cells, (first_rows + y[..., None]) * width + x[..., None, :], axis=0)
        for y in ys
        for x in xs
    )
    is_filled = (is_tall[..., None] & is_wide[..., None, :])[..., None]
    pooled = ops.where(is_filled, ops.maximum(ops.maximum(a, b), ops.maximum(c, d)), 0.0)
    return ops.reshape(pooled, (-1, size, size, channels))


def _windows(features: Any, axis: int) -> list[Any]:
    found = [features]
    for power in range(_SPANS - 1):
        found.append(ops.maximum(found[-1], ops.roll(found[-1], -(2**power), axis)))
    return found


def _interpolate(maps: Sequence[Any], levels: Any, points: Any, size: int) -> Any:
    """Average bilinear samples into a grid. `points` has each region's xs, then its ys, in cells.

    It is a sparse product, whose gradient, unlike `crop_and_resize`'s, is repeatable on a CPU.
    """
    import tensorflow as tf

    images, channels = ops.shape(levels)[0], maps[0].shape[-1]
    cells = ops.concatenate([ops.reshape(each, (images, -1, channels)) for each in maps], 1)
    sides = ops.stack([tf.shape(each)[2:0:-1] for each in maps])
    firsts = ops.take(tf.cumsum(ops.prod(sides, 1), exclusive=True), levels)
    firsts += ops.arange(images)[:, None] * ops.shape(cells)[1]
    sides = ops.take(sides, levels, axis=0)[..., None]

    last = ops.cast(sides - 1, "float32")
    is_inside = ops.cast((points >= -1) & (points <= last + 1), "float32")
    points = ops.clip(points, 0.0, last)
    low, taps = ops.floor(points), 2 * points.shape[-1] // size
    places = ops.cast(ops.stack([low, ops.minimum(low + 1, last)], -1), "int32")
    shares = ops.stack([1 - points + low, points - low], -1) * is_inside[..., None] * 2 / taps
    places, shares = (ops.reshape(each, (-1, 2, size, taps)) for each in (places, shares))

    def rows_and_columns(each: Any) -> tuple[Any, Any]:
        return each[:, 1, :, None, :, None], each[:, 0, None, :, None, :]

    (ys, xs), (down, across) = rows_and_columns(places), rows_and_columns(shares)
    firsts, widths = (ops.reshape(x, (-1, 1, 1, 1, 1)) for x in (firsts, sides[..., 0, 0]))
    columns = ops.cast(ops.reshape(firsts + ys * widths + xs, (-1,)), "int64")
    count, cells = tf.size(columns, tf.int64), ops.reshape(cells, (-1, channels))
    matrix = tf.SparseTensor(
        ops.stack([tf.range(count) // taps**2, columns], 1),
        ops.reshape(down * across, (-1,)),
        (count // taps**2, tf.shape(cells, tf.int64)[0]),
    )
    most = _SLICE_CHANNELS if is_tensorflow_on_cpu() else channels
    widths = [min(most, channels - at) for at in range(0, channels, most)]
    parts = [tf.sparse.sparse_dense_matmul(matrix, each) for each in tf.split(cells, widths, 1)]
    return ops.reshape(ops.concatenate(parts, 1), (-1, size, size, channels))
