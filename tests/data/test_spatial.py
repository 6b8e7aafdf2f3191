"""Masks, boxes and points are found again in the pixels, after every augmentation and framing.

The red channel is painted under the mask, the green one in the box, and the blue one at the point.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam.data import View, ops, rand_augment, views
from keras_cnnfam.data.augmentations import AUGMENTATIONS, make_ops, steps_of
from keras_cnnfam.data.passes import make_pass
from keras_cnnfam.training.on_jax.engine import _require_unmoved

pytestmark = pytest.mark.usefixtures("without_exports")

GROUND, PAINT, HALFWAY = 120, 250, 185
COLOUR_OPS = ("pca_color", "color_jitter", "brightness_saturation", "hue_contrast", "pixel_jitter")


def scene(rng, height, width):
    image, unit = np.full((height, width, 3), GROUND, "uint8"), min(height, width) // 20
    mask = np.zeros((height, width), "uint8")
    mask[rng.integers(height // 4, height // 2) :, : rng.integers(width // 3, width // 2)] = 7
    x, y = rng.integers((0.35 * width, 0.35 * height), (0.55 * width, 0.55 * height))
    image[mask > 0, 0] = PAINT
    image[y : y + 3 * unit, x : x + 4 * unit, 1] = PAINT
    image[y - unit : y + unit + 1, x - unit : x + unit + 1, 2] = PAINT
    boxes = [[x, y, x + 4 * unit, y + 3 * unit], [-1] * 4]
    return {"image": image, "mask": mask, "boxes": boxes, "points": [[x, y, 2], [0, 0, 0]]}


def scenes(sides):
    rng = np.random.default_rng(0)
    each = [scene(rng, *pair) for pair in sides]
    return {name: [one[name] for one in each] for name in each[0]}


def split_of(columns, **options):
    return cf.data.from_arrays(columns, columns, **options).train


@pytest.fixture(scope="module")
def split():
    return split_of(scenes([(60, 83)] * 24))


def assert_in_place(batches, slack=0.0):
    """`slack` is how much larger than its object a box may grow, by turning more than once."""
    whole_marks = 0
    for images, targets in batches.as_numpy_iterator():
        assert targets["mask"].shape == images.shape[:3]
        assert targets["mask"].dtype == np.uint8
        assert set(np.unique(targets["mask"])) <= {0, 7}
        assert (targets["boxes"][:, 1] == -1).all()
        assert (targets["points"][:, 1] == 0).all()
        assert (targets["points"][:, 0, 2] == 2).all()
        rows = images, targets["mask"], targets["boxes"][:, 0], targets["points"][:, 0, :2]
        for image, mask, box, point in zip(*rows, strict=True):
            # Only where resizing has blurred an edge may the mask differ from the paint.
            is_clear = np.abs(image[..., 0] - HALFWAY) > 20
            assert np.mean(is_clear & ((mask == 7) != (image[..., 0] > HALFWAY))) < 0.003
            y, x = np.nonzero(image[..., 1] > HALFWAY)
            if len(x) > 20:
                found = [x.min(), y.min(), x.max() + 1, y.max() + 1]
                np.testing.assert_allclose(box, found, atol=1.5 + slack)
            else:
                assert min(box[2:] - box[:2]) < 5
            blue = np.maximum(image[..., 2] - GROUND - 10, 0)
            if blue.sum() > 500 and not (blue[[0, -1]].any() or blue[:, [0, -1]].any()):
                centre = [np.average(axis, weights=blue) for axis in np.indices(blue.shape)]
                np.testing.assert_allclose(point, centre[::-1], atol=0.3)
                whole_marks += 1
    assert whole_marks >= 3


@pytest.mark.parametrize("name", [x for x, y in AUGMENTATIONS.items() if not y.moves_boxes])
def test_targets_follow_every_augmentation(name, split):
    steps = [step for step in steps_of(name, 48) if step[0] not in COLOUR_OPS]
    assert_in_place(cf.data.training_batches(split, make_ops(steps, ops), 24, epoch=0))


@pytest.mark.parametrize(("name", "framing"), [("photos", "pad"), ("pad_crop", "crop")])
def test_targets_follow_augmentation_to_an_oblong(name, framing, split):
    steps = cf.data.augmentation(name, cf.data.view_for(name, 64, 40, framing))
    assert_in_place(cf.data.training_batches(split, steps, 24, epoch=0))


def test_targets_follow_rand_augment(split, monkeypatch):
    for name in list(rand_augment.CHANGES)[6:]:  # the changes of colour, which would hide the paint
        monkeypatch.setitem(rand_augment.CHANGES, name, rand_augment.CHANGES["identity"])
    batches = cf.data.training_batches(split, [ops.rand_augment(15)], 24, epoch=0)
    assert_in_place(batches, slack=2)


@pytest.mark.parametrize(
    "view",
    [
        View(40, 0.8, False, "bicubic"),
        View(48, 1.3),
        View(48, pads=True),
        View(64, width=40),
        View(64, width=41, pads=True),
        View.whole(90, 50),
    ],
)
def test_targets_follow_every_framing(view, split):
    assert_in_place(cf.data.evaluation_batches(split, view))


def test_targets_of_photos_of_any_size_are_in_their_upright_pixels(tmp_path):
    columns = scenes([(1100, 1300), (90, 60), (70, 120), (80, 80)])
    for index, pixels in enumerate(columns["image"]):
        photo, exif = Image.fromarray(pixels), Image.Exif()
        if index == 2:
            photo, exif[274] = photo.transpose(Image.Transpose.ROTATE_90), 6
        columns["image"][index] = tmp_path / f"{index}.{'png' if index % 2 else 'jpg'}"
        photo.save(columns["image"][index], exif=exif, quality=100, subsampling=0)
    columns["mask"][0] = columns["mask"][0][2::4, 2::4]
    split = split_of(columns).for_resizing_to(48)  # which decodes the first at half its size
    assert_in_place(cf.data.evaluation_batches(split, View(48, 0.875)))
    steps = [ops.area_crop(48, 0.7, "bilinear"), ops.flip()]
    assert_in_place(cf.data.training_batches(split, steps, 4, epoch=0))


def test_fractions_stay_fractions_and_what_leaves_the_frame_is_cut():
    columns = {
        "image": np.zeros((2, 10, 20), "uint8"),
        "point": [[0.5, 0.2], [0.1, 0.9]],
        "box": [[0.5, 0.2, 0.9, 0.4, 33], [0.0, 0.0, 0.2, 1.0, 44]],
        "depth": np.full((2, 10, 20, 2), 0.25),
        "is_road": np.ones((2, 10, 20), bool),
        "label": [3, 4],
    }
    # The view shows the middle half of the width.
    ((_, found),) = cf.data.evaluation_batches(split_of(columns), View(10)).as_numpy_iterator()
    np.testing.assert_allclose(found["point"], [[0.5, 0.2], [-0.3, 0.9]], atol=1e-6)
    np.testing.assert_allclose(found["box"], [[0.5, 0.2, 1, 0.4, 33], [0, 0, 0, 0, 44]], atol=1e-6)
    assert found["label"].tolist() == [3, 4]
    padded = cf.data.evaluation_batches(split_of(columns), View(8, pads=True))
    ((_, found),) = padded.as_numpy_iterator()
    assert found["is_road"][0, :, 0].tolist() == [False] * 2 + [True] * 4 + [False] * 2
    np.testing.assert_array_equal(found["depth"][..., 1], found["is_road"] / 4)


def test_which_targets_are_spatial():
    shapes = {"road": (6, 8), "Masks": (3, 4, 2), "bbox": (4,), "landmarks": (5, 3)}
    shapes |= {"mask": (5,), "keypoints": (10,), "corner": (2,), "table": (8, 6)}
    columns = {name: np.ones((4, *shape)) for name, shape in shapes.items()}
    columns["image"] = np.zeros((4, 6, 8), "uint8")
    usual = {"road": "mask", "Masks": "mask", "bbox": "boxes", "landmarks": "points"}
    assert split_of(columns).spatial == usual
    for spatial in ({}, {"corner": "points"}):
        assert split_of(columns, spatial=spatial).spatial == spatial
    for spatial in ({"corner": "boxes"}, {"absent": "mask"}, {"road": "masks"}):
        with pytest.raises(cf.UsageError, match="For each image, a 'mask' is"):
            split_of(columns, spatial=spatial)
    with pytest.raises(cf.UsageError, match="xmin, ymin, xmax, ymax"):
        split_of(columns | {"bbox": [[5, 5, 2, 2]] * 4})
    with pytest.raises(cf.UsageError, match="Pad boxes and points"):
        split_of(columns | {"bbox": [np.ones((count, 4)) for count in range(4)]})


@pytest.mark.parametrize(
    "op",
    [
        lambda image, seed: tf.image.stateless_random_flip_up_down(image, seed),
        lambda image, seed: tf.image.random_flip_left_right(image),
        lambda image, seed: tf.roll(image, 1, 0),
        lambda image, seed: tf.image.resize(image, (8, 8)),
        lambda image, seed: ops.rotate(5)(image, seed),
    ],
)
def test_a_users_op_that_moves_pixels_is_refused(op, split):
    with pytest.raises(cf.UsageError, match="mask, boxes, points cannot follow"):
        cf.data.training_batches(split, [ops.squash(32), op], 4)


def test_a_users_op_that_moves_no_pixel_is_taken(split):
    steps = [
        lambda image, seed: tf.image.random_contrast(255 - image, 0.5, 1.5),
        lambda image, seed: tf.nn.avg_pool2d(image[None], 3, 1, "SAME")[0],
        lambda image, seed: tf.image.rgb_to_grayscale(image),
    ]
    images, targets = next(iter(cf.data.training_batches(split, [ops.squash(16), *steps], 4)))
    assert (images.shape, targets["mask"].shape) == ((4, 16, 16, 1), (4, 16, 16))


def test_mixing_and_several_crops_are_refused(split):
    with pytest.raises(cf.UsageError, match="cannot blend mask"):
        cf.data.training_batches(split, [], 4, cutmix=1.0)
    with pytest.raises(cf.UsageError, match="only the model's own 1-crop"):
        make_pass(split, lambda x: views.ten_crops(x, View(8)), dict, 10, None, crops=10)


def test_jax_takes_spatial_targets_only_where_nothing_moves():
    split = split_of(scenes([(20, 20)] * 2))
    _require_unmoved(split, [*steps_of("none", 20), ("cutout", 4, 0)])
    for name, size in (("pad_crop", 20), ("whole_flip", 20), ("lenet", 20), ("none", 16)):
        with pytest.raises(cf.UsageError, match="JAX cannot move mask"):
            _require_unmoved(split, steps_of(name, size))


def test_a_task_trains_and_is_tested_on_masks_that_match_its_pixels(split):
    class RedMask(cf.tasks.Task):
        def build_model(self, input_shape, **_):
            images = keras.Input(input_shape)
            logits = keras.layers.Conv2D(1, 1)(keras.layers.Rescaling(1 / 255)(images))
            return keras.Model(images, logits)

        def losses(self, batch, outputs):
            truth = keras.ops.cast(batch["mask"] > 0, "float32")
            return {"squared": keras.ops.mean((outputs[..., 0] - truth) ** 2, (1, 2))}

        def metrics(self, batch, outputs):
            agrees = keras.ops.equal(batch["image"][..., 0] > HALFWAY, batch["mask"] > 0)
            return {"agreement": keras.ops.mean(keras.ops.cast(agrees, "float32"), (1, 2))}

    settings = {"data.augmentation": "photos", "data.image_size": 32, "data.first_size": 24}
    settings |= {
        "data.label_smoothing": 0,
        "data.holdout": 0,
        "keep": "last",
        "batch_size": 8,
        "epochs": 3,
    }
    task, source, epochs = RedMask(), cf.data.Source((), split, split), []
    watcher = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: epochs.append(dict(logs)))
    options = {"precision": "float32", "verbose": False, "callbacks": [watcher]}
    metrics = cf.train(tiny_recipe("unused", **settings), None, task=task, data=source, **options)
    assert min(each["agreement"] for each in epochs) > 0.99
    assert metrics["test_images"] == 0  # Its test set is its training set.
