"""Which of many items a record contains most of. Nothing is sampled, so nothing is missed.

A record with k of an item's n features has one of any n - k + 1 of them. So only that many are listed, the rarest:
the item's probes. An item is counted in full once a record has one of its probes.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from lshdb.features.extract import Features
from lshdb.kernels.hashing import ONE, ZERO
from lshdb.kernels.jit import Array, Pointer, Word, kernel, step
from lshdb.kernels.pointers import at
from lshdb.matching.sets import empty_table, find_slot, table_for

NO_ITEM = -1
_PROBES_A_SIEVE_WORD = 4  # At most. About one other feature in a hundred then gets through.


class Items(NamedTuple):
    """Item i has features[offsets[i]:offsets[i + 1]], rarest first. Make it with `prepare`."""

    features: Array
    offsets: Array
    spare: Array  # how many of each item's features a record may lack
    sieve: Array  # three bits of one word for each probe; small, so that it stays in the processor's cache
    table: Array  # the probes, by open addressing
    lists: Array  # beside the table: where a probe's entries start and end
    entries: Array  # the items of each probe, highest ceiling first
    ceilings: Array  # beside the entries: the item's share if the record lacks all its rarer features


def distinct(features: Features) -> tuple[Array, Array]:
    """Each record's features without repeats, and beside each the number of its record."""
    hashes = np.maximum(features.hashes[: features.offsets[-1]], ONE)  # Tables keep 0 for a free slot.
    kept, owners = np.empty_like(hashes), np.empty(len(hashes), np.int64)
    count = _drop_repeats(hashes, features.offsets, _table_for(features), kept, owners)
    return kept[:count], owners[:count]


def prepare(features: Array, owners: Array, count: int, threshold: float) -> Items:
    """From a result of `distinct`. An item without features is never found."""
    _, places, frequencies = np.unique(features, return_inverse=True, return_counts=True)
    ranks = np.empty_like(frequencies)
    ranks[np.argsort(frequencies, kind="stable")] = np.arange(len(ranks))
    features = features[np.argsort(owners * len(ranks) + ranks[places])]
    offsets = owners.searchsorted(np.arange(count + 1))
    sizes, left = np.diff(offsets), offsets[owners + 1] - np.arange(len(features))
    ceilings = left / sizes[owners]
    chosen = np.flatnonzero(ceilings >= threshold)
    spare = np.bincount(owners[chosen], minlength=count) - 1

    # Items with a common instruction are alike from some probe on. If that is the rarest feature that a record has,
    # the shortest of them has the highest share, so it stands for the rest.
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(features)])
    tails = sums[offsets[owners[chosen] + 1]] - sums[chosen]
    order = np.argsort(-ceilings[chosen], kind="stable")
    chosen = chosen[order[np.sort(np.unique(tails[order], return_index=True)[1])]]
    chosen = chosen[np.argsort(features[chosen], kind="stable")]

    table = np.zeros(2 << len(chosen).bit_length(), np.uint64)
    sieve = np.zeros(max(1 << 12, len(table) // (2 * _PROBES_A_SIEVE_WORD)), np.uint64)
    lists = np.zeros(2 * len(table), np.int64)
    _list_probes(features[chosen], sieve, table, lists)
    return Items(features, offsets, spare, sieve, table, lists, owners[chosen], ceilings[chosen])


def best_items(items: Items, records: Features) -> tuple[Array, Array]:
    """For each record, the item with the highest share at or above the threshold, or NO_ITEM, and that share.

    Of items with equal shares, it is the first.
    """
    count = len(records.offsets) - 1
    found, shares = np.full(count, NO_ITEM), np.zeros(count)
    own, counted = _table_for(records), np.zeros(len(items.spare), np.int32)
    hits = np.empty(len(own), np.int64)
    _search(*items, records.hashes, records.offsets, own, hits, counted, found, shares)
    return found, shares


def _table_for(features: Features) -> Array:
    return table_for(int(np.diff(features.offsets).max(initial=0)))


@kernel
def _drop_repeats(hashes: Array, spans: Array, table: Array, kept: Array, owners: Array) -> int:
    count = 0
    for record in range(spans.size - 1):
        mask = empty_table(at(table, 0), spans[record + 1] - spans[record])
        for index in range(spans[record], spans[record + 1]):
            slot = find_slot(at(table, 0), mask, hashes[index])
            kept[count], owners[count] = hashes[index], record
            count += table[slot] == ZERO
            table[slot] = hashes[index]
    return count


@step
def _sieve_bits(feature: Word) -> Word:
    last = np.uint64(63)
    return ONE << (feature >> 58) | ONE << (feature >> 52 & last) | ONE << (feature >> 46 & last)


@kernel
def _list_probes(probes: Array, sieve: Array, table: Array, lists: Array) -> None:
    """Equal probes stand together."""
    for entry in range(probes.size):
        probe = probes[entry]
        sieve[probe & np.uint64(sieve.size - 1)] |= _sieve_bits(probe)
        slot = int64(find_slot(at(table, 0), np.uint64(table.size - 1), probe))
        if table[slot] == ZERO:
            table[slot], lists[2 * slot] = probe, entry
        lists[2 * slot + 1] = entry + 1


@step
def _probe_slot(sieve: Pointer, sieve_mask: Word, table: Pointer, mask: Word, feature: Word) -> int:
    """-1 if the feature is no probe."""
    bits = _sieve_bits(feature)
    if sieve[feature & sieve_mask] & bits != bits:
        return -1
    slot = find_slot(table, mask, feature)
    return -1 if table[slot] == ZERO else int64(slot)


@step
def _share(own: Pointer, mask: Word, features: Pointer, count: int, spare: int) -> float:
    """0 if it is below the threshold."""
    lacking = 0
    for index in range(count):
        lacking += own[find_slot(own, mask, features[index])] == ZERO
        if lacking > spare:
            return 0.0
    return (count - lacking) / count


@kernel
def _search(
    features: Array,
    offsets: Array,
    spare: Array,
    sieve: Array,
    table: Array,
    lists: Array,
    entries: Array,
    ceilings: Array,
    hashes: Array,
    spans: Array,
    own: Array,
    hits: Array,
    counted: Array,
    found: Array,
    shares: Array,
) -> None:
    sieve_mask, mask = np.uint64(sieve.size - 1), np.uint64(table.size - 1)
    for record in range(spans.size - 1):
        given, count, place = at(hashes, spans[record]), spans[record + 1] - spans[record], 0
        while place < count and _probe_slot(at(sieve, 0), sieve_mask, at(table, 0), mask, max(given[place], ONE)) < 0:
            place += 1
        if place == count:
            continue
        own_mask, hit_count = empty_table(at(own, 0), count), 0
        for index in range(count):
            feature = max(given[index], ONE)
            slot = find_slot(at(own, 0), own_mask, feature)
            if own[slot] == ZERO and index >= place:
                hits[hit_count] = _probe_slot(at(sieve, 0), sieve_mask, at(table, 0), mask, feature)
                hit_count += hits[hit_count] >= 0
            own[slot] = feature
        for hit in range(hit_count):
            for entry in range(lists[2 * hits[hit]], lists[2 * hits[hit] + 1]):
                if ceilings[entry] < shares[record]:
                    break
                item = entries[entry]
                if counted[item] <= record:
                    counted[item], first = record + 1, offsets[item]
                    share = _share(at(own, 0), own_mask, at(features, first), offsets[item + 1] - first, spare[item])
                    if share > shares[record] or (share == shares[record] and item < found[record]):
                        found[record], shares[record] = item, share
