import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import pixels

import keras_cnnfam as cf
from keras_cnnfam.data import ops, views
from keras_cnnfam.data.augmentations import AUGMENTATIONS
from keras_cnnfam.data.batches import augmented_batches


def sample(steps, image, count=200):
    """The results of `count` different draws."""

    def apply(index):
        result = tf.constant(image, tf.float32)
        for stream, op in enumerate(steps):
            result = op(result, tf.stack([stream, index]))
        return result

    return list(tf.data.Dataset.range(count).map(apply).as_numpy_iterator())


def coordinates(height, width):
    """An image whose first two channels are each pixel's row and column."""
    rows, columns = np.mgrid[:height, :width]
    return np.stack([rows, columns, 0 * rows], -1).astype("float32")


def split_of(tmp_path, images, labels):
    np.savez(tmp_path / "data.npz", x=images, y=labels, x_test=images, y_test=labels)
    return cf.data.load(tmp_path / "data.npz").train


def epoch_of(batches):
    images, labels = zip(*batches.as_numpy_iterator(), strict=True)
    return np.concatenate(images), np.concatenate(labels)


@pytest.mark.parametrize("name", [x for x, y in AUGMENTATIONS.items() if not y.moves_boxes])
@pytest.mark.parametrize("shape", [(50, 37, 3), (1, 9, 1)])
def test_every_pipeline_gives_its_size_from_any_image(name, shape):
    results = np.stack(sample(cf.data.augmentation(name, 24), pixels(*shape), count=8))
    assert results.shape == (8, 24, 24, shape[-1])
    assert np.isfinite(results).all()
    if min(shape[:2]) > 1:  # of a single row, a large area crop can only take the central pixel
        assert (np.ptp(results, axis=0).max() > 1) == (name not in ("none", "lenet", "whole"))


def test_pad_crop_shows_the_model_the_centred_image_padded_with_zeros(rng):
    image, mean = pixels(6, 6, 3), rng.integers(0, 255, (6, 6, 3))
    padded = np.pad(image - mean, ((1, 1), (1, 1), (0, 0))).astype("float32")
    windows = [padded[y : y + 6, x : x + 6] for y in range(3) for x in range(3)]
    expected = {window[:, ::step].tobytes() for window in windows for step in (1, -1)}
    results = sample(cf.data.augmentation("pad_crop", 6, padding=1, mean=mean), image, 300)
    assert {(result - mean).astype("float32").tobytes() for result in results} == expected


def test_scale_jitter_covers_its_range_and_keeps_the_aspect():
    shapes = {result.shape[:2] for result in sample([ops.scale_jitter(8, 12)], pixels(10, 20, 3))}
    assert shapes == {(side, 2 * side) for side in range(8, 13)}


def test_squeezenet_never_mirrors():
    results = sample(cf.data.augmentation("squeezenet", 20), coordinates(30, 30), 30)
    assert all(result[0, 0, 1] < result[0, -1, 1] for result in results)


@pytest.mark.parametrize("min_area", [0.08, 0.25])
def test_area_crop_ranges(min_area):
    results = sample([ops.area_crop(100, min_area, "bilinear")], coordinates(100, 100), 300)
    sides = np.array([np.ptp(result[..., :2], axis=(0, 1)) + 1 for result in results])
    areas, aspects = sides.prod(1) / 100**2, sides[:, 1] / sides[:, 0]
    assert areas.min() == pytest.approx(min_area, abs=0.02)
    assert areas.max() > 0.9
    assert (aspects.min(), aspects.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.05)


def test_area_crop_falls_back_to_the_central_square():
    for result in sample([ops.area_crop(4)], coordinates(4, 200), 5):
        np.testing.assert_allclose(result[0, :, 1], [98, 99, 100, 101], atol=1e-3)


def test_pca_colour_has_imagenets_spread():
    offsets = np.array(sample([ops.pca_color()], np.zeros((1, 1, 3)), 2000)).reshape(-1, 3)
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(offsets.T)))
    assert spreads == pytest.approx(25.5 * np.array([0.0045, 0.0188, 0.2175]), rel=0.06)
    assert np.corrcoef(offsets.T).min() > 0.95


@pytest.mark.parametrize(
    ("op", "extremes"), [(ops.color_jitter(), (60, 140)), (ops.brightness_saturation(), (68, 132))]
)
def test_colour_ops_keep_grey_grey_and_span_their_brightness(op, extremes):
    results = np.array(sample([op], np.full((2, 2, 3), 100), 500))
    assert np.ptp(results, axis=-1).max() < 1e-3
    assert (results.min(), results.max()) == pytest.approx(extremes, abs=1.5)


def test_cutout_blanks_a_square_that_may_overhang():
    blanked = {
        int((r == 7).sum()) for r in sample([ops.cutout(4, fill=7)], np.zeros((8, 8, 1)), 500)
    }
    assert blanked == {4, 6, 8, 9, 12, 16}


def test_ten_crops_are_the_corners_the_centre_and_their_mirrors():
    image = coordinates(8, 12)
    crops = views.ten_crops(tf.constant(image), cf.data.View(4, 0.5)).numpy()
    expected = [image[y : y + 4, x : x + 4] for y, x in ((0, 0), (0, 8), (4, 0), (4, 8), (2, 4))]
    np.testing.assert_allclose(crops, expected + [crop[:, ::-1] for crop in expected], atol=1e-4)


def test_draws_follow_from_seed_epoch_and_example_alone(tmp_path):
    same_image = np.repeat(pixels(1, 20, 20, 3), 24, axis=0)
    split = split_of(tmp_path, same_image, np.arange(24))

    def by_example(split=split, batch_size=8, seed=0, epoch=0):
        steps = cf.data.augmentation("fb", 8)
        batches = cf.data.training_batches(split, steps, batch_size, seed=seed, epoch=epoch)
        images, labels = epoch_of(batches)
        return {
            label.argmax(): image.tobytes() for image, label in zip(images, labels, strict=True)
        }

    first = by_example()
    assert len(set(first.values())) == 24
    tf.random.set_seed(123)
    assert by_example(batch_size=3) == first
    for other in (by_example(seed=1), by_example(epoch=1)):
        assert list(other) != list(first)
        assert set(other.values()).isdisjoint(first.values())


def test_a_users_op_may_branch_on_a_tensor(tmp_path):
    def brighten_dark(image, seed):
        if tf.reduce_mean(image) < 100:
            image += 100
        return image

    split = split_of(tmp_path, np.array([50, 200])[:, None, None] + np.zeros((5, 5)), np.arange(2))
    images, _ = epoch_of(cf.data.training_batches(split, [brighten_dark], 2))
    assert np.unique(images).tolist() == [150, 200]


def test_each_pass_is_the_next_epoch(tmp_path):
    split = split_of(tmp_path, pixels(20, 4, 4, 3), np.arange(20))
    running = cf.data.training_batches(split, [ops.flip()], 6)
    assert len(running) == 3
    for epoch in range(3):
        expected = cf.data.training_batches(split, [ops.flip()], 6, epoch=epoch)
        np.testing.assert_array_equal(epoch_of(running)[0], epoch_of(expected)[0])


def test_no_pass_waits_for_tensorflows_tuner(tmp_path):
    split = split_of(tmp_path, pixels(4, 4, 4, 3), np.arange(4))
    assert cf.data.training_batches(split, [], 2).options().autotune.enabled is False
    assert cf.data.evaluation_batches(split, cf.data.View(4)).options().autotune.enabled is False


@pytest.mark.parametrize("options", [{"mixup": 1.0}, {"cutmix": 1.0}, {"mixup": 0.2, "cutmix": 1}])
def test_mixed_labels_follow_the_pixels(options, tmp_path):
    shades = np.arange(32) * 8
    split = split_of(tmp_path, shades[:, None, None] + np.zeros((1, 16, 16)), np.arange(32))
    images, labels = epoch_of(cf.data.training_batches(split, [], 16, **options))
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), labels @ shades, atol=1e-2)
    np.testing.assert_allclose(labels.sum(1), 1, atol=1e-5)
    assert len(np.unique(labels.max(1))) > 12
    assert (np.ptp(images, axis=(1, 2, 3)).max() > 1) == ("cutmix" in options)


def test_label_smoothing(tmp_path):
    split = split_of(tmp_path, pixels(4, 5, 5, 3), np.arange(4))
    _, labels = epoch_of(cf.data.training_batches(split, [], 4, label_smoothing=0.2))
    np.testing.assert_allclose(np.sort(labels), [[0.05, 0.05, 0.05, 0.85]] * 4, atol=1e-6)


def test_evaluation_batches_never_end_on_one_image(tmp_path):
    split = split_of(tmp_path, pixels(13, 5, 5, 3), np.arange(13))
    batches = cf.data.evaluation_batches(split, cf.data.View(5), 3)
    assert [len(images) for images, _ in batches] == [5, 5, 3]
    assert epoch_of(batches)[1].argmax(1).tolist() == list(range(13))


@pytest.mark.parametrize(("interpolation", "mean_error"), [("bicubic", 0.01), ("bilinear", 0.4)])
def test_test_framing_resizes_as_pillow_does(interpolation, mean_error):
    image = 255 * (pixels(50, 73, 3) > 127).astype("uint8")
    resized = Image.fromarray(image).resize((58, 40), Image.Resampling[interpolation.upper()])
    view = cf.data.View(32, 0.8, interpolation=interpolation)
    found = views.one_crop(tf.constant(image, tf.float32), view).numpy()
    errors = np.abs(found - np.asarray(resized)[4:36, 13:45])
    assert errors.max() <= 1
    assert errors.mean() < mean_error


def test_rotation_keeps_the_centre_and_covers_its_angles():
    results = np.stack(sample([ops.rotate(10)], coordinates(41, 41)))
    np.testing.assert_allclose(results[:, 20, 20, :2], 20, atol=1e-3)
    degrees = np.degrees(np.arcsin((results[:, 20, 30, 0] - 20) / 10))
    assert (degrees.min(), degrees.max()) == pytest.approx((-10, 10), abs=0.4)


def test_googlenets_144_crops_are_distinct_and_mirrored():
    crops = views.googlenet_crops(tf.constant(pixels(40, 60, 3)), cf.data.View(28)).numpy()
    assert len({crop.tobytes() for crop in crops}) == len(crops) == 144
    np.testing.assert_array_equal(crops[72:], crops[:72, :, ::-1])


def test_an_example_op_moves_a_target_with_its_pixels():
    images, columns = np.zeros((40, 8, 8), "uint8"), np.arange(40) % 3
    images[np.arange(40), :, columns] = 255

    def mirror(example, seed):
        flipped = example | {"image": example["image"][:, ::-1], "column": 7 - example["column"]}
        return tf.cond(
            tf.random.stateless_uniform((), seed) < 0.5, lambda: flipped, lambda: example
        )

    split = cf.data.from_arrays({"image": images, "column": columns}).undivided
    steps = [cf.data.ops.shift(1), cf.data.ops.ExampleOp(mirror)]
    (batch,) = augmented_batches(split, steps, 40, dict, 0, 0, 0, 0, (0, 1), 0, 0)
    np.testing.assert_array_equal(np.argmax(batch["image"][:, 0, :, 0], 1), batch["column"])
    assert set(batch["column"].numpy()) == {0, 1, 2, 5, 6, 7}
