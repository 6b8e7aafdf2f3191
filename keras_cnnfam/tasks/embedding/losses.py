"""Losses that pull an identity's unit vectors together. Each gives a value for each image."""

from typing import Any

from keras import ops

_FAR_APART = 1e4
_SHARPNESS = 16.0  # what a softmax multiplies cosines by


def semi_hard_triplets(vectors: Any, labels: Any, margin: float) -> Any:
    """Return FaceNet's triplet loss for each image, as a mean over its positives.

    Each positive is paired with the nearest negative beyond it, or else with the furthest.
    """
    is_same, is_positive = _pairs(labels)
    distances = 2 - 2 * vectors @ ops.transpose(vectors)  # squared
    negatives = ops.where(is_same, -_FAR_APART, distances)
    is_beyond = negatives[:, None, :] > distances[:, :, None]  # anchor, positive, negative
    nearest = ops.min(ops.where(is_beyond, distances[:, None, :], _FAR_APART), -1)
    chosen = ops.where(ops.any(is_beyond, -1), nearest, ops.max(negatives, -1, keepdims=True))
    counts = ops.cast(ops.logical_and(is_positive, chosen > -1), "float32")
    losses = ops.relu(distances - chosen + margin) * counts
    return ops.sum(losses, -1) / ops.maximum(ops.sum(counts, -1), 1)


def margin_softmax(vectors: Any, labels: Any, margin: float) -> Any:
    """Return a softmax loss over the batch's identities, with a margin off the right cosine.

    An identity's centre is the mean of its other images in the batch. So there is no weight for
    each identity, however many there are.
    """
    is_same, is_positive = _pairs(labels)
    same, positive = ops.cast(is_same, "float32"), ops.cast(is_positive, "float32")
    has_positive = ops.max(positive, -1)
    # An image without positives is its own centre, or its gradient would be undefined.
    own_centres = _unit(positive @ vectors + (1 - has_positive[:, None]) * vectors)
    own = _SHARPNESS * (ops.sum(vectors * own_centres, -1) - margin)
    # A column for each image, so an identity's columns share its weight.
    others = _SHARPNESS * vectors @ ops.transpose(_unit(same @ vectors)) - ops.log(ops.sum(same, 0))
    logits = ops.concatenate([own[:, None], ops.where(is_same, -_FAR_APART, others)], -1)
    return (ops.logsumexp(logits, -1) - own) * has_positive


LOSSES = {"softmax": margin_softmax, "triplet": semi_hard_triplets}


def _pairs(labels: Any) -> tuple[Any, Any]:
    """Return which pairs share an identity, and which of those are two images."""
    is_same, positions = ops.equal(labels[:, None], labels), ops.cumsum(ops.ones_like(labels))
    return is_same, ops.logical_and(is_same, ops.not_equal(positions[:, None], positions))


def _unit(vectors: Any) -> Any:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), -1, keepdims=True) + 1e-12)
