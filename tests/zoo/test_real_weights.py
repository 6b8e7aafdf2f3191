"""The real checkpoints, on 300 ImageNet validation images that are not part of the project.

The sample is easier than the whole set. The references were measured in PyTorch.
"""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import SHARED_DATA

import keras_cnnfam as cf
from keras_cnnfam.formats.card import attach_card
from keras_cnnfam.zoo.catalogue import imagenet_classes, records

SAMPLE = SHARED_DATA / "imagenet_sample"
FROM_TIMM = [x.name for x in records().values() if x.was_loaded and "timm" in x.peer.name]
pytestmark = pytest.mark.skipif(not SAMPLE.is_dir(), reason="the ImageNet sample is absent")


def sample():
    rows = [line.split("\t") for line in (SAMPLE / "labels.tsv").read_text().splitlines()]
    return [SAMPLE / path for path, _ in rows], [int(label) for _, label in rows]


def agreement(model, indices):
    found = [row["labels"][0] for row in cf.predict(model, sample()[0], top=1)]
    share = np.mean(np.array(found) == [imagenet_classes()[index][1] for index in indices])
    print(f"{model.name}: {share:.2%}")
    return share


@pytest.mark.slow
def test_the_authors_squeezenet():
    model = cf.applications.SqueezeNet(weights=SHARED_DATA / "squeezenet_weights")
    assert agreement(model, sample()[1]) == pytest.approx(0.710, abs=0.0101)


@pytest.mark.slow
def test_resnet18():
    model = cf.applications.ResNet18(weights="imagenet")
    assert agreement(model, sample()[1]) == pytest.approx(0.803, abs=0.0101)


@pytest.mark.slow
@pytest.mark.parametrize("name", FROM_TIMM)
def test_a_real_checkpoint_gives_timms_labels(name):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    peer = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(peer))
    images = torch.stack([transform(Image.open(path).convert("RGB")) for path in sample()[0]])
    with torch.no_grad():
        expected = torch.cat([peer(batch) for batch in images.split(20)]).argmax(1).tolist()
    model = cf.create_model(name)
    names = cf.Card.of(model).class_names or [str(n) for n in range(records()[name].classes)]
    found = [row["labels"][0] for row in cf.predict(model, sample()[0], top=1)]
    agreeing = sum(label == names[index] for label, index in zip(found, expected, strict=True))
    print(f"{name}: {agreeing} of {len(found)}")
    assert agreeing >= 298


def with_imagenets_classes(name):
    """ImageNet-22k has all of the thousand but one, which gets some other class's row."""
    whole = cf.create_model(name)
    if records()[name].classes == 1000:
        return whole
    ids = pytest.importorskip("timm.data").ImageNetInfo("imagenet-22k").label_names()
    rows = [ids.index(own) if own in ids else 0 for own, _ in imagenet_classes()]
    model = cf.create_model(name, classes=1000)
    model.get_layer("logits").set_weights(
        [x[..., rows] for x in whole.get_layer("logits").get_weights()]
    )
    attach_card(
        model, replace(cf.Card.of(whole), class_names=tuple(x for _, x in imagenet_classes()))
    )
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["mobilenetv3_small_100.lamb_in1k", "efficientnet_b0.ra_in1k", "convnext_tiny.fb_in22k"],
)
def test_int8_keeps_a_later_checkpoints_accuracy(name, tmp_path):
    path, model = tmp_path / "small.tflite", with_imagenets_classes(name)
    report = cf.export(model, path, "litert", int8=True, data=SAMPLE)
    print(name, report, f"{path.stat().st_size / 1e6:.1f} MB")
    assert report["test_images"] == 300 and report["top1_float"] > 0.7
    assert report["top1_float"] - report["top1_int8"] <= 0.015
    assert path.stat().st_size < 1.4 * model.count_params()
