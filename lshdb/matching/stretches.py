"""Where in its text a record holds an item."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from lshdb.features.contents import Contents, decode
from lshdb.features.extract import Features, extract
from lshdb.features.spans import unit_spans
from lshdb.kernels.hashing import ONE, ZERO
from lshdb.kernels.jit import Array, kernel
from lshdb.kernels.pointers import at, clear
from lshdb.matching.containment import Items
from lshdb.matching.sets import empty_table, find_slot, table_for
from lshdb.settings import Settings

PASSAGE_CHARACTERS = 1000
_SPACES_A_BLOCK = 16


class Stretch(NamedTuple):
    """text[start:end] holds the item, and `passage` is the first PASSAGE_CHARACTERS of that."""

    start: int
    end: int
    passage: str


def stretches(
    items: Items, found: Array, texts: Contents, features: Features, records: Array, settings: Settings
) -> Iterator[Stretch]:
    """For each of `records`, the first stretch, of up to twice the length of its item, that has the most of it."""
    starts, ends, size = items.offsets[found], items.offsets[found + 1], settings.shingle_size
    table, firsts, lasts = table_for(int((ends - starts).max())), np.empty_like(records), np.empty_like(records)
    counts, hashes, spans = np.empty(len(table), np.int32), features.hashes, features.offsets
    _densest(items.features, starts, ends, size, hashes, spans, records, table, counts, firsts, lasts)
    return _cut(Contents.join(list(texts.take(records))), firsts, lasts + size - 1, settings.shingle_unit)


@kernel
def _densest(
    wanted: Array,
    starts: Array,
    ends: Array,
    size: int,
    hashes: Array,
    spans: Array,
    records: Array,
    table: Array,
    counts: Array,
    firsts: Array,
    lasts: Array,
) -> None:
    """Slides a window over a record's shingles. `counts` says how often it holds each feature in the table."""
    for place in range(records.size):
        given, slots = at(hashes, spans[records[place]]), at(table, 0)
        mask, width = empty_table(slots, ends[place] - starts[place]), 2 * (ends[place] - starts[place] + size)
        for index in range(starts[place], ends[place]):
            slots[find_slot(slots, mask, wanted[index])] = wanted[index]
        clear(at(counts, 0), int64(mask) + 1)
        held = most = 0
        for index in range(spans[records[place] + 1] - spans[records[place]]):
            if index >= width:
                slot = find_slot(slots, mask, max(given[index - width], ONE))
                counts[slot] -= 1
                held -= (counts[slot] == 0) & (slots[slot] != ZERO)
            slot = find_slot(slots, mask, max(given[index], ONE))
            held += (counts[slot] == 0) & (slots[slot] != ZERO)
            counts[slot] += 1
            if held > most:
                most, lasts[place] = held, index
        clear(at(counts, 0), int64(mask) + 1)
        firsts[place] = lasts[place] + 1
        while most:
            firsts[place] -= 1
            slot = find_slot(slots, mask, max(given[firsts[place]], ONE))
            most -= (counts[slot] == 0) & (slots[slot] != ZERO)
            counts[slot] = 1


def _cut(texts: Contents, firsts: Array, lasts: Array, unit: str) -> Iterator[Stretch]:
    """Each of the joined texts, from one of its units to another.

    `unit_spans` is slow beside the kernels, so they count the units of short blocks, and it gets only those needed.
    """
    data = texts.data[: texts.size]
    spaces = np.flatnonzero((data == ord(" ")) | (data == ord("\n")))[::_SPACES_A_BLOCK]
    cuts = np.sort(np.concatenate([texts.starts, spaces, texts.ends[-1:]]))
    counts = np.diff(extract(Contents(texts.data, cuts[:-1], cuts[1:]), Settings.of(shingle=f"{unit}:1")).offsets)
    before = np.concatenate([[0], np.cumsum(counts + (counts > 0) * (unit == "char"))])  # A space joins two blocks.
    firsts, lasts = (units + before[cuts.searchsorted(texts.starts)] for units in (firsts, lasts))
    opens, closes = before.searchsorted(firsts, "right") - 1, before.searchsorted(lasts + (unit == "char"), "right")
    pieces = [decode(piece, "text") for piece in Contents(texts.data, cuts[opens], cuts[closes])]
    skipped = (len(decode(head, "text")) for head in Contents(texts.data, texts.starts, cuts[opens]))

    starts, ends = unit_spans("\n".join(pieces), unit)
    units = before[closes] - before[opens]
    shifts, offset = np.cumsum(units) - units - before[opens], 0
    bounds = starts[firsts + shifts].tolist(), ends[lasts + shifts].tolist()
    for piece, head, start, end in zip(pieces, skipped, *bounds, strict=True):
        start, end = max(start - offset, 0), end - offset  # A leading accent joins the line break before it.
        yield Stretch(head + start, head + end, piece[start : min(end, start + PASSAGE_CHARACTERS)])
        offset += len(piece) + 1
