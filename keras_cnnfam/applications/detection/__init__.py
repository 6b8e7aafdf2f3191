"""Object detectors on any of our backbones."""

from keras_cnnfam.applications.detection.constructors import SSD, AnchorFree, FasterRCNN

__all__ = ["SSD", "AnchorFree", "FasterRCNN"]
