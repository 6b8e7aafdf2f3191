"""Object detectors on any of our backbones."""

from keras_cnnfam.applications.detection.constructors import SSD, FasterRCNN

__all__ = ["SSD", "FasterRCNN"]
