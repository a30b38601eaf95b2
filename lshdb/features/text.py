"""Text to the hashes of its word or character shingles."""

import numpy as np
from numba import int64

from lshdb.features.normalise import NO_ROOM, normalise
from lshdb.features.unicode_layout import SINGLE, WORD
from lshdb.kernels.hashing import ONE, ROOT_2, ROOT_3, ROOT_5, ZERO, hash_bytes, mix
from lshdb.kernels.jit import Array, Pointer, kernel, step
from lshdb.kernels.pointers import at, clear, trailing_zeros
from lshdb.kernels.vectors import BLOCK, find_byte

_FULL_BLOCK = np.uint64(2**BLOCK - 1)
_SPACE = ord(" ")


@step
def _hash_words(text: Pointer, roles: Pointer, length: int, tokens: Pointer) -> int:
    clear(at(roles, length), 4 * BLOCK)
    count, carried = 0, ZERO
    for block in range(0, length, 2 * BLOCK):
        words = find_byte(roles, block, WORD) | find_byte(roles, block + BLOCK, WORD) << BLOCK
        singles = find_byte(roles, block, SINGLE) | find_byte(roles, block + BLOCK, SINGLE) << BLOCK
        starts = words & ~(words << 1 | carried) | singles
        carried = words >> 2 * BLOCK - 1
        while starts:
            start = block + trailing_zeros(starts)
            starts &= starts - ONE
            end, continuing = start + 1, roles[start] | 1
            same = find_byte(roles, end, continuing)
            while same == _FULL_BLOCK:
                end += BLOCK
                same = find_byte(roles, end, continuing)
            tokens[count] = hash_bytes(text, start, end + trailing_zeros(~same) - start, ROOT_2)
            count += 1
    return count


@step
def _hash_characters(text: Pointer, length: int, tokens: Pointer) -> int:
    count = start = 0
    while start < length:
        size = 1 + (text[start] >= 0xC0) + (text[start] >= 0xE0) + (text[start] >= 0xF0)
        tokens[count] = hash_bytes(text, start, size, ROOT_2)
        count += 1
        start += size
    return count


@step
def _collapse_spaces(text: Pointer, length: int) -> int:
    """Make each run of white space one space, with none at either end."""
    kept, after_space = 0, True
    for index in range(length):
        byte = int64(text[index])
        space = ((byte >= 9) & (byte <= 13)) | ((byte >= 28) & (byte <= _SPACE))
        text[kept] = _SPACE if space else byte
        kept += not (space & after_space)
        after_space = space
    return kept - 1 if kept and after_space else kept


@step
def _roll(tokens: Pointer, count: int, size: int) -> int:
    """Replace tokens by the hashes of their runs of `size`."""
    window, leading_power = ZERO, ONE
    for index in range(size - 1):
        window = window * ROOT_5 + tokens[index]
        leading_power *= ROOT_5
    for index in range(count - size + 1):
        window = window * ROOT_5 + tokens[index + size - 1]
        leaving = tokens[index] * leading_power
        tokens[index] = mix(window)
        window -= leaving
    return count - size + 1


@kernel
def hash_shingles(
    data: Array,
    starts: Array,
    ends: Array,
    by_word: bool,
    size: int,
    scratch: Array,
    hashes: Array,
    offsets: Array,
) -> bool:
    """Write the features of the texts. False if there was no room."""
    room = scratch.size >> 4 << 2
    text, roles = at(scratch, 0), at(scratch, room)
    for record in range(starts.size):
        length = normalise(at(data, 0), starts[record], ends[record], text, room)
        if length == NO_ROOM or offsets[record] + length > hashes.size:
            return False
        features = at(hashes, offsets[record])
        count = _hash_words(text, roles, length, features) if by_word else 0
        if count < size:
            length = _collapse_spaces(text, length)
            count = 0 if by_word else _hash_characters(text, length, features)
        if count >= size:
            count = _roll(features, count, size)
        elif length:
            features[0] = mix(hash_bytes(text, 0, length, ROOT_3))
            count = 1
        offsets[record + 1] = offsets[record] + count
    return True
