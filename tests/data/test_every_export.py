"""One data set reads alike from every layout and format, and no damage ends in a traceback."""

import contextlib
import os
import warnings

import numpy as np
import pytest
from shapes import draw_scenes
from tools_exports import OF_BOXES, OF_CLASSES, packed

import keras_cnnfam as cf
from keras_cnnfam.data.opening import open_data
from keras_cnnfam.data.reading import Reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ARCHIVES = (None, "zip", "gztar", None, "xztar")
# Set FUZZ_ROUNDS to run the last test for longer.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "6"))
JUNK = [
    b"",
    b"nan",
    b"-1",
    b"1e999",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\0",
    b"\xff",
    b"9" * 400,
    b"../",
]


def three_sets(seed, needs_objects):
    sets = {}
    for at, (role, count) in enumerate((("train", 15), ("validation", 8), ("test", 8))):
        scenes = draw_scenes(count, 3 * seed + at)
        if needs_objects:  # Every set has both classes.
            kept = [(name, pixels, each[0]) for name, (pixels, each) in scenes.items() if each]
            scenes = {
                name: (pixels, [(("red", "blue")[number % 2], *box[1:])])
                for number, (name, pixels, box) in enumerate(kept)
            }
        sets[role] = scenes
    return sets


def contents(split, names):
    """Return each image's bytes, with its class or its boxes."""
    found = {}
    for _, record in split.records():
        example = {key: value.numpy() for key, value in split.example(record).items()}
        if "boxes" in example:
            assert not example["crowd"].any()
            pixels = np.round(example["boxes"] * np.tile(example["size"][::-1], 2).astype(float), 2)
            pairs = zip(example["labels"], pixels.tolist(), strict=True)
            target = [(names[label], *box) for label, box in pairs if label >= 0]
        else:
            target = names[example["label"]]
        found[example["image"].tobytes()] = target
    return found


@pytest.mark.parametrize("write", [*OF_BOXES, *OF_CLASSES], ids=lambda write: write.__name__)
def test_one_data_set_reads_alike_from_every_export(write, tmp_path):
    seed = [*OF_BOXES, *OF_CLASSES].index(write)
    sets = three_sets(seed, needs_objects=write in OF_CLASSES)
    write(tmp_path / "my data", sets)
    source = cf.data.load(packed(tmp_path / "my data", ARCHIVES[seed % len(ARCHIVES)]))
    assert source.class_names == ("blue", "red")
    for role, scenes in sets.items():
        wanted = {
            pixels.tobytes(): objects if write in OF_BOXES else objects[0][0]
            for pixels, objects in scenes.values()
        }
        found = contents(getattr(source, role), source.class_names)
        assert [found.get(image) for image in wanted] == list(wanted.values())
        assert len(found) == len(wanted)


@pytest.mark.parametrize("write", [*OF_BOXES, *OF_CLASSES], ids=lambda write: write.__name__)
def test_every_file_is_accounted_for_and_no_damage_ends_in_a_traceback(write, tmp_path):
    write(tmp_path, three_sets(0, needs_objects=write in OF_CLASSES))
    for name in ("notes.docx", ".DS_Store"):
        (tmp_path / name).write_bytes(b"x")
    opened = open_data(tmp_path, Reading())
    used = {str(file.path) for split in opened.sets.values() for file, _ in split.files()}
    said = [*opened.label_files, *(x for items in opened.left_out.values() for x in items)]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    for file in (str(path) for path in files if str(path) not in used):
        assert sum(item.partition(" (")[0] == file for item in said) == 1, file

    rng = np.random.default_rng(ROUNDS)
    texts = sorted(opened.label_files)
    for _ in range(ROUNDS if texts else 0):
        file = tmp_path / rng.choice(texts)
        whole = damaged = file.read_bytes()
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(damaged) + 1)
            end = start + rng.choice([0, 1, 2, 3, 5, 8, 40, len(whole)])
            damaged = damaged[:start] + JUNK[rng.integers(len(JUNK))] + damaged[end:]
        file.write_bytes(damaged)
        with contextlib.suppress(cf.UsageError), warnings.catch_warnings(action="ignore"):
            open_data(tmp_path, Reading())
        file.write_bytes(whole)
