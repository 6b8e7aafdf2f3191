"""The detectors' shared parts, against plain loops and, where it is installed, torchvision."""

import numpy as np
import pytest
import tensorflow as tf

from keras_cnnfam.layers.detection import boxes as geometry
from keras_cnnfam.layers.detection import pooling
from keras_cnnfam.layers.detection.anchors import Anchors, shapes_of
from keras_cnnfam.layers.detection.matching import Matches, Truth, match, sample
from keras_cnnfam.layers.detection.one_stage import AnchorDetections
from keras_cnnfam.layers.detection.suppression import suppress


def random_boxes(rng, *shape, side=100):
    corners = rng.uniform(0, 0.7 * side, (*shape, 2))
    return tf.constant(
        np.concatenate([corners, corners + rng.uniform(1, side / 2, (*shape, 2))], -1), "float32"
    )


def truth_of(boxes, labels, **more):
    return Truth.of({"boxes": np.float32([boxes]), "labels": np.int32([labels]), **more}, 3)


def test_decoding_undoes_encoding(rng):
    boxes, anchors = random_boxes(rng, 200), random_boxes(rng, 200)
    offsets = geometry.encode(boxes, anchors, geometry.CODING_FACTORS)
    np.testing.assert_allclose(
        geometry.decode(offsets, anchors, geometry.CODING_FACTORS), boxes, atol=1e-3
    )


def test_suppression_is_the_greedy_rule_within_each_group(rng):
    boxes, scores, groups = (
        random_boxes(rng, 150),
        rng.random(150, "float32"),
        rng.integers(0, 3, 150),
    )
    overlaps, wanted = geometry.iou(boxes, boxes).numpy(), []
    for row in np.argsort(-scores):
        if scores[row] > 0.2 and all(
            overlaps[row, x] <= 0.3 or groups[x] != groups[row] for x in wanted
        ):
            wanted.append(row)
    kept, is_real = suppress(boxes, scores, groups, 0.3, 0.2, 140)
    assert kept[is_real].numpy().tolist() == wanted


def test_matching_rescues_ignores_crowds_and_skips_padding():
    anchors = tf.constant(
        [[0, 0, 10, 10], [0, 0, 10, 25], [50, 50, 90, 90], [200, 0, 210, 10], [0, 90, 9, 99]],
        "float32",
    )
    boxes = [[0, 0, 10, 10], [60, 60, 70, 70], [190, 0, 300, 50], [0, 90, 9, 99]]
    truth = truth_of(boxes, [2, 0, 1, -1], crowd=np.int32([[0, 0, 1, 0]]))
    found = match(anchors, truth, 0.3, 0.7, "best")
    assert found.classes.numpy().tolist() == [[3, 0, 1, 0, 0]]
    assert found.is_negative.numpy().tolist() == [[False, False, False, False, True]]
    assert match(anchors, truth, 0.3, 0.7).classes.numpy().tolist() == [[3, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("positives", "negatives", "wanted"), [(30, 60, (8, 24)), (3, 60, (3, 29)), (0, 5, (0, 5))]
)
def test_a_sample_has_its_share_of_positives(positives, negatives, wanted, rng):
    kinds = rng.permutation(np.arange(100))[None]
    is_positive, is_negative = kinds < positives, kinds >= 100 - negatives
    matches = Matches(
        random_boxes(rng, 1, 100), is_positive.astype("int32"), is_positive, is_negative
    )
    (rows,), drawn = sample(matches, 32, 0.25, tf.constant(rng.random((1, 100), "float32")))
    assert (np.sum(drawn.is_positive), np.sum(drawn.is_negative)) == wanted
    assert (
        is_positive[0, rows[drawn.is_positive[0]]].all()
        and is_negative[0, rows[drawn.is_negative[0]]].all()
    )


def ssd_layer(loss):
    settings = {"class_names": "abc", "anchors": {"shapes": [[(20, 20), (40, 25)]]}, "loss": loss}
    return AnchorDetections(settings | {"focal_alpha": 0.25})


@pytest.mark.parametrize("loss", ["softmax", "sigmoid", "focal"])
def test_an_image_without_objects_teaches_background(loss):
    inputs = [tf.zeros((1, 50, 50, 3)), tf.zeros((1, 5, 5, 8)), tf.zeros((1, 5, 5, 8))]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        terms = ssd_layer(loss).loss_terms(inputs, truth_of(np.zeros((0, 4)), []))
    gradient = tape.gradient(terms["class"], inputs[1]).numpy().reshape(-1, 4)
    assert terms["box"] == 0 and (gradient[:, 1:] >= 0).all() and gradient[:, 1:].sum() > 0


def test_a_label_past_the_classes_is_an_error():
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="from 0 to 2, and background has none"
    ):
        truth_of([[0, 0, 5, 5]], [3])


def test_a_bilinear_crop_is_tensorflows(rng):
    features, fractions = (
        tf.constant(rng.random((2, 9, 13, 35), "float32")),
        random_boxes(rng, 2, 5) / 120,
    )
    y_first = tf.gather(tf.reshape(fractions, (-1, 4)), [1, 0, 3, 2], axis=1)
    wanted = tf.image.crop_and_resize(features, y_first, np.repeat([0, 1], 5), (6, 6))
    np.testing.assert_allclose(
        pooling.crop(features, fractions, 3), tf.nn.max_pool2d(wanted, 2, 2, "VALID"), atol=1e-5
    )


@pytest.mark.slow
class TestAgainstTorchvision:
    @pytest.fixture(autouse=True)
    def peers(self):
        self.torch = pytest.importorskip("torch")
        self.ops = pytest.importorskip("torchvision.ops")
        self.detection = pytest.importorskip("torchvision.models.detection")

    def tensor(self, values):
        return self.torch.tensor(np.asarray(values))

    def channels_first(self, values):
        return self.tensor(values).permute(0, 3, 1, 2)

    def test_overlap_coding_and_suppression(self, rng):
        a, b, scores = random_boxes(rng, 300), random_boxes(rng, 300), rng.random(300, "float32")
        (ta, tb), groups = map(self.tensor, (a, b)), rng.integers(0, 4, 300)
        np.testing.assert_allclose(geometry.iou(a, b), self.ops.box_iou(ta, tb), atol=1e-6)
        coder, factors = self.detection._utils.BoxCoder((10, 10, 5, 5)), geometry.CODING_FACTORS
        np.testing.assert_allclose(
            geometry.encode(a, b, factors), coder.encode_single(ta, tb), atol=1e-3
        )
        offsets = rng.normal(0, 15, (300, 4)).astype("float32")
        wanted = coder.decode_single(self.tensor(offsets), tb)
        np.testing.assert_allclose(geometry.decode(offsets, b, factors), wanted, 1e-5, 1e-3)
        kept, is_real = suppress(a, scores, groups, 0.4, -1.0, 300)
        wanted = self.ops.batched_nms(ta, self.tensor(scores), self.tensor(groups), 0.4)
        assert kept[is_real].numpy().tolist() == wanted.tolist()

    def test_anchors(self):
        peer = self.detection.anchor_utils.AnchorGenerator(((32,), (64,)), ((0.5, 1, 2),) * 2)
        maps, images = [np.zeros((1, 24, 32, 1)), np.zeros((1, 5, 7, 1))], np.zeros((1, 96, 128, 3))
        listed = self.detection.image_list.ImageList(self.channels_first(images), [(90, 100)])
        (wanted,) = peer(listed, list(map(self.channels_first, maps)))
        shapes = [2 * np.round(np.array(shapes_of([x], (2, 1, 0.5))) / 2) for x in (32, 64)]
        found = Anchors(shapes, padded_to=32).over(images[:, :90, :100], maps)
        np.testing.assert_array_equal(np.concatenate(found), wanted)

    @pytest.mark.parametrize("rescue", ["none", "ties", "best"])
    def test_matching_and_sampling(self, rescue, rng):
        boxes, anchors, tools = random_boxes(rng, 9), random_boxes(rng, 500), self.detection._utils
        low, high = (0.5, 0.5) if rescue == "best" else (0.3, 0.6)
        peer = (
            tools.SSDMatcher(0.5)
            if rescue == "best"
            else tools.Matcher(high, low, rescue == "ties")
        )
        wanted = peer(self.ops.box_iou(self.tensor(boxes), self.tensor(anchors))).numpy()
        found = match(
            anchors,
            Truth.of({"boxes": boxes[None], "labels": np.arange(9)[None]}, 9),
            low,
            high,
            rescue,
        )
        np.testing.assert_array_equal(found.classes[0], np.maximum(wanted + 1, 0))
        np.testing.assert_array_equal(found.is_negative[0], wanted == -1)
        masks = tools.BalancedPositiveNegativeSampler(32, 0.25)([self.tensor(wanted + 1)])
        _, drawn = sample(found, 32, 0.25, tf.constant(rng.random((1, 500), "float32")))
        assert [int(x.sum()) for (x,) in masks] == [
            np.sum(drawn.is_positive),
            np.sum(drawn.is_negative),
        ]

    def test_pooling(self, rng):
        maps = [rng.random((2, 640 // s, 832 // s, 3), "float32") for s in (4, 8, 16, 32)]
        boxes = (random_boxes(rng, 2, 200, side=1100) - 30).numpy()
        listed, theirs = list(map(self.tensor, boxes)), list(map(self.channels_first, maps))
        peer = self.ops.MultiScaleRoIAlign(list("abcd"), 7, 2)
        wanted = peer(dict(zip("abcd", theirs, strict=True)), listed, [(640, 832)] * 2)
        found = pooling.align(list(map(tf.constant, maps)), (4, 8, 16, 32), tf.constant(boxes), 7)
        np.testing.assert_allclose(found, wanted.permute(0, 2, 3, 1), atol=1e-4)
        boxes = np.maximum(boxes, 0)
        wanted = self.ops.roi_pool(theirs[1], list(map(self.tensor, boxes)), 7, 1 / 8)
        found = pooling.max_pool(tf.constant(maps[1]), 8, tf.constant(boxes), 7)
        np.testing.assert_array_equal(found, wanted.permute(0, 2, 3, 1))

    def test_the_ssd_loss(self, rng):
        logits, offsets = (tf.constant(rng.normal(size=(1, 9, 9, 8)), "float32") for _ in range(2))
        inputs, boxes = [tf.zeros((1, 100, 100, 3)), logits, offsets], random_boxes(rng, 3)
        found = (layer := ssd_layer("softmax")).loss_terms(inputs, truth_of(boxes, [0, 2, 1]))
        anchors, tools = self.tensor(layer.anchors(inputs)), self.detection._utils
        peer = type(
            "Peer", (), {"box_coder": tools.BoxCoder((10, 10, 5, 5)), "neg_to_pos_ratio": 3}
        )
        wanted = self.detection.ssd.SSD.compute_loss(
            peer,
            [{"boxes": self.tensor(boxes), "labels": self.tensor([1, 3, 2])}],
            {
                "cls_logits": self.tensor(logits).view(1, -1, 4),
                "bbox_regression": self.tensor(offsets).view(1, -1, 4),
            },
            [anchors],
            [tools.SSDMatcher(0.5)(self.ops.box_iou(self.tensor(boxes), anchors))],
        )
        assert float(found["class"][0]) == pytest.approx(float(wanted["classification"]), 1e-5)
        assert float(found["box"][0]) == pytest.approx(float(wanted["bbox_regression"]), 1e-5)
