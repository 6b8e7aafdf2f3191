"""The CNN families from LeNet to ConvNeXt for Keras 3, with their papers' training recipes.

Names are imported on first use. Importing TensorFlow takes seconds, sets environment variables
and fixes its oneDNN setting, none of which `import keras_cnnfam` may do.
"""

from typing import TYPE_CHECKING

from keras_cnnfam import recipes
from keras_cnnfam._support.errors import (
    ExperimentFailed,
    ExportFailed,
    TrainingDiverged,
    UsageError,
    WorkerLost,
)
from keras_cnnfam._support.lazy import lazy_names
from keras_cnnfam._support.version import __version__ as __version__
from keras_cnnfam.formats.card import Card
from keras_cnnfam.recipes import Recipe, get_recipe, list_recipes
from keras_cnnfam.zoo.catalogue import list_weights
from keras_cnnfam.zoo.variants import list_models, register_model

if TYPE_CHECKING:
    from keras_cnnfam import applications, data, layers, studies, tasks, training
    from keras_cnnfam.applications.by_name import create_model
    from keras_cnnfam.applications.importing import import_weights
    from keras_cnnfam.experiments.compression.compressing import compress
    from keras_cnnfam.experiments.distillation.distilling import distill
    from keras_cnnfam.experiments.search.searching import search
    from keras_cnnfam.experiments.sweeps.sweeping import sweep
    from keras_cnnfam.finetuning.entry import finetune
    from keras_cnnfam.formats.keras_file import save
    from keras_cnnfam.formats.loading import load
    from keras_cnnfam.graph.convolutional import dense_to_conv
    from keras_cnnfam.graph.cost import cost
    from keras_cnnfam.graph.deepening import deepen
    from keras_cnnfam.graph.features import features
    from keras_cnnfam.serving.embedding import embed
    from keras_cnnfam.serving.evaluation import evaluate
    from keras_cnnfam.serving.exports.export import export
    from keras_cnnfam.serving.gradcam import explain
    from keras_cnnfam.serving.prediction import predict
    from keras_cnnfam.serving.predictor import Predictor
    from keras_cnnfam.training.entry import train

__all__ = ["applications", "data", "layers", "recipes", "studies", "tasks", "training"]
__all__ += ["Card", "Predictor", "Recipe", "cost", "deepen", "dense_to_conv", "features"]
__all__ += ["ExperimentFailed", "ExportFailed", "TrainingDiverged", "UsageError", "WorkerLost"]
__all__ += ["create_model", "import_weights", "list_models", "list_weights", "register_model"]
__all__ += ["compress", "distill", "finetune", "get_recipe", "list_recipes", "sweep", "train"]
__all__ += ["embed", "evaluate", "explain", "export", "load", "predict", "save", "search"]

_HOMES = {
    **{name: name for name in ("applications", "data", "layers", "studies", "tasks", "training")},
    "compress": "experiments.compression.compressing",
    "cost": "graph.cost",
    "deepen": "graph.deepening",
    "distill": "experiments.distillation.distilling",
    "search": "experiments.search.searching",
    "sweep": "experiments.sweeps.sweeping",
    "dense_to_conv": "graph.convolutional",
    "embed": "serving.embedding",
    "evaluate": "serving.evaluation",
    "explain": "serving.gradcam",
    "export": "serving.exports.export",
    "features": "graph.features",
    "finetune": "finetuning.entry",
    "import_weights": "applications.importing",
    "create_model": "applications.by_name",
    "load": "formats.loading",
    "predict": "serving.prediction",
    "Predictor": "serving.predictor",
    "save": "formats.keras_file",
    "train": "training.entry",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
