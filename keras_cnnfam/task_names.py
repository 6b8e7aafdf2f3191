"""The registry's names: which of our tasks learns each kind of target.

They stand below everything else, so that a card or a message can name a task without Keras.
"""

TASK_FOR = {
    "classes": "classification",
    "boxes": "detection",
    "masks": "segmentation",
    "tags": "multilabel",
    "numbers": "regression",
    "identities": "embedding",
    "places": "geolocation",
}
