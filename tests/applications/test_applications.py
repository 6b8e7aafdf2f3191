"""The constructors' shared contract."""

import inspect
import math

import jedi
import keras
import numpy as np
import pytest
from support import (
    FAMILIES,
    INCEPTIONS,
    ROOT,
    build,
    families,
    fashion,
    infer,
    pixels,
    randomize_statistics,
    run_python,
    small_side,
    unfilled_weights,
)

import keras_cnnfam as cf
from keras_cnnfam import applications as apps

# Without BN, Adam needs smaller steps.
ADAM_RATES = {"squeezenet": 1e-3, "lenet": 1e-3, "allcnn": 3e-4, **dict.fromkeys(INCEPTIONS, 1e-3)}
ADAM_RATES |= dict.fromkeys(("alexnet", "vgg", "googlenet"), 1e-4)

# Narrow networks without BN can die at the start, so one lucky seed would prove little.
SEEDS = dict.fromkeys(("squeezenet", "lenet", "allcnn"), 3)


@families(slow=FAMILIES)
def test_overfits_16_images(family):
    images, labels = fashion(16)
    side = small_side(family)
    images = keras.ops.image.resize(images.repeat(3, axis=-1), (side, side), "nearest").numpy()

    def fresh():
        return build(family, input_shape=(side, side, 3), classes=10)

    # One compiled model takes each seed's initial weights, to trace the step only once.
    model = fresh()
    model.compile(
        keras.optimizers.Adam(ADAM_RATES.get(family, 1e-2)), "sparse_categorical_crossentropy"
    )
    model.optimizer.build(model.trainable_weights)
    optimizer_start = [variable.numpy() for variable in model.optimizer.variables]
    for seed in range(SEEDS.get(family, 1)):
        if seed > 0:
            keras.utils.set_random_seed(seed)
            model.set_weights(fresh().get_weights())
            model.optimizer.set_weights(optimizer_start)
        for _ in range(40):
            for _ in range(10):
                model.train_on_batch(images, labels)
            accuracy = np.mean(model.predict_on_batch(images).argmax(-1) == labels)
            if accuracy == 1:
                break
        assert accuracy == 1, f"seed {seed}"


@families()
def test_headless_takes_any_size_and_channels(family):
    channels = 5 if family in ("resnet_v2", "mobilenet", "resnext") else 1
    size = (small_side(family) + 13, small_side(family) + 32)
    flexible = build(family, include_top=False, input_shape=(None, None, channels))
    fixed = build(family, include_top=False, input_shape=(*size, channels))
    fixed.set_weights(randomize_statistics(flexible).get_weights())
    images = pixels(2, *size, channels)
    assert infer(fixed, images).shape[1:] == fixed.output_shape[1:]
    np.testing.assert_allclose(infer(flexible, images), infer(fixed, images), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "minimum"),
    [
        *(("squeezenet", 21), ("squeezenet1_1", 17), ("resnet18", 32), ("densenet_bc_40_12", 4)),
        *(("lenet5", 32), ("alexnet", 39), ("allcnn_base", 12), ("inception_v3", 75)),
        ("resnet9", 8),
    ],
)
def test_stated_minimum_size_works_and_less_is_refused(name, minimum):
    model = cf.create_model(name, input_shape=(minimum, minimum, 3), classes=3)
    assert np.isfinite(infer(model, pixels(2, minimum, minimum, 3))).all()
    with pytest.raises(ValueError, match=f"at least {minimum}x{minimum}"):
        cf.create_model(name, input_shape=(64, minimum - 1, 3))


def test_two_copies_fit_in_one_model():
    shape = (8, 8, 3)
    images = keras.Input(shape)
    options = {"include_top": False, "pooling": "avg", "input_shape": shape}
    nested = [build("resnet", **options)(images) for _ in range(2)]
    flat = [build("resnet", input_tensor=images, name=n, **options).output for n in ("a", "b")]
    outputs = infer(keras.Model(images, nested + flat), pixels(2, *shape))
    assert len({output.tobytes() for output in outputs}) == 4


@families(slow=FAMILIES)
def test_two_copies_on_one_input_share_no_layers_name(family):
    images = keras.Input((small_side(family), small_side(family), 3))
    with unfilled_weights():
        copies = [build(family, input_tensor=images, name=n, include_top=False) for n in "ab"]
    first, second = ({layer.name for layer in copy.operations[1:]} for copy in copies)
    assert first
    assert not first & second


def test_arguments_come_in_the_order_of_keras_applications():
    expected = list(inspect.signature(keras.applications.ResNet50).parameters)
    others = {x for x in apps.__all__ if x[0].isupper()} - {*apps.detection.__all__}
    others -= {*apps.segmenters.__all__}
    for name in others - {*dir(keras.applications)}:
        parameters = inspect.signature(getattr(apps, name)).parameters.values()
        found = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        assert found == expected or name.startswith(("ConvNeXt", "NASNet"))
    assert apps.ResNetCIFAR(False, None, None, (8, 8, 1), "max", depth=8).output_shape == (None, 64)


def test_normalisation_is_in_the_graph():
    model, bare = build("resnet"), build("resnet", include_preprocessing=False)
    bare.set_weights(model.get_weights())
    images = pixels(2, 32, 32, 3)
    centred = (images - [125.3, 123.0, 113.9]) / [63.0, 62.1, 66.7]
    as_bytes = apps.resnet.preprocess_input(images.astype("uint8"))
    np.testing.assert_allclose(infer(model, as_bytes), infer(bare, centred), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "layer", "std", "largest"),
    [
        ("resnet18", "stage4_block1_1_conv", math.sqrt(2 / (9 * 512)), None),
        ("densenet_bc_40_12", "block3_layer6_3x3_conv", math.sqrt(2 / (9 * 12)), None),
        ("squeezenet", "fire9_expand3x3_conv", math.sqrt(1 / (9 * 64)), math.sqrt(3 / (9 * 64))),
        ("squeezenet", "conv10_conv", 0.01, None),
        ("alexnet", "conv3_conv", 0.01, None),
        ("googlenet", "conv3_conv", math.sqrt(1 / (9 * 64)), math.sqrt(3 / (9 * 64))),
        ("lenet5", "c5_conv", 2.4 / 400 / math.sqrt(3), 2.4 / 400),
        ("mobilenet", "block13_depthwise_conv", 0.09 * 0.8796, 0.18),
    ],
)
def test_initialisation(name, layer, std, largest):
    kernel = cf.create_model(name).get_layer(layer).get_weights()[0]
    assert kernel.std() == pytest.approx(std, rel=0.03)
    if largest:
        assert 0.98 * largest < np.abs(kernel).max() <= largest * 1.0001
    else:
        assert np.abs(kernel).max() > 3 * std


def test_kernels_of_one_shape_start_differently():
    kernels = [w.numpy().tobytes() for w in cf.create_model("resnet20").weights if w.ndim == 4]
    assert len(set(kernels)) == len(kernels) == 19


@pytest.mark.parametrize(
    ("name", "constants"),
    [("resnet8", (0.9, 1e-5)), ("densenet_bc_40_12", (0.9, 1e-5)), ("mobilenet", (0.9, 1e-3))],
)
def test_batch_norm_constants(name, constants):
    with unfilled_weights():
        layers = cf.create_model(name).layers
    norms = [x for x in layers if isinstance(x, keras.layers.BatchNormalization)]
    assert {(type(x), x.momentum, x.epsilon) for x in norms} == {
        (cf.layers.BatchNormalization, *constants)
    }


def test_squeezenet_metaparameters():
    model = apps.SqueezeNet(
        base_e=40, incr_e=10, freq=3, pct_3x3=0.25, squeeze_ratio=0.5, bypass="complex"
    )

    def widths(number):
        parts = ("squeeze", "expand1x1", "expand3x3")
        return [model.get_layer(f"fire{number}_{part}_conv").filters for part in parts]

    assert [widths(n) for n in (4, 5, 9)] == [[20, 30, 10], [25, 37, 13], [30, 45, 15]]
    assert apps.SqueezeNet(pct_3x3=1, include_top=False).output_shape[-1] == 512


@pytest.mark.parametrize(("size", "sides"), [(227, [111, 55, 27, 13]), (224, [109, 54, 27, 13])])
def test_squeezenet_pools_round_as_caffe_does(size, sides):
    levels = cf.features(apps.SqueezeNet(input_shape=(size, size, 3))).output
    assert [level.shape[1] for level in levels.values()] == sides


@pytest.mark.parametrize(
    ("constructor", "arguments", "message"),
    [
        (apps.ResNetCIFAR, {"depth": 21}, r"6n\+2, such as 20 or 26"),
        (apps.ResNetCIFAR, {"depth": 2}, "such as 8 or 14"),
        (apps.ResNetCIFAR, {"depth": "20"}, "depth must be a whole number"),
        (apps.ResNetCIFARV2, {"depth": 21, "bottleneck": True}, r"9n\+2"),
        (apps.DenseNetCIFAR, {"depth": 41}, r"3n\+4"),
        (apps.DenseNetCIFAR, {"compression": 0}, "compression must be a number above 0"),
        (apps.ResNet18, {"shortcut": "D"}, "shortcut must be one of"),
        (apps.ResNet18, {"shorcut": "A"}, "Did you mean 'shortcut'"),
        (apps.ResNetCIFAR, {"weights": "imagenet"}, "no pretrained weights"),
        (apps.ResNet18, {"weights": "absent.keras"}, "does not exist"),
        (apps.ResNet18, {"input_shape": (3, 224, 224)}, "Channels go last"),
        (apps.ResNet18, {"input_shape": (224, 224)}, "height, width, channels"),
        (apps.ResNet18, {"input_shape": (224, 224, None)}, "input channels"),
        (apps.ResNet18, {"input_tensor": np.zeros((1, 32, 32, 3))}, "keras.Input"),
        (apps.ResNet18, {"pooling": "mean"}, "pooling must be"),
        (apps.ResNet18, {"classes": 1}, "always 1"),
        (apps.ResNet18, {"classifier_activation": "softmx"}, "softmx"),
        (apps.ResNet18, {"mean": (1, 2)}, "mean must be"),
        (apps.SqueezeNet, {"bypass": True}, "bypass must be one of"),
        (apps.SqueezeNet, {"bypass": "simple", "freq": 1}, "fire3 goes from 128 to 256"),
        (apps.SqueezeNet, {"pct_3x3": 50}, "at most 1"),
        (apps.MobileNet, {"alpha": float("nan")}, "alpha must be"),
        (apps.MobileNet, {"separable": False, "depth_multiplier": 2}, "depth_multiplier"),
        (apps.ResNetCIFAR, {"shortcut": "none", "gate": "shortcut"}, "no shortcut to"),
        (apps.ResNetCIFAR, {"ordering": "pre"}, "ordering must be one of"),
        (apps.ResNeXt50, {"cardinality": 0}, "cardinality must be"),
        (apps.SEResNet50, {"reduction": None}, "reduction must be"),
        (apps.VGG11, {"config": "C"}, "config must be one of 'A'"),
        (apps.VGG11, {"input_shape": (None, None, 3)}, "needs a known image size"),
        (apps.GoogLeNet, {"aux_heads": True, "include_top": False}, "needs include_top"),
        (apps.GoogLeNet, {"aux_heads": True, "input_shape": (64, 64, 3)}, "at least 5x5"),
        (apps.InceptionResNetV2, {"residual_scale": 0}, "residual_scale must be"),
        (apps.NASNetCIFAR, {"genotype": "A"}, "dictionary of two cells"),
    ],
)
def test_bad_arguments_name_their_cause(constructor, arguments, message):
    with pytest.raises(cf.UsageError, match=message):
        constructor(**arguments)


def test_decode_predictions():
    scores = np.zeros((1, 1000))
    scores[0, [2, 0]] = 0.75, 0.25
    assert apps.squeezenet.decode_predictions(scores, top=2) == [
        [("n01484850", "great_white_shark", 0.75), ("n01440764", "tench", 0.25)]
    ]
    with pytest.raises(ValueError, match=r"got \(1, 10\)"):
        apps.resnet.decode_predictions(scores[:, :10])


@pytest.mark.slow
def test_an_editor_shows_each_constructors_arguments():
    stub = ROOT / "keras_cnnfam/applications/__init__.pyi"
    assert stub.read_text() == run_python(ROOT / "tools/constructor_stubs.py")
    # One program writes every stub, so a constructor of each kind stands for the others.
    for name in ("ResNet50", "DenseNetCIFAR", "SqueezeNet", "MobileNet", "SSD", "FasterRCNN"):
        typed = f"import keras_cnnfam as cf\ncf.applications.{name}("
        (shown,) = jedi.Script(typed, project=jedi.Project(ROOT)).get_signatures()
        expected = inspect.signature(getattr(cf.applications, name)).parameters
        assert [each.name for each in shown.params] == list(expected)
