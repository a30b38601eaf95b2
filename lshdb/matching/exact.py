"""The true similarity of two sets."""

from collections.abc import Mapping

import numpy as np
from numba import int64

from lshdb.features.contents import Content, Contents
from lshdb.features.extract import extract
from lshdb.kernels.hashing import ZERO
from lshdb.kernels.jit import Array, Pointer, Word, kernel, step
from lshdb.kernels.pointers import address_of, as_float, at, view
from lshdb.matching.sets import (
    MASS,
    Sets,
    add_exactly,
    empty_table,
    feature_count,
    find_slot,
    has_weights,
    pack,
    summary_length,
    table_for,
)
from lshdb.settings import Kind, Settings


@step
def _places(table: Pointer, mask: Word) -> Pointer:
    return view(at(table, int64(mask) + 1), np.int32)


@step
def fill_table(table: Pointer, packed: Pointer) -> Word:
    """Prepare a set for `similarity_to`. Each feature's place goes into a second column. Returns the table's mask."""
    count, features = feature_count(packed), at(packed, summary_length(packed))
    mask = empty_table(table, count)
    for index in range(count):
        slot = find_slot(table, mask, features[index])
        table[slot], _places(table, mask)[slot] = features[index], index
    return mask


@step
def _halves(number: float) -> tuple[float, float]:
    spread = number * 134217729.0  # 2**27 + 1 leaves halves whose products are exact.
    high = spread - (spread - number)
    return high, number - high


@step
def _weighted_similarity(table: Pointer, mask: Word, packed: Pointer, other: Pointer) -> float:
    """Sums and quotient carry twice float64's precision, so that only the result is rounded."""
    count, features = feature_count(other), at(other, summary_length(other))
    weights, shared, shared_error = at(packed, summary_length(packed) + feature_count(packed)), 0.0, 0.0
    for index in range(count):
        slot = find_slot(table, mask, features[index])
        if table[slot] != ZERO:
            weight, other_weight = as_float(weights[_places(table, mask)[slot]]), as_float(features[count + index])
            shared, shared_error = add_exactly(shared, shared_error, weight if weight < other_weight else other_weight)
    error = as_float(weights[feature_count(packed)]) + as_float(features[2 * count])
    union, error = add_exactly(as_float(packed[MASS]), error - shared_error, as_float(other[MASS]))
    union, error = add_exactly(union, error, -shared)
    quotient = shared / union
    (high, low), (union_high, union_low), product = _halves(quotient), _halves(union), quotient * union
    product_error = ((high * union_high - product) + high * union_low + low * union_high) + low * union_low
    return quotient + (((shared - product) - product_error) + shared_error - quotient * error) / union


@step
def similarity_to(table: Pointer, mask: Word, packed: Pointer, other: Pointer) -> float:
    """The similarity of `packed`, which is in the table, and `other`.

    It is the float nearest the true fraction, as a threshold is the float nearest its own, so `>=` is exact.
    """
    count, other_count = feature_count(packed), feature_count(other)
    if count == 0 or other_count == 0:
        return 1.0 if count == other_count else 0.0
    if has_weights(packed):
        return _weighted_similarity(table, mask, packed, other)
    ours, theirs, shared, index = at(packed, summary_length(packed)), at(other, summary_length(other)), 0, 0
    while index < other_count:
        slot, length = find_slot(table, mask, theirs[index]), 1
        if table[slot] != ZERO:  # Similar texts share long runs of features, which need no table.
            place = int64(_places(table, mask)[slot])
            most = count - place if count - place < other_count - index else other_count - index
            while length < most and ours[place + length] == theirs[index + length]:
                length += 1
            shared += length
        index += length
    return shared / (count + other_count - shared)


@kernel
def _measure(words: Array, offsets: Array, firsts: Array, addresses: Array, table: Array, results: Array) -> None:
    filled, mask = -1, ZERO
    for pair in range(firsts.size):
        packed = at(words, offsets[firsts[pair]])
        if firsts[pair] != filled:
            filled, mask = firsts[pair], fill_table(at(table, 0), packed)
        results[pair] = similarity_to(at(table, 0), mask, packed, view(addresses[pair], np.uint64))


def measure_at(sets: Sets, firsts: Array, addresses: Array) -> Array:
    """The similarity of sets[firsts[i]] and the set at addresses[i]. Fastest when equal `firsts` stand together."""
    results = np.empty(len(firsts))
    _measure(*sets, firsts, addresses, table_for(sets.offsets.item(-1), 2), results)
    return results


def measure(sets: Sets, firsts: Array, seconds: Array) -> Array:
    """The similarity of sets[firsts[i]] and sets[seconds[i]]."""
    return measure_at(sets, firsts, address_of(sets.words) + 8 * sets.offsets[seconds])


def kind_of(content: Content) -> Kind:
    return "text" if isinstance(content, str) else "weighted" if isinstance(content, Mapping) else "set"


def similarity(a: Content, b: Content, shingle: str | None = None) -> float:
    """The true Jaccard similarity of two texts, two sets, or two mappings from item to weight."""
    settings = Settings.of(shingle=shingle, kind=kind_of(b if a is None else a))
    sets = pack(extract(Contents.of([a, b], settings.kind), settings), np.zeros(2, np.uint64))
    return float(measure(sets, np.array([0]), np.array([1]))[0])
