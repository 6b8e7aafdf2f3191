"""The classic CNN families for Keras 3, with their papers' training recipes.

Names are imported on first use. Importing TensorFlow takes seconds, sets environment variables
and fixes its oneDNN setting, none of which `import keras_cnnfam` may do.
"""

from typing import TYPE_CHECKING

from keras_cnnfam.creating import create_model
from keras_cnnfam.errors import UsageError
from keras_cnnfam.lazy import lazy_names
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.registry import list_models
from keras_cnnfam.weights.catalogue import list_weights

if TYPE_CHECKING:
    from keras_cnnfam import applications, data, layers, studies, training
    from keras_cnnfam.analysis.convolutional import dense_to_conv
    from keras_cnnfam.analysis.cost import cost
    from keras_cnnfam.analysis.features import features
    from keras_cnnfam.analysis.gradcam import explain
    from keras_cnnfam.experiments.compression.compressing import compress
    from keras_cnnfam.experiments.distillation.distilling import distill
    from keras_cnnfam.experiments.sweeps.sweeping import sweep
    from keras_cnnfam.exporting.export import export
    from keras_cnnfam.importing import import_weights
    from keras_cnnfam.prediction import predict
    from keras_cnnfam.reporting.evaluating import evaluate
    from keras_cnnfam.saving import load, save
    from keras_cnnfam.training.finetuning import finetune
    from keras_cnnfam.training.run import train

__version__ = "0.1.0"

__all__ = [
    "UsageError",
    "applications",
    "compress",
    "cost",
    "create_model",
    "data",
    "dense_to_conv",
    "distill",
    "evaluate",
    "explain",
    "export",
    "features",
    "finetune",
    "get_recipe",
    "import_weights",
    "layers",
    "list_models",
    "list_recipes",
    "list_weights",
    "load",
    "predict",
    "save",
    "studies",
    "sweep",
    "train",
    "training",
]

_HOMES = {
    **{package: package for package in ("applications", "data", "layers", "studies", "training")},
    "compress": "experiments.compression.compressing",
    "cost": "analysis.cost",
    "distill": "experiments.distillation.distilling",
    "sweep": "experiments.sweeps.sweeping",
    "dense_to_conv": "analysis.convolutional",
    "evaluate": "reporting.evaluating",
    "explain": "analysis.gradcam",
    "export": "exporting.export",
    "features": "analysis.features",
    "finetune": "training.finetuning",
    "import_weights": "importing",
    "load": "saving",
    "predict": "prediction",
    "save": "saving",
    "train": "training.run",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
