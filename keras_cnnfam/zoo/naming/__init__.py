"""What each peer calls our layers.

A naming takes the names of a model's layers with weights, in the order of the graph, and gives
the peer's name for each.
"""

from keras_cnnfam.zoo.naming import for_keras, for_torch, later_for_torch
from keras_cnnfam.zoo.naming.rules import Naming

NAMINGS: dict[str, Naming] = {"ours": list, **for_keras.NAMINGS}
NAMINGS |= for_torch.NAMINGS | later_for_torch.NAMINGS
