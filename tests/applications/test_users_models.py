"""`register_model`: the user's own builder, wherever one of our names serves."""

import keras
import pytest
from support import tiny_recipe

import keras_cnnfam as cf
from keras_cnnfam.cli.main import main
from keras_cnnfam.zoo.variants import VARIANTS

pytestmark = pytest.mark.usefixtures("without_exports")

MODULE = """
import keras, keras_cnnfam as cf

def build(input_shape, classes, width=4):
    layers = keras.layers
    steps = [layers.Rescaling(1 / 255), layers.Conv2D(width, 3), layers.Flatten()]
    return keras.Sequential([keras.Input(input_shape), *steps, layers.Dense(classes, "softmax")])

cf.register_model("mine", build, input_size=14, channels=1)
"""


@pytest.fixture(autouse=True)
def own_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MODULE)
    yield
    VARIANTS.pop("mine", None)


def test_commands_train_sweep_and_study_it(small_npz, capsys):
    train = f"train quickstart --data {small_npz} --out run --set model=mine data.image_size=14"
    train += " model_args.width=2 data.normalization=model epochs=1"
    assert main(train.split()) == 2
    assert main([*train.split(), "--module", "mine.py"]) == 0
    assert cf.load("run").count_params() == 20 + 12 * 12 * 2 * 10 + 10
    rows = cf.sweep("mine", "sweep", grid={"width": [1, 2]}, verbose=False)["rows"]
    assert [row["params"] for row in rows] == [145_010, 289_020]
    assert main(["list"]) == 0 and "\nmine " in capsys.readouterr().out
    assert main(["study", "responses", "mine", "--data", str(small_npz)]) == 0

    del VARIANTS["mine"]  # the run names it, and still opens, without running anything
    assert main(["evaluate", "run"]) == 0 and "mine" not in VARIANTS


def test_another_model_of_the_same_size_is_not_taken_for_the_run(small_npz):
    def build(activation):
        steps = [keras.layers.Conv2D(2, 3, activation=activation), keras.layers.Flatten()]
        return keras.Sequential(
            [keras.Input((14, 14, 1)), *steps, keras.layers.Dense(10, "softmax")]
        )

    recipe = cf.get_recipe("quickstart", {"steps": 1, "data.source": small_npz})
    first = cf.train(recipe, "run", model=build("relu"), verbose=False)
    assert cf.train(recipe, "run", model=build("relu"), verbose=False) == first
    with pytest.raises(cf.UsageError, match="a different run: architecture was"):
        cf.train(recipe, "run", model=build("tanh"), verbose=False)


def test_a_backbone_gets_a_head_and_a_classifier_loses_its_own(small_npz):
    cf.register_model("mine", lambda: keras.Sequential([keras.layers.Conv2D(4, 3)]))
    recipe = tiny_recipe(small_npz, model="mine", steps=1, data__normalization="model")
    cf.train(recipe, None, task=(task := cf.tasks.Classification()), verbose=False)
    assert task.model.output_shape == (None, 10)
    exec(MODULE, {})
    assert cf.create_model("mine", include_top=False).output_shape == (None, 12, 12, 4)


def test_mistakes_are_named():
    exec(MODULE, {})
    with pytest.raises(cf.UsageError, match="Did you mean 'width'"):
        cf.create_model("mine", widht=3)
    with pytest.raises(cf.UsageError, match="one of our models"):
        cf.register_model("ResNet50", print)
    cf.register_model("mine", lambda classes: cf.create_model("resnet8"))
    with pytest.raises(cf.UsageError, match="10 outputs for 3 classes"):
        cf.create_model("mine", classes=3)
