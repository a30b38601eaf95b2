"""Prefix filtering: the lossless way out of crowded buckets.

Put all features in one order, rarest first. Two matching sets overlap so much that their first common feature
comes early in both: in the smaller set's short prefix, after which 2t/(1+t) of its mass is left, and in the larger
set's long prefix, after which t is left. Pages that share only a template have no such feature.

Any fixed order is correct, so rarity is only estimated, and prefixes are cut between coarse ranks, without sorting.
"""

import numpy as np
from numba import int64

from lshdb.kernels.hashing import ONE, ROOT_2
from lshdb.kernels.jit import Pointer, Word, step
from lshdb.kernels.pointers import as_float, as_word, at, clear, view
from lshdb.matching.sets import LENIENCE, MASS, SCOPE, feature_count, has_weights, summary_length

RANKS = 256


@step
def count_features(counts: Pointer, mask: Word, packed: Pointer) -> None:
    """Add a set to the uint16 counts, which are indexed by hash."""
    features = at(packed, summary_length(packed))
    for index in range(feature_count(packed)):
        slot = features[index] & mask
        counts[slot] += counts[slot] < 65535


@step
def _rank(counts: Pointer, mask: Word, feature: Word) -> int:
    # The exponent and first fraction bit of a float give 2 * log2(count); three bits of the hash break ties.
    rarity = int64(as_word(np.float64(counts[feature & mask] | ONE)) >> 51) - 2 * 1023
    return rarity << 3 | int64(feature >> 61)


@step
def prefix_keys(counts: Pointer, mask: Word, packed: Pointer, threshold: float, scratch: Pointer) -> tuple[int, int]:
    """Write the keys to list the set under to scratch[RANKS:], and after them the keys to look up.

    Returns the number of each. `scratch` needs RANKS + 1 words and three for each feature.
    """
    count, features, weighted = feature_count(packed), at(packed, summary_length(packed)), has_weights(packed)
    masses, keys = view(scratch, np.float64), at(scratch, RANKS)
    ranks = view(at(keys, 2 * count + 1), np.uint8)
    clear(masses, RANKS)
    for index in range(count):
        ranks[index] = _rank(counts, mask, features[index])
    for index in range(count):
        masses[ranks[index]] += as_float(features[count + index]) if weighted else 1.0
    long_rest = as_float(packed[MASS]) * threshold * LENIENCE
    short_rest, rest, long_cut, short_cut = 2 * long_rest / (1 + threshold), 0.0, RANKS - 1, RANKS - 1
    for rank in range(RANKS - 1, 0, -1):
        rest += masses[rank]
        long_cut -= rest < long_rest
        short_cut -= rest < short_rest
    # A feature outside the short prefix is listed under another key, which only short prefixes look up.
    short = 0
    for index in range(count):
        keys[short] = features[index] + packed[SCOPE]
        short += ranks[index] <= short_cut
    listed = short
    for index in range(count):
        keys[listed] = features[index] + packed[SCOPE] ^ ROOT_2
        listed += (ranks[index] > short_cut) & (ranks[index] <= long_cut)
    for index in range(listed):
        keys[listed + index] = keys[index] ^ ROOT_2
    for index in range(short):
        keys[2 * listed + index] = keys[index]
    return listed, listed + short
