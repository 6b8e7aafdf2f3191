"""What a network is trained to do. Subclass `Task` to define a job of your own."""

from typing import TYPE_CHECKING

from keras_cnnfam._support.lazy import lazy_names

if TYPE_CHECKING:
    from keras_cnnfam.tasks.base import Task
    from keras_cnnfam.tasks.classification.task import Classification
    from keras_cnnfam.tasks.detection.task import Detection
    from keras_cnnfam.tasks.embedding.task import Embedding
    from keras_cnnfam.tasks.geolocation.task import Geolocation
    from keras_cnnfam.tasks.head_fit import HeadFit
    from keras_cnnfam.tasks.multilabel.task import MultiLabel
    from keras_cnnfam.tasks.plan import Plan
    from keras_cnnfam.tasks.presenter import Presenter
    from keras_cnnfam.tasks.regression.task import Regression
    from keras_cnnfam.tasks.scoring import Evaluator, Score
    from keras_cnnfam.tasks.segmentation.task import Segmentation

__all__ = ["Classification", "Detection", "Embedding", "Geolocation", "MultiLabel", "Regression"]
__all__ += ["Evaluator", "HeadFit", "Plan", "Presenter", "Score", "Segmentation", "Task"]

# Imported on first use, so that a task's `answers.py` opens without Keras.
_HOMES = {
    "Classification": "classification.task",
    "Detection": "detection.task",
    "Embedding": "embedding.task",
    "Evaluator": "scoring",
    "Geolocation": "geolocation.task",
    "HeadFit": "head_fit",
    "MultiLabel": "multilabel.task",
    "Plan": "plan",
    "Presenter": "presenter",
    "Regression": "regression.task",
    "Score": "scoring",
    "Segmentation": "segmentation.task",
    "Task": "base",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
