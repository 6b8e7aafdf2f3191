"""`cnnfam finetune` beside a practised user's timm script, on small sets.

python benchmarks/finetuning_sets.py DATA SETS
python benchmarks/finetuning.py SETS --out runs/finetuning

The methods take turns on each set, each in a process of its own, timed from that process's start.
Results are kept in --out, so a second call runs only what is missing. It needs the `peers` extra
and an idle machine.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from absl import app, flags

from keras_cnnfam._support.tables import format_table

OUT = flags.DEFINE_string("out", None, "A folder for the runs and results.", required=True)
METHODS = flags.DEFINE_list("methods", ["timm", "ours", "small", "resnet18"], "Which to run now.")
PYTHON = flags.DEFINE_string("timm_python", sys.executable, "An interpreter that has timm.")

Result = dict[str, float]

_OUR_FLAGS = {"ours": [], "small": ["--budget", "10MB"], "resnet18": ["--model", "resnet18"]}
_COLUMNS: dict[str, tuple[str, str, str]] = {
    "timm, frozen": ("timm", "head_top1", "{:.1%}"),
    "timm": ("timm", "top1", "{:.1%}"),
    "Ours": ("ours", "top1", "{:.1%}"),
    "10MB": ("small", "top1", "{:.1%}"),
    "ResNet-18": ("resnet18", "top1", "{:.1%}"),
    "timm saved, s": ("timm", "saved", "{:.0f}"),
    "timm tested, s": ("timm", "tested", "{:.0f}"),
    "Our head saved, s": ("ours", "saved", "{:.0f}"),
    "Ours exported, s": ("ours", "seconds", "{:.0f}"),
    "10MB exported, s": ("small", "seconds", "{:.0f}"),
}


def ours(data: Path, run: Path, more: list[str]) -> Result:
    started, saved = time.time(), 0.0
    process = subprocess.Popen(
        [sys.executable, "-m", "keras_cnnfam", "finetune", data, "--out", run, *more]
    )
    while process.poll() is None:
        saved = saved or (time.time() - started) * (run / "model.keras").exists()
        time.sleep(0.1)
    metrics = json.loads((run / "metrics.json").read_text())
    return metrics | {"saved": saved, "seconds": time.time() - started}


def theirs(data: Path) -> Result:
    script, started = Path(__file__).parent / "side_by_side/timm_finetuning.py", time.time()
    result = json.loads(subprocess.check_output([PYTHON.value, script, data]))
    return result | {key: result[key] - started for key in ("saved", "tested")}


def main(arguments: list[str]) -> None:
    sets, out = sorted(Path(arguments[1]).iterdir()), Path(OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    for data in sets:
        for method in METHODS.value:
            run = out / f"{data.name}_{method}"
            if not (file := out / f"{run.name}.json").exists():
                result = theirs(data) if method == "timm" else ours(data, run, _OUR_FLAGS[method])
                file.write_text(json.dumps(result))
    columns = {}
    for heading, (method, key, style) in _COLUMNS.items():
        if all(map(Path.exists, files := [out / f"{x.name}_{method}.json" for x in sets])):
            values = [json.loads(file.read_text())[key] for file in files]
            columns[heading] = [*map(style.format, [*values, statistics.mean(values)])]
    rows = zip([*(data.name for data in sets), "mean"], *columns.values(), strict=True)
    print(format_table(["", *columns], rows, range(1, len(columns) + 1)))


if __name__ == "__main__":
    app.run(main)
