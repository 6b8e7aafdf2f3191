"""`cnnfam finetune` on masks, beside segmentation_models_pytorch's FPN.

python benchmarks/segmentation.py DATA --out runs/segmentation

DATA holds camvid/ and magnetic-tile/. Each method runs in a process of its own and writes the test
photos' masks, which scikit-learn scores. It needs the `peers` extra and an idle machine.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image
from sklearn.metrics import jaccard_score

OUT = flags.DEFINE_string("out", None, "A folder for the sets and runs.", required=True)
METHODS = flags.DEFINE_list("methods", ["smp", "ours"], "Which to run now.")
PYTHON = flags.DEFINE_string("smp_python", sys.executable, "An interpreter that has the rival.")
FOR_CHOOSING = flags.DEFINE_bool("for_choosing", False, "Use no image of the test sets.")

Pairs = Iterator[tuple[str, Path, Path]]  # the set, the photo and its mask

_CNNFAM = [sys.executable, "-m", "keras_cnnfam"]
_RIVALS_SECONDS, _CAMVID_VOID = 240, 11
_RIVALS_SETTINGS = {"camvid": (224, 288, 11), "tiles": (256, 256, 2)}


def camvid(data: Path) -> Pairs:
    roles = {"train": "train", "val": "val", "test": "test"}
    for name, role in ({"train": "train", "val": "test"} if FOR_CHOOSING.value else roles).items():
        for photo in sorted((data / "camvid" / name).iterdir()):
            yield role, photo, data / "camvid" / f"{name}annot" / f"{photo.stem}.png"


def tiles(data: Path) -> Pairs:
    """Of each kind, the last quarter by the number in the name is tested."""
    for kind in sorted((data / "magnetic-tile").iterdir()):
        photos = sorted(kind.glob("Imgs/*.jpg"), key=lambda x: int(x.stem.rpartition("_")[2]))
        photos = photos[: 3 * len(photos) // 4] if FOR_CHOOSING.value else photos
        for at, photo in enumerate(photos):
            yield "train" if at < 3 * len(photos) // 4 else "test", photo, photo.with_suffix(".png")


def score(name: str, truth: Path, written: Path) -> float:
    """Return CamVid's mean IoU, or the IoU of the tiles' defects."""
    files = sorted(truth.iterdir())
    true, found = (
        np.concatenate([np.asarray(Image.open(folder / x.name)).ravel() for x in files])
        for folder in (truth, written)
    )
    if name == "tiles":
        return jaccard_score(true > 127, found > 127)
    return jaccard_score(true[true != _CAMVID_VOID], found[true != _CAMVID_VOID], average="macro")


def ours(name: str, data: Path, run: Path) -> Iterator[tuple[Path, str]]:
    """Yield the folders of masks from the first model and the last, and when each was ready."""
    started, first, saved = time.time(), run.with_suffix(".keras"), 0.0
    void = ["--ignore", str(_CAMVID_VOID)] * (name == "camvid")
    process = subprocess.Popen([*_CNNFAM, "finetune", data, "--out", run, *void])
    while process.poll() is None:
        if not saved and (run / "model.keras").exists():
            saved = time.time() - started
            shutil.copyfile(run / "model.keras", first)
        time.sleep(0.2)
    seconds, metrics = time.time() - started, json.loads((run / "metrics.json").read_text())
    print(name, "by our own count:", metrics["mean_iou"], metrics["iou_by_class"])
    for model, when in ((first, f"saved at {saved:.0f} s"), (run, f"exported at {seconds:.0f} s")):
        masks = run.with_name(f"{model.name}_masks")
        command = [*_CNNFAM, "predict", model, data / "test/images", "--masks", masks]
        subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
        yield masks, when


def smp(name: str, data: Path, run: Path) -> Iterator[tuple[Path, str]]:
    script, started = Path(__file__).parent / "side_by_side/smp_fpn.py", time.time()
    settings = map(str, (*_RIVALS_SETTINGS[name], _RIVALS_SECONDS))
    subprocess.run([PYTHON.value, script, data, *settings, run], check=True)
    yield run, f"done at {time.time() - started:.0f} s"


def main(arguments: list[str]) -> None:
    out = Path(OUT.value)
    for pairs in (camvid, tiles):
        name, data = pairs.__name__, out / pairs.__name__
        for role, *files in pairs(Path(arguments[1])):
            for folder, file in zip(("images", "masks"), files, strict=True):
                (data / role / folder).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, data / role / folder / file.name)
        for method in (x for x in (smp, ours) if x.__name__ in METHODS.value):
            for masks, when in method(name, data, out / f"{name}_{method.__name__}"):
                iou = score(name, data / "test/masks", masks)
                print(f"{name}, {method.__name__}: IoU {iou:.4%}, {when}", flush=True)


if __name__ == "__main__":
    app.run(main)
