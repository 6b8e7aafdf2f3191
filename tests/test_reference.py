"""The public names' docstrings, from which the manual's reference is made."""

import inspect
import shutil
from unittest import mock

import keras
import numpy as np
import pytest
from masked import write_masked
from support import tiny_recipe, write_colours
from targets import write_shades

import keras_cnnfam as cf
from keras_cnnfam.data.augmentations import AUGMENTATIONS
from keras_cnnfam.zoo.variants import VARIANTS
from manual.api import PACKAGES
from manual.docstrings import public_names, read

pytestmark = pytest.mark.usefixtures("without_exports")

NAMES = {
    name: subject
    for package in (*PACKAGES.values(), "cf.recipes")
    for name, subject in public_names(package).items()
}
# An example with one of these trains, builds a large network, or reads the user's files.
HEAVY = (
    '"run"',
    '"photos")',
    "cf.finetune(",
    "cf.train(",
    "cf.studies.",
    "applications.",
    "cf.sweep(",
    "TrainStep",
)


def is_heavy(name):
    return any(word in read(NAMES[name]).example for word in HEAVY)


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_has_its_arguments_its_result_and_an_example(name):
    subject, doc = NAMES[name], read(NAMES[name])
    assert doc.text
    assert name in doc.example
    if inspect.isclass(subject) and "__init__" not in vars(subject) and not doc.arguments:
        return  # its arguments are its parent's
    parameters = inspect.signature(subject).parameters.values()
    named = {each.name for each in parameters if each.kind != each.VAR_KEYWORD}
    assert named == {x for x in doc.arguments or doc.attributes if not x.startswith("**")}
    if inspect.isfunction(subject):
        assert bool(doc.returns) == (inspect.signature(subject).return_annotation is not None)


def run_example(name):
    with mock.patch.dict(VARIANTS), mock.patch.dict(AUGMENTATIONS):  # which examples add to
        exec(read(NAMES[name]).example, {"cf": cf, "keras": keras, "np": np})


@pytest.mark.parametrize("name", [name for name in NAMES if not is_heavy(name)])
def test_a_light_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(name)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    photos = write_colours(folder / "photos", {"cat": 24, "dog": 24})
    shutil.copy(photos / "cat/0.jpg", folder / "cat.jpg")
    cf.train(tiny_recipe(str(photos), data__classes=0), folder / "run")
    write_masked(folder / "masked", 8)
    tables = write_shades(folder, 60)
    for task, stem in {
        "multilabel": "tags",
        "regression": "counts",
        "geolocation": "places",
    }.items():
        tables[task].rename(folder / f"{stem}.csv")
    rows = (f"{number}.png,cup,1,2,6,7\n" for number in range(20))
    (folder / "boxes.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
    return folder


def repeats_another(name):
    """One line writes every constructor's example, and `zoo/test_registry.py` builds them all."""
    is_generated = read(NAMES[name]).example.strip() == f"model = {name}(classes=5)"
    return is_generated and name != "cf.applications.ResNet18"


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in NAMES if is_heavy(x) and not repeats_another(x)])
def test_a_heavy_example_runs(name, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "files"))
    run_example(name)
