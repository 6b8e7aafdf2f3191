"""Equal counts do not prove equal wiring: the peers' logits, from its arrays and raw pixels."""

import importlib
import inspect
import re

import keras
import numpy as np
import pytest
from support import calibrate, infer, pixels

import keras_cnnfam as cf
from keras_cnnfam.zoo.catalogue import HUB_PREFIX, records
from keras_cnnfam.zoo.peers import PEERS, STATISTICS

QUICK = ("keras/MobileNet", "keras/MobileNetV3Small")
# These differ from a tested sibling only in their widths or depths, which their counts check.
DEEPER_SIBLINGS = re.compile(
    r"resnet152|resnet101(v2|_2)|densenet(169|201)|vgg(13|19)|_b[23467]|v2_[ml]|_0?[57][05]$"
    r"|convnext_(femto|pico|nano|small|base|x?large)"
)
# An even and an odd size. The dense heads get theirs near 224, where the peers' maps are 7x7.
SIZES = {"vgg": (224, 225), "alexnet": (224, 231), "inception": (140, 139), "nasnet": (96, 97)}


KERAS_CONSTRUCTORS = [name for name in dir(keras.applications) if name[0].isupper()]
# How many more values Keras's model holds. docs/guides/from_keras.md says why.
MORE_IN_KERAS = {"ResNet50": 26_560, "ResNet101": 52_672, "ResNet152": 75_712}
MORE_IN_KERAS |= {f"EfficientNetB{number}": 7 for number in range(8)}
LATER = re.compile("Xception|MobileNetV|EfficientNet|ConvNeXt")
# Keras's layers that have no name of their own, or that ours do without.
NOT_NAMESAKES = re.compile(
    r"(input_layer|rescaling|normalization|activation|re_lu|add|multiply|conv2d|dropout|flatten"
    r"|batch_normalization|global_average_pooling2d)(_\d+)?|.*_(pad|se_reshape|normalization)"
    r"|.*squeeze_excite_relu|.*_head_dense"
)


def quick_or_slow(names):
    marked = [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.slow]) for n in names]
    return pytest.mark.parametrize("name", marked)


def peers_in(*libraries):
    names = [name for name in PEERS if name.partition("/")[0] in libraries]
    return quick_or_slow(name for name in names if not DEEPER_SIBLINGS.search(name))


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
    return model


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
        if key.endswith(("gamma", "layer_scale")):
            torch.nn.init.uniform_(weight, 0.2, 0.6)
        elif weight.ndim > 1:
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


@quick_or_slow(f"keras/{name}" for name in KERAS_CONSTRUCTORS)
def test_a_constructor_of_keras_applications_has_a_twin(name):
    title = name.partition("/")[2]
    constructor = getattr(keras.applications, title)
    preprocess = inspect.getmodule(constructor).preprocess_input
    rng = np.random.default_rng(0)
    is_large = DEEPER_SIBLINGS.search(PEERS[name].model)
    for size in sizes_for(name)[-1 if is_large or name in QUICK else 0 :]:
        peer = constructor(weights=None, input_shape=(size, size, 3))
        peer.layers[-1].activation = keras.activations.linear
        for weight in peer.weights:
            if weight.name == "bias":
                weight.assign(rng.normal(0, 0.1, weight.shape))
            elif "layer_scale" in weight.path:
                weight.assign(rng.uniform(0.2, 0.6, weight.shape))
        calibrate(peer, preprocess(scenes(6, size)))
        images = scenes(2, size)
        ours = assert_same_logits(name, peer, images, infer(peer, preprocess(images.copy())))

    assert peer.count_params() - ours.count_params() == MORE_IN_KERAS.get(title, 0)
    if LATER.match(title):
        named = {x.name: x for x in peer.layers if not NOT_NAMESAKES.fullmatch(x.name)}
        assert not named.keys() - {layer.name for layer in ours.layers}
        for key, layer in named.items():
            assert ours.get_layer(key).output.shape[-1] == layer.output.shape[-1], key
    levels = [cf.features(model).output for model in (peer, ours)]
    assert levels[0].keys() == levels[1].keys()
    assert levels[0]["C5"].shape == levels[1]["C5"].shape


def test_every_name_of_keras_applications_is_here_with_its_arguments():
    for name in (name for name in dir(keras.applications) if not name.startswith("_")):
        theirs, ours = getattr(keras.applications, name), getattr(cf.applications, name)
        pairs = [(theirs, ours)]
        if inspect.ismodule(theirs):
            assert importlib.import_module(f"keras_cnnfam.applications.{name}") is ours
            pairs = [(getattr(theirs, x), getattr(ours, x)) for x in dir(theirs) if x[0] != "_"]
        for pair in pairs:
            wanted, found = (inspect.signature(each).parameters.values() for each in pair)
            positional = [each for each in found if each.kind is not each.KEYWORD_ONLY]
            for their_own, own in zip(wanted, positional[: len(wanted)], strict=True):
                assert own.name == their_own.name, name
                assert own.default == their_own.default or own.name in ("weights", "name"), name


@pytest.mark.parametrize("is_released", [False, True])
def test_efficientnets_statistics_are_read_from_its_weights(is_released):
    mean, std = np.array(STATISTICS["imagenet"], "float32") / 255
    arrays = {"normalization_3/mean": mean, "normalization_3/variance": std ** (2 - is_released)}
    found = PEERS["keras/EfficientNetB0"].read_statistics(arrays)
    np.testing.assert_allclose(found, STATISTICS["imagenet"], rtol=1e-6)


@pytest.mark.slow
def test_records_have_the_preprocessing_that_timm_gives_them():
    timm = pytest.importorskip("timm")
    hosted = [record for record in records().values() if record.location.startswith(HUB_PREFIX)]
    assert hosted
    for record in hosted:
        config = timm.get_pretrained_cfg(record.location.partition("/")[2])
        view, size, crop = record.peer.view, config.input_size[-1], config.crop_pct
        if record.tag == "tv2_in1k" or "efficientnetv2" in record.name:  # made to be tested larger
            size, crop = config.test_input_size[-1], config.test_crop_pct or crop
        assert record.classes == config.num_classes, record.name
        assert view.keep_aspect == (config.crop_mode != "squash"), record.name
        assert (view.size, view.resize) == (size, int(size / crop)), record.name
        assert view.interpolation == config.interpolation, record.name
        expected = 255 * np.array([config.mean, config.std])
        np.testing.assert_allclose(record.peer.statistics, expected, err_msg=record.name)
