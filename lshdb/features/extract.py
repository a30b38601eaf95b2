"""Contents of any kind to hashed features."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.features.contents import Contents
from lshdb.features.items import hash_items
from lshdb.features.normalise import SLACK
from lshdb.features.text import hash_shingles
from lshdb.kernels.jit import Array, Fill
from lshdb.settings import Settings

RUN_BYTES = 1 << 20  # Callers extract about this much at a time, so that the features stay in the processor's cache.
NO_WEIGHTS = np.empty(0)
_NO_HASHES = np.empty(0, np.uint64)
_SMALL_BYTES = 1 << 15


class Features(NamedTuple):
    """Record i has hashes[offsets[i]:offsets[i + 1]], in the order of its content and with repeats."""

    hashes: Array  # uint64
    weights: Array  # float64 above 0, beside the hashes; NO_WEIGHTS unless the kind is weighted
    offsets: Array  # int64, (records + 1,)


def plan_features(
    contents: Contents, settings: Settings, growth: int = 1, spare: Array = _NO_HASHES
) -> tuple[Features, Fill]:
    """The call is true if all features fitted. They do unless text grows more than so much when it is normalised."""
    size, offsets, spans = contents.size, np.zeros(len(contents.starts) + 1, np.int64), (contents.starts, contents.ends)
    if settings.kind != "text":
        weighted = settings.kind == "weighted"
        hashes = np.empty(size // (10 if weighted else 1) + 1, np.uint64)
        features = Features(hashes, np.empty(len(hashes)) if weighted else NO_WEIGHTS, offsets)
        return features, partial(hash_items, contents.data, *spans, *features)
    longest = size if size <= _SMALL_BYTES else int((contents.ends - contents.starts).max())
    # Pages that are never touched cost nothing.
    hashes = spare if len(spare) >= growth * size + SLACK else np.empty(growth * size + SLACK, np.uint64)
    scratch = np.empty(8 * growth * (longest + SLACK), np.uint8)
    shingle = settings.shingle_unit == "word", settings.shingle_size
    fill = partial(hash_shingles, contents.data, *spans, *shingle, scratch, hashes, offsets)
    return Features(hashes, NO_WEIGHTS, offsets), fill


def extract(contents: Contents, settings: Settings, spare: Array = _NO_HASHES) -> Features:
    """`spare` may be overwritten with the hashes, since fresh memory is slow to touch."""
    growth = 1
    while True:
        features, fill = plan_features(contents, settings, growth, spare)
        if fill():
            return features
        growth *= 2
