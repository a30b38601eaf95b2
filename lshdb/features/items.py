"""Sets and weights to hashed features, read straight from the msgpack bytes that an index stores."""

import numpy as np
from numba import int64

from lshdb.kernels.hashing import ROOT_2, ROOT_3, ROOT_5, ROOT_7, ROOT_11, hash_bytes, mix
from lshdb.kernels.jit import Array, Pointer, Word, kernel, step
from lshdb.kernels.pointers import as_float, at, folded_product, load_word, swap_bytes, trailing_zeros
from lshdb.kernels.vectors import BLOCK, find_byte


@step
def _big_endian(data: Pointer, position: int, size: int) -> Word:
    return swap_bytes(load_word(data, position)) >> 64 - 8 * size


@step
def _read_item(data: Pointer, position: int) -> tuple[Word, int]:
    """Hash the str, bytes or int at a position, and find its end. The type decides the salt."""
    tag = int64(data[position])
    position += 1
    if 0xA0 <= tag <= 0xBF:  # short str
        salt, length = ROOT_2, tag - 0xA0
    elif tag < 0x80 or tag >= 0xE0 or 0xCC <= tag <= 0xD3:  # int: its tag and bytes are unique to its value
        size = 1 << (tag & 3) if 0xCC <= tag <= 0xD3 else 0
        value = _big_endian(data, position, size) if size else np.uint64(0)
        return mix(folded_product(value ^ ROOT_7, ROOT_11 * np.uint64(2 * tag + 1))), position + size
    elif 0xD4 <= tag <= 0xD8:  # large int of a fixed size, after its type byte
        salt, length = ROOT_5, 1 + (1 << tag - 0xD4)
    else:
        salt, lowest = (ROOT_2, 0xD9) if tag >= 0xD9 else (ROOT_5, 0xC7) if tag >= 0xC7 else (ROOT_3, 0xC4)
        size = 1 << tag - lowest
        length = int64(_big_endian(data, position, size)) + (lowest == 0xC7)
        position += size
    return mix(hash_bytes(data, position, length, salt)), position + length


@kernel
def hash_items(data: Array, starts: Array, ends: Array, hashes: Array, weights: Array, offsets: Array) -> bool:
    """Hash the items of msgpack arrays, or of maps to float64 weights. An item of weight 0 is left out."""
    source, count = at(data, 0), 0
    for record in range(starts.size):
        position = starts[record]
        if position < ends[record]:
            tag = int64(source[position])
            weighted = tag < 0x90 or tag >= 0xDE
            position += 1 if tag < 0xA0 else 3 + 2 * (tag & 1)
            while position < ends[record]:
                hashes[count], position = _read_item(source, position)
                if weighted:
                    weights[count] = as_float(_big_endian(source, position + 1, 8))
                    position += 9
                    count += weights[count] > 0
                else:
                    count += 1
        offsets[record + 1] = count
    return True  # There is always room.


@kernel
def hash_strings(data: Array, hashes: Array, offsets: Array) -> int:
    """Hash one set of `str` items, each ended by a zero byte. Returns the place of the last one's end."""
    source, start, end = at(data, 0), 0, 0
    for index in range(hashes.size):
        end, zeros = start, find_byte(source, start, 0)
        while not zeros:
            end += BLOCK
            zeros = find_byte(source, end, 0)
        end += trailing_zeros(zeros)
        hashes[index] = mix(hash_bytes(source, start, end - start, ROOT_2))
        start = end + 1
    offsets[0], offsets[1] = 0, hashes.size
    return end
