"""Installs into fresh environments outside the checkout."""

import json
import re
import shlex
import shutil
import sys
import venv
import zipfile

import pytest
from support import ROOT, colour_model, run_python, write_colours
from tutorials import follow, missing_lines

import keras_cnnfam as cf

pytestmark = pytest.mark.slow

KERAS_CV_PROGRAM = """
import keras_cv, numpy as np, keras_cnnfam as cf

split = cf.data.load("quickstart").test
to_rgb = lambda image, seed: image * np.ones(3, "float32")
rand_augment, mix_up = keras_cv.layers.RandAugment((0, 255)), keras_cv.layers.MixUp(alpha=1.0)

def mix(images, labels):
    mixed = mix_up({"images": images, "labels": labels})
    return mixed["images"], mixed["labels"]

def batches(*ops):
    return cf.data.training_batches(split, [to_rgb, *ops], 16, epoch=0).take(3)

augmented = batches(lambda image, seed: rand_augment(image))
plain, changed = (next(iter(each))[0].numpy() for each in (batches(), augmented))
assert changed.shape == plain.shape and np.abs(changed - plain).mean() > 1
assert next(iter(augmented.map(mix)))[1].numpy().max(1).min() < 1
model = cf.create_model("resnet8", input_shape=(28, 28, 3))
model.compile(cf.training.SGD(0.01), "categorical_crossentropy")
print(model.fit(augmented.map(mix), verbose=0).history["loss"][0])
"""


def install(folder, *requirements):
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    run_python("-m", "pip", "install", "--quiet", "--no-compile", *requirements, python=python)
    return python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # pip builds inside the source folder, where two workers would delete each other's files.
    leftovers = shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=leftovers)
    run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("env"), wheel).parent


def test_the_quick_start_runs_from_an_install(programs, tmp_path):
    run_python("train", "quickstart", python=programs / "cnnfam", cwd=tmp_path)
    assert json.loads((tmp_path / "runs/quickstart/metrics.json").read_text())["top1"] >= 0.85
    assert list(programs.parent.rglob("keras_cnnfam/data/quickstart/LICENSE.txt"))
    cat = ROOT / "docs/pictures/cat.jpg"
    assert ": cat " in run_python(
        "predict", "resnet20", cat, python=programs / "cnnfam", cwd=tmp_path
    )
    (licences,) = programs.parent.rglob("keras_cnnfam-*.dist-info/licenses")
    assert {"LICENSE", "NOTICE"} <= {each.name for each in licences.iterdir()}


def test_the_runtime_alone_is_small_and_answers(tmp_path):
    python = install(tmp_path / "env", f"{ROOT / 'runtime'}[serve]")
    files = [x for x in (tmp_path / "env").rglob("*") if x.is_file() and not x.is_symlink()]
    assert sum(file.stat().st_size for file in files) < 250e6
    cf.export(colour_model("rgb"), tmp_path / "m.tflite", "litert")
    photo = write_colours(tmp_path / "photos", {"r": 1}) / "r/0.jpg"
    printed = run_python(
        "predict", "m.tflite", photo, python=python.with_name("cnnfam"), cwd=tmp_path
    )
    assert "0.jpg: r 8" in printed


def test_an_install_from_git_has_the_same_files(wheel, tmp_path):
    """A file that was never committed is in a wheel of the checkout, but not in this one."""
    run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    (from_git,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as expected, zipfile.ZipFile(from_git) as found:
        assert sorted(found.namelist()) == sorted(expected.namelist())


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda x: x.stem)
def test_a_tutorial_gives_what_its_page_shows(page, programs, tmp_path):
    for shown, printed in follow(page, tmp_path, programs):
        assert not missing_lines(shown, printed), printed


def test_the_quick_start_on_jax_without_tensorflow(wheel, tmp_path):
    """By the manual's own commands."""
    page = (ROOT / "docs/guides/devices.md").read_text()
    python = install(
        tmp_path / "env", *shlex.split(re.search(r"^pip install (jax .*)", page, re.M)[1])
    )
    run_python("-m", "pip", "install", "--no-deps", wheel, python=python)
    assert not list((tmp_path / "env").rglob("site-packages/tensorflow"))
    command = {"python": python.with_name("cnnfam"), "env": {"KERAS_BACKEND": "jax"}}
    print(run_python("train", "quickstart", cwd=tmp_path, **command))
    assert json.loads((tmp_path / "runs/quickstart/metrics.json").read_text())["top1"] >= 0.85


def test_keras_cv_layers_run_in_our_pipeline(wheel, tmp_path):
    python = install(tmp_path / "env", f"{wheel}[keras-cv]")
    output = run_python("-c", KERAS_CV_PROGRAM, python=python, cwd=tmp_path)
    assert 0 < float(output.split()[-1]) < 10
