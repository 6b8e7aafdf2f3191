"""Equal counts do not prove equal wiring: the peers' logits, from its arrays and raw pixels."""

import inspect
import re

import keras
import numpy as np
import pytest
from support import calibrate, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam.zoo.catalogue import HUB_PREFIX, records
from keras_cnnfam.zoo.peers import PEERS

QUICK = ("keras/MobileNet",)
# These differ from a tested sibling only in their numbers of blocks, which their counts check.
DEEPER_SIBLINGS = re.compile(r"resnet152|resnet101v2|densenet(169|201)|vgg(13|19)", re.IGNORECASE)
# An even and an odd size. The dense heads get theirs near 224, where the peers' maps are 7x7.
SIZES = {"vgg": (224, 225), "alexnet": (224, 231), "inception": (140, 139), "nasnet": (96, 97)}


def peers_in(*libraries):
    names = [name for name in PEERS if name.partition("/")[0] in libraries]
    names = [name for name in names if not DEEPER_SIBLINGS.search(name)]
    marked = [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.slow]) for n in names]
    return pytest.mark.parametrize("name", marked)


def sizes_for(name):
    return next((sizes for key, sizes in SIZES.items() if key in name.lower()), (96, 75))


def scenes(count, size):
    """Noise on blocks of colour. Plain noise would average out to one answer for every image."""
    blocks = pixels(count, 4, 4, 3).repeat(-(-size // 4), 1).repeat(-(-size // 4), 2)
    return 0.7 * blocks[:, :size, :size] + 0.3 * pixels(count, size, size, 3)


def assert_same_logits(name, arrays, images, expected):
    model = cf.import_weights(name, arrays, images.shape[1:], classifier_activation=None)
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * np.ptp(expected)
    error = np.abs(infer(model, images) - expected).max() / np.ptp(expected)
    print(f"{name} at {images.shape[1]}: {error:.1e} of the range")
    assert error < 1e-4


def torch_peer(name):
    """The network, and the mean and standard deviation that its library gives it."""
    library, _, model = name.partition("/")
    if library == "timm":
        peer = pytest.importorskip("timm").create_model(model)
        return peer, peer.pretrained_cfg["mean"], peer.pretrained_cfg["std"]
    models = pytest.importorskip("torchvision.models")
    as_pretrained = {"transform_input": True, "init_weights": False}
    peer = models.get_model(
        model, **(as_pretrained if model in ("googlenet", "inception_v3") else {})
    )
    transforms = models.get_model_weights(model).DEFAULT.transforms()
    return peer, transforms.mean, transforms.std


@peers_in("torchvision", "timm")
def test_logits_equal_those_of_a_torch_peer(name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    peer, mean, std = torch_peer(name)

    def run(images):
        centred = (images / 255 - np.float32(mean)) / np.float32(std)
        with torch.no_grad():
            return peer(torch.from_numpy(centred).permute(0, 3, 1, 2)).numpy()

    peer.eval()
    for key, weight in peer.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.kaiming_normal_(weight)
        else:
            torch.nn.init.uniform_(weight, *((0.5, 0.9) if key.endswith("weight") else (0, 0.6)))
    for norm in peer.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.train().momentum = 1.0
    run(scenes(6, sizes_for(name)[0]))
    peer.eval()
    for size in sizes_for(name):
        images = scenes(2, size)
        assert_same_logits(name, peer.state_dict(), images, run(images))


@peers_in("keras")
def test_logits_equal_those_of_keras_applications(name):
    constructor = getattr(keras.applications, name.partition("/")[2])
    preprocess = inspect.getmodule(constructor).preprocess_input
    rng = np.random.default_rng(0)
    for size in sizes_for(name):
        peer = constructor(weights=None, input_shape=(size, size, 3))
        peer.layers[-1].activation = keras.activations.linear
        for weight in peer.weights:
            if weight.name == "bias":
                weight.assign(rng.normal(0, 0.1, weight.shape))
        calibrate(peer, preprocess(scenes(6, size)))
        images = scenes(2, size)
        assert_same_logits(name, peer, images, infer(peer, preprocess(images.copy())))


@pytest.mark.slow
def test_records_have_the_preprocessing_that_timm_gives_them():
    timm = pytest.importorskip("timm")
    hosted = [record for record in records().values() if record.location.startswith(HUB_PREFIX)]
    assert hosted
    for record in hosted:
        config = timm.get_pretrained_cfg(record.location.partition("/")[2])
        view, size, crop = record.peer.view, config.input_size[-1], config.crop_pct
        if record.tag == "tv2_in1k":  # trained at 176, and made to be tested at 224
            size, crop = config.test_input_size[-1], config.test_crop_pct
        assert (view.size, view.resize) == (size, int(size / crop)), record.name
        assert view.interpolation == config.interpolation, record.name
        expected = 255 * np.array([config.mean, config.std])
        np.testing.assert_allclose(record.peer.statistics, expected, err_msg=record.name)
