"""The TFDS route, on datasets really prepared on disk. Nothing here downloads."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from shapes import draw_scenes, objects_of
from shapes import tiny_recipe as detector_recipe
from support import tiny_recipe

import keras_cnnfam as cf

pytestmark = pytest.mark.usefixtures("without_exports")


class CnnfamShades(tfds.core.GeneratorBasedBuilder):
    """Flat images whose shade is their number. Like ImageNet, it hides its test labels."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "picture": tfds.features.Image(shape=(None, None, 3)),
            "kind": tfds.features.ClassLabel(names=["even", "odd"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "kind"),
        )

    def _split_generators(self, dl_manager):
        shades = {
            "train": range(60),
            "extra": range(60, 80),
            "validation": range(80, 89),
            "test": range(200, 205),
        }
        return {name: self._generate_examples(numbers) for name, numbers in shades.items()}

    def _generate_examples(self, numbers):
        for n in numbers:
            picture = np.full((10 + n % 3, 12, 3), n, "uint8")
            yield n, {"picture": picture, "kind": n % 2 if n < 200 else -1}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("tfds")
    config = tfds.download.DownloadConfig(num_shards=4, try_download_gcs=False)
    CnnfamShades(data_dir=root).download_and_prepare(download_config=config)
    CnnfamFaces(data_dir=root).download_and_prepare(download_config=config)
    return root


@pytest.fixture(autouse=True)
def offline(prepared, monkeypatch):
    def refuse(self, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setenv("TFDS_DATA_DIR", str(prepared))
    monkeypatch.setattr(tfds.core.DatasetBuilder, "download_and_prepare", refuse)


def shades(split, seed=None):
    """Each example's shade by its index, in reading order."""
    found = {}
    for index, record in split.records(None if seed is None else tf.constant([seed, 0], "int64")):
        image, label = split.decode(record)
        assert int(label) == int(image[0, 0, 0]) % 2
        found[int(index)] = int(image[0, 0, 0])
    return found


@pytest.mark.parametrize(
    "where", ["tfds:cnnfam_shades", "{}/cnnfam_shades", "{}/cnnfam_shades/1.0.0"]
)
def test_opens_by_name_or_folder(where, prepared):
    source = cf.data.load(where.format(prepared), tfds_train_split="train+extra")
    assert (source.class_names, source.validation) == (("even", "odd"), None)
    assert sorted(shades(source.train).values()) == list(range(80))
    assert sorted(shades(source.test).values()) == list(range(80, 89))


def test_shuffling_and_holding_out_keep_each_examples_index():
    whole = cf.data.load("tfds:cnnfam_shades").train
    rest, held_out = whole.divide(0.1)
    assert (len(rest), len(held_out)) == (54, 6)
    assert shades(rest, seed=1) | shades(held_out) == shades(whole)
    assert list(shades(rest, seed=1)) == list(shades(rest, seed=1)) != list(shades(rest, seed=2))


def test_a_recipe_trains_from_it(tmp_path):
    metrics = cf.train(tiny_recipe("tfds:cnnfam_shades", epochs=1), tmp_path, verbose=False)
    assert metrics["test_images"] == 9
    assert cf.load(tmp_path).output_shape == (None, 2)


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn_cropped", "imagenet2012", "mnist"])
def test_the_papers_datasets_reach_the_download_and_its_failure_is_explained(name):
    with pytest.raises(cf.UsageError, match=f"could not prepare {name} .no route.* offline"):
        cf.data.load(f"tfds:{name}")


def test_unknown_names_and_splits():
    with pytest.raises(cf.UsageError, match="Did you mean 'cifar10'"):
        cf.data.load("tfds:cifar_10")
    with pytest.raises(cf.UsageError, match="no split 'more'"):
        cf.data.load("tfds:cnnfam_shades", tfds_train_split="more")


class CnnfamBoxes(tfds.core.GeneratorBasedBuilder):
    """Laid out as TFDS's VOC is. Its test images have no objects, like VOC 2012's."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        objects = {
            "bbox": tfds.features.BBoxFeature(),
            "label": tfds.features.ClassLabel(names=["blue", "red"]),
            "is_difficult": np.bool_,
        }
        features = {"image": tfds.features.Image(), "objects": tfds.features.Sequence(objects)}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        seeds = {"train": 0, "validation": 1, "test": None}
        return {name: self._generate_examples(seed) for name, seed in seeds.items()}

    def _generate_examples(self, seed):
        for name, (pixels, listed) in draw_scenes(8, seed or 0).items():
            h, w, _ = pixels.shape
            objects = [
                {"bbox": (b / h, a / w, d / h, c / w), "label": x, "is_difficult": x == "red"}
                for x, a, b, c, d in (() if seed is None else listed)
            ]
            objects = [each | {"bbox": tfds.features.BBox(*each["bbox"])} for each in objects]
            yield name, {"image": pixels, "objects": objects}


@pytest.mark.slow
def test_boxes_are_read_joined_and_trained_on(prepared, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setenv("TFDS_DATA_DIR", str(prepared))
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    CnnfamBoxes(data_dir=prepared).download_and_prepare(download_config=config)
    source = cf.data.load("tfds:cnnfam_boxes+cnnfam_boxes")
    assert (len(source.train), len(source.test)) == (16, 8)
    assert len({int(index) for index, _ in source.train.records()}) == 16
    wanted = [objects for _, objects in draw_scenes(8, 1).values()]
    assert sorted(objects_of(source.test, source.class_names).values()) == sorted(wanted)
    example = source.test.example(next(iter(source.test.records()))[1])
    assert (example["difficult"].numpy() == (example["labels"].numpy() == 1)).all()
    metrics = cf.train(detector_recipe("tfds:cnnfam_boxes", epochs=1), None, verbose=False)
    assert np.isfinite(metrics["loss"])


class CnnfamFaces(tfds.core.GeneratorBasedBuilder):
    """Laid out as CelebA is."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        attributes = dict.fromkeys(("Odd", "Bright"), np.bool_)
        features = {"image": tfds.features.Image(shape=(8, 8, 3)), "attributes": attributes}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {role: self._generate_examples() for role in ("train", "validation", "test")}

    def _generate_examples(self):
        for n in range(0, 250, 25):
            attributes = {"Odd": n % 2 == 1, "Bright": n > 128}
            yield n, {"image": np.full((8, 8, 3), n, "uint8"), "attributes": attributes}


def test_celebas_recipe_reads_attributes_as_tags():
    recipe = cf.get_recipe("mobilenet_celeba", {"data.source": "tfds:cnnfam_faces"})
    source = cf.tasks.MultiLabel().load_data(recipe.data)
    assert source.class_names == ("Bright", "Odd") and len(source.validation) == 10
    for _, record in source.train.records():
        shade = int((example := source.train.example(record))["image"][0, 0, 0])
        assert example["target"].numpy().tolist() == [shade > 128, shade % 2]
