"""Consistent weighted sampling by a Poisson process, the idea of Christiani's DartMinHash.

An item of weight w owns the heights 0 to w of a column of its own. Darts land on every column as time passes, and
each is labelled with a random slot. A slot keeps its first dart. Two records agree in a slot when the first dart on
their union lies on both, which has the chance sum(min) / sum(max). Randomly labelled parts of a Poisson process are
independent, so the slots are too. Only about slots * ln(slots) darts are ever drawn, however many items there are.

A column is cut into strips at the powers of two, and a strip's darts depend only on the seed, the item and the strip.
A time is a float64 whose exponent has been given the sign bit too: a uint64 that keeps its order and never overflows.
"""

from functools import lru_cache

import numpy as np
import xxhash

from lshdb.features.extract import Features
from lshdb.kernels.hashing import ONE, ROOT_2, ROOT_5, ROOT_7, mix
from lshdb.kernels.jit import Array, Pointer, Word, kernel, step
from lshdb.kernels.pointers import as_float, as_word, at, folded_product

NEVER = np.uint64(2**64 - 1)
UNSET = np.uint32(2**32 - 1)  # Every slot of an empty record.
_STRIPS = 24  # The heights below these hold 2**-23 of an item's weight at most.
_LIFT = 54  # Times 2**_LIFT, no weight is subnormal or infinite.
_TIME_BIAS = 2048
_FRACTION = np.uint64(2**52 - 1)
_LOW_HALF = np.uint64(2**32 - 1)
_UNIT = np.float64(1).view(np.uint64)
_ROOT_HALF = np.float64(0.7071067811865476).view(np.uint64)


@step
def _random(counter: Word) -> Word:
    """For counters that advance by a large odd step, as in the wyrand generator."""
    return folded_product(counter, counter ^ ROOT_7)


@step
def _waiting_time(word: Word) -> float:
    """-ln(1 - word / 2**64), to 11 digits. A platform's own logarithm may round in its own way."""
    bits = as_word(1.0 - np.int64(word >> 11 | ONE) * 2.0**-53)
    exponent = np.int64(bits - _ROOT_HALF) >> 52
    near_one = as_float(bits - np.uint64(exponent << 52))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    fourth = square * square
    tail = (2 / 9 + square * (2 / 11)) + fourth * (2 / 13)
    series = (2.0 + square * (2 / 3)) + fourth * ((2 / 5 + square * (2 / 7)) + fourth * tail)
    return -exponent * 0.6931471805599453 - ratio * series


@step
def _throw(word: Word, strip: int, height: Word, limit: float, times: Pointer, slots: int) -> None:
    """Throw a strip's darts until `limit` are to be expected. Those above `height`, out of 2**32, miss the item."""
    elapsed, scale = _waiting_time(word), np.uint64(_TIME_BIAS - strip) << 52
    while elapsed <= limit:
        word += ROOT_5
        place = _random(word)
        slot = (place >> 32) * np.uint64(slots) >> 32
        time = as_word(elapsed) + scale | np.uint64(-np.int64(place & _LOW_HALF > height))
        times[slot] = time if time < times[slot] else times[slot]
        word += ROOT_5
        elapsed += _waiting_time(_random(word))


@step
def _sample(hashes: Pointer, weights: Pointer, count: int, salt: Word, darts: float, times: Array) -> None:
    """Throw all darts up to the time by which `darts` of them are expected to hit the record."""
    total = 0.0
    for index in range(count):
        total += weights[index]
    bits = as_word(total * 2.0**_LIFT) if total < 1 else as_word(total) + np.uint64(_LIFT << 52)
    total_strip, darts = np.int64(bits >> 52), darts / as_float(bits & _FRACTION | _UNIT)
    for index in range(count):
        bits = as_word(weights[index] * 2.0**_LIFT) - ONE  # A power of two fills the strip below it.
        top, height = np.int64(bits >> 52), bits >> 20 & _LOW_HALF
        if total_strip - top > 128:
            continue
        limit = darts * as_float(_UNIT - np.uint64(total_strip - top << 52))
        counter, strip = mix(hashes[index] ^ salt) + np.uint64(top) * ROOT_2, top
        bound = np.uint64(np.int64(limit * 2.0**32) + 1)  # The limit, rounded up to 32 binary places.
        while strip > top - _STRIPS:
            word = _random(counter)
            if word >> 32 <= bound:  # -ln(1 - u) > u, so nearly all strips need no logarithm.
                _throw(word, strip, height, limit, at(times, 0), times.size)
            counter, strip, bound, limit, height = counter - ROOT_2, strip - 1, bound >> 1, limit / 2, _LOW_HALF


@kernel
def _sign(hashes: Array, weights: Array, offsets: Array, salt: int, darts: float, times: Array, rows: Array) -> None:
    for record in range(offsets.size - 1):
        first, count = offsets[record], offsets[record + 1] - offsets[record]
        for slot in range(times.size):
            times[slot] = NEVER
        wanted, unfilled = darts, count > 0
        while unfilled:
            _sample(at(hashes, first), at(weights, first), count, np.uint64(salt), wanted, times)
            wanted, unfilled = 1.5 * wanted, False
            for slot in range(times.size):
                unfilled |= times[slot] == NEVER
        for slot in range(times.size):
            at(rows, record * rows.shape[1])[slot] = mix(times[slot]) >> 32 if count else UNSET


@lru_cache
def salt_of(seed: int) -> int:
    return xxhash.xxh3_64_intdigest(b"salt", seed) >> 1


def sign_weights(features: Features, slots: int, seed: int, signatures: Array) -> Array:
    """Fill the first `slots` columns of each record. Returns the last record's times."""
    times = np.empty(slots, np.uint64)
    darts = slots * (0.7 * slots.bit_length() + 2)  # Fills every slot nine times in ten; the result is the same.
    _sign(features.hashes, features.weights, features.offsets, salt_of(seed), darts, times, signatures)
    return times
