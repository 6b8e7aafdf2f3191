import contextlib
import random

import pytest

import keras_cnnfam as cf
from keras_cnnfam.zoo.variants import DETECTORS, VARIANTS


def test_every_recipe_is_named_cited_and_marked_consistently():
    for recipe in map(cf.get_recipe, cf.list_recipes()):
        if recipe.name.endswith("_fast"):  # it may reshape its network, and names the family
            assert recipe.model.startswith(recipe.name.split("_")[0])
            continue
        assert recipe.name == "quickstart" or recipe.name.startswith(f"{recipe.model}_")
        assert recipe.source
        assert recipe.open_choices.keys() <= recipe.settings().keys()
        if recipe.name.endswith("_short") or recipe.keep == "best":
            assert recipe.data.holdout > 0
        else:
            # EfficientNetV2 trains on smaller images than it is tested on.
            sides = recipe.data.image_size, recipe.test.crop_size
            assert (VARIANTS | DETECTORS)[recipe.model].input_size in sides
            assert recipe.trains_a_detector == (recipe.model in DETECTORS)


def test_every_variant_with_a_published_result_has_its_papers_recipe():
    papers = [name for name in cf.list_recipes() if not name.endswith(("_short", "_fast"))]
    trained = {cf.get_recipe(name).model for name in papers}
    assert {name for name, variant in VARIANTS.items() if variant.published_error} <= trained


def test_every_value_survives_printing_and_setting():
    for name in random.Random(0).sample(cf.list_recipes(), 20):
        recipe = cf.get_recipe(name)
        assert cf.get_recipe(name, {k: str(v) for k, v in recipe.settings().items()}) == recipe


def test_any_text_is_accepted_or_refused_cleanly():
    draw, keys = random.Random(0), [*cf.get_recipe("quickstart").settings(), "model_args.x", "."]
    pieces = ["", "0", "1", "-1", ".5", "e", "9", "nan", "inf", "none", "true", ",", "[", ")", "\0"]
    accepted = 0
    for _ in range(1500):
        key, text = draw.choice(keys), "".join(draw.choices(pieces, k=draw.randint(1, 3)))
        with contextlib.suppress(cf.UsageError):
            cf.get_recipe("quickstart", {key: text})
            accepted += 1
    assert 50 < accepted < 1000


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("optimizer.lr", " 5e-2 ", 0.05),
        ("steps", "64_000", 64_000),
        ("steps", "1e3", 1000),
        ("optimizer.nesterov", "FALSE", False),
        ("optimizer.clip_norm", "None", None),
        ("schedule.drops", "[0.5, 0.75]", (0.5, 0.75)),
        ("optimizer.decay_on", "conv,bias", ("conv", "bias")),
        ("data.augmentation", "none", "none"),
        ("model_args.shortcut", "none", "none"),
        ("model_args.bypass", "None", None),
        ("model_args.bottleneck", "true", True),
        ("model_args.depth", "14", 14),
    ],
)
def test_values_as_people_type_them(key, text, value):
    assert cf.get_recipe("quickstart", {key: text}).settings()[key] == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimiser.lr": 1}, "Did you mean 'optimizer.lr'"),
        ({"lr": 1}, "Did you mean 'optimizer.lr'"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"model.depth": 8}, "Did you mean 'model_args.depth'"),
        ({"model": "resnet21"}, "Unknown model"),
        ({"optimizer.lr": "0,1"}, "takes a number"),
        ({"optimizer.lr": "nan"}, "above 0"),
        ({"epochs": "1.5"}, "whole number"),
        ({"epochs": 2, "steps": 2}, "either epochs or steps"),
        ({"schedule.drops": "30,60"}, "fraction of the run"),
        ({"accumulation": 7}, "multiple of accumulation"),
        ({"model_args.resolution": 128}, "data.image_size"),
        ({"data.normalization": "pixel", "test.protocols": "dense"}, "fixes the image size"),
    ],
)
def test_bad_overrides_name_their_cause(overrides, message):
    with pytest.raises(cf.UsageError, match=message):
        cf.get_recipe("quickstart", overrides)
