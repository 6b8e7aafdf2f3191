"""The changes to a residual unit that He et al. 2016 and later papers study."""

from dataclasses import dataclass

from keras_cnnfam._support.errors import require_bool, require_choice, require_number
from keras_cnnfam.layers.parts import Activation


@dataclass(frozen=True)
class UnitOptions:
    """The options of every residual unit, whose sum is `shortcut(x) + F(x)`.

    Args:
        shortcut_scale: In each unit's sum, `shortcut(x) + F(x)`, this multiplies the shortcut.
        branch_scale: This multiplies F, the unit's convolutions.
        gate: With g the sigmoid of a 1x1 convolution of x, "exclusive" gives `(1 - g) x + g F` and
            "shortcut" gives `(1 - g) x + F`.
        gate_bias: The initial bias of that convolution.
        shortcut_dropout: Dropout rate on the shortcut.
        dropout: Dropout rate before the last convolution of F.
        drop_path: Chance that an image skips F in training. In a network it rises from 0 at the
            first unit to this at the last.
        batch_norm: False leaves out every BN, and gives the convolutions biases.
        activation: In place of ReLU: a Keras name, a function or a layer.
    """

    shortcut_scale: float = 1.0
    branch_scale: float = 1.0
    gate: str | None = None
    gate_bias: float = -6.0
    shortcut_dropout: float = 0.0
    dropout: float = 0.0
    drop_path: float = 0.0
    batch_norm: bool = True
    activation: Activation = "relu"

    def __post_init__(self) -> None:
        require_number("shortcut_scale", self.shortcut_scale, above=0)
        require_number("branch_scale", self.branch_scale, above=0)
        require_choice("gate", self.gate, (None, "exclusive", "shortcut"))
        require_number("gate_bias", self.gate_bias, above=-100, below=100)
        require_number("shortcut_dropout", self.shortcut_dropout, at_least=0, below=1)
        require_number("dropout", self.dropout, at_least=0, below=1)
        require_number("drop_path", self.drop_path, at_least=0, below=1)
        require_bool("batch_norm", self.batch_norm)

    @property
    def changes_shortcut(self) -> bool:
        return bool(self.shortcut_scale != 1 or self.gate or self.shortcut_dropout)
