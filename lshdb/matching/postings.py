"""Lists of owners by key, in one uint64 array: a chained hash table that only grows.

    USED, MASK  the words in use, and the number of heads less one
    heads       the length of a chain in the high half, and the number of its newest entry in the low half
    entries     two words each: the key's high half over the number of the next entry; the owner

Keys that share a head and their high half share a list, so a list may hold a stranger.
"""

from collections.abc import Callable

import numpy as np
from numba import int64

from lshdb.kernels.hashing import ONE
from lshdb.kernels.jit import Array, Pointer, step
from lshdb.kernels.pointers import at, prefetch
from lshdb.matching.sets import LOW_HALF

Allocator = Callable[[int], Array]  # Gives this many uint64 zeros.
USED, MASK, _HEADS = range(3)


def new_postings(entries: int, allocate: Allocator) -> Array:
    heads = max(2, 1 << (entries - 1).bit_length())
    postings = allocate(_HEADS + heads + 2 * entries)
    postings[USED], postings[MASK] = _HEADS + heads, heads - 1
    return postings


@step
def _head(postings: Pointer, key: np.uint64) -> Pointer:
    return at(postings, _HEADS + int64(key & postings[MASK]))


@step
def post(postings: Pointer, keys: Pointer, count: int, owner: int) -> None:
    used = int64(postings[USED])
    for index in range(count):
        head = _head(postings, keys[index])
        postings[used], postings[used + 1] = keys[index] & ~LOW_HALF | head[0] & LOW_HALF, owner
        head[0] = (head[0] >> 32) + ONE << 32 | np.uint64(used >> 1)
        used += 2
    postings[USED] = used


@step
def listed_under(postings: Pointer, keys: Pointer, count: int) -> int:
    """How many entries a walk over these keys would visit."""
    total = 0
    for index in range(count):
        head = _head(postings, keys[index])[0]
        prefetch(at(postings, 2 * int64(head & LOW_HALF)))
        total += int64(head >> 32)
    return total


@step
def newest_entry(postings: Pointer, key: np.uint64) -> int:
    """The number of the first entry of a key's chain; 0 ends a chain."""
    return int64(_head(postings, key)[0] & LOW_HALF)


@step
def collect(
    postings: Pointer, keys: Pointer, count: int, marks: Pointer, mark: int, owners: Pointer, scratch: Pointer
) -> int:
    """Write out the owners under these keys, each once: marks[owner] is set to `mark`.

    The chains are walked side by side and without branches, so that their cache misses overlap. That takes two words
    of scratch for each key, and one spare word in `owners`.
    """
    found = chains = 0
    for index in range(count):
        scratch[2 * chains], scratch[2 * chains + 1] = newest_entry(postings, keys[index]), keys[index]
        chains += scratch[2 * chains] != 0
    while chains:
        walked, chains = chains, 0
        for index in range(walked):
            entry, key = at(postings, 2 * int64(scratch[2 * index])), scratch[2 * index + 1]
            link, owner = entry[0], int64(entry[1])
            prefetch(at(postings, 2 * int64(link & LOW_HALF)))
            earlier = int64(marks[owner])
            is_new = ((link ^ key) >> 32 == 0) & (earlier != mark)
            marks[owner], owners[found] = mark if is_new else earlier, owner
            scratch[2 * chains], scratch[2 * chains + 1] = link & LOW_HALF, key
            found, chains = found + is_new, chains + (link & LOW_HALF != 0)
    return found
