"""`cnnfam finetune` beside timm's linear head and timm fully fine-tuned, on six small sets.

python benchmarks/finetuning_sets.py DATA SETS
python benchmarks/finetuning.py SETS --out runs/finetuning

Each method runs in a process of its own, timed from that process's start. Results are kept in
--out, so a second call runs only what is missing. It needs the `peers` extra and an idle machine.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

from keras_cnnfam._support.tables import format_table

OUT = flags.DEFINE_string("out", None, "A folder for the runs and results.", required=True)
METHODS = flags.DEFINE_list("methods", ["ours", "linear", "full"], "Which to run now.")

Result = dict[str, float]

_COLUMNS: dict[str, tuple[str, str, str]] = {
    "timm, linear": ("linear", "top1", "{:.1%}"),
    "timm, full": ("full", "top1", "{:.1%}"),
    "Our head": ("ours", "head_top1", "{:.1%}"),
    "Ours": ("ours", "top1", "{:.1%}"),
    "Linear saved, s": ("linear", "saved", "{:.0f}"),
    "Our head saved, s": ("ours", "saved", "{:.0f}"),
    "Ours ends, s": ("ours", "seconds", "{:.0f}"),
}


def ours(data: Path, run: Path) -> Result:
    started, saved = time.time(), 0.0
    process = subprocess.Popen(
        [sys.executable, "-m", "keras_cnnfam", "finetune", data, "--out", run]
    )
    while process.poll() is None:
        saved = saved or (time.time() - started) * (run / "model.keras").exists()
        time.sleep(0.1)
    metrics = json.loads((run / "metrics.json").read_text())
    return metrics | {"saved": saved, "seconds": time.time() - started}


def theirs(method: str) -> Callable[[Path, Path], Result]:
    def run(data: Path, unused: Path) -> Result:
        script, started = Path(__file__).parent / "side_by_side/timm_finetuning.py", time.time()
        result = json.loads(subprocess.check_output([sys.executable, script, method, data]))
        return result | {"saved": result["saved"] - started, "seconds": time.time() - started}

    return run


def main(arguments: list[str]) -> None:
    sets, out = sorted(Path(arguments[1]).iterdir()), Path(OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    for method in METHODS.value:
        for data in sets:
            if not (file := out / f"{data.name}_{method}.json").exists():
                run = ours if method == "ours" else theirs(method)
                file.write_text(json.dumps(run(data, out / data.name)))
    columns = {}
    for heading, (method, key, style) in _COLUMNS.items():
        if all(map(Path.exists, files := [out / f"{x.name}_{method}.json" for x in sets])):
            values = [json.loads(file.read_text())[key] for file in files]
            columns[heading] = [*map(style.format, [*values, statistics.mean(values)])]
    rows = zip([*(data.name for data in sets), "mean"], *columns.values(), strict=True)
    print(format_table(["", *columns], rows, range(1, len(columns) + 1)))


if __name__ == "__main__":
    app.run(main)
