"""The processor time that `cf.data.load` takes on large made-up sets, at first and once more.

python benchmarks/opening.py --out runs/opening [--beside OTHER_CHECKOUT]

The sets are 50,000 small JPEGs in class folders, the same in a table, and 10,000 of them with
200,000 boxes, as COCO and as YOLO. Each opening has a process of its own, whose imports are not
counted. `--beside` also times the package in another folder, such as an earlier release.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

from keras_cnnfam._support.tables import format_table

OUT = flags.DEFINE_string("out", None, "A folder for the sets.", required=True)
BESIDE = flags.DEFINE_string("beside", None, "A folder with another keras_cnnfam in it.")

_IMAGES, _WITH_BOXES, _BOXES_EACH, _SIDE = 50_000, 10_000, 20, 64
_PROGRAM = """
import sys, time, warnings, tensorflow, keras_cnnfam as cf
warnings.simplefilter("ignore")
load, started = cf.data.load, time.process_time()
load(sys.argv[1])
print(time.process_time() - started)
"""


def write_sets(out: Path) -> None:
    random = np.random.default_rng(0)
    files = [out / f"folders/class{n % 10}/{n}.jpg" for n in range(_IMAGES)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (8, 8, 3), "uint8"))
        coarse.resize((_SIDE, _SIDE)).save(file)

    images, boxes = [], list[dict[str, object]]()
    for folder in ("coco", "yolo/images", "yolo/labels"):
        (out / folder).mkdir(parents=True)
    for number, file in enumerate(files[:_WITH_BOXES]):
        for folder in ("coco", "yolo/images"):
            os.link(file, out / folder / file.name)
        own = random.integers(1, _SIDE // 2, (_BOXES_EACH, 4))
        images.append({"id": number, "file_name": file.name})
        boxes += [{"image_id": number, "category_id": 1, "bbox": box} for box in own.tolist()]
        centred = np.hstack([own[:, :2] + own[:, 2:] / 2, own[:, 2:]]) / _SIDE
        np.savetxt(out / f"yolo/labels/{number}.txt", centred, "0 %.4f %.4f %.4f %.4f")
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}
    (out / "coco/boxes.json").write_text(json.dumps(content))
    rows = (f"{file.relative_to(out)},{file.parent.name}\n" for file in files)
    (out / "table.csv").write_text("".join(rows))


def seconds(data: Path, package: Path, cache: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(package), "CNNFAM_WEIGHTS": cache}
    command = [sys.executable, "-P", "-c", _PROGRAM, str(data)]
    printed = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
    return f"{float(printed):.1f}"


def main(arguments: list[str]) -> None:
    out, rows = Path(OUT.value).absolute(), []
    if not (out / "table.csv").exists():
        write_sets(out)
    packages = [Path(__file__).parents[1]] * 2 + ([Path(BESIDE.value)] if BESIDE.value else [])
    for name in ("folders", "table.csv", "coco", "yolo"):
        with tempfile.TemporaryDirectory() as cache:
            rows.append([name, *(seconds(out / name, package, cache) for package in packages)])
    headings = ["Seconds of CPU", "First", "Again", "Beside"][: 1 + len(packages)]
    print(format_table(headings, rows, range(1, len(headings))))


if __name__ == "__main__":
    app.run(main)
