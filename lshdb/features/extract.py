"""Contents of any kind to hashed features."""

from typing import NamedTuple

import numpy as np

from lshdb.features.contents import Contents
from lshdb.features.items import hash_items
from lshdb.features.normalise import SLACK
from lshdb.features.text import hash_shingles
from lshdb.kernels.jit import Array
from lshdb.settings import Settings

RUN_BYTES = 1 << 20  # Callers extract about this much at a time, so that the features stay in the processor's cache.
NO_WEIGHTS = np.empty(0)


class Features(NamedTuple):
    """Record i has hashes[offsets[i]:offsets[i + 1]], in the order of its content and with repeats."""

    hashes: Array  # uint64
    weights: Array  # float64 above 0, beside the hashes; NO_WEIGHTS unless the kind is weighted
    offsets: Array  # int64, (records + 1,)


def extract(contents: Contents, settings: Settings) -> Features:
    offsets = np.zeros(len(contents) + 1, np.int64)
    if settings.kind == "text":
        return Features(_shingles(contents, settings, offsets), NO_WEIGHTS, offsets)
    weighted = settings.kind == "weighted"
    hashes = np.empty(contents.size // (10 if weighted else 1) + 1, np.uint64)
    weights = np.empty(len(hashes)) if weighted else NO_WEIGHTS
    hash_items(contents.data, contents.starts, contents.ends, hashes, weights, offsets)
    return Features(hashes, weights, offsets)


def _shingles(contents: Contents, settings: Settings, offsets: Array) -> Array:
    by_word, size = settings.shingle_unit == "word", settings.shingle_size
    hashes = np.empty(contents.size + SLACK, np.uint64)
    room, done = 2 * min(contents.size, RUN_BYTES) + 2 * SLACK, 0
    while True:
        scratch = np.empty(4 * room, np.uint8)
        done = hash_shingles(
            contents.data, contents.starts, contents.ends, done, by_word, size, scratch, hashes, offsets
        )
        if done == len(offsets) - 1:
            return hashes
        # The text is long, or grows when it is normalised. Pages that are never touched cost nothing.
        longer = int(contents.ends[done] - contents.starts[done])
        room = max(room + longer, 2 * longer) + 2 * SLACK
        filled, hashes = hashes[: offsets[done]], np.empty(len(hashes) + max(longer, len(hashes) // 4), np.uint64)
        hashes[: len(filled)] = filled
