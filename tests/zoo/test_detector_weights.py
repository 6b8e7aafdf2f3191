"""Published detectors: their sizes, torchvision's detections, and a real checkpoint's AP."""

import re

import numpy as np
import pytest
import release
from PIL import Image
from shapes import DETECTION, needs_real_data
from support import unfilled_weights

import keras_cnnfam as cf
from keras_cnnfam.zoo.variants import DETECTORS

MOBILENET = DETECTION / "ssd_mobilenet_v1"
FOUR_SIZES = {"anchor_sizes": [64, 128, 256, 512]}
RELEASED_LAYERS = release.released_layers()


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if "mobilenet" in x else pytest.mark.slow) for x in DETECTORS],
)
def test_a_detector_has_its_published_counts_and_its_released_layers(name):
    with unfilled_weights():
        variant, model = DETECTORS[name], cf.create_model(name)
        cost = cf.cost(model)
    if name in RELEASED_LAYERS:
        assert release.layers_of(model) == RELEASED_LAYERS[name]
    assert (cost.params, cost.non_trainable_params) == (variant.params, variant.statistics)
    assert cost.macs / 1e6 == pytest.approx(variant.mmacs, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "billions", "millions"),
    [
        ("ssd300_vgg16", {}, 34.9, 35.6),  # the paper's 33.1 million is of another VGG
        ("ssd_inception_v2", {}, 3.8, 13.7),
        ("ssd_mobilenet", {}, 1.2, 6.8),
        *(
            (
                f"faster_rcnn_{backbone}",
                {"input_shape": (side, side, 3), **more},
                billions,
                millions,
            )
            for backbone, more, both, millions in (
                ("vgg16", FOUR_SIZES, (64.3, 149.6), 138.5),
                ("inception_v2", {"region_size": 14}, (118.2, 129.6), 13.3),
                ("mobilenet", {"region_size": 14}, (25.2, 30.5), 6.1),
            )
            for side, billions in zip((300, 600), both, strict=True)
        ),
    ],
)
def test_table_13_of_the_mobilenet_paper(name, arguments, billions, millions):
    with unfilled_weights():
        cost = cf.cost(cf.create_model(name, classes=90, **arguments))
    assert (cost.macs / 1e9, cost.params / 1e6) == pytest.approx((billions, millions), abs=0.09)


@needs_real_data
def test_other_classes_keep_the_rows_of_those_that_coco_knows():
    def head(classes):
        model = cf.create_model("ssd_mobilenet_075", weights=MOBILENET, classes=classes)
        kernel = model.get_layer("ssd_classes1_conv").kernel.numpy()
        return cf.Card.of(model), kernel.reshape(768, 6, -1)

    (card, coco), (own_card, own) = head(None), head(["quokka", "Dog"])
    np.testing.assert_array_equal(own[..., 2], coco[..., 1 + card.class_names.index("dog")])
    assert np.abs(own[..., 1]).max() < 0.1 and len(card.class_names) == 80
    assert (own_card.weights, own_card.licence) == ("ssd_mobilenet_075.coco", "apache-2.0")


@pytest.mark.slow
@needs_real_data
def test_the_real_ssd_and_its_exports_keep_their_ap(tmp_path):
    model, data = cf.create_model("ssd_mobilenet_075", weights=MOBILENET), DETECTION / "coco_tiny"
    for name, format in (("served", "saved_model"), ("m.tflite", "litert"), ("m.onnx", "onnx")):
        cf.export(model, tmp_path / name, format)
    for each in (model, *tmp_path.iterdir()):
        assert cf.evaluate(each, data)["ap"] == pytest.approx(0.222, abs=0.005)
    cf.export(model, tmp_path / "8.tflite", "litert", int8=True, data=data)
    assert cf.evaluate(tmp_path / "8.tflite", data)["ap"] == pytest.approx(0.222, abs=0.02)
    assert (tmp_path / "8.tflite").stat().st_size < (tmp_path / "m.tflite").stat().st_size / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ssd300_vgg16", "fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_v2"]
)
def test_an_imported_detector_gives_the_peers_detections(name, rng, tmp_path):
    torch, peers = pytest.importorskip("torch"), pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    peer = getattr(peers, name)(weights=None, weights_backbone=None, num_classes=91)
    coarse = Image.fromarray(rng.integers(0, 256, (9, 12, 3), "uint8"))
    image = np.asarray(coarse.resize((1003, 867), Image.BICUBIC))
    pixels = torch.tensor(image).permute(2, 0, 1) / 255
    with torch.no_grad():
        for layer in peer.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):  # so that the signal lasts, and BN shows
                layer.weight.uniform_(0.3, 0.8), layer.bias.normal_(0, 0.2)
                layer.running_var.uniform_(0.5, 1.5), layer.running_mean.normal_(0, 0.1)
        if name.startswith("faster"):
            peer.roi_heads.box_predictor.cls_score.weight *= 30
        (wanted,) = peer.eval()([pixels])
    # Under the names that the first published file has.
    old = r"(fpn\.\w+_blocks\.\d)\.0|(rpn\.head\.conv)\.0\.0" if name.endswith("fpn") else "^$"
    arrays = {re.sub(old, lambda m: m[1] or m[2], k): x for k, x in peer.state_dict().items()}
    torch.save(arrays, tmp_path / "peer.pth")
    model = cf.import_weights(f"torchvision/{name}", tmp_path / "peer.pth")
    (found,) = cf.predict(model, image, threshold=0)

    names = cf.Card.of(model).class_names
    ours = np.column_stack(
        [
            [names.index(x) + 1 for x in found["labels"]],
            found["scores"],
            np.divide(found["boxes"], 1000),
        ]
    )
    theirs = np.column_stack([wanted["labels"], wanted["scores"], wanted["boxes"] / 1000])
    theirs = theirs[(theirs[:, 4:] > theirs[:, 2:4]).all(1)]  # We drop boxes with no area.
    gaps = np.abs(theirs[:, None] - ours).max(-1).min(1)
    print(name, len(theirs), np.median(gaps), (gaps < 1e-3).mean())
    assert len(wanted["labels"]) >= len(ours) >= len(theirs) >= 50 and (gaps < 1e-3).mean() > 0.95


@pytest.mark.slow
def test_vggs_detectors_start_from_its_dense_layers():
    vgg = cf.applications.VGG16()
    first, second = (vgg.get_layer(name).kernel.numpy() for name in ("fc1", "fc2"))
    ssd = cf.applications.SSD(vgg)
    fc6, fc7 = (ssd.get_layer(f"ssd_{name}_conv").kernel.numpy() for name in ("fc6", "fc7"))
    assert fc6[2, 1, 5, 3] == first[(6 * 7 + 3) * 512 + 5, 12] and fc7[0, 0, 1, 2] == second[4, 8]
    head = cf.applications.FasterRCNN(vgg).get_layer("region_head")
    np.testing.assert_array_equal(head.get_layer("rcnn_fc7").kernel, second)
