"""What `Predictor` needs of a model, whatever runs it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from keras_cnnfam.data.model_input import ModelInput
from keras_cnnfam.data.split import Example
from keras_cnnfam.tasks.presenter import Presenter

# The task's answers for a batch, and its images' novelty if the model can tell that.
Found = tuple[Example, Example]


@dataclass(frozen=True)
class Network:
    """`run` takes a batch of framed images, and gives arrays.

    Attributes:
        width: The last side of its first output.
        most_at_once: The images in a batch, where a larger one would gain nothing.
    """

    name: str
    input: ModelInput
    presenter: Presenter
    width: int
    run: Callable[[np.ndarray], Found]
    most_at_once: int | None = None
