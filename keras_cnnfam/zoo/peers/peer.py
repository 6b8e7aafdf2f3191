"""Another library's network, as settings of ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_cnnfam.formats.card import View

# Mean and standard deviation of RGB pixels in 0..255.
Statistics = tuple[tuple[float, ...], tuple[float, ...]]
STATISTICS: dict[str, Statistics] = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "centred": ((127.5,) * 3, (127.5,) * 3),
    "over_128": ((128.0,) * 3, (128.0,) * 3),
    "caffe": ((123.68, 116.779, 103.939), (1.0,) * 3),
    "squeezenet": ((123.0, 117.0, 104.0), (1.0,) * 3),
}

USUAL_VIEW = View(224, 224 / 256)


@dataclass(frozen=True)
class Peer:
    """A network in another library.

    Attributes:
        name: As `import_weights` takes it.
        model: Our registered variant.
        naming: The key in `naming.NAMINGS` that translates our layers' names.
        graph: Constructor arguments that make our variant compute what the peer does.
        statistics: The peer's input normalisation.
        view: Its test framing.
        is_bgr: Its first convolution reads blue first.
        has_spare_biases: Its convolutions have biases even before BN.
        slides_head: On larger images its dense layers slide, and the scores are averaged.
        head: Our name for the layer that scores the classes.
        renamed: Patterns in its arrays' names that vary, as by release, and their replacements.
        read_file: Reads a file of its own format.
        read_graph: Finds constructor arguments that only the arrays give away.
        read_statistics: Finds the normalisation, where that is among the arrays.
    """

    name: str
    model: str
    naming: str
    graph: Mapping[str, Any] = field(default_factory=dict)
    statistics: Statistics = STATISTICS["imagenet"]
    view: View = USUAL_VIEW
    is_bgr: bool = False
    has_spare_biases: bool = False
    slides_head: bool = False
    head: str = "logits"
    renamed: tuple[tuple[str, str], ...] = ()
    read_file: Callable[[Path], Mapping[str, Any]] | None = None
    read_graph: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]] | None = None
    read_statistics: Callable[[Mapping[str, Any]], Statistics | None] | None = None

    @property
    def is_keras(self) -> bool:
        return self.name.startswith("keras/")
