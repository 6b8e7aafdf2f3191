"""The anchor-free detector's matching, against a plain loop."""

import numpy as np
import pytest
from keras import ops

from keras_cnnfam.layers.detection import aligned
from keras_cnnfam.layers.detection.matching import Truth


def iou(one, other):
    sides = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])
    shared = np.prod(sides.clip(0))
    return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)


def owners_by_a_loop(points, scores, boxes, objects, labels):
    claims = {}
    for number, (true, label) in enumerate(zip(objects, labels, strict=True)):
        inside = [
            n for n, x in enumerate(points) if (true[:2] <= x).all() and (x <= true[2:]).all()
        ]
        inside.sort(key=lambda n: -scores[n, label] * iou(true, boxes[n]) ** 2)
        for point in inside[:10] if label >= 0 else ():
            claims.setdefault(point, []).append((iou(true, boxes[point]), number))
    return {point: max(each)[1] for point, each in claims.items()}


@pytest.mark.parametrize("seed", range(5))
def test_each_object_takes_the_points_that_suit_it_best(seed):
    rng = np.random.default_rng(seed)
    points = np.float32([(x, y) for x in range(2, 64, 4) for y in range(2, 64, 4)])
    reaches = rng.uniform(3, 15, (len(points), 4))
    boxes = np.float32(np.tile(points, 2) + reaches * [-1, -1, 1, 1])
    corners = rng.uniform(0, 36, (5, 2))
    objects = np.float32(np.hstack([corners, corners + rng.uniform(6, 28, (5, 2))]))
    scores, labels = rng.random((len(points), 3), "float32"), np.int32([0, 2, 2, 1, -1])

    truth = Truth.of({"boxes": objects[None], "labels": labels[None]}, classes=3)
    is_inside = aligned._are_inside(points, truth.boxes, least_side=4)
    chosen, quality = map(
        ops.convert_to_numpy, aligned._assign(scores[None], boxes[None], is_inside, truth)
    )
    owners = {point: chosen[0, point] for point in np.flatnonzero(quality[0])}
    assert owners == owners_by_a_loop(points, scores, boxes, objects, labels)


def test_an_object_between_the_points_still_gets_one():
    points = np.float32([(4, 4), (12, 4), (4, 12), (12, 12)])
    is_inside = aligned._are_inside(points, np.float32([[[6, 6, 8, 8]]]), least_side=8)
    assert ops.convert_to_numpy(is_inside).tolist() == [[[True, False, False, False]]]
