"""Boxes follow the pixels through every augmentation."""

import numpy as np
import pytest
from shapes import COLOURS, draw_scenes, write_voc

import keras_cnnfam as cf
from keras_cnnfam.data.augmentations import AUGMENTATIONS


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return cf.data.load(write_voc(tmp_path_factory.mktemp("shapes"), draw_scenes(30)))


def mask_of(image, name):
    """By the leading channel, which a change of colours leaves in the lead."""
    channel = np.argmax(COLOURS[name])
    lead = image[..., channel] - np.delete(image, channel, -1).mean(-1)
    return lead > max(45, lead.max() / 2)


@pytest.mark.parametrize(
    ("name", "view"),
    [
        *((x, cf.data.View.whole(96, 128)) for x, y in AUGMENTATIONS.items() if y.moves_boxes),
        ("boxes_flip", cf.data.View(96, longest=128)),
    ],
)
def test_each_box_is_filled_by_its_object_and_no_more(name, view, source):
    batches = cf.data.training_batches(source.train, cf.data.augmentation(name, view), 9, epoch=0)
    checked = 0
    for images, targets in batches.as_numpy_iterator():
        for image, boxes, labels in zip(images, targets["boxes"], targets["labels"], strict=True):
            for box, label in zip(boxes.round().astype(int), labels, strict=True):
                if label >= 0 and min(box[2:] - box[:2]) > 6:
                    (a, b, c, d), mask = box, mask_of(image, source.class_names[label])
                    assert mask[b + 2 : d - 2, a + 2 : c - 2].mean() > 0.95
                    column = mask[:, (a + c) // 2]  # objects lie side by side
                    assert column.sum() == pytest.approx(d - b, abs=2.5)
                    checked += 1
    assert checked > 20


def test_ops_that_would_leave_boxes_behind_are_refused(source):
    with pytest.raises(cf.UsageError, match="an augmentation that moves them"):
        cf.data.training_batches(source.train, cf.data.augmentation("photos", 32), 4)
    with pytest.raises(cf.UsageError, match="the images have no boxes"):
        cf.data.training_batches(
            cf.data.load("quickstart").train, cf.data.augmentation("ssd", 32), 4
        )
