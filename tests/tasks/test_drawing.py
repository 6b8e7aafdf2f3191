"""What every task draws with."""

import numpy as np
from PIL import Image

from keras_cnnfam.tasks.drawing import shrunk


def test_a_shrunk_picture_fits_keeps_its_shape_and_is_never_empty(rng):
    thin = [(1, 60_000), (60_000, 3)]
    for size in [*thin, *map(tuple, rng.integers(1, 600, (30, 2)).tolist())]:
        found = shrunk(Image.new("L", size), 256).size
        assert max(found) == min(256, max(size))
        assert min(found) >= 1
        np.testing.assert_allclose(found, np.multiply(size, max(found) / max(size)), atol=1)
