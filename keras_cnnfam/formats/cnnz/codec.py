"""One array as a codebook, gaps and Huffman codes (Han et al. 2016), without loss."""

import itertools
import math
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.errors import require_bool, require_int, require_number

_MOST_BITS = 8
_RAW_DEFLATE = -15
_RUNS_SAMPLED, _RUN_LENGTH = 32, 4096
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Layout:
    """How an array's bytes are arranged: the codebook, then the values, then the gaps.

    An entry is a value and, unless `gap_bits` is 0, its distance from the entry before, less one.
    With no `codebook`, values are float32; with one, they are indices into it.
    """

    shape: tuple[int, ...]
    entries: int
    codebook: int
    gap_bits: int
    huffman: bool
    value_bytes: int
    gap_bytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_count(self) -> int:
        return _FLOAT.itemsize * self.codebook + self.value_bytes + self.gap_bytes

    def check(self) -> None:
        """Refuse sizes that disagree.

        A value takes at least a bit, which ties the array's size to the file's.
        """
        for number in (*self.shape, self.entries, self.value_bytes, self.gap_bytes):
            require_int("A size", number, minimum=0)
        for number, most in ((self.codebook, 2**_MOST_BITS), (self.gap_bits, _MOST_BITS)):
            require_int("A code's size", number, minimum=0)
            require_number("A code's size", number, at_most=most)
        require_bool("huffman", self.huffman)
        if not self.entries <= min(8 * self.value_bytes, self.size) or (
            self.size > self.entries << self.gap_bits
        ):
            raise ValueError(f"{self.byte_count} bytes cannot hold an array of shape {self.shape}")


class _Arrangement(NamedTuple):
    gap_bits: int
    huffman: bool
    is_shared: bool


def encode(array: np.ndarray, gaps: bool = True, huffman: bool = True) -> tuple[Layout, bytes]:
    """Encode an array in the allowed arrangement that is smallest, or that is for its sample."""
    flat = array.astype(_FLOAT).ravel() + _FLOAT.type(0)  # which turns -0 into 0
    codebook, sample = np.unique(flat), _sample(flat)
    can_share = 0 < len(codebook) <= 2**_MOST_BITS and not np.isnan(codebook).any()
    widths = (0, *(_likely_gap_bits(sample) if gaps else ()))
    allowed = itertools.product(widths, {False, huffman}, {False, can_share})
    tried = {way: _arranged(sample, codebook, way) for way in map(_Arrangement._make, allowed)}
    best = min(tried, key=lambda way: len(tried[way][1]))
    layout, contents = tried[best] if sample is flat else _arranged(flat, codebook, best)
    return replace(layout, shape=array.shape), contents


def decode(layout: Layout, contents: bytes) -> np.ndarray:
    """Decode an array, or raise `ValueError` unless `contents` are just what `layout` says."""
    layout.check()
    if len(contents) != layout.byte_count:
        raise ValueError("an array is cut short")
    start = _FLOAT.itemsize * layout.codebook
    codebook, end = np.frombuffer(contents[:start], _FLOAT), start + layout.value_bytes
    if layout.codebook:
        width = _width(layout.codebook)
        codes = _read_symbols(contents[start:end], layout.entries, width, layout.huffman)
        if codes.max(initial=0) >= layout.codebook:
            raise ValueError("a code is outside its codebook")
        values = codebook[codes]
    else:
        values = np.frombuffer(contents[start:end], _FLOAT, layout.entries)
    if not layout.gap_bits:
        return values.reshape(layout.shape)
    gaps = _read_symbols(contents[end:], layout.entries, layout.gap_bits, layout.huffman)
    positions = np.cumsum(gaps.astype(np.int64) + 1) - 1
    if positions.max(initial=-1) != layout.size - 1:
        raise ValueError("the gaps do not span their array")
    flat = np.zeros(layout.size, _FLOAT)
    flat[positions] = values
    return flat.reshape(layout.shape)


def _sample(flat: np.ndarray) -> np.ndarray:
    """Return some runs of values from all over a large array, or all of a small one."""
    length = flat.size // _RUNS_SAMPLED
    if length <= _RUN_LENGTH:
        return flat
    return flat[: _RUNS_SAMPLED * length].reshape(_RUNS_SAMPLED, length)[:, :_RUN_LENGTH].ravel()


def _arranged(flat: np.ndarray, codebook: np.ndarray, way: _Arrangement) -> tuple[Layout, bytes]:
    entries, gaps = flat, b""
    if way.gap_bits:
        positions = _entry_positions(flat, way.gap_bits)
        steps = (np.diff(positions, prepend=-1) - 1).astype(np.uint8)
        entries, gaps = flat[positions], _write_symbols(steps, way.gap_bits, way.huffman)
    if way.is_shared:
        codes = np.searchsorted(codebook, entries).astype(np.uint8)
        values = _write_symbols(codes, _width(len(codebook)), way.huffman)
    else:
        codebook, values = codebook[:0], entries.tobytes()
    sizes = len(values), len(gaps)
    layout = Layout(flat.shape, len(entries), len(codebook), way.gap_bits, way.huffman, *sizes)
    return layout, codebook.tobytes() + values + gaps


def _likely_gap_bits(flat: np.ndarray) -> set[int]:
    """Return gap widths worth trying.

    Those around the mean gap's suit fixed codes, and the widest suits Huffman's.
    """
    kept = int(np.count_nonzero(flat))
    if kept == flat.size:
        return set()
    least = _width(flat.size // max(kept, 1))
    return {min(bits, _MOST_BITS) for bits in (least, least + 1, least + 2, _MOST_BITS)}


def _entry_positions(flat: np.ndarray, gap_bits: int) -> np.ndarray:
    """Return the positions to store: non-zeros, the last, and a zero where a gap would overflow."""
    is_entry = flat != 0
    is_entry[-1] = True
    indices = np.arange(flat.size)
    previous = np.maximum.accumulate(np.where(is_entry, indices, -1))
    return np.flatnonzero((indices - previous) & (2**gap_bits - 1) == 0)


def _width(count: int) -> int:
    return max(1, (count - 1).bit_length())


def _write_symbols(symbols: np.ndarray, width: int, huffman: bool) -> bytes:
    if not huffman:
        return np.packbits(np.unpackbits(symbols[:, None], axis=1)[:, -width:]).tobytes()
    # Deflate without its string matching is a plain Huffman coder.
    coder = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    return coder.compress(symbols.tobytes()) + coder.flush()


def _read_symbols(stream: bytes, count: int, width: int, huffman: bool) -> np.ndarray:
    if not huffman:
        if len(stream) != math.ceil(count * width / 8):
            raise ValueError("a stream has the wrong length")
        bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=count * width)
        return np.packbits(bits.reshape(count, width), axis=1)[:, 0] >> (8 - width)
    decoder = zlib.decompressobj(_RAW_DEFLATE)
    try:
        symbols = decoder.decompress(stream, count + 1)
    except zlib.error as error:
        raise ValueError(f"a Huffman stream is broken: {error}") from error
    if len(symbols) != count or not decoder.eof:
        raise ValueError("a stream has the wrong length")
    return np.frombuffer(symbols, np.uint8)
