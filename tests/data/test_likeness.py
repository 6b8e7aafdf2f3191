"""Near copies are found from pixels, and known again from digests. Mere look-alikes are not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes_of_noise import LEAKS, family, scene

from keras_cnnfam.data.likeness import digests, neighbours
from keras_cnnfam.data.likeness.clusters import find_copies, joined
from keras_cnnfam.data.likeness.sketches import sketch_of, sketches_of

STORED_DIGEST = "be7dfed39ee766b6046837f58fdd611fd29b4159eaf8d3ebbd075e0e0697670e81ef"


def sketched(images):
    return np.stack([sketch_of(np.asarray(image.convert("RGB"))) for image in images])


def clusters_of(images, labels=None):
    labels = np.zeros(len(images), int) if labels is None else labels
    return find_copies(sketched(images), labels, labels)


def assert_same_groups(found, expected):
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("leak", LEAKS)
def test_families_are_found_in_any_order_among_lone_photos(leak, rng):
    sizes = [*rng.integers(2, 7, 10), *[1] * 30]
    images = [image for seed, size in enumerate(sizes) for image in family(seed, size, leak)]
    order = rng.permutation(len(images))
    found = clusters_of([images[at] for at in order]).numbers
    assert_same_groups(found, np.repeat(range(len(sizes)), sizes)[order])


def test_a_burst_may_be_longer_than_the_candidates_that_are_tried():
    images = [image for seed in range(4) for image in family(seed, 60, "shifted")]
    assert_same_groups(clusters_of(images).numbers, np.repeat(range(4), 60))


def test_a_large_set_is_searched_in_buckets(monkeypatch, rng):
    monkeypatch.setattr(neighbours, "MOST_SEARCHED_THOROUGHLY", 10)
    monkeypatch.setattr(neighbours, "_LARGEST_BUCKET", 50)
    order = rng.permutation(200)
    images = [image for seed in range(100) for image in family(seed, 2, "resaved")]
    assert_same_groups(clusters_of([images[at] for at in order]).numbers, order // 2)


def test_what_a_class_looks_like_is_no_copy(rng):
    def arrow(at):
        image = Image.new("L", (32, 32), 220)
        corners = np.array([(5, 14), (16, 14), (16, 7), (27, 16), (16, 25), (16, 18), (5, 18)])
        ImageDraw.Draw(image).polygon((corners + rng.integers(-2, 3, 2)).ravel().tolist(), 40)
        pixels = np.asarray(image)[:, :: 1 if at % 2 else -1] + rng.integers(0, 20, (32, 32))
        return Image.fromarray(pixels.astype("uint8"))

    assert len(set(clusters_of([*map(arrow, range(120))], np.arange(120) % 2).numbers)) == 120


def test_parts_under_a_fixed_camera_are_not_one_group(rng):
    images = np.tile(np.asarray(scene(0, 256)), (60, 1, 1, 1))
    for image, (y, x) in zip(images[::2], rng.integers(0, 250, (30, 2)), strict=True):
        image[y : y + 2, x : x + 2] = 255
    labels = np.arange(60) % 2
    assert np.bincount(find_copies(sketches_of(images, 255), labels, labels).numbers).max() < 12


def test_an_array_and_its_file_have_one_sketch():
    pixels = np.asarray(scene(0, 100))
    from_array = sketches_of(pixels[None] * np.float32(16), 4095)[0]
    assert np.abs(from_array.astype(int) - sketch_of(pixels)).max() <= 2


@pytest.mark.parametrize("leak", LEAKS)
def test_a_digest_knows_its_photo_and_no_other(leak):
    learnt = [scene(seed) for seed in range(40)]
    _, rows, is_telling = digests.digests_of(sketched(learnt), clusters_of(learnt).gaps)
    again = [family(seed, 1, leak)[0] for seed in range(20, 60)]
    assert is_telling.all()
    assert digests.recognised(sketched(again), rows).tolist() == [True] * 20 + [False] * 20


def test_stored_digests_keep_their_meaning():
    y, x = np.mgrid[:32, :32]
    sketch = (128 + 100 * np.sin(x * y / 40 + x)).astype("uint8")[None]
    stored = np.frombuffer(bytes.fromhex(STORED_DIGEST), "uint8")[None]
    assert digests.recognised(np.concatenate([sketch, sketched([scene(0)])]), stored).tolist() == [
        True,
        False,
    ]


def test_numberings_are_joined_through_each_other(rng):
    for _ in range(20):
        first, second = rng.integers(0, 25, (2, 30))
        linked = ((first[:, None] == first) | (second[:, None] == second)).astype(float)
        found = joined(first, second)
        np.testing.assert_array_equal(
            found[:, None] == found, np.linalg.matrix_power(linked, 30) > 0
        )
