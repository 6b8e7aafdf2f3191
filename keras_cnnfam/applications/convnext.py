"""ConvNeXt: Liu et al., "A ConvNet for the 2020s" (2022)."""

from dataclasses import dataclass, replace

from keras import KerasTensor, layers

from keras_cnnfam._support.errors import require_number
from keras_cnnfam.applications.constructors import Constructor, application, named
from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.network import IMAGENET_INPUT, Network, mark_level
from keras_cnnfam.layers.convnext import ConvNeXtBlock, convnext_normal, layer_norm
from keras_cnnfam.layers.parts import Parts, chain

__all__ = ["ConvNeXtAtto", "ConvNeXtFemto", "ConvNeXtNano", "ConvNeXtPico", "ConvNeXtTiny"]
__all__ += ["ConvNeXtBase", "ConvNeXtLarge", "ConvNeXtSmall", "ConvNeXtXLarge"]
__all__ += ["decode_predictions", "preprocess_input"]

_RENAMED = {f"downsampling{number}_conv": f"downsampling_conv_{number}" for number in range(3)}


@dataclass(kw_only=True)
class ConvNeXtConfig(Network):
    """`width` is the first stage's, and doubles at each of the others."""

    name: str
    width: int
    blocks: tuple[int, ...]
    drop_path: float
    layer_scale: float

    input = IMAGENET_INPUT

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("drop_path", self.drop_path, at_least=0, below=1)

    def parts(self, prefix: str) -> Parts:
        return Parts(prefix, convnext_normal, renamed=_RENAMED)

    def body(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        own, done = self._named_as_keras(parts), 0
        for stage, blocks in enumerate(self.blocks):
            x = chain(self._entry(stage, own), x)
            for index in range(blocks):
                x = ConvNeXtBlock(
                    layer_scale=self.layer_scale,
                    drop_path=self.drop_path * done / (sum(self.blocks) - 1),
                    name=f"{own.prefix}stage_{stage}_block_{index}",
                ).inline(x)
                done += 1
            x = mark_level(stage + 2, x, parts)
        return x

    def finish(self, x: KerasTensor, parts: Parts) -> KerasTensor:
        return layer_norm(self._named_as_keras(parts), "head_layernorm")(x)

    def head(self, x: KerasTensor, classes: int, parts: Parts) -> KerasTensor:
        pool = self._named_as_keras(parts).spatial(layers.GlobalAveragePooling2D, "head_gap")
        return parts.dense("logits", classes)(self.finish(pool(x), parts))

    def _named_as_keras(self, parts: Parts) -> Parts:
        return replace(parts, prefix=f"{parts.prefix}{self.name}_")

    def _entry(self, stage: int, parts: Parts) -> list[layers.Layer]:
        """Return the layers that begin a stage. The last has the name of Keras's nested model."""
        filters = self.width * 2**stage
        if stage == 0:
            return [
                *parts.conv("stem", filters, 4, 4, "valid", use_bias=True),
                layer_norm(parts, "stem_layernorm"),
                parts.make(layers.Identity, "stem"),
            ]
        return [
            layer_norm(parts, f"downsampling_layernorm_{stage - 1}"),
            *parts.conv(f"downsampling{stage - 1}", filters, 2, 2, "valid", use_bias=True),
            parts.make(layers.Identity, f"downsampling_block_{stage - 1}"),
        ]


def _of_size(size: str, width: int, blocks: tuple[int, ...]) -> Constructor:
    @application(leading="include_top include_preprocessing")
    def construct(*, drop_path: float = 0.0, layer_scale: float = 1e-6) -> ConvNeXtConfig:
        """A ConvNeXt (Liu et al. 2022). The sizes below Tiny are timm's.

        Without the top it ends in the head's layer normalisation, after any `pooling`.

        Args:
            drop_path: Chance that an image skips a block's branch in training. It rises from 0 at
                the first block to this at the last.
            layer_scale: Where the learnt factor on each branch starts.
        """
        return ConvNeXtConfig(
            name=f"convnext_{size.lower()}",
            width=width,
            blocks=blocks,
            drop_path=drop_path,
            layer_scale=layer_scale,
        )

    return named(f"ConvNeXt{size}", construct)


ConvNeXtAtto = _of_size("Atto", 40, (2, 2, 6, 2))
ConvNeXtFemto = _of_size("Femto", 48, (2, 2, 6, 2))
ConvNeXtPico = _of_size("Pico", 64, (2, 2, 6, 2))
ConvNeXtNano = _of_size("Nano", 80, (2, 2, 8, 2))
ConvNeXtTiny = _of_size("Tiny", 96, (3, 3, 9, 3))
ConvNeXtSmall = _of_size("Small", 96, (3, 3, 27, 3))
ConvNeXtBase = _of_size("Base", 128, (3, 3, 27, 3))
ConvNeXtLarge = _of_size("Large", 192, (3, 3, 27, 3))
ConvNeXtXLarge = _of_size("XLarge", 256, (3, 3, 27, 3))
