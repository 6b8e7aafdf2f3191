"""The public ImageNet checkpoints that we can load. This module imports no Keras."""

import csv
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import resources

from keras_cnnfam.zoo.peers import PEERS, STATISTICS, Peer

HUB_PREFIX = "hf:"
IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Record:
    """One checkpoint.

    Attributes:
        name: `model.tag`, where `model` is a registered variant.
        peer: The network that it was trained as, with its graph details and preprocessing.
        location: A URL, or "hf:" and a Hugging Face repository.
        checksum: "sha256:" or "md5:" and the digest or its start. Empty where none is known.
        licence: As its publisher states it.
        published: The publisher's ImageNet top-1 in percent, by test size; never our measurement.
        was_loaded: We have loaded the real file. For the rest, only the importer is tested.
        classes: How many its classifier scores. Only with 1,000 are they ImageNet's.
    """

    name: str
    peer: Peer
    location: str
    checksum: str
    licence: str
    published: Mapping[int, float]
    was_loaded: bool
    classes: int

    @property
    def model(self) -> str:
        return self.name.partition(".")[0]

    @property
    def tag(self) -> str:
        return self.name.partition(".")[2]

    @property
    def filename(self) -> str:
        if self.location.startswith(HUB_PREFIX):
            return f"{self.name}.safetensors"
        return self.location.rpartition("/")[2]

    @property
    def may_be_default(self) -> bool:
        """Whether `weights="imagenet"` may mean it: never if its licence forbids commerce."""
        is_restricted = re.search(r"\bnc\b|non-?commercial", self.licence, re.IGNORECASE)
        return self.classes == IMAGENET_CLASSES and not is_restricted

    @property
    def rank(self) -> tuple[bool, float]:
        """A file that we have tested comes first, then the most accurate."""
        return self.was_loaded, max(self.published.values(), default=0.0)

    def describe_published(self) -> str:
        return ", ".join(f"{top1:g}% at {size}" for size, top1 in self.published.items())


@functools.cache
def records() -> Mapping[str, Record]:
    return {row["name"]: _record(row) for row in read_table("catalogue.tsv")}


def read_table(filename: str) -> list[dict[str, str]]:
    return list(csv.DictReader(_lines(filename), delimiter="\t", quoting=csv.QUOTE_NONE))


def list_weights() -> list[str]:
    """List the pretrained ImageNet weights.

    Returns:
        Names of the form `model.tag`, for `create_model` or a constructor's `weights`.

    Example:
        print([name for name in cf.list_weights() if name.startswith("resnet18.")])
    """
    return list(records())


@functools.cache
def imagenet_classes() -> tuple[tuple[str, str], ...]:
    """Return the WordNet id and name of each class."""
    return tuple(line.partition("\t")[::2] for line in _lines("imagenet_classes.tsv"))


def _record(row: Mapping[str, str]) -> Record:
    peer, size = PEERS[row["peer"]], int(row["size"])
    view = replace(
        peer.view,
        size=size,
        crop_fraction=size / int(row["resize"]),
        interpolation=row["interpolation"],
    )
    peer = replace(
        peer, model=row["name"].partition(".")[0], view=view, statistics=STATISTICS[row["input"]]
    )
    figures = (figure.split("@") for figure in row["top1"].split(",") if figure)
    return Record(
        name=row["name"],
        peer=peer,
        location=row["location"],
        checksum=row["checksum"],
        licence=row["licence"],
        published={int(side): float(top1) for top1, side in figures},
        was_loaded=row["tested"] == "file",
        classes=int(row["classes"]),
    )


def _lines(filename: str) -> list[str]:
    return resources.files(__package__).joinpath(filename).read_text("utf-8").splitlines()
