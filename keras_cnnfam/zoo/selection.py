"""Which checkpoint a constructor's `weights` means, and which arguments it then fixes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown
from keras_cnnfam.zoo.catalogue import Record, records
from keras_cnnfam.zoo.fetching import matches_checksum
from keras_cnnfam.zoo.reproduced import TAG, shipped
from keras_cnnfam.zoo.variants import TENSORFLOW_PREFIX, VARIANTS

Arguments = Mapping[str, Any]

# They change how a model trains, and not what its weights compute.
_FREE_ARGUMENTS = {"aux_heads", "aux_weight", "bn_momentum", "resolution"}
_FREE_ARGUMENTS |= {"dropout", "dropout_rate", "drop_path", "initial_bias", "layer_scale"}
_FREE_ARGUMENTS |= {"revive_classes"}


def choose_record(
    constructor: str, defaults: Arguments, arguments: Arguments
) -> tuple[Record, Path | None]:
    """Return the checkpoint that `arguments["weights"]` means, and its file if it is a path."""
    weights = arguments["weights"]
    if not isinstance(weights, str | os.PathLike):
        raise UsageError(f"weights must be None, a name or a path; got {weights!r}.")
    family = [r for r in records().values() if VARIANTS[r.model].constructor == constructor]
    if not family:
        has_shipped = any(VARIANTS[x.model].constructor == constructor for x in shipped().values())
        raise UsageError(
            f"{constructor} has no pretrained weights from ImageNet, so weights must be None, "
            f"{f'{TAG!r}, ' * has_shipped}or a .keras or .weights.h5 file; got {weights!r}."
        )
    text = str(weights).strip().lower().removeprefix(TENSORFLOW_PREFIX)
    names = [record.name for record in family]
    if text in names:
        return records()[text], None

    candidates = _of_the_variant(family, defaults, arguments)
    if text == "imagenet" or any(text == record.tag for record in family):
        for record in candidates:
            if record.may_be_default if text == "imagenet" else text == record.tag:
                return record, None
        given = ", ".join(f"{k}={arguments[k]!r}" for k in defaults if k in arguments)
        raise UsageError(
            f"{constructor}({given}) has no {text!r} weights. There are: {', '.join(names)}."
        )

    path = Path(weights).expanduser()
    if path.is_dir():
        for record in candidates:
            if (path / record.filename).is_file():
                return record, path / record.filename
        wanted = ", ".join(record.filename for record in candidates or family)
        raise UsageError(f"{path} has none of the files for this model: {wanted}.")
    if path.is_file():
        return _identify(path, family), path
    if text in records():
        raise UsageError(f"{text!r} is not for {constructor}. Use create_model({text!r}).")
    if len(path.parts) > 1 or path.suffix in (".h5", ".net", ".pth", ".safetensors"):
        raise UsageError(f"The weights file {path} does not exist.")
    known = names if "." in text else ["imagenet", *(record.tag for record in family)]
    raise UsageError(describe_unknown(f"{constructor} weights", weights, known))


def require_fitting(
    name: str, needed: Arguments, defaults: Arguments, arguments: Arguments
) -> None:
    """Refuse any of the family's arguments that contradicts those which the weights need."""
    if key := contradicted(needed, defaults, arguments):
        raise UsageError(
            f"{key}={arguments[key]!r} contradicts the weights {name}, which need "
            f"{key}={needed.get(key, defaults[key])!r}. Leave it out, or choose other weights: see "
            "`cnnfam list weights`."
        )


def contradicted(needed: Arguments, defaults: Arguments, arguments: Arguments) -> str | None:
    """Return the first of the family's arguments that is not as the weights need it."""
    for key in sorted(arguments.keys() & defaults.keys() - _FREE_ARGUMENTS):
        leaves_it_open = arguments[key] is None and defaults[key] is None
        if not leaves_it_open and not _same(arguments[key], needed.get(key, defaults[key])):
            return key
    return None


def _of_the_variant(
    family: list[Record], defaults: Arguments, arguments: Arguments
) -> list[Record]:
    """Return the family's checkpoints that fit the constructor's arguments, best first."""
    keys = {key for record in family for key in VARIANTS[record.model].arguments}
    wanted = {**defaults, **arguments}

    def fits(record: Record) -> bool:
        values = {**defaults, **VARIANTS[record.model].arguments}
        return all(_same(wanted[key], values[key]) for key in keys)

    def rank(record: Record) -> tuple[Any, ...]:
        return record.peer.view.size == wanted.get("resolution"), record.rank

    return sorted(filter(fits, family), key=lambda r: (rank(r), r.peer.view.size), reverse=True)


def _identify(path: Path, family: list[Record]) -> Record:
    for record in family:
        if path.name == record.filename:
            return record
    for record in family:
        if record.checksum and matches_checksum(path, record.checksum):
            return record
    raise UsageError(
        f"{path} has neither the name nor the checksum of a file in the catalogue. For another "
        "library's weights, use import_weights; Keras files must end in .keras or .weights.h5."
    )


def _same(given: Any, wanted: Any) -> bool:
    # The command line reads a version such as "1.1" as a number.
    return bool(given == wanted) or str(given) == str(wanted)
