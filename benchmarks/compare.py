"""Our speed beside stock Keras's and PyTorch's. It needs the `peers` extra and an idle machine.

python benchmarks/compare.py --photos photos/
python benchmarks/compare.py --work train --models resnet20 --nocompile

Where TensorFlow leaves oneDNN off, a further row shows `fit()` with the dataset made first.
With ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2, a newer processor imitates that row, and
all contenders run the older one's kernels.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from absl import app, flags
from side_by_side import detecting, loading, predicting, serving, training, whole_trainer
from side_by_side.racing import Contender, Result, race, run_apart

from keras_cnnfam._support import onednn
from keras_cnnfam.zoo.variants import get_variant

_WORKS = ("train", "trainer", "serve", "load", "predict", "detect")
_NEED_PHOTOS = {"serve", "load", "predict"}
_PRECISIONS = ["float32", "mixed_bfloat16"] if onednn.has_fast_bfloat16() else ["float32"]
# The backward pass is twice the forward one.
_PASSES = 3

WORK = flags.DEFINE_multi_enum("work", _WORKS, _WORKS, "What to time; may repeat.")
MODELS = flags.DEFINE_list("models", list(training.CASES), "The networks.")
PRECISIONS = flags.DEFINE_list("precisions", _PRECISIONS, "For train.")
COMPILE = flags.DEFINE_bool("compile", True, "Time torch.compile too, which starts slowly.")
PHOTOS = flags.DEFINE_string("photos", "", "Class folders of JPEGs, for serve, load and predict.")
COUNT = flags.DEFINE_integer(
    "count", None, "Photos in a pass; by default 3,200 for load and 1,000 for predict.", 32
)
ROUNDS = flags.DEFINE_integer("rounds", 5, "Turns for each contender.", lower_bound=1)
SECONDS = flags.DEFINE_float("seconds", 2.0, "The least length of a turn.")


def time_training() -> None:
    for precision in PRECISIONS.value:
        # Which library is fastest depends on the processor, by a factor of two on some of AMD's.
        products = training.numpy_product, training.tensorflow_product, training.torch_product
        timed = run({each.__name__: partial(each, precision) for each in products})
        peak = max(max(result.rates) for result in timed.values()) * training.MATRIX_MACS
        print(f"Matrix-multiply peak in {precision}: {2 * peak / 1e9:.0f} GFLOP/s\n")
        for name in MODELS.value:
            contenders = {
                "ours": training.ours,
                "ours in fit()": training.own_fit,
                "stock Keras": training.stock_keras,
                "PyTorch": training.pytorch,
            }
            if training.CASES[name].is_grouped:
                del contenders["stock Keras"]  # minutes a step on a CPU
            if onednn.is_off_by_default() or os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
                contenders["fit(), left off"] = training.own_fit_left_off
            if COMPILE.value:
                contenders["torch.compile"] = partial(training.pytorch, compiled=True)
            results = run({key: partial(each, name, precision) for key, each in contenders.items()})
            share = _PASSES * get_variant(name).mmacs * 1e6 / peak
            report(f"Training {name} in {precision}", results, share)


def time_trainer() -> None:
    precision = PRECISIONS.value[-1]
    with tempfile.TemporaryDirectory() as scratch:
        contenders = {
            "whole trainer": partial(whole_trainer.trainer, precision, Path(scratch)),
            "bare step": partial(whole_trainer.bare_step, precision),
        }
        report(f"The trainer on resnet20 in {precision}", run(contenders))


def time_serving(photos: Path) -> None:
    for name in (name for name in MODELS.value if name in serving.MODELS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            run_apart(serving.write_exports, name, photos, folder)
            contenders = {
                "stock SavedModel": partial(serving.saved_model, folder / "stock"),
                "our SavedModel": partial(serving.saved_model, folder / "ours"),
                "our LiteRT": partial(serving.litert, folder / "float.tflite"),
                "our LiteRT, int8": partial(serving.litert, folder / "int8.tflite"),
            }
            report(f"Serving {name}", run(contenders))


def time_loading(photos: Path) -> None:
    contenders = {"ours": loading.ours, "torchvision": loading.pytorch}
    with repeated(photos, COUNT.value or loading.PHOTOS) as folder:
        report("Loading", run({key: partial(each, folder) for key, each in contenders.items()}))


def time_predicting(photos: Path) -> None:
    contenders = {"ours": predicting.ours, "stock Keras": predicting.stock_keras}
    with repeated(photos, COUNT.value or predicting.PHOTOS) as folder:
        for name in (name for name in MODELS.value if name in serving.MODELS):
            results = run({key: partial(each, name, folder) for key, each in contenders.items()})
            report(f"Predicting with {name}", results)


def time_detectors() -> None:
    for name in detecting.CASES:
        with tempfile.TemporaryDirectory() as scratch:
            run_apart(detecting.write_data_and_export, name, folder := Path(scratch))
            for work, ours, theirs in (
                ("Training", detecting.our_step, detecting.torch_step),
                ("Serving", detecting.our_answer, detecting.torch_answer),
            ):
                both = {"ours": partial(ours, name, folder), "torchvision": partial(theirs, name)}
                report(f"{work} {name}", run(both))


@contextmanager
def repeated(photos: Path, count: int) -> Iterator[Path]:
    """Class folders with exactly `count` links to the JPEGs under `photos`."""
    files = sorted(photos.resolve().rglob("*.[jJ][pP]*[gG]"))
    if not files:
        raise app.UsageError(f"{photos} has no JPEGs.")
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            file = files[number * len(files) // count]
            link = Path(scratch, file.parent.name, f"{number}.jpg")
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(file)
        yield Path(scratch)


def run(contenders: Mapping[str, Contender]) -> dict[str, Result]:
    return race(contenders, ROUNDS.value, SECONDS.value)


def report(title: str, results: Mapping[str, Result], share_of_peak: float | None = None) -> None:
    """`share_of_peak` is that of one image a second."""
    print(title)
    for name, result in results.items():
        print(
            f"  {name:<17}{result.rate:8.2f} images/s "
            f"({min(result.rates):.2f} to {max(result.rates):.2f}), {result.megabytes:.0f} MB, "
            f"first step after {result.first_seconds:.1f} s"
            + (f", {result.rate * share_of_peak:.0%} of peak" if share_of_peak else "")
        )
    print(flush=True)


def main(arguments: list[str]) -> None:
    if unknown := {*arguments[1:], *MODELS.value} - training.CASES.keys() or arguments[1:]:
        raise app.UsageError(f"--models takes {', '.join(training.CASES)}; got {min(unknown)}.")
    if _NEED_PHOTOS & set(WORK.value) and not PHOTOS.value:
        raise app.UsageError("serve, load and predict need --photos.")
    # The contenders share a GPU, and TensorFlow would take all of its memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if "train" in WORK.value:
        time_training()
    if "trainer" in WORK.value:
        time_trainer()
    if "serve" in WORK.value:
        time_serving(Path(PHOTOS.value))
    if "load" in WORK.value:
        time_loading(Path(PHOTOS.value))
    if "predict" in WORK.value:
        time_predicting(Path(PHOTOS.value))
    if "detect" in WORK.value:
        time_detectors()


if __name__ == "__main__":
    app.run(main)
