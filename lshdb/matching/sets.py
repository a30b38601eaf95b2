"""Feature sets, each packed into a run of uint64 words:

    SIZES   the number of distinct features; in the high half, the number of bitmap words
    MASS    float64: the sum of the weights, or the number of features
    DIGEST  equal for equal sets
    SCOPE   the hash of the record's scope
    bitmap  each feature flips one bit; absent for weights
    the features
    for weights: the float64 weight of each, and the rounding error of MASS

The words up to the end of the bitmap are the set's summary. Two summaries rule out most pairs, and never a true one.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from lshdb.features.extract import Features
from lshdb.kernels.hashing import ONE, ZERO, mix
from lshdb.kernels.jit import Array, Fill, Pointer, Word, kernel, step
from lshdb.kernels.pointers import as_float, as_word, at, clear, copy, count_ones, leading_zeros

SIZES, MASS, DIGEST, SCOPE, HEADER = range(5)
LOW_HALF = np.uint64(2**32 - 1)
_BITS_A_FEATURE = 2  # Rounded up to a power of two. At threshold 0.8 this rules out nearly all pairs below 0.77.
EQUAL = 2.0  # The bound of two sets with one size, bitmap and 64-bit digest, which are taken to be the same set.
LENIENCE = 1 - 1e-9  # Bounds are loosened by far more than their rounding error.


class Sets(NamedTuple):
    """Set i is words[offsets[i]:offsets[i + 1]]."""

    words: Array
    offsets: Array

    def field(self, place: int) -> Array:
        """One header word of every set."""
        return self.words[self.offsets[:-1] + place]


@step
def feature_count(packed: Pointer) -> int:
    return int64(packed[SIZES] & LOW_HALF)


@step
def summary_length(packed: Pointer) -> int:
    return HEADER + int64(packed[SIZES] >> 32)


@step
def has_weights(packed: Pointer) -> bool:
    return summary_length(packed) == HEADER


@step
def power_of_two(least: int) -> int:
    return 1 << 64 - leading_zeros(np.uint64(least - 1)) if least > 1 else 1


@step
def empty_table(table: Pointer, count: int) -> Word:
    """Clear enough of an open-addressing table for `count` features, and give its mask."""
    size = power_of_two(8 * count if count < 1024 else 2 * count)  # While it fits the cache, sparse is faster.
    clear(table, size)
    return np.uint64(size - 1)


def table_for(count: int, columns: int = 1) -> Array:
    """Scratch space for `empty_table`, for up to `count` features."""
    return np.empty(columns * max(8192, 4 * count), np.uint64)


@step
def find_slot(table: Pointer, mask: Word, feature: Word) -> Word:
    """The slot that holds a feature, or the free one where it belongs. No feature is 0."""
    slot = feature & mask
    while (table[slot] != ZERO) & (table[slot] != feature):
        slot = (slot + ONE) & mask
    return slot


@step
def add_exactly(total: float, error: float, value: float) -> tuple[float, float]:
    """Add to a sum that is kept as a rounded total and its error."""
    rounded = total + value
    part = rounded - total
    return rounded, error + ((total - (rounded - part)) + (value - part))


@kernel
def _pack(
    hashes: Array, weights: Array, spans: Array, scopes: Array, table: Array, words: Array, offsets: Array
) -> None:
    offsets[0] = 0
    for record in range(spans.size - 1):
        packed, first, given = at(words, offsets[record]), spans[record], spans[record + 1] - spans[record]
        bitmap_words = 0 if weights.size and given else power_of_two((_BITS_A_FEATURE * given + 127) >> 6)
        features = at(packed, HEADER + bitmap_words)
        mask, count, digest = empty_table(at(table, 0), given), 0, ZERO
        for index in range(given):
            feature = at(hashes, first)[index]
            feature += np.uint64(feature == ZERO)
            slot = find_slot(at(table, 0), mask, feature)
            features[count] = feature
            new = table[slot] == ZERO
            if weights.size:
                features[given + count] = as_word(weights[first + index])
            table[slot] = feature
            count += new
        mass, length = float(count), count
        if bitmap_words:
            bitmap_words = power_of_two((_BITS_A_FEATURE * count + 127) >> 6)
            bitmap, word_mask = at(packed, HEADER), np.uint64(bitmap_words - 1)
            copy(at(bitmap, bitmap_words), features, count)
            clear(bitmap, bitmap_words)
            for index in range(count):
                feature = bitmap[bitmap_words + index]
                bitmap[feature >> 6 & word_mask] ^= ONE << (feature & np.uint64(63))
                digest += feature
        else:
            copy(at(features, count), at(features, given), count)
            mass, error, length = 0.0, 0.0, 2 * count + 1
            for index in range(count):
                mass, error = add_exactly(mass, error, as_float(features[count + index]))
                digest += mix(features[index] ^ features[count + index])
            mass, error = add_exactly(mass, 0.0, error)
            features[2 * count] = as_word(error)
        packed[SIZES], packed[MASS] = np.uint64(count | bitmap_words << 32), as_word(mass)
        packed[DIGEST], packed[SCOPE] = digest, scopes[record]
        offsets[record + 1] = offsets[record] + HEADER + bitmap_words + length


def plan_sets(features: Features, most: int, scopes: Array) -> tuple[Sets, Fill]:
    """With room for `most` features in all."""
    length = (2 * most if len(features.weights) else most + most // 16) + (HEADER + 4) * len(scopes)
    sets = Sets(np.empty(length, np.uint64), np.empty(len(scopes) + 1, np.int64))
    return sets, partial(_pack, *features, scopes, table_for(most), *sets)


def pack(features: Features, scopes: Array) -> Sets:
    """Drop repeated features, and summarise each set."""
    sets, fill = plan_sets(features, features.offsets.item(-1), scopes)
    fill()
    return sets


@step
def upper_bound(first: Pointer, second: Pointer, threshold: float) -> float:
    """From two summaries: EQUAL, or what the similarity cannot exceed. Any bound below the threshold may be 0."""
    mass, other_mass = as_float(first[MASS]), as_float(second[MASS])
    lighter, heavier = (mass, other_mass) if mass < other_mass else (other_mass, mass)
    if first[SCOPE] != second[SCOPE] or lighter < threshold * LENIENCE * heavier:
        return 0.0
    if summary_length(first) > summary_length(second):
        first, second = second, first
    short, long = summary_length(first) - HEADER, summary_length(second) - HEADER
    # A bit that differs needs a feature that only one set has. A longer bitmap folds onto a shorter one.
    differing = 0
    if short == long:
        for index in range(short):
            differing += count_ones(first[HEADER + index] ^ second[HEADER + index])
    else:
        for index in range(short):
            word, place = first[HEADER + index], index
            while place < long:
                word ^= second[HEADER + place]
                place += short
            differing += count_ones(word)
    if differing == 0 and lighter == heavier and first[SIZES] == second[SIZES] and first[DIGEST] == second[DIGEST]:
        return EQUAL
    if threshold == 1 or lighter == 0:
        return 0.0
    if short == 0:
        return lighter / heavier / LENIENCE
    shared = (mass + other_mass - differing) / 2
    shared = shared if shared < lighter else lighter
    return shared / (mass + other_mass - shared)
