"""Finding images that are re-saved, resized or otherwise near copies of others."""

import numpy as np

from keras_cnnfam.tasks.feature_reader import Kept

_AT_ONCE = 2**24  # similarities
_NEIGHBOUR = 5  # whose distance shows how alike different images are around there
# A distance is 1 less a correlation. A copy is within the first; or within the second, and at most
# the third times as far as that neighbour.
_OF_SKETCHES, _OF_FEATURES = (0.002, 0.08, 0.2), (0.0, 0.05, 0.08)
_MOST_BRIGHTER = 8  # grey levels


def near_copies(images: Kept, among: Kept | None = None) -> np.ndarray:
    """Return pairs of positions: an image, and the one `among` the others that it copies.

    Without `among`, the others are the rest of `images`.
    """
    others = images if among is None else among
    sketches = [x.sketches - x.sketches.mean(1, keepdims=True) for x in (images, others)]
    features = [x.pooled - others.pooled.mean(0) for x in (images, others)]
    by_sketch = _unusually_near(sketches, among is None, *_OF_SKETCHES)
    gaps = images.sketches[by_sketch[:, 0]].mean(1) - others.sketches[by_sketch[:, 1]].mean(1)
    by_features = _unusually_near(features, among is None, *_OF_FEATURES)
    found = dict(np.vstack([by_features, by_sketch[np.abs(gaps) < _MOST_BRIGHTER]]).tolist())
    return np.array(sorted(found.items()), np.int64).reshape(-1, 2)


def _unusually_near(
    vectors: list[np.ndarray], is_one_set: bool, sure: float, most: float, ratio: float
) -> np.ndarray:
    own, others = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-3) for x in vectors)
    pairs, step = [], max(1, _AT_ONCE // len(others))
    neighbour = max(0, min(_NEIGHBOUR, len(others) - is_one_set) - 1)
    for start in range(0, len(own), step):
        distances = 1 - own[start : start + step] @ others.T
        rows = np.arange(len(distances))
        if is_one_set:
            distances[rows, start + rows] = np.inf
        least, usual = distances.min(1), np.partition(distances, neighbour, 1)[:, neighbour]
        is_copy = least < np.clip(ratio * usual, sure * (usual > sure), most)
        pairs.append(np.stack([start + rows, distances.argmin(1)], 1)[is_copy])
    return np.vstack(pairs)
