"""PyTorch checkpoints as NumPy arrays, without PyTorch.

They are pickles. This reader resolves only the few names that describe tensors, each to a
function here, so a file cannot run code.
"""

import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "bfloat16",  # NumPy knows it once Keras is imported
    "LongStorage": "<i8",
    "IntStorage": "<i4",
}


class _Storage(NamedTuple):
    key: str
    dtype: str


@dataclass(frozen=True)
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: _Tensor(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        raise ValueError(
            f"it holds {module}.{name}, and only tensors are read. Save the `state_dict()` alone"
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, _, _, *view = pid
        if dtype not in _STORAGES.values() or any(view):
            raise ValueError("it has a kind of storage that we do not read")
        return self.storages.setdefault(key, _Storage(key, dtype))


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """Read the state dictionary in a file from `torch.save`, or raise `ValueError`."""
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            content, data = _read_zip(file) if is_zip else _read_legacy(file)
        for wrapper in ("state_dict", "model"):
            if isinstance(content.get(wrapper), dict):
                content = content[wrapper]
        return {name: _array(t, data) for name, t in content.items() if isinstance(t, _Tensor)}
    except (
        *(pickle.UnpicklingError, zipfile.BadZipFile, struct.error, EOFError, StopIteration),
        *(LookupError, TypeError, AttributeError, OverflowError, MemoryError),
    ) as error:
        raise ValueError(f"it is truncated, or not from torch.save ({error!r})") from error


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(index) as stream:
            reader = _TensorUnpickler(stream)
            content = reader.load()
        folder = index.removesuffix(".pkl")
        return content, {key: archive.read(f"{folder}/{key}") for key in reader.storages}


def _read_legacy(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    """Read PyTorch's older file format.

    It is five pickles (a mark, a version, the system, the content, the keys), then the storages.
    """
    readers, parts = [], []
    for _ in range(5):
        readers.append(_TensorUnpickler(file))
        parts.append(readers[-1].load())
        if parts[0] != _LEGACY_MAGIC:
            raise ValueError("it is not from torch.save")
    data = {}
    for key in parts[4]:
        (count,) = struct.unpack("<Q", file.read(8))
        data[key] = file.read(count * np.dtype(readers[3].storages[key].dtype).itemsize)
    return parts[3], data


def _array(tensor: _Tensor, data: dict[str, bytes]) -> np.ndarray:
    dtype = np.dtype(tensor.storage.dtype)
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    # NumPy refuses a view that reaches outside its buffer, unless that is empty.
    buffer = data[tensor.storage.key] or b"\0"
    return np.ndarray(tensor.shape, dtype, buffer, tensor.offset * dtype.itemsize, strides)
