"""The later families, through all that the first ones go through."""

import keras
import numpy as np
import pytest
from support import FAMILIES, ROOT, SHARED_DATA, quick_first, run_python, write_colours

import keras_cnnfam as cf

BEANS = SHARED_DATA / "classification/beans"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["convnext", "mobilenet_v3", "mobilenet_v4", "efficientnet"])
def test_a_run_is_explained_compressed_and_exported(family, tmp_path):
    name, arguments = FAMILIES[family]
    photos = write_colours(tmp_path / "photos", {"red": 24, "green": 24})
    settings = {f"model_args.{key}": value for key, value in arguments.items()}
    settings |= {"data.auto_augment": True, "data.random_erasing": 0.25}
    run, quiet = tmp_path / "run", {"verbose": False}
    brief = {"weights": None, "epochs": 1, "image_size": 48, "overrides": settings}
    cf.finetune(photos, run, model=name, **brief, **quiet)
    assert cf.explain(run, photos / "red/0.jpg").heatmap.shape == (48, 48)
    for suffix, form in (("tflite", "litert"), ("onnx", "onnx")):
        # Export refuses a wrong conversion. Its figure also has the gap between two libraries'
        # resizes, which a network trained for two steps magnifies.
        assert cf.export(run, tmp_path / f"model.{suffix}", form)["difference"] < 0.02
    untrained = {"prune_epochs": 0, "share_epochs": 0, "max_drop": 1}
    rows = cf.compress(run, tmp_path / "small", **untrained, **quiet)["rows"]
    assert rows[-1]["ratio"] > 3
    for layer in cf.load(tmp_path / "small").layers:
        assert not layer.name.endswith("layer_scale") or np.all(layer.get_weights()[0])


@pytest.mark.parametrize(
    ("detector", "backbone"),
    quick_first(
        ("SSD", "convnext_atto"),
        ("SSD", "mobilenetv3_small_050"),
        ("SSD", "xception"),
        ("FasterRCNN", "convnext_atto"),
        ("FasterRCNN", "efficientnet_b0"),
    ),
)
def test_a_detector_takes_a_later_backbone(detector, backbone):
    model = getattr(cf.applications, detector)(
        backbone=backbone, classes=2, input_shape=(96, 96, 3)
    )
    found = model(np.zeros((2, 96, 96, 3), "float32"))
    assert all(np.isfinite(each).all() for each in keras.tree.flatten(found))
    assert found["boxes"].shape[::2] == (2, 4)


@pytest.mark.slow
@pytest.mark.skipif(not BEANS.is_dir(), reason="the bean leaves are absent")
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_scripts_in_the_style_of_keras_guides(backend):
    printed = run_python(ROOT / "tests/transfer_scripts.py", BEANS, env={"KERAS_BACKEND": backend})
    print(printed)
    accuracies = [float(line.split()[-1]) for line in printed.splitlines()[-3:]]
    assert min(accuracies) > 0.6
