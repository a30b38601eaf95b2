"""The 64-bit hashes of features and bands. They are part of the stored format."""

import numpy as np

from lshdb.kernels.jit import Pointer, Word, step
from lshdb.kernels.pointers import folded_product, load_word

# The first 64 fractional bits of the square roots of 2, 3, 5, 7 and 11, made odd.
ROOT_2 = np.uint64(0x6A09E667F3BCC909)
ROOT_3 = np.uint64(0xBB67AE8584CAA73B)
ROOT_5 = np.uint64(0x3C6EF372FE94F82B)
ROOT_7 = np.uint64(0xA54FF53A5F1D36F1)
ROOT_11 = np.uint64(0x510E527FADE682D1)
ZERO, ONE = np.uint64(0), np.uint64(1)

# The bytes of the first and of the second word that a string of 0 to 16 bytes fills.
_FIRST_MASKS = np.array([(1 << 8 * min(length, 8)) - 1 for length in range(17)], np.uint64)
_SECOND_MASKS = np.array([(1 << 8 * max(length - 8, 0)) - 1 for length in range(17)], np.uint64)


@step
def mix(word: Word) -> Word:
    """A one-to-one map in which every bit depends on every other."""
    word = (word ^ (word >> 32)) * ROOT_3
    word = (word ^ (word >> 29)) * ROOT_7
    return word ^ (word >> 32)


@step
def hash_bytes(data: Pointer, start: int, length: int, salt: Word) -> Word:
    """Hash a run of bytes. Reads up to 16 bytes past its end."""
    state = salt + np.uint64(length) * ROOT_11
    while length > 16:
        state = folded_product(load_word(data, start) ^ ROOT_7, load_word(data, start + 8) ^ state)
        start += 16
        length -= 16
    first = load_word(data, start) & load_word(_FIRST_MASKS, length)
    second = load_word(data, start + 8) & load_word(_SECOND_MASKS, length)
    return folded_product(first ^ ROOT_7, second ^ state)
