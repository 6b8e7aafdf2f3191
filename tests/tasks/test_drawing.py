"""What every task draws with."""

import numpy as np
from PIL import Image

from keras_cnnfam.tasks.detection.drawing import Outline, draw
from keras_cnnfam.tasks.drawing import shrunk


def test_a_shrunk_picture_fits_keeps_its_shape_and_is_never_empty(rng):
    thin = [(1, 60_000), (60_000, 3)]
    for size in [*thin, *map(tuple, rng.integers(1, 600, (30, 2)).tolist())]:
        found = shrunk(Image.new("L", size), 256).size
        assert max(found) == min(256, max(size))
        assert min(found) >= 1
        np.testing.assert_allclose(found, np.multiply(size, max(found) / max(size)), atol=1)


def test_many_captions_leave_most_of_a_large_photo_to_be_seen():
    corners = [(x, y) for x in range(0, 2000, 200) for y in range(100, 1500, 140)]
    outlines = [Outline((x, y, x + 90, y + 90), "cell 95%", (255, 0, 0)) for x, y in corners]
    drawn = np.asarray(draw(np.zeros((1500, 2000, 3)), outlines))
    assert 0.05 < drawn.any(-1).mean() < 0.15
