"""The `.cnnz` file of a compressed model. docs/reference/formats.md gives the layout."""

from keras_cnnfam.formats.cnnz.container import MODEL_FILE, is_meant_as_one, read, to_bytes

__all__ = ["MODEL_FILE", "is_meant_as_one", "read", "to_bytes"]
