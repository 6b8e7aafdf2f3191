"""The classic CNN families for Keras 3, with their papers' training recipes.

Names are imported on first use. Importing TensorFlow takes seconds, sets environment variables
and fixes its oneDNN setting, none of which `import keras_cnnfam` may do.
"""

from typing import TYPE_CHECKING

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam.recipes import get_recipe, list_recipes
from keras_cnnfam.zoo.catalogue import list_weights
from keras_cnnfam.zoo.variants import list_models

if TYPE_CHECKING:
    from keras_cnnfam import applications, data, layers, studies, training
    from keras_cnnfam.applications.by_name import create_model
    from keras_cnnfam.applications.from_peers import import_weights
    from keras_cnnfam.experiments.compression.compressing import compress
    from keras_cnnfam.experiments.distillation.distilling import distill
    from keras_cnnfam.experiments.sweeps.sweeping import sweep
    from keras_cnnfam.formats.keras_file import load, save
    from keras_cnnfam.graph.convolutional import dense_to_conv
    from keras_cnnfam.graph.cost import cost
    from keras_cnnfam.graph.features import features
    from keras_cnnfam.serving.evaluation import evaluate
    from keras_cnnfam.serving.exports.export import export
    from keras_cnnfam.serving.gradcam import explain
    from keras_cnnfam.serving.prediction import predict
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
    "cost": "graph.cost",
    "distill": "experiments.distillation.distilling",
    "sweep": "experiments.sweeps.sweeping",
    "dense_to_conv": "graph.convolutional",
    "evaluate": "serving.evaluation",
    "explain": "serving.gradcam",
    "export": "serving.exports.export",
    "features": "graph.features",
    "finetune": "training.finetuning",
    "import_weights": "applications.from_peers",
    "create_model": "applications.by_name",
    "load": "formats.keras_file",
    "predict": "serving.prediction",
    "save": "formats.keras_file",
    "train": "training.run",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
