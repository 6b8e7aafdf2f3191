"""LiteRT forms of models, made once and kept by each model's digest.

Making one needs TensorFlow, and so another process, unless this one has it already. Beside each
file stands a note of what opening the model warned of. A note alone says that it has no such form.
"""

import contextlib
import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

from keras_cnnfam._support.files import cache_folder, locate
from keras_cnnfam._support.version import __version__
from keras_cnnfam.formats.export_files import CARD_FILE, EXTRA_FOLDER, GRAPH_FILE, find_export
from keras_cnnfam.serving.opening import Named

_MOST_BYTES = 2_000_000_000
_CONVERTER = f"{__package__}.converter"


def folder() -> Path:
    return cache_folder() / "converted"


def converted_file(model: Named | Path, task: str | None) -> Path | None:
    """Return the model's LiteRT file, or None if it must run on Keras."""
    request = {"task": task or ""}
    if isinstance(model, Named):
        request |= {"model": model.name, "weights": model.weights or ""}
    else:
        request |= {"model": str(model.absolute()), "weights": ""}
    try:
        file = folder() / f"{_digest(model, task)}.tflite"
        note = file.with_suffix(".json")
        if not note.exists() or (json.loads(note.read_bytes())["converts"] and not file.exists()):
            _convert(request, file)
        noted = json.loads(note.read_bytes())
    except (OSError, ValueError):  # as with no room, or a damaged model, which Keras will report
        return None
    if not noted["converts"]:
        return None
    for message in noted["warnings"]:
        warnings.warn(message, stacklevel=2)
    with contextlib.suppress(OSError):  # A cache may be read-only, as in a container.
        os.utime(file)
    return file


def _digest(model: Named | Path, task: str | None) -> str:
    """Return what changes with the model's files, and with the code that converts them."""
    facts, source = [__version__, task or ""], model
    if isinstance(model, Named):
        facts += [model.name, model.weights or ""]
        source = Path(locate(model.weights)) if model.weights else Path(os.devnull)
    for file in _files_of(Path(str(source))):
        with file.open("rb") as contents:
            facts.append(hashlib.file_digest(contents, "sha256").hexdigest())
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    export = find_export(path)
    if export is None:  # a run, or a checkpoint's folder
        models = [*path.glob("model.cnnz"), *path.glob("model.keras")]
        return models[:1] or sorted(filter(Path.is_file, path.iterdir()))
    names = [GRAPH_FILE, f"{EXTRA_FOLDER}/{CARD_FILE}", "variables/*"]
    return [file for name in names for file in sorted(Path(export).glob(name))]


def _convert(request: dict[str, str], file: Path) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(file.parent, os.W_OK):
        return
    if sys.stderr and sys.stderr.isatty():
        print("Converting the model, once, so that it opens fast ...", file=sys.stderr)
    if "keras" in sys.modules:
        importlib.import_module(_CONVERTER).convert(**request, file=str(file))
    else:
        # With -P, no file in the working folder can pass for a module.
        command = [
            sys.executable,
            "-P",
            "-m",
            _CONVERTER,
            json.dumps(request | {"file": str(file)}),
        ]
        paths = os.pathsep.join([*filter(None, sys.path), str(Path(__file__).parents[3])])
        settings = {
            "PYTHONPATH": paths,
            "KERAS_BACKEND": "tensorflow",
            "CUDA_VISIBLE_DEVICES": "-1",
        }
        subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    _make_room()


def _make_room() -> None:
    """Delete the files that were used longest ago, but never the newest."""
    files = sorted(folder().glob("*.tflite"), key=lambda file: -file.stat().st_mtime)
    total = 0
    for number, file in enumerate(files):
        total += file.stat().st_size
        if number and total > _MOST_BYTES:
            file.with_suffix(".json").unlink(missing_ok=True)
            file.unlink(missing_ok=True)
