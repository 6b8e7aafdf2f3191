"""The CIFAR-10 weights in the package."""

import keras
import numpy as np
import pytest
from PIL import Image
from support import ROOT, SHARED_DATA, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam.zoo.reproduced import reproduced, shipped

CAT = ROOT / "docs/pictures/cat.jpg"


@pytest.mark.parametrize("name", ["resnet20", "plain20.cifar10"])
def test_a_name_alone_knows_a_cat(name):
    (row,) = cf.predict(name, CAT)
    assert row["labels"][0] == "cat"


def test_the_tag_follows_the_constructors_arguments():
    def card(**arguments):
        return cf.Card.of(cf.applications.ResNetCIFAR(weights="cifar10", **arguments))

    assert card(shortcut="none").weights == "plain20.cifar10"
    found = card(shortcut="A", bn_momentum=0.99)
    assert (found.weights, found.recipe) == ("resnet20.cifar10", "resnet20_cifar10")
    assert len(found.learnt[0].rows()) == 50_000


def test_the_body_is_the_same_under_another_head_and_at_another_size():
    images, whole = pixels(2, 32, 32, 3), cf.create_model("resnet20.cifar10")
    other = cf.create_model("resnet20.cifar10", classes=3)
    np.testing.assert_array_equal(other.get_weights()[-3], whole.get_weights()[-3])
    assert infer(other, images).shape == (2, 3) and cf.Card.of(other).class_names is None

    given = {"input_tensor": keras.Input((None, None, 3)), "name": "own", "include_top": False}
    body = cf.create_model("resnet20.cifar10", pooling="avg", **given)
    cat = np.asarray(Image.open(CAT).resize((40, 36)), "float32")[None]
    kernel, bias = whole.get_weights()[-2:]
    assert cf.Card.of(whole).class_names[np.argmax(infer(body, cat) @ kernel + bias)] == "cat"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("resnet44", {"weights": "cifar10"}, "has no 'cifar10' weights.*resnet32.cifar10"),
        ("plain56", {"weights": "cifar10"}, "has no 'cifar10' weights"),
        ("resnet18", {"weights": "cifar10"}, "has no 'cifar10' weights"),
        ("resnet20.cifar10", {"width": 32}, "width=32 contradicts"),
        ("resnet20.cifar10", {"input_shape": (32, 32, 1)}, r"need \(height, width, 3\)"),
        ("resnet20.cifar10", {"mean": 0}, "their own mean"),
        ("resnet20", {"weights": "imagenet"}, "None, 'cifar10', or"),
    ],
)
def test_what_the_weights_do_not_fit_is_refused(name, arguments, message):
    with pytest.raises(cf.UsageError, match=message):
        cf.create_model(name, **arguments)


def test_every_reproduced_run_is_of_a_recipe():
    assert {run.recipe for run in reproduced()} <= set(cf.list_recipes())
    assert {"resnet20.cifar10", "plain20.cifar10"} <= shipped().keys()


@pytest.mark.slow
@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs CIFAR-10")
@pytest.mark.parametrize("name", shipped())
def test_the_stated_error_is_that_of_the_file(name):
    sheet = np.asarray(Image.open(SHARED_DATA / "cifar10/test_0.webp"))
    images = sheet.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    guesses = cf.create_model(name).predict(images, 100, verbose=0).argmax(1)
    error = 100 * np.mean(guesses != np.load(SHARED_DATA / "cifar10/test_labels.npy"))
    assert error == pytest.approx(shipped()[name].error, abs=0.03)
