"""One suite over the registry: a variant is tested by being registered."""

import pytest
import release
from support import unfilled_weights

import keras_cnnfam as cf
from keras_cnnfam.zoo.variants import VARIANTS

DEEPEST = ("resnet1202", "resnet1001v2", "densenet264")
RELEASED_LAYERS = release.released_layers()


def marks(variant):
    """Quick is the cheapest variant of each paper, unless it is very deep."""
    siblings = [other for other in VARIANTS.values() if other.paper == variant.paper]
    is_cheapest = variant is min(siblings, key=lambda other: other.mmacs)
    return () if is_cheapest and variant.statistics < 6e4 else pytest.mark.slow


@pytest.fixture(autouse=True)
def without_values():
    """These tests count and name the weights, and read none."""
    with unfilled_weights():
        yield


@pytest.mark.parametrize("name", [pytest.param(n, marks=marks(v)) for n, v in VARIANTS.items()])
def test_a_variant_has_its_published_counts_and_its_released_layers(name):
    variant, model = VARIANTS[name], cf.create_model(name)
    if name in RELEASED_LAYERS:
        assert release.layers_of(model) == RELEASED_LAYERS[name]
    cost = cf.cost(model)
    assert (cost.params, cost.non_trainable_params) == (variant.params, variant.statistics)
    assert cost.macs / 1e6 == pytest.approx(variant.mmacs, abs=0.05)
    assert sum(row.params for row in cost.layers) == variant.params
    assert model.input_shape == (None, variant.input_size, variant.input_size, variant.channels)
    is_nested = any(hasattr(layer, "inline") for layer in model.layers)
    assert is_nested == (name in DEEPEST)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "mmacs"),
    [
        ("squeezenet", {"input_shape": (224, 224, 3)}, 847.6),
        ("squeezenet", {"input_shape": (224, 224, 3), "pad_conv10": False}, 818.9),
        ("squeezenet1_1", {"input_shape": (224, 224, 3)}, 349.2),
        ("resnet200v2", {"stride_in": "3x3"}, 15007.5),
        ("mobilenet", {"resolution": 192}, 418.1),
        ("mobilenet_075", {"resolution": 160}, 166.4),
        ("mobilenet_050", {"resolution": 128}, 49.2),
        ("mobilenet_025", {"resolution": 192}, 30.2),
        ("allcnn", {"pad_last": True}, 281.2),
    ],
)
def test_multiply_adds_of_other_settings(name, arguments, mmacs):
    assert cf.cost(cf.create_model(name, **arguments)).macs / 1e6 == pytest.approx(mmacs, abs=0.05)


@pytest.mark.parametrize(
    ("ratio", "params"), [(0.25, 1_967_080), (0.5, 3_404_392), (0.75, 4_841_704), (1, 6_279_016)]
)
def test_squeeze_ratio_sweep(ratio, params):
    assert cf.applications.SqueezeNet(squeeze_ratio=ratio).count_params() == params


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "params", "statistics"),
    [
        ("googlenet", {"aux_heads": True}, 13_378_280, 0),
        ("googlenet", {"layout": "torchvision"}, 6_624_904, 14_560),
        ("alexnet", {"layout": "torchvision"}, 61_100_840, 0),
        ("inception_v3", {"bn_scale": True, "aux_heads": True}, 27_161_264, 36_224),
        ("inception_v4", {"bn_scale": False}, 42_648_232, 63_168),
        ("inception_resnet_v2", {"bn_scale": True}, 55_843_464, 60_544),
    ],
)
def test_parameters_of_other_settings(name, arguments, params, statistics):
    cost = cf.cost(cf.create_model(name, **arguments))
    assert (cost.params, cost.non_trainable_params) == (params, statistics)


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'densenet121'"):
        cf.create_model("densnet121")
