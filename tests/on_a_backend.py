"""What a user does on the backend that KERAS_BACKEND names. It prints the answers as JSON."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

import keras_cnnfam as cf

folder = Path(sys.argv[1])
photos, found = folder / "photos", {}

for file in sorted(folder.glob("*.keras")):
    rows = list(cf.predict(cf.load(file), photos))
    found[f"predict {file.stem}"] = [{k: x for k, x in row.items() if k != "path"} for row in rows]

later = cf.load(folder / "later.keras")
photo = min(photos.rglob("*.jpg"))
found["one"] = cf.Predictor([later, cf.load(folder / "grey.keras")])(photo)["scores"]
found["embed"] = cf.embed(later, photos).tolist()
found["explain"] = cf.explain(later, photo, label="red").heatmap[::4, ::4].tolist()
for protocol in ("1-crop", "10-crop"):
    found[protocol] = cf.evaluate(later, photos, protocol=protocol, out=folder / protocol)["loss"]

# Transfer learning, as in Keras's guides.
base = cf.create_model("resnet8", include_top=False, pooling="avg", output_stride=4)
base.trainable = False
images = np.random.default_rng(0).uniform(0, 255, (4, 32, 32, 3)).astype("float32")
inputs = keras.Input((32, 32, 3))
maps = cf.layers.ConvNeXtBlock(3, drop_path=0.1)(cf.layers.InvertedResidual(8, 2)(inputs / 255))
both = keras.layers.Concatenate()([base(inputs), keras.layers.GlobalAveragePooling2D()(maps)])
model = keras.Model(inputs, keras.layers.Dense(2, "softmax")(both))
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
losses = model.fit(images, np.arange(4) % 2, epochs=8, verbose=0).history["loss"]
assert losses[-1] < losses[0], losses
cf.save(model, folder / "own" / "own.keras", class_names=["a", "b"])
again = cf.load(folder / "own" / "own.keras")
np.testing.assert_allclose(*(x.predict(images, verbose=0) for x in (again, model)), atol=1e-6)

for build in (cf.applications.UNet, cf.applications.DeepLabV3Plus):
    layers = [keras.layers.Conv2D(4, 3, 2, "same") for _ in range(2)]
    backbone = keras.Sequential([keras.Input((None, None, 3)), *layers])
    model = build(backbone, ["dark", "light"], input_shape=(32, 32, 3), width=2)
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    losses = model.fit(images, np.ones((4, 32, 32)), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0], losses

if keras.config.backend() != "tensorflow":
    for refused in (
        lambda: cf.export(later, folder / "export"),
        lambda: cf.evaluate(later, photos, protocol="dense"),
        lambda: cf.train(cf.get_recipe("quickstart", {"data.auto_augment": True}), None),
    ):
        try:
            refused()
        except cf.UsageError as error:
            assert "KERAS_BACKEND=tensorflow" in str(error), error
        else:
            raise AssertionError("It was not refused.")
print(json.dumps(found))
