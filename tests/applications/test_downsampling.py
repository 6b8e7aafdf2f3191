"""SqueezeNet's pools, the CIFAR networks' stem pool, and Inception v3's stems."""

import pytest

import keras_cnnfam as cf
from keras_cnnfam.experiments.sweeps.grids import PRESETS
from keras_cnnfam.zoo.variants import VARIANTS


def test_later_pools_cost_more_multiply_adds_and_no_parameters():
    points = PRESETS["squeezenet_downsampling"].points[::2]
    early, usual, late = (cf.cost(cf.applications.SqueezeNet(**point)) for point in points)
    assert early.params == usual.params == late.params
    assert early.macs < usual.macs < late.macs
    assert usual.macs / 1e6 == pytest.approx(VARIANTS["squeezenet"].mmacs, abs=0.1)
    assert [row.name for row in late.layers if row.kind == "MaxPooling2D"] == [
        "pool6",
        "pool7",
        "pool8",
    ]


@pytest.mark.parametrize("pools", [(1, 1, 2), (1, 9), 3, "148"])
def test_wrong_pools_are_refused(pools):
    with pytest.raises(cf.UsageError, match="pools_after"):
        cf.applications.SqueezeNet(pools_after=pools)


@pytest.mark.parametrize(("size", "least", "last_level"), [(151, 39, "C4"), (79, 21, "C3")])
def test_a_small_stem_costs_about_what_the_usual_one_does(size, least, last_level):
    model, usual = cf.applications.InceptionV3(stem_for=size), VARIANTS["inception_v3"]
    counted = cf.cost(model)
    assert counted.input_shape == (size, size, 3) and counted.params == usual.params
    assert counted.macs / 1e6 == pytest.approx(usual.mmacs, rel=0.07)
    assert model.get_layer(last_level).output.shape[1:] == (8, 8, 2048)
    with pytest.raises(cf.UsageError, match=str(least)):
        cf.applications.InceptionV3(stem_for=size, input_shape=(least - 1, least - 1, 3))


@pytest.mark.parametrize(("family", "depth"), [("ResNetCIFAR", 8), ("DenseNetCIFAR", 7)])
def test_a_stem_pool_halves_every_level(family, depth):
    constructor = getattr(cf.applications, family)
    plain, pooled = (constructor(depth=depth, stem_pool=x) for x in (False, True))
    sides = {name: maps.shape[1] for name, maps in cf.features(pooled).output.items()}
    assert sides == {"C1": 16, "C2": 8, "C3": 4}
    assert pooled.count_params() == plain.count_params()
    assert cf.cost(pooled).macs < 0.4 * cf.cost(plain).macs
